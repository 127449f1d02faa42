//! Calls for several keys share an exclusive seat while they gather the rest, then run one at a time.
//!
//! Were each to keep a seat to itself, every key would idle through one call's wait for the next.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::oneshot;

use super::Holding;
use super::user::Stage;
use crate::machine::{Arrival, Call, timing};
use crate::time::Time;

/// A call that sits in a seat of each of its keys, and hears on `reply` when it has them all to itself.
#[derive(Debug)]
pub(in crate::machine) struct Candidate {
    pub(in crate::machine) calls: Vec<Arc<Call>>,
    pub(in crate::machine) reply: oneshot::Sender<()>,
}

impl Holding {
    /// Whether `call` must wait for another call in this seat.
    pub(in crate::machine) fn holds_up(&self, call: &Call, now: Time) -> bool {
        self.is_in_use(now) || call.arrival > self.last_to_start()
    }

    /// Whether a call runs here, or the grace or floor of one lasts.
    fn is_in_use(&self, now: Time) -> bool {
        let mut stages = self.users.iter().map(|user| &user.stage);
        self.resting.max(self.floor) > now || stages.any(|stage| matches!(stage, Stage::Running))
    }

    /// Later calls than this must wait for it.
    fn last_to_start(&self) -> Arrival {
        let insisting = self.users.iter().filter(|user| user.insists && !user.lost);
        let arrivals = insisting.map(|user| user.call.arrival);
        arrivals.min().unwrap_or(Arrival::LATEST)
    }

    /// Notes that `call` has been held up for `span`, and says whether it may keep the seat for one more spell.
    /// If no body has ended here since it last asked, the seat is idle, or its body may be waiting for this call.
    pub(in crate::machine) fn stay(&mut self, call: &Call, span: Duration) -> bool {
        let is_spared = span + timing::SPELL <= timing::longest_turn(self.rivals);
        self.user_mut(call).is_some_and(|user| {
            user.insists = span >= timing::PASSING;
            std::mem::take(&mut user.moved_up) && is_spared
        })
    }

    pub(in crate::machine) fn set_stage(&mut self, call: &Call, stage: Stage) {
        if let Some(user) = self.user_mut(call) {
            user.stage = stage;
        }
    }

    /// The longest-seated of the candidates that this seat held up, once it no longer does.
    pub(in crate::machine) fn next_candidate(&mut self, now: Time) -> Option<Box<Candidate>> {
        if self.is_in_use(now) {
            return None;
        }
        let last = self.last_to_start();
        let mut users = self
            .users
            .iter_mut()
            .filter(|user| user.call.arrival <= last);
        users.find_map(|user| user.stage.take_candidate())
    }
}
