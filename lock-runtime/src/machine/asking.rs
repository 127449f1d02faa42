//! A seat that is not granted yet: it tries, queues in the store, and polls behind the messages.

use std::sync::Arc;

use super::call::{Refusal, Status};
use super::context::Context;
use super::line::Line;
use super::queue::Waiter;
use super::terms::{Custody, Terms};
use super::timing;
use crate::protocol::{Approach, Cause, Op, Replicas, WAITER_LIFE};
use crate::time::{Millis, Time};

#[derive(Debug)]
pub(super) struct Asking {
    pub(super) terms: Terms,
    /// A candidate of `lock_first`, which bypasses the local queue to stay in its group's round trip.
    pub(super) pick: Option<Box<(Waiter, Approach)>>,
    for_queue: bool,
    /// The store may have an entry for the token.
    pub(super) present: bool,
    /// The request that a grant message named.
    pub(super) offer: Option<u64>,
    /// Something changed since the latest request was sent.
    pub(super) nudged: bool,
    pub(super) refused: Option<Refused>,
}

/// The store's latest answer.
#[derive(Debug)]
pub(super) struct Refused {
    pub(super) seq: u64,
    pub(super) sent: Time,
    pub(super) received: Time,
    /// When the first holder's lease ends.
    pub(super) frees: Time,
    pub(super) queued: bool,
    pub(super) foreign: bool,
    pub(super) replicas: Replicas,
}

/// What the key wants of a seat that is asking.
#[derive(Clone, Copy, Debug)]
pub(super) struct Demand {
    pub(super) approach: Approach,
    pub(super) head_start: Millis,
    pub(super) not_before: Time,
    /// A call needs a fresh answer to end its wait.
    pub(super) urgent: bool,
}

impl Asking {
    pub(super) fn new(terms: Terms, pick: Option<Box<(Waiter, Approach)>>) -> Self {
        Self {
            terms,
            for_queue: pick.is_none(),
            pick,
            present: false,
            offer: None,
            nudged: false,
            refused: None,
        }
    }

    fn ttl(&self) -> Millis {
        self.terms.lease.max(self.terms.floor)
    }

    /// Whether this seat is asking on behalf of the local queue's calls on `terms`.
    pub(super) fn serves(&self, terms: &Terms) -> bool {
        self.for_queue && self.terms.asks_same(terms)
    }

    /// Ends a candidate's try once its answer is known, and returns when it gives up.
    pub(super) fn judge_pick(&mut self, silence: impl Fn() -> Cause, cx: &mut Context) -> Time {
        let Some(pick) = &self.pick else {
            return Time::NEVER;
        };
        let gives_up = pick.0.gives_up(cx.settings.timeout);
        let refusal = if self.refused.is_some() {
            Refusal::Busy
        } else if gives_up <= cx.now {
            Refusal::Unavailable(silence())
        } else {
            return gives_up;
        };
        cx.tell(pick.0.call.clone(), Status::Refused(refusal));
        self.pick = None;
        Time::NEVER
    }

    /// Whether the store's latest answer shows that the key was taken for all of `waiter`'s wait.
    pub(super) fn proves_busy(&self, waiter: &Waiter) -> bool {
        self.offer.is_none()
            && self.refused.as_ref().is_some_and(|refused| {
                (refused.queued || refused.sent >= waiter.arrived)
                    && refused.received + timing::FRESH_REFUSAL >= waiter.deadline
            })
    }

    /// Until when a grant message can be relied on, if `head` may start on it before it is claimed.
    pub(super) fn offered_until(&self, line: &Line, head: &Terms, cx: &Context) -> Option<Time> {
        let refused = self.refused.as_ref()?;
        let until = cx.safe_until(refused.sent, WAITER_LIFE);
        let usable = self.offer == Some(line.seq)
            && refused.seq == line.seq
            // A message reaches subscribers before the write reaches a replica.
            && refused.replicas == Replicas::NotNeeded
            && head.custody == Custody::Stoppable
            && head.floor == Millis::ZERO
            && until - cx.now >= timing::CLAIM_ROOM.max(cx.round_trip() * 4);
        usable.then_some(until)
    }

    /// Asks if it is time to, and returns when it next will.
    pub(super) fn drive(
        &mut self,
        key: &Arc<str>,
        line: &mut Line,
        demand: Demand,
        cx: &mut Context,
    ) -> Time {
        // After a mere try there is no place in the queue, so no message would come.
        let waits = matches!(demand.approach, Approach::Queue(_));
        let wanted = match &self.refused {
            Some(refused)
                if !(demand.urgent
                    || waits && !refused.queued && !refused.foreign
                    || self.nudged
                    || self.offer.is_some()
                    || line.may_have_missed(cx)) =>
            {
                let poll = cx.hearing.map_or(timing::DEAF_POLL, |_| timing::POLL);
                refused.frees.min(refused.sent + poll)
            }
            _ => Time::ZERO,
        };
        let due = line
            .next_send(wanted, timing::URGENT_RETRY)
            .max(demand.not_before);
        if due > cx.now {
            return due;
        }
        self.nudged = false;
        self.offer = None;
        let acquire = Op::Acquire {
            mode: self.terms.mode,
            ttl: self.ttl(),
            floor: self.terms.floor,
            approach: demand.approach,
            head_start: demand.head_start,
        };
        line.send(key, acquire, cx);
        Time::NEVER
    }
}
