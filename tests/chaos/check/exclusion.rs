//! No body starts while the key has no room for it.

use super::history::Hold;
use super::{Excuse, Findings, History, Rule};
use crate::clock::{Span, Time};
use crate::journal::Kind;

/// Redis keeps an index of a key with more holders than this.
const UNINDEXED: usize = 16;

/// `holds` are one key's, in order of their starts.
pub fn check(holds: &[Hold], history: &History, findings: &mut Findings) {
    let mut running = Vec::<Hold>::new();
    for &newcomer in holds {
        let time = newcomer.body.start;
        running.retain(|hold| hold.body.end > time);
        running.push(newcomer);
        findings.indexed +=
            usize::from(newcomer.call.kind == Kind::Crowd && running.len() > UNINDEXED);
        if breach(&running).is_none() {
            continue;
        }

        let excuse = |hold: &Hold| excuse(hold, time, history);
        let answerable = Vec::from_iter(
            running
                .iter()
                .copied()
                .filter(|hold| excuse(hold).is_none()),
        );
        match breach(&answerable) {
            Some(rule) => findings.blame(
                rule,
                &Vec::from_iter(answerable.iter().map(|hold| hold.call)),
                history,
            ),
            None => findings.excused.extend(running.iter().find_map(excuse)),
        }
    }
}

fn breach(together: &[Hold]) -> Option<Rule> {
    let kind = together.first()?.call.kind;
    let alike = together.iter().all(|hold| hold.call.kind == kind);
    if together.len() == 1 || alike && kind == Kind::Read {
        None
    } else if alike && let Some(permits) = kind.permits() {
        (together.len() > permits as usize).then_some(Rule::CapPassed)
    } else {
        Some(Rule::Overlap)
    }
}

/// Why the body may be running at `time` without its lock.
fn excuse(Hold { call, body }: &Hold, time: Time, history: &History) -> Option<Excuse> {
    let last_poll_so_far = Span {
        from: body.vouched,
        to: time,
    };
    let mut pauses = history.spans(|fault| fault.pauses(call));
    if body.vouched < time && pauses.any(|pause| pause.meets(last_poll_so_far)) {
        Some(Excuse::PausedMidPoll)
    } else {
        history
            .was_forgotten(call, time)
            .then_some(Excuse::ServerForgot)
    }
}
