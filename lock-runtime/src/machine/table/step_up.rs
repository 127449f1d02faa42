//! The one step that spans keys: a call that has gathered its seats starts on all of them at once.
//!
//! Until then it shuts no one out, so calls whose keys are idle pass those that cannot run yet.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::oneshot;

use super::Table;
use crate::machine::Call;
use crate::machine::holding::{Candidate, Holding, Stage};

impl Table {
    /// Answers once `calls` have their keys to themselves. A dropped sender means that a hold is over.
    pub(crate) fn step_up(&mut self, calls: Vec<Arc<Call>>) -> oneshot::Receiver<()> {
        let (reply, alone) = oneshot::channel();
        self.consider(Box::new(Candidate { calls, reply }));
        alone
    }

    /// Whether `call`, which has been held up for `span`, may keep its seat for one more spell.
    pub(crate) fn stay(&mut self, call: &Call, span: Duration) -> bool {
        let holding = self.holding_of(call);
        holding.is_some_and(|holding| holding.stay(call, span))
    }

    /// Starts the candidate, or leaves it with a seat that holds it up.
    pub(super) fn consider(&mut self, candidate: Box<Candidate>) {
        let now = self.cx.now;
        // Keys are let go in order, so a wait for the last one is seldom followed by another.
        for call in candidate.calls.iter().rev() {
            match self.holding_of(call) {
                None => return,
                Some(holding) if holding.holds_up(call, now) => {
                    return holding.set_stage(&call.clone(), Stage::HeldUp(candidate));
                }
                Some(_) => {}
            }
        }
        for call in &candidate.calls {
            if let Some(holding) = self.holding_of(call) {
                holding.set_stage(call, Stage::Running);
            }
        }
        _ = candidate.reply.send(());
    }

    pub(super) fn next_candidate(&mut self, name: &str) -> Option<Box<Candidate>> {
        self.keys.get_mut(name)?.key.next_candidate(self.cx.now)
    }

    fn holding_of(&mut self, call: &Call) -> Option<&mut Holding> {
        let row = self.keys.get_mut(&call.key)?;
        let (holding, _) = row.key.seat_of(call, self.cx.now)?;
        Some(holding)
    }
}
