//! A lease is for the body, so the wait for other keys uses none of it up.

use super::claim::{Attempt, Claim};
use super::held::amend;
use crate::LockError;
use crate::machine::{Amendment, STAGGER, Status};
use crate::time::{Millis, Time};

impl Attempt<'_> {
    /// Keeps `claims` for as long as `waiting` takes.
    pub(super) async fn keeping<T>(
        &self,
        claims: &[Claim<'_>],
        waiting: impl Future<Output = Result<T, LockError>>,
    ) -> Result<T, LockError> {
        let Some(oldest) = claims.first() else {
            return waiting.await;
        };
        let renewing = async {
            loop {
                if let Status::Held { until, .. } = oldest.call.status() {
                    self.engine().sleep((until - self.engine().now()) / 2).await;
                }
                // The leases may outlast an outage.
                if let Err(lost @ LockError::Lost { .. }) = self.restart(claims, Millis::ZERO).await
                {
                    return Err(lost);
                }
            }
        };
        tokio::select! {
            biased;
            outcome = waiting => outcome,
            lost = renewing => lost,
        }
    }

    /// Starts the leases again if `since` is long ago, and returns when they started.
    pub(super) async fn refresh(
        &self,
        claims: &[Claim<'_>],
        since: Time,
    ) -> Result<Time, LockError> {
        let now = self.engine().now();
        if claims.len() < 2 || now - since <= STAGGER.min(self.terms.lease.span() / 10) {
            return Ok(since);
        }
        self.restart(claims, self.terms.floor).await?;
        Ok(now)
    }

    async fn restart(&self, claims: &[Claim<'_>], floor: Millis) -> Result<(), LockError> {
        let mut unconfirmed = Vec::new();
        for Claim { call, .. } in claims {
            if !self.engine().restart_lease(call) {
                unconfirmed.push(call);
            }
        }
        let afresh = Amendment {
            lease: Some(self.terms.lease),
            floor: Some(floor),
            fence: None,
        };
        amend(self.engine(), unconfirmed.into_iter(), afresh)
            .await
            .map(drop)
    }
}
