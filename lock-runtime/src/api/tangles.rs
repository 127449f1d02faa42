//! Finds out which of a client's `lock_all` calls keep meeting on the same keys, and names them.
//!
//! Calls that meet on a key pass its name along, and the lowest name wins. Where they keep meeting, it
//! spreads to all of their keys, and every process arrives at the same one. Where they seldom do, it dies out.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;

use crate::sparse;
use crate::time::Time;

/// A key that calls no longer meet on stops naming them, or one chance meeting would set a process apart.
const NAME_LIFE: Duration = Duration::from_secs(1);

/// How long calls do without batons once one was out of reach. Each look at it costs them a lull.
const SUSPENSION: Duration = Duration::from_secs(5);

#[derive(Default)]
pub(super) struct Tangles {
    /// The keys that calls are gathering.
    strands: Mutex<HashMap<Box<str>, Strand>>,
    suspended_until: Mutex<Option<Time>>,
}

#[derive(Default)]
struct Strand {
    calls: usize,
    name: Option<Name>,
}

#[derive(Clone)]
struct Name {
    key: Arc<str>,
    ends: Time,
}

/// One call's part in the tangles, until it is dropped.
pub(super) struct Knot<'a> {
    tangles: &'a Tangles,
    keys: &'a [&'a str],
    name: Option<Name>,
}

impl Tangles {
    /// Adds a call for the sorted `keys`.
    pub(super) fn join<'a>(&'a self, keys: &'a [&'a str], now: Time) -> Knot<'a> {
        let mut strands = self.strands.lock();
        let met = keys.iter().find(|&&key| strands.contains_key(key));
        let met = met.map(|&key| Name {
            key: key.into(),
            ends: now + NAME_LIFE,
        });
        let heard = keys
            .iter()
            .filter_map(|&key| strands.get(key)?.name.as_ref());
        let name = heard
            .chain(&met)
            .filter(|name| name.ends > now)
            .min_by_key(|name| (&name.key, Reverse(name.ends)))
            .cloned();
        for &key in keys {
            let strand = strands.entry(key.into()).or_default();
            strand.calls += 1;
            strand.name.clone_from(&name);
        }
        let suspended = self.suspended_until.lock().is_some_and(|until| now < until);
        Knot {
            tangles: self,
            keys,
            name: name.filter(|_| !suspended),
        }
    }

    /// Names no calls for a while. A baton's cluster node can be down while those of the keys are up.
    pub(super) fn suspend(&self, now: Time) {
        *self.suspended_until.lock() = Some(now + SUSPENSION);
    }
}

impl Knot<'_> {
    /// `None` if the call met no other.
    pub(super) fn name(&self) -> Option<&str> {
        self.name.as_ref().map(|name| &*name.key)
    }
}

impl Drop for Knot<'_> {
    fn drop(&mut self) {
        let mut strands = self.tangles.strands.lock();
        for &key in self.keys {
            match strands.get_mut(key) {
                Some(strand) if strand.calls > 1 => strand.calls -= 1,
                _ => _ = strands.remove(key),
            }
        }
        sparse::shrink(&mut strands);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_lowest_name_spreads_along_shared_keys_and_no_further() {
        let tangles = Tangles::default();
        let calls = [["a", "c"], ["a", "d"], ["d", "e"], ["x", "y"], ["y", "z"]];
        let knots = Vec::from_iter(calls.iter().map(|keys| tangles.join(keys, Time::ZERO)));
        let names = Vec::from_iter(knots.iter().map(Knot::name));
        assert_eq!(names, [None, Some("a"), Some("a"), None, Some("y")]);

        drop(knots);
        assert!(tangles.strands.lock().is_empty());
    }

    #[test]
    fn a_name_dies_out_once_calls_stop_meeting_on_its_key() {
        let tangles = Tangles::default();
        let _waiting = [(); 2].map(|()| tangles.join(&["a", "m"], Time::ZERO));
        let soon = tangles.join(&["m", "n"], Time::ZERO + NAME_LIFE / 2);
        let late = tangles.join(&["m", "n"], Time::ZERO + NAME_LIFE);
        assert_eq!([soon.name(), late.name()], [Some("a"), Some("m")]);
    }
}
