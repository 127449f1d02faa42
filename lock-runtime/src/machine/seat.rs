//! One token in the store, and how answers move it from phase to phase.

use super::asking::{Asking, Refused};
use super::call::{Refusal, Status};
use super::context::Context;
use super::holding::Holding;
use super::leaving::{Departures, Leaving};
use super::line::Line;
use crate::protocol::{
    Approach, Cause, Fate, News, Op, Outcome, Parting, Replicas, Reply, Request, Trouble,
};
use crate::time::{Millis, Time};

#[derive(Debug)]
pub(super) struct Seat {
    pub(super) line: Line,
    pub(super) phase: Phase,
    /// A seat that is held or leaving needs no attention before this.
    pub(super) due: Time,
}

#[derive(Debug)]
pub(super) enum Phase {
    Asking(Asking),
    Holding(Holding),
    Leaving(Leaving),
    Closed,
}

/// What an answer means for the key as a whole.
#[derive(Debug)]
pub(super) enum Lesson {
    Nothing,
    Granted,
    /// Redisson holds the key.
    ForeignHolder,
    /// Redisson waits for the key, which is now free.
    ForeignTurn,
}

impl Seat {
    pub(super) fn open(asking: Asking, cx: &mut Context) -> Self {
        Self {
            line: Line::new(cx.next_number()),
            phase: Phase::Asking(asking),
            due: Time::ZERO,
        }
    }

    pub(super) fn asking(&self) -> Option<&Asking> {
        match &self.phase {
            Phase::Asking(asking) => Some(asking),
            _ => None,
        }
    }

    /// The hold, while the store can be relied on to have it.
    pub(super) fn live(&self, now: Time) -> Option<&Holding> {
        match &self.phase {
            Phase::Holding(holding) if holding.is_live(now) => Some(holding),
            _ => None,
        }
    }

    pub(super) fn had_turn(&self) -> bool {
        matches!(self.phase, Phase::Holding(_) | Phase::Leaving(_))
    }

    /// Takes in the outcome that the line was waiting for.
    pub(super) fn receive(
        &mut self,
        request: &Request,
        outcome: Outcome,
        cx: &mut Context,
    ) -> Result<Lesson, Cause> {
        let (cause, fate) = match outcome {
            Outcome::Failed(cause, fate) => (cause, fate),
            Outcome::Replied(Reply::Stale, _) => (Trouble::Outranked.cause(), Fate::Over),
            Outcome::Replied(Reply::Held { .. }, Replicas::Unacknowledged) => {
                (Trouble::Unacknowledged.cause(), Fate::Over)
            }
            Outcome::Replied(reply, replicas) => {
                cx.measure(cx.now - self.line.sent);
                let lesson = self.apply(request, reply, replicas, cx);
                match (request.op, replicas) {
                    // A failover would bring the entry back, so the release is repeated.
                    (Op::Release(_), Replicas::Unacknowledged) => self.line.fail(cx.now),
                    (Op::Release(_), _) => self.phase = Phase::Closed,
                    _ => self.line.succeed(request, replicas),
                }
                return Ok(lesson);
            }
        };
        if let Phase::Asking(asking) = &mut self.phase {
            asking.present |= fate != Fate::NeverSent;
        }
        self.line.may_have_run |= fate != Fate::NeverSent;
        self.line.fail(cx.now);
        Err(cause)
    }

    fn apply(
        &mut self,
        request: &Request,
        reply: Reply,
        replicas: Replicas,
        cx: &mut Context,
    ) -> Lesson {
        let line = &self.line;
        match (&mut self.phase, request.op, reply) {
            (Phase::Asking(asking), _, Reply::Held { rivals, .. }) => {
                let mut holding = Holding::granted(&asking.terms, line.sent, rivals, cx);
                if let Some(pick) = asking.pick.take() {
                    holding.seat(pick.0, line, cx);
                }
                self.phase = Phase::Holding(holding);
                Lesson::Granted
            }
            (
                Phase::Asking(asking),
                Op::Acquire { approach, .. },
                Reply::Refused { left, foreign },
            ) => {
                let waits = matches!(approach, Approach::Queue(_));
                let queued = waits && !foreign;
                // An unreplicated withdrawal can come undone, but only to a waiter's short life.
                asking.present = queued;
                asking.refused = Some(Refused {
                    seq: line.seq,
                    sent: line.sent,
                    received: cx.now,
                    frees: left.map_or(Time::NEVER, |left| cx.now + Millis(left.0 + 1).span()),
                    queued,
                    foreign: waits && foreign,
                    replicas,
                });
                if foreign {
                    Lesson::ForeignHolder
                } else {
                    Lesson::Nothing
                }
            }
            (Phase::Asking(asking), _, Reply::Skipped) => {
                if let Some(pick) = asking.pick.take() {
                    cx.tell(pick.0.call, Status::Refused(Refusal::Skipped));
                }
                self.withdraw();
                Lesson::Nothing
            }
            (Phase::Asking(asking), ..) => {
                asking.refused = None;
                Lesson::ForeignTurn
            }
            (Phase::Holding(holding), Op::Keep { ttl, .. }, Reply::Held { rivals, fence }) => {
                holding.confirm(ttl, rivals, fence, line, cx);
                Lesson::Nothing
            }
            (Phase::Holding(holding), ..) => {
                holding.lose();
                Lesson::Nothing
            }
            (Phase::Leaving(leaving), _, reply) => {
                leaving.answer(reply != Reply::Gone, line, cx);
                match reply {
                    Reply::Released {
                        foreign_waiters: true,
                    } => Lesson::ForeignTurn,
                    _ => Lesson::Nothing,
                }
            }
            (Phase::Closed, ..) => Lesson::Nothing,
        }
    }

    pub(super) fn hear(&mut self, news: News) {
        match (&mut self.phase, news) {
            (Phase::Asking(asking), News::Granted { seq }) if seq == self.line.seq => {
                asking.offer = Some(seq);
            }
            // A later request claims the grant by itself.
            (Phase::Asking(_), News::Granted { .. }) => {}
            (Phase::Asking(asking), _) => asking.nudged = true,
            (Phase::Holding(holding), News::Changed) => holding.nudged = true,
            _ => {}
        }
    }

    /// Gives the seat up, releasing it unless the store cannot have it.
    pub(super) fn withdraw(&mut self) {
        self.phase = match &mut self.phase {
            Phase::Holding(holding) => Phase::Leaving(holding.leave()),
            Phase::Asking(asking) if asking.present || self.line.in_doubt() => {
                Phase::Leaving(Leaving::new(Parting::Unused, Departures::new()))
            }
            _ => Phase::Closed,
        };
        // A release may overtake a confirmation, which never creates an entry.
        self.line.reset();
    }
}
