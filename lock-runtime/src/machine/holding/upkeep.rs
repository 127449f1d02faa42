//! Confirming and renewing a seat, and telling its users when it is lost.

use std::sync::Arc;

use super::Holding;
use super::user::User;
use crate::machine::context::Context;
use crate::machine::line::Line;
use crate::machine::{Ending, Status, timing};
use crate::protocol::{Cause, Mode, Op};
use crate::time::{Millis, Time};

impl Holding {
    pub(in crate::machine) fn confirm(
        &mut self,
        ttl: Millis,
        rivals: u32,
        fence: Option<u64>,
        line: &Line,
        cx: &Context,
    ) {
        if !self.is_live(cx.now) {
            return;
        }
        self.until = cx.safe_until(line.sent, ttl);
        self.confirmed = line.sent;
        self.rivals = rivals;
        self.claimed = true;
        self.publish_deadlines(line);
        for pending in self
            .amendments
            .extract_if(.., |pending| pending.after < line.seq)
        {
            _ = pending.reply.send(Ok(fence));
        }
    }

    /// The store no longer has the token.
    pub(in crate::machine) fn lose(&mut self) {
        self.until = Time::ZERO;
        self.resting = Time::ZERO;
    }

    /// Tells the users whose time is up, and returns when the next one's is.
    pub(in crate::machine) fn expire(
        &mut self,
        line: &Line,
        silence: impl Fn() -> Cause,
        cx: &mut Context,
    ) -> Time {
        let mut next = Time::NEVER;
        for user in self.users.iter_mut().filter(|user| !user.lost) {
            let deadline = user.deadline(self.until);
            if deadline > cx.now {
                next = next.min(deadline);
                continue;
            }
            user.lost = true;
            drop(user.stage.take_candidate());
            self.amendments
                .retain(|pending| pending.call != user.call.arrival);
            cx.tell(user.call.clone(), Status::Lost { token: line.token });
        }
        for pending in self
            .amendments
            .extract_if(.., |pending| pending.gives_up <= cx.now)
        {
            _ = pending.reply.send(Err(silence()));
        }
        let gives_up = self.amendments.first().map(|pending| pending.gives_up);
        next.min(gives_up.unwrap_or(Time::NEVER))
            .min(self.see_off(silence, cx))
    }

    /// Answers the calls that left while the seat stays, once it is known whether they still had it.
    /// Returns when the next one gives up.
    fn see_off(&mut self, silence: impl Fn() -> Cause, cx: &mut Context) -> Time {
        while let Some(first) = self.departures.first() {
            // No confirmation comes after the lease, nor with no users, only another call's grace.
            let unconfirmable = self.users.is_empty() || !self.is_live(cx.now);
            let ending = if self.until <= first.since {
                Ending::Lost
            } else if first.since - self.confirmed <= timing::TRUST || unconfirmable {
                Ending::Clean
            } else if first.gives_up(cx) <= cx.now {
                Ending::Unanswered(silence())
            } else {
                return first.gives_up(cx);
            };
            self.departures.remove(0).end(ending, cx);
        }
        Time::NEVER
    }

    /// Confirms the hold if it is time to, and returns when the seat next needs attention.
    pub(in crate::machine) fn drive(
        &mut self,
        key: &Arc<str>,
        line: &mut Line,
        writer_waits: bool,
        cx: &mut Context,
    ) -> Time {
        self.fresh = None;
        let wakes = [self.resting, self.until, self.granted + timing::LONG_HOLD];
        let wake = wakes.into_iter().filter(|&at| at > cx.now).min();
        let wake = wake.unwrap_or(Time::NEVER);
        if !self.is_live(cx.now) || self.users.is_empty() && !self.rests_long(cx) {
            return wake;
        }
        let longest_pause =
            ((self.until - cx.now) / 8).clamp(timing::CONFIRM_PACE, timing::IDLE_RETRY);
        let longest_pause = if self.amendments.is_empty() {
            longest_pause
        } else {
            longest_pause.min(timing::URGENT_RETRY)
        };
        let due = line.next_send(self.next_confirmation(line, cx), longest_pause);
        if due > cx.now {
            return wake.min(due);
        }
        self.keep(key, line, writer_waits, cx);
        wake.min(self.until)
    }

    fn next_confirmation(&self, line: &Line, cx: &Context) -> Time {
        let missed = self.listens(cx.now) && line.may_have_missed(cx);
        if self.nudged || missed || !self.amendments.is_empty() {
            return Time::ZERO;
        }
        if !self.claimed {
            return self.granted + timing::CLAIM_DELAY.min(cx.round_trip());
        }
        let renewing = self
            .users
            .iter()
            .filter(|user| user.terms.renew && !user.lost);
        let renewal = renewing
            .map(|user| self.confirmed + user.terms.lease.span() / 3)
            .min();
        let pace = timing::CONFIRM_PACE.min((self.until - line.sent) / 8);
        let update = if self.stale {
            line.sent + pace
        } else {
            Time::NEVER
        };
        renewal.map_or(update, |renewal| renewal.min(update))
    }

    fn keep(&mut self, key: &Arc<str>, line: &mut Line, writer_waits: bool, cx: &mut Context) {
        let live = || self.users.iter().filter(|user| !user.lost);
        let floor = self.floor - cx.now;
        let need = live()
            .map(|user| user.needs(cx.now))
            .max()
            .unwrap_or_default();
        let grace = self.resting - cx.now;
        let need = need.max(floor).max(grace);
        // A reader that has left may yet go by the release, which must not find the entry expired.
        let farewell = self
            .departures
            .last()
            .map_or(Time::ZERO, |last| last.gives_up(cx).min(self.until))
            - cx.now;
        let ttl = Millis::rounded_up(need.max(farewell)).max(Millis(1));
        let borrower = self
            .users
            .first()
            .filter(|user| user.terms.mode != self.mode);
        // Sharing the seat would cost the next writer its turn, so brief readers keep it exclusive.
        let brief = |reader: &User| writer_waits && cx.now - reader.seated < timing::CONFIRM_PACE;
        self.stale = borrower.is_some_and(brief);
        if borrower.is_some() && !self.stale {
            self.mode = Mode::Shared;
        }
        self.stale |= farewell > need;
        self.nudged = false;
        let keep = Op::Keep {
            ttl,
            floor: Millis::rounded_up(floor),
            usage: Some((self.mode, live().count().max(1) as u32)),
            fence: self
                .amendments
                .iter()
                .filter_map(|pending| pending.fence)
                .max(),
        };
        // A shorter lease may take effect whether or not its reply arrives.
        self.until = self.until.min(cx.safe_until(cx.now, ttl));
        self.publish_deadlines(line);
        line.send(key, keep, cx);
    }
}
