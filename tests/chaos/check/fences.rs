//! A body's fence number is above every number that was received before it began. Nothing is excused.

use super::history::Hold;
use super::{Findings, History, Rule};
use crate::journal::{Call, Fence};

/// `holds` are one key's, in order of their starts.
pub fn check(holds: &[Hold], history: &History, findings: &mut Findings) {
    let fenced = || {
        holds
            .iter()
            .filter_map(|hold| Some((hold, hold.call.fence?)))
    };
    let mut received = Vec::from_iter(fenced());
    received.sort_by_key(|(_, fence)| fence.received);
    let mut received = received.into_iter().peekable();

    let mut highest: Option<(&Call, Fence)> = None;
    for (hold, fence) in fenced() {
        while let Some((earlier, fence)) =
            received.next_if(|(_, fence)| fence.received < hold.body.start)
        {
            if highest.is_none_or(|(_, highest)| fence.number > highest.number) {
                highest = Some((earlier.call, fence));
            }
        }
        if let Some((earlier, _)) = highest.filter(|(_, highest)| fence.number <= highest.number) {
            findings.blame(Rule::FenceFell, &[earlier, hold.call], history);
        }
    }
}
