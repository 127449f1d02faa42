//! `lock_first`, built from calls for single keys.

use std::future::poll_fn;
use std::task::Poll;
use std::time::Duration;

use futures_util::TryFutureExt;

use super::claim::{Attempt, Claim};
use crate::LockError;
use crate::machine::{Entrance, Refusal};

impl Attempt<'_> {
    /// Takes the first of `keys` that is free, else the first to come free. Returns its place in `keys`.
    pub(super) async fn take_first(
        &self,
        keys: &[&str],
        shown: &str,
    ) -> Result<(usize, Claim<'_>), LockError> {
        let mut failure = None;
        // One script can take the first free key of a server. On a cluster it takes a round to find it.
        let mut open: Vec<usize> = (0..keys.len()).collect();
        while !open.is_empty() {
            let names: Vec<_> = open.iter().map(|&at| keys[at]).collect();
            let picks = self.claim_each(&names, |at| {
                self.bid(Duration::ZERO, Entrance::Pick { leads: at == 0 })
            });
            for (at, claim) in std::mem::take(&mut open).into_iter().zip(picks) {
                match poll_fn(|cx| claim.poll(cx)).await {
                    Ok(()) => return Ok((at, claim)),
                    Err(Refusal::Busy) => {}
                    Err(Refusal::Skipped) => open.push(at),
                    Err(unavailable) => failure = Some(unavailable),
                }
            }
        }
        let (wait, refusal) = (self.wait_left(), failure.unwrap_or(Refusal::Busy));
        if wait.is_zero() {
            return Err(self.refused(shown, refusal));
        }

        let mut claims = self.claim_each(keys, |_| self.bid(wait, Entrance::Queue));
        let won = poll_fn(|cx| {
            let mut verdict = Poll::Ready(Err(Refusal::Busy));
            for (at, claim) in claims.iter().enumerate() {
                match claim.poll(cx) {
                    Poll::Ready(Ok(())) => return Poll::Ready(Ok(at)),
                    Poll::Ready(Err(Refusal::Busy)) => {}
                    Poll::Ready(Err(refusal)) => verdict = verdict.map(|_| Err(refusal)),
                    Poll::Pending => verdict = Poll::Pending,
                }
            }
            verdict
        });
        let won = won.map_err(|refusal| self.refused(shown, refusal));
        let at = self.wait_on(refusal, won).await?;
        Ok((at, claims.swap_remove(at)))
    }
}
