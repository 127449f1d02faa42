//! The requests on their way through one connection.
//!
//! A call's own requests take a lane on its own runtime, which saves two thread hops per round trip.
//! That runtime can block or end at any time, so the background thread can take a lane's work away.

use std::sync::Arc;
use std::task::Waker;

use parking_lot::Mutex;

use crate::protocol::Request;

#[derive(Default)]
pub(super) struct Lane(pub(super) Mutex<Work>);

#[derive(Default)]
pub(super) struct Work {
    pub(super) outbox: Vec<Request>,
    /// The batches in flight, but for those that were given up on the driver's behalf.
    pub(super) aloft: Vec<Arc<Vec<Request>>>,
    pub(super) waker: Option<Waker>,
    /// How full the outbox must be for an offer to use `waker`.
    pub(super) wake_at: usize,
    pub(super) pulse: Pulse,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) enum Pulse {
    #[default]
    Running,
    /// Woken by the watchdog, and not polled since.
    Prodded,
    Blocked,
    Closed,
}

/// What a lane had on hand when it stopped.
#[derive(Default)]
pub(super) struct Stranded {
    pub(super) unsent: Vec<Request>,
    pub(super) aloft: Vec<Arc<Vec<Request>>>,
}

impl Lane {
    /// Gives the requests back if the lane is not being driven.
    pub(super) fn offer(&self, mut requests: Vec<Request>) -> Result<(), Vec<Request>> {
        let mut work = self.0.lock();
        if matches!(work.pulse, Pulse::Blocked | Pulse::Closed) {
            return Err(requests);
        }
        if work.outbox.is_empty() {
            work.outbox = requests;
        } else {
            work.outbox.append(&mut requests);
        }
        let is_due = work.outbox.len() >= work.wake_at;
        let waker = work.waker.take_if(|_| is_due);
        drop(work);
        waker.into_iter().for_each(Waker::wake);
        Ok(())
    }

    /// Wakes a busy lane to check its time limits. Returns how the last prod went, or `None` if idle.
    pub(super) fn prod(&self) -> Option<Pulse> {
        let mut work = self.0.lock();
        if work.outbox.is_empty() && work.aloft.is_empty() {
            return None;
        }
        let pulse = std::mem::replace(&mut work.pulse, Pulse::Prodded);
        let waker = work.waker.take();
        drop(work);
        waker.into_iter().for_each(Waker::wake);
        Some(pulse)
    }

    pub(super) fn stop(&self, pulse: Pulse) -> Stranded {
        let mut work = self.0.lock();
        if work.pulse != Pulse::Closed {
            work.pulse = pulse;
        }
        let stranded = Stranded {
            unsent: std::mem::take(&mut work.outbox),
            aloft: std::mem::take(&mut work.aloft),
        };
        let waker = work.waker.take();
        drop(work);
        waker.into_iter().for_each(Waker::wake);
        stranded
    }
}
