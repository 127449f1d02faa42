//! A seat on its way out: the release is retried until it is safe or the entry must have expired.

use std::sync::Arc;

use smallvec::SmallVec;

use super::call::{Call, Ending, Status};
use super::context::Context;
use super::line::Line;
use super::timing;
use crate::protocol::{Cause, Op, Parting};
use crate::time::Time;

/// A call stops waiting for its release after this many failures, however quickly they come.
const PATIENCE: u8 = 4;

#[derive(Debug)]
pub(super) struct Leaving {
    parting: Parting,
    departures: Departures,
    /// The primary has let go, though its replicas may not have.
    pub(super) answered: bool,
}

/// In order of time. Only a pool has more than one.
pub(super) type Departures = SmallVec<[Departure; 1]>;

/// A call that has let go and waits to hear the end of it.
#[derive(Debug)]
pub(super) struct Departure {
    call: Arc<Call>,
    lost: bool,
    pub(super) since: Time,
}

impl Departure {
    pub(super) fn new(call: Arc<Call>, lost: bool, cx: &Context) -> Self {
        call.leave();
        Self {
            call,
            lost,
            since: cx.now,
        }
    }

    pub(super) fn gives_up(&self, cx: &Context) -> Time {
        self.since + cx.settings.timeout
    }

    pub(super) fn end(self, ending: Ending, cx: &mut Context) {
        let ending = if self.lost { Ending::Lost } else { ending };
        cx.tell(self.call, Status::Ended(ending));
    }
}

impl Leaving {
    pub(super) fn new(parting: Parting, departures: Departures) -> Self {
        Self {
            parting,
            departures,
            answered: false,
        }
    }

    /// The store answered. An entry that is missing after a failure may have gone by our own hand.
    pub(super) fn answer(&mut self, found: bool, line: &Line, cx: &mut Context) {
        self.answered = true;
        for departure in self.departures.drain(..) {
            let lost = !found && !line.may_have_run;
            departure.end(if lost { Ending::Lost } else { Ending::Clean }, cx);
        }
    }

    /// Releases if it is time to, and returns when the seat next needs attention, or `None` if it is done.
    pub(super) fn drive(
        &mut self,
        key: &Arc<str>,
        line: &mut Line,
        awaited: bool,
        silence: impl Fn() -> Cause,
        cx: &mut Context,
    ) -> Option<Time> {
        let expired = line.failures > 0 && !line.in_flight && line.horizon <= cx.now;
        let hopeless = expired || line.failures >= PATIENCE;
        while let Some(first) = self.departures.first()
            && (hopeless || first.gives_up(cx) <= cx.now || first.lost && line.failures > 0)
        {
            self.departures
                .remove(0)
                .end(Ending::Unanswered(silence()), cx);
        }
        let first = self.departures.first();
        let gives_up = first.map_or(Time::NEVER, |first| first.gives_up(cx));
        if expired {
            return None;
        }
        let longest_pause = if awaited {
            timing::URGENT_RETRY
        } else {
            timing::IDLE_RETRY
        };
        let due = line.next_send(Time::ZERO, longest_pause);
        if due > cx.now {
            return Some(gives_up.min(due));
        }
        line.send(key, Op::Release(self.parting), cx);
        Some(gives_up)
    }
}
