//! Calls for several keys share an exclusive seat while they gather the rest, then run one at a time.
//!
//! Were each to keep a seat to itself, every key would idle through one call's wait for the next.

use tokio::sync::oneshot;

use super::Holding;
use super::user::Stage;
use crate::machine::Call;
use crate::time::Time;

impl Holding {
    /// `call` has all its keys, and hears on `reply` when it has this one to itself.
    pub(in crate::machine) fn step_up(&mut self, call: &Call, reply: oneshot::Sender<()>) {
        if let Some(user) = self.user_mut(call) {
            user.stage = Stage::Ready(reply);
        }
    }

    /// Lets the longest-seated of the ready calls run, if no other does and no grace or floor of one lasts.
    pub(super) fn start_next(&mut self, now: Time) {
        let mut stages = self.users.iter().map(|user| &user.stage);
        if self.resting.max(self.floor) > now || stages.any(|stage| matches!(stage, Stage::Running))
        {
            return;
        }
        let mut stages = self.users.iter_mut().map(|user| &mut user.stage);
        if let Some(stage) = stages.find(|stage| matches!(stage, Stage::Ready(_)))
            && let Stage::Ready(reply) = std::mem::replace(stage, Stage::Running)
        {
            _ = reply.send(());
        }
    }
}
