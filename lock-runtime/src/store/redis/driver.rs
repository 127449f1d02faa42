//! The task behind a [`Lane`]: it connects, sends what is ready as one batch, and gives up on silence.

use std::future::poll_fn;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use futures_util::future::BoxFuture;

use super::Shared;
use super::boarding::{self, Boarding};
use super::flight::{self, Acks, Flight};
use super::lane::{Lane, Pulse};
use super::link::Link;
use super::nudge::{self, Nudges};
use super::topology::Topology;
use crate::background;
use crate::protocol::{Cause, Fate, Op, Outcome, Request, Trouble};
use crate::time::Time;

/// So many go at once, so that Redis works on them while the callers make more.
const ENOUGH: usize = 40;
/// How long a slot counts as moving after a redirect. Longer than the pause between retries.
const SLOT_MOVE: Duration = Duration::from_secs(1);
const RECONNECT_PAUSE: Duration = Duration::from_millis(20);

pub(super) struct Driver {
    lane: Arc<Lane>,
    shared: Arc<Shared>,
    /// What to do about a primary that has replicas.
    acks: Acks,
    topology: Arc<Topology>,
    link: Option<Link>,
    connecting: Option<BoxFuture<'static, Result<Link, Cause>>>,
    connect_failed: bool,
    aloft: Vec<Aloft>,
    /// The requests left in the outbox cannot go until a flight lands.
    backed_up: usize,
    /// More requests are likely within this turn of the runtime.
    crowded: bool,
    slot_moves_until: Time,
    nudges: Nudges,
}

struct Aloft {
    requests: Arc<Vec<Request>>,
    primary: usize,
    sent: Option<Time>,
    flying: BoxFuture<'static, Result<Vec<Outcome>, (Cause, Fate)>>,
}

impl Driver {
    pub(super) fn new(lane: Arc<Lane>, shared: Arc<Shared>, acks: Acks) -> Self {
        Self {
            lane,
            topology: shared.topology(),
            shared,
            acks,
            link: None,
            connecting: None,
            connect_failed: false,
            aloft: Vec::new(),
            backed_up: 0,
            crowded: false,
            slot_moves_until: Time::ZERO,
            nudges: Nudges::default(),
        }
    }

    pub(super) async fn run(mut self) {
        while poll_fn(|cx| self.poll_ready(cx)).await {
            if self.crowded || !self.aloft.is_empty() {
                self.gather().await;
            }
            self.launch();
        }
    }

    /// Lets callers that are already runnable join the batch. Nothing waits for others.
    async fn gather(&mut self) {
        let waker = poll_fn(|cx| Poll::Ready(cx.waker().clone())).await;
        {
            let mut work = self.lane.0.lock();
            let enough = self.backed_up + ENOUGH;
            if work.outbox.len() >= enough {
                return;
            }
            (work.waker, work.wake_at) = (Some(waker), enough);
        }
        tokio::task::yield_now().await;
    }

    /// Ready with true when there is something to send, and with false when the lane is closed.
    fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<bool> {
        self.follow_topology();
        self.land(cx);
        loop {
            self.poll_connect(cx);
            let mut work = self.lane.0.lock();
            if work.pulse == Pulse::Closed {
                return Poll::Ready(false);
            }
            work.pulse = Pulse::Running;
            let waiting = work.outbox.len();
            if waiting > self.backed_up && self.link.is_some() {
                return Poll::Ready(true);
            }
            if waiting == 0 || self.link.is_some() || self.connecting.is_some() {
                (work.waker, work.wake_at) = (Some(cx.waker().clone()), 0);
                return Poll::Pending;
            }
            drop(work);
            self.reconnect();
        }
    }

    fn follow_topology(&mut self) {
        let generation = self.topology.generation;
        self.topology = self.shared.topology();
        if self.topology.generation != generation {
            (self.link, self.connecting, self.connect_failed) = (None, None, false);
            // They may be stuck behind `WAIT`s for a replica that the new primary does not have.
            for aloft in std::mem::take(&mut self.aloft) {
                self.finish(
                    &aloft.requests,
                    Err((Trouble::Replaced.cause(), Fate::Unknown)),
                );
            }
        }
    }

    fn reconnect(&mut self) {
        let (shared, topology, pause) = (
            self.shared.clone(),
            self.topology.clone(),
            self.connect_failed,
        );
        self.connecting.get_or_insert_with(|| {
            Box::pin(async move {
                if pause {
                    background::sleep(RECONNECT_PAUSE).await;
                }
                Link::open(&shared.address, &topology, shared.options.timeout).await
            })
        });
    }

    fn poll_connect(&mut self, cx: &mut Context<'_>) {
        let Some(Poll::Ready(connected)) =
            self.connecting.as_mut().map(|link| link.as_mut().poll(cx))
        else {
            return;
        };
        self.connecting = None;
        self.connect_failed = connected.is_err();
        self.backed_up = 0;
        match connected {
            Ok(link) => self.link = Some(link),
            Err(_) if self.link.is_some() => {}
            Err(cause) => {
                let unsent = std::mem::take(&mut self.lane.0.lock().outbox);
                self.shared.fail(&unsent, &cause, Fate::NeverSent);
            }
        }
    }

    fn land(&mut self, cx: &mut Context<'_>) {
        if self.aloft.is_empty() {
            return;
        }
        let (now, timeout) = (Time::now(), self.shared.options.timeout);
        let mut at = 0;
        while let Some(aloft) = self.aloft.get_mut(at) {
            let unpolled = aloft.sent.is_none();
            let sent = *aloft.sent.get_or_insert(now);
            let result = match aloft.flying.as_mut().poll(cx) {
                // The connection had closed while idle, so it took nothing, unless this thread was
                // held up in mid-poll. An acquire that ran unseen would cost a whole lease.
                Poll::Ready(Err((cause, Fate::Unknown))) if unpolled => {
                    let mut ops = aloft.requests.iter().map(|request| request.op);
                    let acquires = ops.any(|op| matches!(op, Op::Acquire { .. }));
                    Err((
                        cause,
                        if acquires {
                            Fate::Over
                        } else {
                            Fate::NeverSent
                        },
                    ))
                }
                Poll::Ready(result) => result,
                Poll::Pending if now - sent >= timeout => {
                    Err((Trouble::Silent(timeout).cause(), Fate::Unknown))
                }
                Poll::Pending => {
                    at += 1;
                    continue;
                }
            };
            let aloft = self.aloft.remove(at);
            self.check_link(&result);
            self.finish(&aloft.requests, result);
        }
        if let Some(link) = self.link.as_ref().filter(|_| self.nudges.are_due(now)) {
            let stalled = self
                .aloft
                .iter()
                .filter(|aloft| nudge::is_stalled(self.acks_for(aloft.primary), aloft.sent, now))
                .map(|aloft| self.flight(link, aloft.primary, &aloft.requests));
            self.nudges = Nudges::send(stalled, now, cx);
        }
    }

    fn flight(&self, link: &Link, primary: usize, requests: &Arc<Vec<Request>>) -> Flight {
        Flight {
            link: link.clone(),
            shared: self.shared.clone(),
            requests: requests.clone(),
            acks: self.acks_for(primary),
        }
    }

    fn check_link(&mut self, result: &Result<Vec<Outcome>, (Cause, Fate)>) {
        let demoted = |outcome: &Outcome| matches!(outcome, Outcome::Failed(cause, _) if cause.to_string().contains("READONLY"));
        match result {
            Err((cause, _)) if flight::is_slot_move(cause) => {
                self.slot_moves_until = Time::now() + SLOT_MOVE
            }
            // A cluster's other nodes may be fine, so the old link serves until the new one is up.
            Err((_, Fate::Unknown)) if self.topology.is_cluster() => self.reconnect(),
            _ if self.topology.is_cluster() => {}
            Ok(outcomes) if !outcomes.iter().any(demoted) => {}
            _ => self.link = None,
        }
    }

    fn finish(
        &mut self,
        requests: &Arc<Vec<Request>>,
        result: Result<Vec<Outcome>, (Cause, Fate)>,
    ) {
        self.lane
            .0
            .lock()
            .aloft
            .retain(|batch| !Arc::ptr_eq(batch, requests));
        self.backed_up = 0;
        self.crowded = requests.len() > 1;
        match result {
            Ok(outcomes) => self.shared.deliver(requests, outcomes),
            Err((cause, fate)) => self.shared.fail(requests, &cause, fate),
        }
    }

    fn launch(&mut self) {
        let Some(link) = &self.link else { return };
        let mut work = self.lane.0.lock();
        let boarding = Boarding {
            topology: &self.topology,
            names: &self.shared.names,
            slot_moves: Time::now() < self.slot_moves_until,
        };
        let batches = boarding.board(&mut work.outbox, |primary| {
            let flights = self.aloft.iter().filter(|aloft| aloft.primary == primary);
            boarding::most_flights(self.acks_for(primary)).saturating_sub(flights.count())
        });
        self.backed_up = work.outbox.len();
        for (primary, requests) in batches {
            let requests = Arc::new(requests);
            work.aloft.push(requests.clone());
            let flight = self.flight(link, primary, &requests);
            self.aloft.push(Aloft {
                requests,
                primary,
                sent: None,
                flying: match self.topology.primaries[primary].outage.clone() {
                    Some(cause) => Box::pin(std::future::ready(Err((cause, Fate::NeverSent)))),
                    None => Box::pin(flight.fly()),
                },
            });
        }
    }

    fn acks_for(&self, primary: usize) -> Acks {
        if self.shared.options.replica_acks > 0 && self.topology.primaries[primary].replicated {
            self.acks
        } else {
            Acks::NotNeeded
        }
    }
}

/// Runs when the lane is closed, and when the runtime ends under it.
impl Drop for Driver {
    fn drop(&mut self) {
        self.shared.retire(&self.lane);
    }
}
