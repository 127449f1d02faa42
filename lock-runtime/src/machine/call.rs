//! One call's claim on one key: the machine writes its status and the caller's task reads it.

use std::sync::Arc;
use std::task::Waker;

use parking_lot::Mutex;
use tokio::sync::Notify;

use super::bid::Arrival;
use crate::protocol::Cause;
use crate::time::Time;

#[derive(Debug)]
pub(crate) struct Call {
    pub(crate) arrival: Arrival,
    pub(crate) key: Arc<str>,
    state: Mutex<State>,
    over: Notify,
}

#[derive(Debug)]
struct State {
    status: Status,
    waker: Option<Waker>,
    uptake: Uptake,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Uptake {
    Pending,
    /// Other calls' answers depend on whether this one starts.
    Awaited,
    Started,
}

#[derive(Clone, Debug)]
pub(crate) enum Status {
    Waiting,
    Refused(Refusal),
    Held {
        token: u64,
        until: Time,
    },
    /// Lost, and not yet let go.
    Lost {
        token: u64,
    },
    Leaving,
    Ended(Ending),
}

#[derive(Clone, Debug)]
pub(crate) enum Refusal {
    Busy,
    /// A candidate that was neither refused nor taken.
    Skipped,
    Unavailable(Cause),
}

#[derive(Clone, Debug)]
pub(crate) enum Ending {
    Clean,
    Lost,
    /// The store has not answered the release, which is still being retried.
    Unanswered(Cause),
}

impl Call {
    pub(super) fn new(arrival: Arrival, key: Arc<str>) -> Arc<Self> {
        let state = State {
            status: Status::Waiting,
            waker: None,
            uptake: Uptake::Pending,
        };
        Arc::new(Self {
            arrival,
            key,
            state: Mutex::new(state),
            over: Notify::new(),
        })
    }

    pub(crate) fn status(&self) -> Status {
        self.state.lock().status.clone()
    }

    pub(crate) fn is_held_at(&self, now: Time) -> bool {
        matches!(self.status(), Status::Held { until, .. } if now < until)
    }

    /// The status. If that is `pending`, `waker` is woken when it ends. For the owning task only.
    pub(crate) fn watch(&self, waker: &Waker, pending: impl Fn(&Status) -> bool) -> Status {
        let mut state = self.state.lock();
        if pending(&state.status) {
            state
                .waker
                .get_or_insert_with(|| waker.clone())
                .clone_from(waker);
        }
        state.status.clone()
    }

    /// Returns once the call no longer holds the key. For any number of tasks.
    pub(crate) async fn over(&self) {
        let notified = self.over.notified();
        if matches!(self.status(), Status::Held { .. }) {
            notified.await;
        }
    }

    /// Records that the caller has taken up its grant. If this returns true, the key needs a tick.
    pub(crate) fn start(&self) -> bool {
        std::mem::replace(&mut self.state.lock().uptake, Uptake::Started) == Uptake::Awaited
    }

    /// Whether the caller has taken up its grant. If not, it will say when it does.
    pub(super) fn has_started(&self) -> bool {
        let mut state = self.state.lock();
        if state.uptake == Uptake::Pending {
            state.uptake = Uptake::Awaited;
        }
        state.uptake == Uptake::Started
    }

    pub(super) fn set(&self, status: Status) {
        self.state.lock().status = status;
    }

    /// The owner is running, so it needs no waking for what it has just asked for.
    pub(super) fn leave(&self) {
        let mut state = self.state.lock();
        state.status = Status::Leaving;
        state.waker = None;
        drop(state);
        self.over.notify_waiters();
    }

    pub(crate) fn wake(&self) {
        let mut state = self.state.lock();
        let held = matches!(state.status, Status::Held { .. });
        let waker = state.waker.take();
        drop(state);
        if !held {
            self.over.notify_waiters();
        }
        if let Some(waker) = waker {
            waker.wake();
        }
    }
}
