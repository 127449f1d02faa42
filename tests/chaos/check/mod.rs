//! Reads what happened, and finds what must not have.

mod exclusion;
mod fences;
mod history;
mod progress;
mod tests;

use std::time::Duration;

pub use self::history::{History, Life};
pub use self::progress::LONGEST_WAIT;
use crate::clock::Span;
use crate::journal::{Call, Kind, Outcome};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Rule {
    Overlap,
    CapPassed,
    FenceFell,
    Stuck,
    Leftover,
    /// A lock that nothing took away was reported lost.
    FalseLoss,
    Panic,
}

impl Rule {
    pub const ALL: [Self; 7] = [
        Self::Overlap,
        Self::CapPassed,
        Self::FenceFell,
        Self::Stuck,
        Self::Leftover,
        Self::FalseLoss,
        Self::Panic,
    ];
}

/// Why no lock could have prevented an overlap.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Excuse {
    /// The process was paused inside a poll of the body, and finished that poll on waking.
    PausedMidPoll,
    /// The server restarted with no data while the lock was held.
    ServerForgot,
}

impl Excuse {
    pub const ALL: [Self; 2] = [Self::PausedMidPoll, Self::ServerForgot];
}

#[derive(Debug)]
pub struct Violation {
    pub rule: Rule,
    pub evidence: Vec<String>,
    /// When it came about, if that is known.
    pub span: Option<Span>,
}

#[derive(Debug, Default)]
pub struct Findings {
    pub violations: Vec<Violation>,
    pub excused: Vec<Excuse>,
    /// The longest that an unbounded wait lasted, as [`LONGEST_WAIT`] counts it.
    pub longest_wait: Duration,
    /// How many bodies started beside so many permits that their key had an index.
    pub indexed: usize,
}

impl Findings {
    pub fn count(&self, rule: Rule) -> usize {
        self.violations
            .iter()
            .filter(|violation| violation.rule == rule)
            .count()
    }

    fn blame(&mut self, rule: Rule, calls: &[&Call], history: &History) {
        let spans = calls.iter().map(|call| history.span_of(call));
        self.violations.push(Violation {
            rule,
            evidence: calls.iter().map(|call| format!("{call:?}")).collect(),
            span: spans.reduce(|a, b| Span {
                from: a.from.min(b.from),
                to: a.to.max(b.to),
            }),
        });
    }

    fn note(&mut self, rule: Rule, facts: &[String]) {
        self.violations.extend(facts.iter().map(|fact| Violation {
            rule,
            evidence: vec![fact.clone()],
            span: None,
        }));
    }
}

pub fn check(history: &History) -> Findings {
    let mut findings = Findings::default();
    for holds in history.holds_by_key().values() {
        exclusion::check(holds, history, &mut findings);
        fences::check(holds, history, &mut findings);
    }
    for call in &history.calls {
        progress::check(call, history, &mut findings);
        // A guard's lease is an hour and is confirmed before it is handed out.
        let lost_guard = call.kind == Kind::Guard && call.outcome() == Outcome::Lost;
        if lost_guard && !history.was_forgotten(call, history.span_of(call).to) {
            findings.blame(Rule::FalseLoss, &[call], history);
        }
    }
    findings.note(Rule::Leftover, &history.leftovers);
    findings.note(Rule::Panic, &history.panics);
    findings
}
