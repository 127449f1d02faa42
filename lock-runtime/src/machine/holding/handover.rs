//! When a seat may pass to the next call without asking the store.

use std::time::Duration;

use super::Holding;
use super::user::{Stage, User};
use crate::machine::context::Context;
use crate::machine::line::Line;
use crate::machine::queue::{Queue, Waiter};
use crate::machine::{Call, Custody, Role, Terms, timing};
use crate::protocol::Mode;
use crate::time::{Millis, Time};

/// Bounds the work that one event does on a seat.
const POOL_SIZE: usize = 256;

impl Holding {
    /// Whether a call on `terms` can sit here now, without asking the store.
    pub(in crate::machine) fn accepts(&self, terms: &Terms, queue: &Queue, cx: &Context) -> bool {
        let has_room = match self.users.first() {
            None => self.resting <= cx.now || terms.pools() && self.mode == Mode::Shared,
            Some(user) => user.terms.sits_with(terms) && self.users.len() < POOL_SIZE,
        };
        let asked_for = self.mode == terms.mode && self.fresh == Some((terms.lease, terms.floor));
        has_room && (asked_for && self.claimed || self.can_pass_to(terms, queue, cx))
    }

    /// Whether this is one holder among many, whose seat no call can join.
    pub(in crate::machine) fn is_full(&self, now: Time) -> bool {
        match (self.mode, self.users.first()) {
            (Mode::Exclusive, _) | (Mode::Shared, None) => false,
            (_, Some(user)) => !user.terms.pools(),
            (Mode::Permits(_), None) => self.resting > now,
        }
    }

    /// Whether a lease on `terms` may start now, and be confirmed later.
    fn can_start_lease(&self, terms: &Terms, cx: &Context) -> bool {
        let lease = terms.lease.span();
        let needed = if self.claimed {
            lease - (lease / 4).min(timing::TRUST * 2 + timing::margin(lease))
        } else if terms.custody == Custody::Stoppable {
            lease.min(timing::CLAIM_ROOM)
        } else {
            return false;
        };
        terms.floor == Millis::ZERO
            && self.floor == Time::ZERO
            && self.until - cx.now >= needed
            && cx.now - self.confirmed <= timing::TRUST
    }

    fn can_pass_to(&self, terms: &Terms, queue: &Queue, cx: &Context) -> bool {
        // Readers between two writers borrow their seat, which saves two round trips.
        let borrows = self.mode == Mode::Exclusive
            && terms.pools()
            && queue.has_writer()
            && !self.readers_should_meet(cx);
        // A crash must not leave the key taken for longer than the caller's own lease.
        let too_long =
            self.claimed && self.users.is_empty() && self.until - cx.now > terms.lease.span();
        (self.mode == terms.mode || borrows)
            && !too_long
            && self.can_start_lease(terms, cx)
            && (self.turn_goes_on(terms, queue, cx) || self.was_passed(queue))
    }

    /// Whether the next call came before one that sits here, which may be waiting for it to start.
    fn was_passed(&self, queue: &Queue) -> bool {
        let latest = self.users.iter().map(|user| user.call.arrival).max();
        queue
            .head()
            .is_some_and(|head| Some(head.call.arrival) < latest)
    }

    fn turn_goes_on(&self, terms: &Terms, queue: &Queue, cx: &Context) -> bool {
        let turns = match terms.role {
            // It is slow to pass, as keys follow it.
            Role::Baton => 3,
            // A backlog waits no longer for being served in one go, though a newcomer does.
            _ if self.served as usize <= queue.len() => 2,
            _ => 1,
        };
        let had = cx.now - self.granted;
        self.rivals == 0
            || had < timing::turn(cx.round_trip()) * turns
                && had + self.time_to_empty(had) < timing::longest_turn(self.rivals)
    }

    /// How long calls that go one by one will take to leave, at the pace of the time that the seat has `had`.
    fn time_to_empty(&self, had: Duration) -> Duration {
        let queued = self
            .users
            .first()
            .is_some_and(|user| user.terms.role != Role::Runner);
        let seated = if queued { self.users.len() as u32 } else { 0 };
        had * seated / self.served.saturating_sub(seated).max(1)
    }

    /// Whether readers should let the key go round, and then run beside those of the other processes.
    /// That takes two more round trips and one for each rival, and spares each rival a body's time.
    fn readers_should_meet(&self, cx: &Context) -> bool {
        let body = (cx.now - self.granted) / self.served.max(1);
        body * self.rivals > cx.round_trip() * (self.rivals + 2)
    }

    pub(in crate::machine) fn seat(&mut self, waiter: Waiter, line: &Line, cx: &mut Context) {
        let Waiter { call, terms, .. } = waiter;
        let first = self.claimed && self.fresh == Some((terms.lease, terms.floor));
        self.stale |= !first || !self.users.is_empty();
        let lease_starts = if first { self.confirmed } else { cx.now };
        let user = User {
            call,
            terms,
            seated: cx.now,
            lease_ends: lease_starts + terms.lease.span(),
            stops: cx.safe_until(lease_starts, terms.lease),
            lost: false,
            moved_up: false,
            insists: false,
            stage: match terms.role {
                Role::Gatherer => Stage::Gathering,
                Role::Runner | Role::Baton => Stage::Running,
            },
        };
        cx.tell(user.call.clone(), self.status_of(&user, line));
        self.users.push(user);
        self.served = self.served.saturating_add(1);
    }

    /// Starts the call's lease again, as if the seat had just passed to it. Returns whether it could.
    pub(in crate::machine) fn restart_lease(
        &mut self,
        call: &Call,
        line: &Line,
        cx: &Context,
    ) -> bool {
        let Some(&mut User { terms, .. }) = self.user_mut(call) else {
            return false;
        };
        let can = self.can_start_lease(&terms, cx);
        if can {
            self.set_lease(call, terms.lease, line, cx);
        }
        can
    }
}
