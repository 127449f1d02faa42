//! Seats that need no attention for now, set aside so that an event costs the same among thousands of permits.

use std::collections::{BTreeMap, BTreeSet};

use super::seat::{Phase, Seat};
use crate::time::Time;

/// Boxed, as most keys never use it.
#[derive(Debug, Default)]
pub(super) struct Shelf(Option<Box<Contents>>);

/// The seats by token, and what the key must know of them.
#[derive(Debug, Default)]
struct Contents {
    seats: BTreeMap<u64, Box<Seat>>,
    due: BTreeSet<(Time, u64)>,
    holding: BTreeSet<u64>,
    awaiting_answer: BTreeSet<u64>,
    releasing: BTreeSet<u64>,
}

impl Shelf {
    /// Whether nothing but the seat's own events and its timer can change it.
    pub(super) fn takes(seat: &Seat, now: Time) -> bool {
        match &seat.phase {
            Phase::Holding(holding) => holding.is_full(now) && holding.taken_up() <= now,
            Phase::Leaving(_) => true,
            Phase::Asking(_) | Phase::Closed => false,
        }
    }

    pub(super) fn put(&mut self, seat: Seat, now: Time) {
        let (contents, token) = (self.0.get_or_insert_default(), seat.line.token);
        if seat.live(now).is_some() {
            contents.holding.insert(token);
        }
        if seat.line.awaits_answer() {
            contents.awaiting_answer.insert(token);
        }
        if matches!(&seat.phase, Phase::Leaving(leaving) if !leaving.answered) {
            contents.releasing.insert(token);
        }
        contents.due.insert((seat.due, token));
        contents.seats.insert(token, Box::new(seat));
    }

    pub(super) fn take(&mut self, token: u64) -> Option<Seat> {
        let contents = self.0.as_mut()?;
        let seat = contents.seats.remove(&token)?;
        contents.due.remove(&(seat.due, token));
        contents.holding.remove(&token);
        contents.awaiting_answer.remove(&token);
        contents.releasing.remove(&token);
        self.0.take_if(|contents| contents.seats.is_empty());
        Some(*seat)
    }

    /// A seat that needs attention by `time`.
    pub(super) fn take_due(&mut self, time: Time) -> Option<Seat> {
        let &(due, token) = self.0.as_ref()?.due.first()?;
        (due <= time).then(|| self.take(token))?
    }

    pub(super) fn next_due(&self) -> Time {
        let first = self.0.as_ref().and_then(|contents| contents.due.first());
        first.map_or(Time::NEVER, |&(due, _)| due)
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = &Seat> {
        let seats = self.0.iter().flat_map(|contents| contents.seats.values());
        seats.map(|seat| &**seat)
    }

    pub(super) fn is_empty(&self) -> bool {
        self.0.is_none()
    }

    /// Each has a seat to itself, and none is exclusive.
    pub(super) fn holders(&self) -> usize {
        self.0.as_ref().map_or(0, |contents| contents.holding.len())
    }

    pub(super) fn awaits_answer(&self) -> bool {
        let contents = self.0.as_ref();
        contents.is_some_and(|contents| !contents.awaiting_answer.is_empty())
    }

    /// Whether a seat older than `token` has yet to be released.
    pub(super) fn releases_before(&self, token: u64) -> bool {
        let oldest = self
            .0
            .as_ref()
            .and_then(|contents| contents.releasing.first());
        oldest.is_some_and(|&oldest| oldest < token)
    }
}
