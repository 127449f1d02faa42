//! The steps that bring a key up to date after any event.

use std::time::Duration;

use super::asking::{Asking, Demand};
use super::call::{Refusal, Status};
use super::context::Context;
use super::holding::Holding;
use super::key::Key;
use super::line::Line;
use super::seat::{Phase, Seat};
use super::shelf::Shelf;
use super::terms::Terms;
use crate::protocol::{Approach, Cause, Courtesy, Mode, Trouble};
use crate::time::{Millis, Time};

/// The most seats that wait in the store at once for one key.
const ASKING_SEATS: usize = 64;

/// A key with no more seats than this shelves none. An exclusive lock has one leaving and one asking.
const FEW_SEATS: usize = 2;

/// So many calls can be served without knowing who else waits.
const FEW_CALLS: usize = 4;

impl Key {
    /// Returns when the key next needs settling if nothing else happens.
    pub(super) fn settle(&mut self, cx: &mut Context) -> Time {
        self.unshelve(cx.now);
        self.lull.expire(cx.now, &mut self.queue);
        self.queue.expire(cx.now, cx.settings.timeout);
        self.take_offers(cx);
        self.admit(cx);
        self.vacate(cx);
        let verdict_due = self.judge(cx);
        let wanted = self.open_seats(cx);
        let seats_due = self.drive_seats(wanted, cx);
        self.seats
            .retain(|seat| !matches!(seat.phase, Phase::Closed));
        self.shelve(cx.now);

        let mut lines = self.seats.iter().map(|seat| &seat.line);
        // A lull may be down to silence, which must not get a second timeout.
        let only_lulled = self.seats.is_empty() && self.shelf.is_empty() && !self.lull.is_empty();
        let owed = only_lulled || self.shelf.awaits_answer() || lines.any(Line::awaits_answer);
        self.silent_since = owed.then(|| self.silent_since.unwrap_or(cx.now));
        let stand_back = if self.stand_back > cx.now {
            self.stand_back
        } else {
            Time::NEVER
        };
        verdict_due
            .min(seats_due)
            .min(stand_back)
            .min(self.gives_up(cx))
            .min(self.queue.next_deadline())
            .min(self.lull.next_end())
            .min(self.shelf.next_due())
    }

    fn shelve(&mut self, now: Time) {
        if self.seats.len() > FEW_SEATS {
            for seat in self.seats.extract_if(.., |seat| Shelf::takes(seat, now)) {
                self.shelf.put(seat, now);
            }
        }
    }

    /// Turns grant messages into holds where the head of the queue may start on one.
    fn take_offers(&mut self, cx: &Context) {
        let Some(head) = self.queue.head() else {
            return;
        };
        for seat in &mut self.seats {
            if let Some(asking) = seat.asking()
                && asking.terms.asks_same(&head.terms)
                && let Some(until) = asking.offered_until(&seat.line, &head.terms, cx)
            {
                let mut holding = Holding::offered(&asking.terms, until, cx);
                // The claim's answer says who else waits.
                holding.nudged = self.queue.len() > FEW_CALLS;
                seat.phase = Phase::Holding(holding);
            }
        }
    }

    /// Seats calls from the head of the queue, for as long as a held seat will have them.
    fn admit(&mut self, cx: &mut Context) {
        for seat in &mut self.seats {
            while let Phase::Holding(holding) = &mut seat.phase
                && let Some(head) = self.queue.head()
                && holding.accepts(&head.terms, &self.queue, cx)
                && let Some(head) = self.queue.remove(head.call.arrival, cx.settings.timeout)
            {
                holding.seat(head, &seat.line, cx);
                seat.due = Time::ZERO;
            }
        }
    }

    fn vacate(&mut self, cx: &Context) {
        for seat in &mut self.seats {
            if matches!(&seat.phase, Phase::Holding(holding) if holding.is_vacant(cx.now)) {
                seat.withdraw();
            }
        }
    }

    /// Ends the waits that are over and whose reason is known. Returns when a reason will be.
    fn judge(&mut self, cx: &mut Context) -> Time {
        while let (Some(waiter), Some(head)) = (self.queue.first_overdue(), self.queue.head()) {
            let mode = head.terms.mode;
            let blocked_from = self.blocked_locally_from(mode, cx.now);
            let mut asking = self.seats.iter().filter_map(Seat::asking);
            let refusal = if blocked_from <= cx.now
                || asking.any(|asking| asking.terms.mode == mode && asking.proves_busy(waiter))
            {
                Refusal::Busy
            } else if self.gives_up(cx) <= cx.now {
                Refusal::Unavailable(silence(&self.last_failure, cx.settings.timeout))
            } else {
                return blocked_from;
            };
            if let Some(waiter) = self.queue.remove(waiter.call.arrival, cx.settings.timeout) {
                cx.tell(waiter.call, Status::Refused(refusal));
            }
            self.admit(cx);
        }
        Time::NEVER
    }

    /// When the first overdue call is told `Unavailable`, if the store stays silent.
    fn gives_up(&self, cx: &Context) -> Time {
        let timeout = cx.settings.timeout;
        match (self.queue.first_overdue(), self.silent_since) {
            (Some(waiter), Some(since)) => waiter.gives_up(timeout).max(since + timeout),
            _ => Time::NEVER,
        }
    }

    /// How many calls hold the key here, and whether exclusively.
    fn local_holders(&self, now: Time) -> (usize, bool) {
        let live = self.seats.iter().filter_map(|seat| seat.live(now));
        live.fold(
            (self.shelf.holders(), false),
            |(holders, exclusive), holding| {
                (
                    holders + holding.weight(),
                    exclusive || holding.mode == Mode::Exclusive,
                )
            },
        )
    }

    /// From when this process's own holders are reason enough to refuse a call in `mode`.
    fn blocked_locally_from(&self, mode: Mode, now: Time) -> Time {
        let (holders, exclusive) = self.local_holders(now);
        if mode.fits(holders, exclusive) {
            return Time::NEVER;
        }
        let live = self.seats.iter().filter_map(|seat| seat.live(now));
        live.map(Holding::taken_up).max().unwrap_or(Time::ZERO)
    }

    /// Opens as many seats as the front of the queue can use. Returns their terms and number.
    fn open_seats(&mut self, cx: &mut Context) -> Option<(Terms, usize)> {
        let terms = self.queue.head()?.terms;
        let (holders, exclusive) = self.local_holders(cx.now);
        let room = match terms.mode {
            _ if exclusive => 0,
            Mode::Permits(permits) => (permits.get() as usize).saturating_sub(holders),
            Mode::Shared if !terms.pools() => ASKING_SEATS,
            Mode::Shared | Mode::Exclusive => 1,
        };
        let alike = self.queue.iter().take(room.min(ASKING_SEATS));
        let wanted = alike
            .take_while(|waiter| waiter.terms.asks_same(&terms))
            .count();
        let asking = self.seats.iter().filter_map(Seat::asking);
        let open = asking.filter(|asking| asking.serves(&terms)).count();
        for _ in open..wanted {
            self.seats.push(Seat::open(Asking::new(terms, None), cx));
        }
        Some((terms, wanted))
    }

    /// That of the first call, unless this process is having its turn or has just had it.
    fn head_start(&self) -> Millis {
        let head = self.queue.head().map(|head| head.head_start);
        let had_turn = || !self.shelf.is_empty() || self.seats.iter().any(Seat::had_turn);
        head.filter(|&head| head > Millis::ZERO && !had_turn())
            .unwrap_or_default()
    }

    /// Lets each seat send what is due, and withdraws those that no call wants.
    fn drive_seats(&mut self, mut wanted: Option<(Terms, usize)>, cx: &mut Context) -> Time {
        let timeout = cx.settings.timeout;
        let silence = || silence(&self.last_failure, timeout);
        let awaited = self.queue.head().is_some() || self.seats.len() > 1 || !self.shelf.is_empty();
        let urgent = self.queue.first_overdue().is_some();
        let mut head_start = self.head_start();
        let mut behind_own_release = false;
        let mut due = Time::NEVER;
        for seat in &mut self.seats {
            if let Phase::Asking(asking) = &mut seat.phase {
                behind_own_release |= self.shelf.releases_before(seat.line.token);
                due = due.min(asking.judge_pick(silence, cx));
                let approach = match (&asking.pick, &mut wanted) {
                    (Some(pick), _) => Some(pick.1),
                    (None, Some((terms, left @ 1..))) if asking.serves(terms) => {
                        *left -= 1;
                        Some(
                            match (self.queue.has_patient(), self.yielded, behind_own_release) {
                                (false, ..) => Approach::Try,
                                (_, true, _) => Approach::Queue(Courtesy::Paid),
                                (_, _, true) => Approach::Queue(Courtesy::Owed),
                                _ => Approach::Queue(Courtesy::Fresh),
                            },
                        )
                    }
                    _ => None,
                };
                let not_before = match approach {
                    Some(Approach::Queue(_)) if !urgent => self.stand_back,
                    // A single try must not be refused on account of an entry of our own.
                    Some(Approach::Try | Approach::Pick { .. }) if behind_own_release => {
                        Time::NEVER
                    }
                    _ => Time::ZERO,
                };
                match approach {
                    Some(approach) => {
                        let demand = Demand {
                            approach,
                            head_start: match approach {
                                Approach::Queue(_) => std::mem::take(&mut head_start),
                                Approach::Try | Approach::Pick { .. } => Millis::ZERO,
                            },
                            not_before,
                            urgent,
                        };
                        due = due.min(asking.drive(&self.name, &mut seat.line, demand, cx));
                    }
                    // Waiting for the reply spares the release a mark.
                    None if seat.line.in_flight => behind_own_release = true,
                    None => seat.withdraw(),
                }
            }
            match &mut seat.phase {
                Phase::Holding(holding) => {
                    if seat.due <= cx.now {
                        let writer_waits = self.queue.has_writer();
                        let next = holding.drive(&self.name, &mut seat.line, writer_waits, cx);
                        seat.due = next.min(holding.expire(&seat.line, silence, cx));
                    }
                    due = due.min(seat.due);
                }
                Phase::Leaving(leaving) => {
                    match leaving.drive(&self.name, &mut seat.line, awaited, silence, cx) {
                        Some(next) => {
                            behind_own_release |= !leaving.answered;
                            seat.due = next;
                            due = due.min(next);
                        }
                        None => seat.phase = Phase::Closed,
                    }
                }
                Phase::Asking(_) | Phase::Closed => {}
            }
        }
        due
    }
}

fn silence(last_failure: &Option<Cause>, timeout: Duration) -> Cause {
    last_failure
        .clone()
        .unwrap_or_else(|| Trouble::Silent(timeout).cause())
}
