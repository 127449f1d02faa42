//! A call's stake in one key while the lock is being taken. Dropping it takes the stake back.

use std::future::poll_fn;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use super::Client;
use crate::LockError;
use crate::engine::{Engine, Origin};
use crate::machine::{Arrival, Bid, Call, Ending, Entrance, Exit, Refusal, Status, Terms};
use crate::time::Time;

/// What one call to `run` or `acquire` asks of each key.
#[derive(Clone, Copy)]
pub(super) struct Attempt<'a> {
    pub(super) client: &'a Client,
    pub(super) terms: Terms,
    pub(super) arrival: Arrival,
    pub(super) started: Time,
    pub(super) wait: Duration,
}

impl<'a> Attempt<'a> {
    pub(super) fn engine(&self) -> &'a Engine {
        self.client.engine()
    }

    pub(super) fn wait_left(&self) -> Duration {
        self.started + self.wait - self.engine().now()
    }

    pub(super) fn bid(&self, wait: Duration, entrance: Entrance) -> Bid {
        Bid {
            arrival: self.arrival,
            terms: self.terms,
            wait,
            entrance,
        }
    }

    pub(super) fn claim(&self, key: &str, bid: Bid) -> Claim<'a> {
        Claim::new(self.engine(), self.engine().enter(key, bid))
    }

    pub(super) fn claim_each(&self, keys: &[&str], bid: impl Fn(usize) -> Bid) -> Vec<Claim<'a>> {
        let calls = self.engine().enter_each(keys, bid).into_iter();
        calls.map(|call| Claim::new(self.engine(), call)).collect()
    }

    /// Queues for one key at once. Not an `async fn`, whose arguments would stay in every waiting task.
    pub(super) fn take(
        &self,
        key: &str,
        wait: Duration,
        entrance: Entrance,
    ) -> impl Future<Output = Result<Claim<'a>, LockError>> {
        self.granted(self.claim(key, self.bid(wait, entrance)))
    }

    async fn granted(&self, claim: Claim<'a>) -> Result<Claim<'a>, LockError> {
        match poll_fn(|cx| claim.poll(cx)).await {
            Ok(()) => Ok(claim),
            Err(refusal) => Err(self.refused(&claim.call.key, refusal)),
        }
    }

    /// Goes on `waiting` after a try's `refusal`. Redis has had its timeout, so silence gets no second one.
    pub(super) async fn wait_on<T>(
        &self,
        refusal: Refusal,
        waiting: impl Future<Output = Result<T, LockError>>,
    ) -> Result<T, LockError> {
        match refusal {
            Refusal::Unavailable(cause) if self.wait_left() < self.engine().timeout => {
                tokio::select! {
                    biased;
                    outcome = waiting => outcome,
                    () = self.engine().sleep(self.wait_left()) => Err(LockError::unavailable(cause)),
                }
            }
            _ => waiting.await,
        }
    }

    pub(super) fn refused(&self, key: &str, refusal: Refusal) -> LockError {
        match refusal {
            Refusal::Unavailable(cause) => LockError::unavailable(cause),
            Refusal::Busy | Refusal::Skipped => LockError::Busy {
                key: key.to_owned(),
                waited: self.engine().now() - self.started,
            },
        }
    }
}

pub(super) struct Claim<'a> {
    engine: &'a Engine,
    pub(super) call: Arc<Call>,
    kept: bool,
}

impl<'a> Claim<'a> {
    fn new(engine: &'a Engine, call: Arc<Call>) -> Self {
        Self {
            engine,
            call,
            kept: false,
        }
    }

    pub(super) fn is_waiting(&self) -> bool {
        matches!(self.call.status(), Status::Waiting)
    }

    pub(super) fn poll(&self, cx: &mut Context<'_>) -> Poll<Result<(), Refusal>> {
        match self
            .call
            .watch(cx.waker(), |status| matches!(status, Status::Waiting))
        {
            Status::Waiting => Poll::Pending,
            Status::Refused(refusal) => Poll::Ready(Err(refusal)),
            _ => {
                if self.call.start() {
                    self.engine.tick(&self.call.key);
                }
                Poll::Ready(Ok(()))
            }
        }
    }

    /// Takes the stake back. Only the first call counts.
    pub(super) fn let_go(&self) {
        if let Status::Waiting | Status::Held { .. } | Status::Lost { .. } = self.call.status() {
            self.engine
                .exit([&self.call], Exit::Unused, Origin::Background);
        }
    }

    /// Hands the duty to let go over to the caller.
    pub(super) fn keep(mut self) -> Arc<Call> {
        self.kept = true;
        self.call.clone()
    }

    /// Takes the stakes back, and waits until the store has heard.
    pub(super) async fn roll_back(claims: Vec<Self>) {
        let calls: Vec<_> = claims.into_iter().map(|claim| claim.call.clone()).collect();
        for call in calls {
            poll_fn(|cx| poll_ending(&call, cx)).await;
        }
    }
}

impl Drop for Claim<'_> {
    fn drop(&mut self) {
        if !self.kept {
            self.let_go();
        }
    }
}

/// How a call that has let go ended.
pub(super) fn poll_ending(call: &Call, cx: &mut Context<'_>) -> Poll<Ending> {
    match call.watch(cx.waker(), |status| matches!(status, Status::Leaving)) {
        Status::Leaving => Poll::Pending,
        Status::Ended(ending) => Poll::Ready(ending),
        _ => Poll::Ready(Ending::Clean),
    }
}
