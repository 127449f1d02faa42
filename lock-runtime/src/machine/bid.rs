//! How a call comes to a key.

use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use super::terms::Terms;
use crate::time::Time;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Bid {
    pub(crate) arrival: Arrival,
    pub(crate) terms: Terms,
    pub(crate) wait: Duration,
    pub(crate) entrance: Entrance,
}

/// A call's place in every queue of its process, whenever it reaches that key and however often.
/// So it must not wait for one key twice at once.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Arrival(u64);

#[derive(Clone, Copy, Debug)]
pub(crate) enum Entrance {
    /// Behind all earlier calls, which rouses any that are lulled.
    Queue,
    /// For a later key of a call that began then, and holds some already. It passes lulled calls, which hold none.
    Onward(Time),
    /// It takes its place in the queue, but needs nothing done until then, or until the key is roused.
    Lulled(Time),
    /// As a candidate of `lock_first`.
    Pick { leads: bool },
}

impl Arrival {
    pub(crate) const EARLIEST: Self = Self(0);
    pub(crate) const LATEST: Self = Self(u64::MAX);

    pub(crate) fn next() -> Self {
        static ARRIVALS: AtomicU64 = AtomicU64::new(0);
        Self(ARRIVALS.fetch_add(1, Ordering::Relaxed))
    }
}

#[cfg(test)]
impl Bid {
    /// Of a call that has just come.
    pub(crate) fn new(terms: Terms, wait: Duration) -> Self {
        Self {
            arrival: Arrival::next(),
            terms,
            wait,
            entrance: Entrance::Queue,
        }
    }
}
