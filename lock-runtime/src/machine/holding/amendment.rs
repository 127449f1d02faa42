//! Extensions, floors and fence numbers, which ride on the seat's next confirmation.

use tokio::sync::oneshot;

use super::Holding;
use crate::machine::context::Context;
use crate::machine::line::Line;
use crate::machine::{Arrival, Call};
use crate::protocol::Cause;
use crate::time::{Millis, Time};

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
pub(super) struct Pending {
    pub(super) call: Arrival,
    pub(super) fence: Option<u64>,
    /// Only a request numbered above this answers it.
    pub(super) after: u64,
    pub(super) gives_up: Time,
    pub(super) reply: oneshot::Sender<Amended>,
}

impl Holding {
    pub(in crate::machine) fn amend(
        &mut self,
        call: &Call,
        amendment: Amendment,
        reply: oneshot::Sender<Amended>,
        line: &Line,
        cx: &Context,
    ) {
        if self.user_mut(call).is_none() {
            return;
        }
        if let Some(lease) = amendment.lease {
            self.set_lease(call, lease, line, cx);
        }
        if let Some(floor) = amendment.floor.filter(|&floor| floor > Millis::ZERO) {
            self.floor = self.floor.max(cx.now + floor.span());
        }
        self.stale = true;
        self.amendments.push(Pending {
            call: call.arrival,
            fence: amendment.fence,
            after: line.seq,
            gives_up: cx.now + cx.settings.timeout,
            reply,
        });
    }

    /// The seat's own lease bounds it until the store has heard.
    pub(super) fn set_lease(&mut self, call: &Call, lease: Millis, line: &Line, cx: &Context) {
        if let Some(user) = self.user_mut(call) {
            user.lease_ends = cx.now + lease.span();
            user.stops = cx.safe_until(cx.now, lease);
        }
        self.publish_deadlines(line);
        self.stale = true;
    }
}
