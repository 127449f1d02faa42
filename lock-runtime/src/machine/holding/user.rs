//! A call that sits in a held seat, with a lease of its own.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::oneshot;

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
    pub(super) stage: Stage,
}

#[derive(Debug)]
pub(super) enum Stage {
    /// It waits for other keys, and so shuts no one out yet.
    Gathering,
    Ready(oneshot::Sender<()>),
    Running,
}

impl User {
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
