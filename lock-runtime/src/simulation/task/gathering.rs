//! A call that waits for several keys: it takes them in order, then steps up in the shared seats.

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

use tokio::sync::oneshot;

use super::{Prompt, Stage, Task};
use crate::machine::{Amendment, Call, Entrance, Exit, Role, SPELL, STAGGER, Status, Terms};
use crate::simulation::plan::Job;
use crate::simulation::referee::{Stake, Tenure};
use crate::simulation::world::World;
use crate::time::Time;

#[derive(Debug)]
pub(super) struct Gathering {
    terms: Terms,
    calls: Vec<Arc<Call>>,
    /// How many of the calls are granted.
    taken: usize,
    step: Option<oneshot::Receiver<()>>,
    first_taken: Time,
    /// How many spells it has been held up for, and when the next ends.
    spells: u32,
    spell_ends: Time,
}

impl Gathering {
    fn new(terms: Terms) -> Self {
        Self {
            terms,
            calls: Vec::new(),
            taken: 0,
            step: None,
            first_taken: Time::NEVER,
            spells: 0,
            spell_ends: Time::NEVER,
        }
    }

    pub(super) fn calls(&self) -> &[Arc<Call>] {
        &self.calls
    }
}

impl World {
    pub(super) fn start_gathering(&mut self, task: &Task) -> Gathering {
        let Job {
            keys, wait, terms, ..
        } = &task.job;
        let mut state = Gathering::new(terms.gathering());
        if let Some((lull, baton_comes)) = task.job.lull {
            let lulled = Entrance::Lulled(self.now + lull);
            state.calls = self.enter(task, &keys[..1], state.terms, *wait, lulled);
            self.after(baton_comes, self.event_for(task.id, Prompt::Rouse(keys[0])));
        }
        state
    }

    pub(super) fn poll_gathering(&mut self, task: &Task, mut state: Gathering) -> Stage {
        let ready = match self.poll_keys(task, &mut state) {
            Poll::Ready(true) if state.terms.role == Role::Gatherer => {
                self.poll_steps(task, &mut state)
            }
            taken => taken,
        };
        match ready {
            Poll::Ready(true) => self.start_body(task, state.calls, state.first_taken),
            Poll::Pending if self.stays(task, &mut state) => Stage::Gathering(state),
            Poll::Pending => {
                let mut again = Gathering::new(task.job.terms);
                self.enter_next(task, &mut again);
                self.exit(task, &state.calls, Exit::Unused);
                self.poll_gathering(task, again)
            }
            Poll::Ready(false) => {
                self.exit(task, &state.calls, Exit::Unused);
                Stage::Done
            }
        }
    }

    /// Whether every key was granted.
    fn poll_keys(&mut self, task: &Task, state: &mut Gathering) -> Poll<bool> {
        while state.taken < task.job.keys.len() {
            if state.calls.len() == state.taken {
                self.enter_next(task, state);
            }
            let call = &state.calls[state.taken];
            let Status::Held { token, .. } = std::task::ready!(self.poll_grant(task, call)) else {
                return Poll::Ready(false);
            };
            let stake = Stake::new(task.process, call, token, state.terms.mode);
            self.referee.add(&stake, Tenure::Gathering);
            if state.terms.floor > state.terms.lease {
                self.referee
                    .note_expiry(&call.key, self.now + state.terms.floor.span());
            }
            state.first_taken = state.first_taken.min(self.now);
            state.taken += 1;
        }
        Poll::Ready(true)
    }

    fn enter_next(&mut self, task: &Task, state: &mut Gathering) {
        let (key, wait) = (
            task.job.keys[state.taken],
            task.called + task.job.wait - self.now,
        );
        let entrance = match state.taken {
            0 => Entrance::Queue,
            _ => Entrance::Onward(task.called),
        };
        let calls = self.enter(task, &[key], state.terms, wait, entrance);
        state.calls.extend(calls);
    }

    /// Whether the call has every key to itself.
    fn poll_steps(&mut self, task: &Task, state: &mut Gathering) -> Poll<bool> {
        if state.step.is_none() {
            self.start_spell(task, state);
            if self.now - state.first_taken > STAGGER {
                self.refresh(task, state);
            }
        }
        let step_up = || self.apply(task.process, |table| table.step_up(state.calls.clone()));
        let step = Pin::new(state.step.get_or_insert_with(step_up));
        step.poll(&mut Context::from_waker(&task.waker))
            .map(|alone| alone.is_ok())
    }

    fn start_spell(&mut self, task: &Task, state: &mut Gathering) {
        state.spells += 1;
        state.spell_ends = self.now + SPELL;
        self.after(SPELL, self.event_for(task.id, Prompt::Poll));
    }

    /// False once the call should start again, with seats of its own.
    fn stays(&mut self, task: &Task, state: &mut Gathering) -> bool {
        if self.now < state.spell_ends {
            return true;
        }
        let stays = self.now < task.called + task.job.wait
            && self.apply(task.process, |table| {
                state
                    .calls
                    .iter()
                    .all(|call| table.stay(call, SPELL * state.spells))
            });
        self.start_spell(task, state);
        stays
    }

    /// Starts the leases again. Safety must not depend on awaiting that, so this does not.
    fn refresh(&mut self, task: &Task, state: &Gathering) {
        let afresh = Amendment {
            lease: Some(state.terms.lease),
            ..Amendment::default()
        };
        for call in &state.calls {
            if !self.apply(task.process, |table| table.restart_lease(call)) {
                self.apply(task.process, |table| drop(table.amend(call, afresh)));
            }
        }
    }
}
