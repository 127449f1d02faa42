//! Valkey 9.1 leaves a command that arrived in pieces behind a `WAIT` unread until more bytes come.
//! So a flight that stalls there is followed by a command that does nothing.

use std::task::Context;
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;

use super::flight::{Acks, Flight};
use crate::time::Time;

/// How long a flight stays unanswered before a nudge, and between two.
const PAUSE: Duration = Duration::from_millis(25);

/// The latest round of nudges.
#[derive(Default)]
pub(super) struct Nudges {
    sent: Time,
    /// Their replies do not matter, but redis-rs does not send a request that has been dropped.
    _unanswered: Vec<BoxFuture<'static, ()>>,
}

impl Nudges {
    pub(super) fn send(
        stalled: impl Iterator<Item = Flight>,
        now: Time,
        cx: &mut Context<'_>,
    ) -> Self {
        let mut nudges = Vec::from_iter(stalled.map(|flight| nudge(flight).boxed()));
        nudges.retain_mut(|nudge| nudge.poll_unpin(cx).is_pending());
        Self {
            sent: now,
            _unanswered: nudges,
        }
    }

    pub(super) fn are_due(&self, now: Time) -> bool {
        now - self.sent >= PAUSE
    }
}

/// Whether an unanswered flight may be lying unread behind a `WAIT`.
pub(super) fn is_stalled(acks: Acks, sent: Option<Time>, now: Time) -> bool {
    acks == Acks::Await && sent.is_some_and(|sent| now - sent >= PAUSE)
}

async fn nudge(mut flight: Flight) {
    let nothing = redis::pipe().cmd("WAIT").arg(0).arg(1).clone();
    _ = flight.link.run(nothing, flight.route()).await;
}
