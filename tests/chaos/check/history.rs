//! Everything that is known of a trial.

use std::collections::BTreeMap;
use std::time::Duration;

use crate::clock::{Span, Time, ms};
use crate::faults::{Fault, Incident, ServerFault, WorkerFault};
use crate::journal::{Body, Call, Key};

/// For this long after a confirmation, a process passes a lock between its own calls without asking.
const HAND_OVER: Duration = ms(50);

/// What one worker did.
pub struct Life {
    pub calls: Vec<Call>,
    pub ended: Time,
    pub panics: Vec<String>,
}

#[derive(Default)]
pub struct History {
    pub calls: Vec<Call>,
    /// In order of their starts.
    pub incidents: Vec<Incident>,
    pub leftovers: Vec<String>,
    pub panics: Vec<String>,
    /// When each worker ended, by id.
    ends: Vec<Time>,
}

/// A call whose body ran.
#[derive(Clone, Copy)]
pub struct Hold<'a> {
    pub call: &'a Call,
    pub body: &'a Body,
}

impl History {
    pub fn new(lives: Vec<Life>, incidents: Vec<Incident>, leftovers: Vec<String>) -> Self {
        let mut history = Self {
            incidents,
            leftovers,
            ..Self::default()
        };
        for life in lives {
            history.calls.extend(life.calls);
            history.panics.extend(life.panics);
            history.ends.push(life.ended);
        }
        history
    }

    /// Each key's holds, in order of their starts.
    pub fn holds_by_key(&self) -> BTreeMap<Key, Vec<Hold<'_>>> {
        let mut by_key = BTreeMap::<_, Vec<_>>::new();
        for call in &self.calls {
            let Some(body) = &call.body else { continue };
            for &key in &call.keys {
                by_key.entry(key).or_default().push(Hold { call, body });
            }
        }
        by_key
            .values_mut()
            .for_each(|holds| holds.sort_by_key(|hold| hold.body.start));
        by_key
    }

    /// Until the call returned, or else until its worker ended.
    pub fn span_of(&self, call: &Call) -> Span {
        Span {
            from: call.asked,
            to: call
                .returned
                .map_or(self.ends[call.worker], |(_, time)| time),
        }
    }

    pub fn spans(&self, counts: impl Fn(Fault) -> bool) -> impl Iterator<Item = Span> {
        self.incidents
            .iter()
            .filter(move |incident| counts(incident.fault))
            .map(|incident| incident.span)
    }

    /// Whether, by `time`, an empty restart may have wiped out the grant that `call` went by.
    pub fn was_forgotten(&self, call: &Call, time: Time) -> bool {
        self.spans(|fault| matches!(fault, Fault::Server(ServerFault::RestartEmpty)))
            .any(|restart| call.asked <= restart.to + HAND_OVER && restart.from <= time)
    }
}

impl Fault {
    pub fn pauses(self, call: &Call) -> bool {
        matches!(self, Self::Worker(WorkerFault::Pause, worker) if worker == call.worker)
    }
}
