//! A call that sits in a held seat, with a lease of its own.

use std::sync::Arc;
use std::time::Duration;

use super::Candidate;
use crate::machine::{Call, Terms};
use crate::time::Time;

#[derive(Debug)]
pub(super) struct User {
    pub(super) call: Arc<Call>,
    pub(super) terms: Terms,
    pub(super) seated: Time,
    pub(super) lease_ends: Time,
    /// `lease_ends`, less the margin.
    pub(super) stops: Time,
    pub(super) lost: bool,
    /// A body has ended in the seat since the call last looked.
    pub(super) moved_up: bool,
    /// It has been passed for long enough.
    pub(super) insists: bool,
    pub(super) stage: Stage,
}

#[derive(Debug)]
pub(in crate::machine) enum Stage {
    /// It waits for other keys, and so shuts no one out yet.
    Gathering,
    /// It has all its keys, and waits for another call to finish with this one.
    HeldUp(Box<Candidate>),
    Running,
}

impl Stage {
    pub(super) fn take_candidate(&mut self) -> Option<Box<Candidate>> {
        match std::mem::replace(self, Self::Gathering) {
            Self::HeldUp(candidate) => return Some(candidate),
            stage => *self = stage,
        }
        None
    }
}

impl User {
    pub(super) fn is(&self, call: &Call) -> bool {
        std::ptr::eq(&*self.call, call)
    }

    pub(super) fn deadline(&self, seat_until: Time) -> Time {
        if self.terms.renew {
            seat_until
        } else {
            seat_until.min(self.stops)
        }
    }

    pub(super) fn needs(&self, now: Time) -> Duration {
        let left = self.lease_ends - now;
        if self.terms.renew {
            left.max(self.terms.lease.span())
        } else {
            left
        }
    }
}
