//! Calls for several keys share an exclusive seat while they gather the rest, then run one at a time.
//!
//! Were each to keep a seat to itself, every key would idle through one call's wait for the next.

use std::sync::Arc;

use tokio::sync::oneshot;

use super::Holding;
use super::user::Stage;
use crate::machine::Call;
use crate::time::Time;

/// A call that sits in a seat of each of its keys, and hears on `reply` when it has them all to itself.
#[derive(Debug)]
pub(in crate::machine) struct Candidate {
    pub(in crate::machine) calls: Vec<Arc<Call>>,
    pub(in crate::machine) reply: oneshot::Sender<()>,
}

impl Holding {
    /// Whether a call runs here, or the grace or floor of one lasts.
    pub(in crate::machine) fn is_in_use(&self, now: Time) -> bool {
        let mut stages = self.users.iter().map(|user| &user.stage);
        self.resting.max(self.floor) > now || stages.any(|stage| matches!(stage, Stage::Running))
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
        let mut users = self.users.iter_mut();
        users.find_map(|user| user.stage.take_candidate())
    }
}
