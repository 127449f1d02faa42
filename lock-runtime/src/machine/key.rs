//! One key in one process: events come in here, and [`settle`](super::settle) works out what follows.

use std::sync::Arc;

use super::asking::Asking;
use super::bid::{Bid, Entrance};
use super::call::{Call, Ending, Status};
use super::context::Context;
use super::holding::{Candidate, Exit, Holding};
use super::line::Line;
use super::lull::Lull;
use super::queue::{Queue, Waiter};
use super::seat::{Lesson, Phase, Seat};
use super::shelf::Shelf;
use super::timing;
use crate::protocol::{Approach, Cause, News, Op, Outcome, Replicas, Request};
use crate::time::{Millis, Time};

#[derive(Debug)]
pub(super) struct Key {
    pub(super) name: Arc<str>,
    pub(super) queue: Queue,
    pub(super) lull: Lull,
    /// Those that are not on the shelf, in order of token.
    pub(super) seats: Vec<Seat>,
    pub(super) shelf: Shelf,
    /// Since when the store has owed an answer.
    pub(super) silent_since: Option<Time>,
    pub(super) last_failure: Option<Cause>,
    /// Redisson's waiters have the key to themselves until then.
    pub(super) stand_back: Time,
    /// This process has waited for Redisson since it last held the key.
    pub(super) yielded: bool,
}

/// Which messages a key needs.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Ears {
    pub(super) own: bool,
    pub(super) foreign: bool,
}

impl Key {
    pub(super) fn new(name: Arc<str>) -> Self {
        Self {
            name,
            queue: Queue::default(),
            lull: Lull::default(),
            seats: Vec::with_capacity(1),
            shelf: Shelf::default(),
            silent_since: None,
            last_failure: None,
            stand_back: Time::ZERO,
            yielded: false,
        }
    }

    pub(super) fn enter(&mut self, bid: Bid, cx: &mut Context) -> Arc<Call> {
        let call = Call::new(bid.arrival, self.name.clone());
        let waiter = Waiter {
            call: call.clone(),
            terms: bid.terms,
            arrived: cx.now,
            deadline: cx.now + bid.wait,
            head_start: Millis::ZERO,
        };
        match bid.entrance {
            // One that comes back must not lie behind those who came since.
            Entrance::Lulled(ends) if !self.queue.has_later(bid.arrival) => {
                self.lull.push(waiter, ends)
            }
            Entrance::Queue | Entrance::Lulled(_) => {
                self.rouse();
                self.queue.push(waiter);
            }
            Entrance::Onward(began) => self.queue.push(Waiter {
                head_start: timing::head_start(cx.now - began),
                ..waiter
            }),
            Entrance::Pick { leads } => {
                let approach = Approach::Pick { leads };
                let asking = Asking::new(waiter.terms, Some(Box::new((waiter, approach))));
                self.seats.push(Seat::open(asking, cx));
            }
        }
        call
    }

    pub(super) fn rouse(&mut self) {
        self.lull.rouse(&mut self.queue);
    }

    pub(super) fn exit(&mut self, call: &Arc<Call>, exit: Exit, cx: &mut Context) {
        match call.status() {
            Status::Waiting => {
                let queued = self.queue.remove(call.arrival, cx.settings.timeout);
                if queued.or_else(|| self.lull.remove(call.arrival)).is_none() {
                    for seat in &mut self.seats {
                        if let Phase::Asking(asking) = &mut seat.phase {
                            asking
                                .pick
                                .take_if(|pick| pick.0.call.arrival == call.arrival);
                        }
                    }
                }
                call.set(Status::Ended(Ending::Clean));
            }
            Status::Held { token, .. } | Status::Lost { token } => {
                let Some(seat) = self.touch(token) else {
                    return;
                };
                if exit == Exit::Detached {
                    seat.phase = Phase::Closed;
                    cx.tell(call.clone(), Status::Ended(Ending::Clean));
                } else if let Phase::Holding(holding) = &mut seat.phase {
                    holding.exit(call, exit, cx);
                }
            }
            Status::Refused(_) | Status::Leaving | Status::Ended(_) => {}
        }
    }

    /// The seat that `call` sits in, unless its hold is over.
    pub(super) fn seat_of(&mut self, call: &Call, now: Time) -> Option<(&mut Holding, &Line)> {
        if let Status::Held { token, until } = call.status()
            && now < until
            && let Some(seat) = self.touch(token)
            && let Phase::Holding(holding) = &mut seat.phase
        {
            return Some((holding, &seat.line));
        }
        None
    }

    pub(super) fn next_candidate(&mut self, now: Time) -> Option<Box<Candidate>> {
        self.seats
            .iter_mut()
            .find_map(|seat| match &mut seat.phase {
                Phase::Holding(holding) => holding.next_candidate(now),
                _ => None,
            })
    }

    pub(super) fn receive(
        &mut self,
        token: u64,
        request: &Request,
        outcome: Outcome,
        cx: &mut Context,
    ) {
        let Some(seat) = self.touch(token) else {
            return;
        };
        if !seat.line.receive(request, &outcome) {
            return;
        }
        // Such a release is repeated without end, and its answers must not keep calls hoping.
        let in_vain = matches!(request.op, Op::Release(_))
            && request.awaits_replicas()
            && matches!(outcome, Outcome::Replied(_, Replicas::Unacknowledged));
        match seat.receive(request, outcome, cx) {
            Err(cause) => self.last_failure = Some(cause),
            Ok(lesson) => {
                if !in_vain {
                    (self.silent_since, self.last_failure) = (None, None);
                }
                match lesson {
                    Lesson::Nothing => {}
                    Lesson::Granted => self.yielded = false,
                    Lesson::ForeignHolder => self.yielded = true,
                    Lesson::ForeignTurn => self.give_way(cx),
                }
            }
        }
    }

    pub(super) fn hear(&mut self, token: u64, news: News, cx: &Context) {
        let Some(seat) = self.touch(token) else {
            return;
        };
        seat.hear(news);
        match news {
            News::Granted { .. } => self.yielded = false,
            News::StandBack => self.give_way(cx),
            News::Changed => {}
        }
    }

    /// Redisson may have let go.
    pub(super) fn hear_foreign(&mut self) {
        for seat in &mut self.seats {
            if let Phase::Asking(asking) = &mut seat.phase {
                asking.nudged = true;
            }
        }
    }

    fn give_way(&mut self, cx: &Context) {
        self.stand_back = cx.now + timing::stand_back(cx.round_trip());
        self.yielded = true;
    }

    fn touch(&mut self, token: u64) -> Option<&mut Seat> {
        let place = self
            .seats
            .binary_search_by_key(&token, |seat| seat.line.token);
        let (Ok(at) | Err(at)) = place;
        if place.is_err() {
            self.seats.insert(at, self.shelf.take(token)?);
        }
        let seat = &mut self.seats[at];
        seat.due = Time::ZERO;
        Some(seat)
    }

    /// Takes down the seats that need attention by `time`.
    pub(super) fn unshelve(&mut self, time: Time) {
        if !self.shelf.is_empty() {
            self.seats
                .extend(std::iter::from_fn(|| self.shelf.take_due(time)));
            self.seats.sort_by_key(|seat| seat.line.token);
        }
    }

    pub(super) fn touch_all(&mut self) {
        self.unshelve(Time::NEVER);
        for seat in &mut self.seats {
            seat.due = Time::ZERO;
        }
    }

    pub(super) fn ears(&self, now: Time) -> Ears {
        let mut ears = Ears {
            own: self.shelf.holders() > 0,
            foreign: false,
        };
        for seat in &self.seats {
            match &seat.phase {
                Phase::Asking(Asking {
                    refused: Some(refused),
                    ..
                }) => {
                    // Also behind Redisson: that it hears its own messages shows that Pub/Sub works.
                    ears.own |= refused.queued || refused.foreign;
                    ears.foreign |= refused.foreign;
                }
                Phase::Holding(holding) => ears.own |= holding.listens(now),
                _ => {}
            }
        }
        ears
    }

    fn has_waiters(&self) -> bool {
        self.queue.head().is_some() || !self.lull.is_empty()
    }

    pub(super) fn is_idle(&self, now: Time) -> bool {
        self.seats.is_empty()
            && self.shelf.is_empty()
            && !self.has_waiters()
            && self.stand_back <= now
    }

    pub(super) fn is_wanted(&self) -> bool {
        let mut phases = self.seats.iter().map(|seat| &seat.phase);
        self.has_waiters()
            || self.shelf.holders() > 0
            || phases.any(|phase| matches!(phase, Phase::Holding(_)))
    }

    /// Whether the store may have an entry that no call wants any more.
    pub(super) fn has_loose_ends(&self) -> bool {
        self.seats
            .iter()
            .chain(self.shelf.iter())
            .any(|seat| match &seat.phase {
                Phase::Asking(asking) => asking.pick.is_none() && self.queue.head().is_none(),
                Phase::Holding(holding) => holding.is_vacant(Time::NEVER),
                Phase::Leaving(_) | Phase::Closed => true,
            })
    }
}
