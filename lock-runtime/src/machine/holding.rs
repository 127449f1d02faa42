//! A granted seat: who sits in it, for how long it can be relied on, and when to confirm it.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::oneshot;

use super::call::{Call, Ending, Status};
use super::context::Context;
use super::leaving::{Departure, Leaving};
use super::line::Line;
use super::queue::Waiter;
use super::terms::{Custody, Terms};
use super::timing;
use crate::protocol::{Cause, Mode, Op, Parting};
use crate::time::{Millis, Time};

/// Bounds the work that one event does on a seat.
const POOL_SIZE: usize = 256;

#[derive(Debug)]
pub(super) struct Holding {
    /// The mode that the store has, or is about to have.
    pub(super) mode: Mode,
    users: Vec<User>,
    /// The store cannot have let the token go before this.
    until: Time,
    granted: Time,
    /// When the latest confirmation was sent.
    confirmed: Time,
    rivals: u32,
    /// False while the seat has only the short life of a grant message.
    claimed: bool,
    /// The terms that the grant was asked on, until the calls that waited for it are seated.
    fresh: Option<(Millis, Millis)>,
    /// The store has yet to hear of a change.
    stale: bool,
    /// The store wants to be asked at once.
    pub(super) nudged: bool,
    /// The end of a cancelled body's grace.
    resting: Time,
    /// Until when the store keeps the key after a release.
    floor: Time,
    parting: Parting,
    pub(super) departure: Option<Departure>,
    amendments: Vec<Pending>,
}

#[derive(Debug)]
struct User {
    call: Arc<Call>,
    terms: Terms,
    seated: Time,
    lease_ends: Time,
    /// `lease_ends`, less the margin.
    stops: Time,
    lost: bool,
}

/// How a call lets go.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Exit {
    /// Nothing ran under the lock.
    Unused,
    Finished,
    /// A body was stopped part-way, and a write of its own may still be on the wire.
    Cancelled,
    /// The hold lives on as a ticket.
    Detached,
}

/// A change to a hold that counts once the store has confirmed it.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Amendment {
    pub(crate) lease: Option<Millis>,
    pub(crate) floor: Option<Millis>,
    /// Draw a fence number, no lower than this.
    pub(crate) fence: Option<u64>,
}

/// The fence number, if one was drawn. A dropped sender means that the hold is over.
pub(crate) type Amended = Result<Option<u64>, Cause>;

#[derive(Debug)]
struct Pending {
    call: u64,
    fence: Option<u64>,
    /// Only a request numbered above this answers it.
    after: u64,
    gives_up: Time,
    reply: oneshot::Sender<Amended>,
}

impl User {
    fn deadline(&self, seat_until: Time) -> Time {
        if self.terms.renew {
            seat_until
        } else {
            seat_until.min(self.stops)
        }
    }

    fn needs(&self, now: Time) -> Duration {
        let left = self.lease_ends - now;
        if self.terms.renew {
            left.max(self.terms.lease.span())
        } else {
            left
        }
    }
}

impl Holding {
    /// A seat that the store granted in answer to a request sent at `sent`.
    pub(super) fn granted(terms: &Terms, sent: Time, rivals: u32, cx: &Context) -> Self {
        let floored = terms.floor > Millis::ZERO;
        Self {
            mode: terms.mode,
            users: Vec::with_capacity(1),
            until: cx.safe_until(sent, terms.lease.max(terms.floor)),
            granted: cx.now,
            confirmed: sent,
            rivals,
            claimed: true,
            fresh: Some((terms.lease, terms.floor)),
            stale: false,
            nudged: false,
            resting: Time::ZERO,
            floor: if floored {
                cx.now + terms.floor.span()
            } else {
                Time::ZERO
            },
            parting: Parting::Unused,
            departure: None,
            amendments: Vec::new(),
        }
    }

    /// A seat that a message granted until `until`.
    pub(super) fn offered(terms: &Terms, until: Time, cx: &Context) -> Self {
        Self {
            until,
            claimed: false,
            nudged: true,
            ..Self::granted(terms, cx.now, 0, cx)
        }
    }

    pub(super) fn is_live(&self, now: Time) -> bool {
        now < self.until
    }

    /// How many holders this seat counts as.
    pub(super) fn weight(&self) -> usize {
        self.users.len().max(1)
    }

    pub(super) fn is_vacant(&self, now: Time) -> bool {
        self.users.is_empty() && self.resting <= now
    }

    pub(super) fn listens(&self, now: Time) -> bool {
        self.is_live(now) && self.granted + timing::LONG_HOLD <= now
    }

    /// From when this seat can make other calls `Busy`.
    pub(super) fn taken_up(&self) -> Time {
        match self.users.first() {
            Some(user) if !user.call.has_started() => user.seated + timing::TAKE_UP,
            _ => Time::ZERO,
        }
    }

    /// Whether a call on `terms` can sit here now, without asking the store.
    pub(super) fn accepts(&self, terms: &Terms, writer_waits: bool, cx: &Context) -> bool {
        let has_room = match self.users.first() {
            None => self.resting <= cx.now || terms.pools() && self.mode == Mode::Shared,
            Some(user) => user.terms.pools() && terms.pools() && self.users.len() < POOL_SIZE,
        };
        let asked_for = self.mode == terms.mode && self.fresh == Some((terms.lease, terms.floor));
        has_room && (asked_for && self.claimed || self.can_pass_to(terms, writer_waits, cx))
    }

    fn can_pass_to(&self, terms: &Terms, writer_waits: bool, cx: &Context) -> bool {
        let lease = terms.lease.span();
        let needed = if self.claimed {
            lease - (lease / 4).min(timing::TRUST * 2 + timing::margin(lease))
        } else if terms.custody == Custody::Stoppable {
            lease.min(timing::CLAIM_ROOM)
        } else {
            return false;
        };
        let turn_goes_on =
            self.rivals == 0 || cx.now - self.granted < timing::turn(cx.round_trip(), self.rivals);
        // Readers between two writers borrow their seat, which saves two round trips.
        let borrows = self.mode == Mode::Exclusive && terms.pools() && writer_waits;
        // A crash must not leave the key taken for longer than the caller's own lease.
        let too_long = self.claimed && self.users.is_empty() && self.until - cx.now > lease;
        (self.mode == terms.mode || borrows)
            && !too_long
            && terms.floor == Millis::ZERO
            && self.floor == Time::ZERO
            && self.until - cx.now >= needed
            && cx.now - self.confirmed <= timing::TRUST
            && turn_goes_on
    }

    pub(super) fn seat(&mut self, waiter: Waiter, line: &Line, cx: &mut Context) {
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
        };
        cx.tell(user.call.clone(), self.status_of(&user, line));
        self.users.push(user);
    }

    fn status_of(&self, user: &User, line: &Line) -> Status {
        Status::Held {
            token: line.token,
            until: user.deadline(self.until),
        }
    }

    fn publish_deadlines(&self, line: &Line) {
        for user in self.users.iter().filter(|user| !user.lost) {
            user.call.set(self.status_of(user, line));
        }
    }

    pub(super) fn exit(&mut self, call: &Arc<Call>, exit: Exit, cx: &mut Context) {
        let Some(at) = self.users.iter().position(|user| user.call.id == call.id) else {
            return;
        };
        let user = self.users.remove(at);
        self.amendments.retain(|pending| pending.call != call.id);
        self.stale |= !self.users.is_empty();
        if exit != Exit::Unused {
            self.parting = Parting::Plain;
        }
        if exit == Exit::Cancelled {
            self.resting = self.until.min(cx.now + cx.settings.cancel_grace);
        }
        let lost = user.lost || user.deadline(self.until) <= cx.now;
        if let Some(earlier) = self.departure.replace(Departure::new(user.call, lost, cx)) {
            earlier.end(Ending::Clean, cx);
        }
    }

    pub(super) fn amend(
        &mut self,
        call: &Call,
        amendment: Amendment,
        reply: oneshot::Sender<Amended>,
        line: &Line,
        cx: &Context,
    ) {
        let mut users = self.users.iter_mut();
        let Some(user) = users.find(|user| user.call.id == call.id && !user.lost) else {
            return;
        };
        if let Some(lease) = amendment.lease {
            user.lease_ends = cx.now + lease.span();
            user.stops = cx.safe_until(cx.now, lease);
        }
        if let Some(floor) = amendment.floor {
            self.floor = self.floor.max(cx.now + floor.span());
        }
        self.publish_deadlines(line);
        self.stale = true;
        self.amendments.push(Pending {
            call: call.id,
            fence: amendment.fence,
            after: line.seq,
            gives_up: cx.now + cx.settings.timeout,
            reply,
        });
    }

    pub(super) fn confirm(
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
    pub(super) fn lose(&mut self) {
        self.until = Time::ZERO;
        self.resting = Time::ZERO;
    }

    /// Tells the users whose time is up, and returns when the next one's is.
    pub(super) fn expire(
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
            self.amendments
                .retain(|pending| pending.call != user.call.id);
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
    }

    /// Confirms the hold if it is time to, and returns when the seat next needs attention.
    pub(super) fn drive(
        &mut self,
        key: &Arc<str>,
        line: &mut Line,
        writer_waits: bool,
        cx: &mut Context,
    ) -> Time {
        self.fresh = None;
        if !self.users.is_empty()
            && let Some(departure) = self.departure.take()
        {
            departure.end(Ending::Clean, cx);
        }
        let wakes = [self.resting, self.until, self.granted + timing::LONG_HOLD];
        let wake = wakes.into_iter().filter(|&at| at > cx.now).min();
        let wake = wake.unwrap_or(Time::NEVER);
        if !self.is_live(cx.now) || self.users.is_empty() {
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
        let ttl = Millis::rounded_up(need.max(floor)).max(Millis(1));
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

    pub(super) fn leave(&mut self) -> Leaving {
        let parting = match self.parting {
            Parting::Plain if self.floor > Time::ZERO => Parting::AfterFloor,
            parting => parting,
        };
        Leaving::new(parting, self.departure.take())
    }
}
