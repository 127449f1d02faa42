//! A seat's conversation with the store: one request at a time, retried until it is answered.

use std::sync::Arc;
use std::time::Duration;

use super::context::Context;
use super::timing;
use crate::protocol::{Fate, Op, Outcome, Replicas, Request, Token};
use crate::time::Time;

#[derive(Debug)]
pub(super) struct Line {
    pub(super) token: u64,
    /// The latest request. Outcomes of earlier ones only settle doubts.
    pub(super) seq: u64,
    pub(super) sent: Time,
    pub(super) in_flight: bool,
    /// Failures in a row.
    pub(super) failures: u8,
    failed_at: Time,
    /// A request has failed since the last reset, and may have run all the same.
    pub(super) may_have_run: bool,
    /// Acquires that may yet run.
    at_large: u32,
    /// An acquire ran out of order, so no refusal proves that the token has no entry.
    disordered: bool,
    /// No entry that this line asked for outlives this by much.
    pub(super) horizon: Time,
}

impl Line {
    pub(super) fn new(token: u64) -> Self {
        Self {
            token,
            seq: 0,
            sent: Time::ZERO,
            in_flight: false,
            failures: 0,
            failed_at: Time::ZERO,
            may_have_run: false,
            at_large: 0,
            disordered: false,
            horizon: Time::ZERO,
        }
    }

    pub(super) fn send(&mut self, key: &Arc<str>, op: Op, cx: &mut Context) {
        let acquires = matches!(op, Op::Acquire { .. });
        if let Op::Acquire { ttl, .. } | Op::Keep { ttl, .. } = op {
            self.horizon = self.horizon.max(cx.now + ttl.span() + cx.settings.timeout);
        }
        self.seq = cx.next_number();
        self.sent = cx.now;
        self.in_flight = true;
        cx.effects.requests.push(Request {
            key: key.clone(),
            token: Token::Own(self.token),
            seq: self.seq,
            op,
            retries: self.failures,
            mark: !acquires && self.at_large > 0,
        });
        self.at_large += u32::from(acquires);
    }

    /// Books an outcome, and says whether it is the one that the seat is waiting for.
    pub(super) fn receive(&mut self, request: &Request, outcome: &Outcome) -> bool {
        let awaited = self.in_flight && request.seq == self.seq;
        if matches!(request.op, Op::Acquire { .. })
            && !matches!(outcome, Outcome::Failed(_, Fate::Unknown))
        {
            self.at_large = self.at_large.saturating_sub(1);
            self.disordered |= !awaited;
        }
        self.in_flight &= !awaited;
        awaited
    }

    pub(super) fn succeed(&mut self, request: &Request, replicas: Replicas) {
        self.failures = 0;
        if request.mark && replicas != Replicas::Unacknowledged {
            self.at_large = 0;
        }
    }

    pub(super) fn fail(&mut self, now: Time) {
        self.failures = self.failures.saturating_add(1);
        self.failed_at = now;
    }

    /// Drops interest in the request in flight, to start on something else.
    pub(super) fn reset(&mut self) {
        self.in_flight = false;
        self.failures = 0;
        self.may_have_run = false;
    }

    pub(super) fn awaits_answer(&self) -> bool {
        self.in_flight || self.failures > 0
    }

    pub(super) fn in_doubt(&self) -> bool {
        self.at_large > 0 || self.disordered
    }

    /// When to send a request that is wanted at `wanted`, pausing at most `longest` after a failure.
    pub(super) fn next_send(&self, wanted: Time, longest: Duration) -> Time {
        if self.in_flight {
            Time::NEVER
        } else if self.failures > 0 {
            self.failed_at + timing::backoff(self.failures).min(longest)
        } else {
            wanted
        }
    }

    /// Whether a message for this token could have been missed since the store last spoke for it.
    pub(super) fn may_have_missed(&self, cx: &Context) -> bool {
        cx.hearing.is_some_and(|since| since > self.sent)
    }
}
