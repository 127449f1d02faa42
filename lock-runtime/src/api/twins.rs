//! `lock_all` calls for the very same keys start in the order that they came.
//!
//! They share seats, so no key's queue sees to that.

use std::collections::BTreeMap;
use std::future::poll_fn;
use std::hash::{BuildHasher, RandomState};
use std::task::{Poll, Waker};

use parking_lot::Mutex;

use crate::machine::Arrival;

/// The hash of a call's keys, and when it came.
type Place = (u64, Arrival);

#[derive(Default)]
pub(super) struct Twins {
    hasher: RandomState,
    gathering: Mutex<BTreeMap<Place, Option<Waker>>>,
}

/// Holds later twins back until it is dropped.
pub(super) struct Twin<'a> {
    twins: &'a Twins,
    place: Place,
}

impl Twins {
    /// Adds a call for the sorted `keys`.
    pub(super) fn join(&self, keys: &[&str], arrival: Arrival) -> Twin<'_> {
        let place = (self.hasher.hash_one(keys), arrival);
        self.gathering.lock().insert(place, None);
        Twin { twins: self, place }
    }
}

impl Twin<'_> {
    /// Returns once every earlier twin has started or given up.
    pub(super) async fn until_eldest(&self) {
        poll_fn(|cx| {
            let mut gathering = self.twins.gathering.lock();
            if gathering
                .range((self.place.0, Arrival::EARLIEST)..self.place)
                .next()
                .is_none()
            {
                return Poll::Ready(());
            }
            gathering.insert(self.place, Some(cx.waker().clone()));
            Poll::Pending
        })
        .await;
    }
}

impl Drop for Twin<'_> {
    fn drop(&mut self) {
        let (keys, _) = self.place;
        let mut gathering = self.twins.gathering.lock();
        gathering.remove(&self.place);
        let eldest = gathering
            .range_mut((keys, Arrival::EARLIEST)..=(keys, Arrival::LATEST))
            .next();
        let waker = eldest.and_then(|(_, waker)| waker.take());
        drop(gathering);
        if let Some(waker) = waker {
            waker.wake();
        }
    }
}
