//! What the lanes, the watchdog and the subscribers of one client have in common.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Weak};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::runtime;
use tokio::sync::{Notify, watch};

use super::address::Address;
use super::lane::{Lane, Pulse, Stranded};
use super::names::Names;
use super::topology::Topology;
use super::{Inbox, Options};
use crate::protocol::{Cause, Fate, Outcome, Replicas, Request, Trouble};

/// A runtime that has not polled its lane in this long is taken to be blocked.
const WATCHDOG: Duration = Duration::from_millis(50);

pub(super) struct Shared {
    pub(super) address: Address,
    pub(super) options: Options,
    pub(super) names: Names,
    pub(super) inbox: Weak<dyn Inbox>,
    pub(super) topology: watch::Receiver<Arc<Topology>>,
    /// Hurries the monitor.
    pub(super) trouble: Arc<Notify>,
    pub(super) retune: watch::Sender<()>,
    /// Starts the watchdog.
    pub(super) activity: Notify,
    pub(super) failing: AtomicBool,
    /// For renewals, retries and whatever else no caller is waiting on.
    pub(super) background: Arc<Lane>,
    /// For releases where there are replicas: it never waits for one.
    pub(super) express: Arc<Lane>,
    pub(super) callers: Mutex<Vec<(runtime::Id, Arc<Lane>)>>,
}

impl Shared {
    pub(super) fn topology(&self) -> Arc<Topology> {
        self.topology.borrow().clone()
    }

    pub(super) fn with_inbox<T>(&self, action: impl FnOnce(&dyn Inbox) -> T) -> Option<T> {
        self.inbox.upgrade().map(|inbox| action(&*inbox))
    }

    pub(super) fn deliver(&self, requests: &[Request], outcomes: Vec<Outcome>) {
        let failure = requests
            .iter()
            .zip(&outcomes)
            .find_map(|(request, outcome)| match outcome {
                Outcome::Failed(cause, _) => Some((request, cause.clone())),
                Outcome::Replied(_, Replicas::Unacknowledged) if request.awaits_replicas() => {
                    Some((request, Trouble::Unacknowledged.cause()))
                }
                Outcome::Replied(..) => None,
            });
        if let Some((request, cause)) = failure {
            self.trouble.notify_waiters();
            if !self.failing.swap(true, Ordering::Relaxed) {
                tracing::warn!(key = ?request.key, %cause, "a lock request failed and will be retried");
            }
        } else if self.failing.load(Ordering::Relaxed)
            && self.failing.swap(false, Ordering::Relaxed)
        {
            tracing::info!("lock requests succeed again");
        }
        self.with_inbox(|inbox| inbox.receive(requests, outcomes));
    }

    pub(super) fn fail(&self, requests: &[Request], cause: &Cause, fate: Fate) {
        if !requests.is_empty() {
            self.deliver(
                requests,
                vec![Outcome::Failed(cause.clone(), fate); requests.len()],
            );
        }
    }

    pub(super) fn lanes(&self) -> Vec<Arc<Lane>> {
        let callers = self.callers.lock();
        let callers = callers.iter().map(|(_, lane)| lane);
        [&self.background, &self.express]
            .into_iter()
            .chain(callers)
            .cloned()
            .collect()
    }

    /// Takes over from a lane whose driver has ended.
    pub(super) fn retire(&self, lane: &Arc<Lane>) {
        self.callers
            .lock()
            .retain(|(_, known)| !Arc::ptr_eq(known, lane));
        self.rescue(lane.stop(Pulse::Closed));
    }

    fn rescue(&self, stranded: Stranded) {
        _ = self.background.offer(stranded.unsent);
        for batch in stranded.aloft {
            self.fail(&batch, &Trouble::Stalled.cause(), Fate::Unknown);
        }
    }

    /// Has busy lanes check their time limits, and takes the work away from blocked runtimes.
    pub(super) async fn watchdog(self: Arc<Self>) {
        loop {
            self.activity.notified().await;
            let mut busy = true;
            while std::mem::take(&mut busy) {
                tokio::time::sleep(WATCHDOG).await;
                for lane in self.lanes() {
                    let Some(pulse) = lane.prod() else { continue };
                    busy = true;
                    let is_callers =
                        !Arc::ptr_eq(&lane, &self.background) && !Arc::ptr_eq(&lane, &self.express);
                    if is_callers && pulse != Pulse::Running {
                        self.rescue(lane.stop(Pulse::Blocked));
                    }
                }
            }
        }
    }
}
