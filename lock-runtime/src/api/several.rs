//! `lock_all` and `lock_first`, built from calls for single keys.

use std::future::poll_fn;
use std::task::Poll;
use std::time::Duration;

use super::claim::{Attempt, Claim};
use super::held::amend;
use crate::LockError;
use crate::machine::{Amendment, Refusal};

/// Keys taken this long before the last one have their leases started again.
const STAGGER: Duration = Duration::from_millis(50);

impl Attempt<'_> {
    /// Takes every one of the sorted `keys`.
    pub(super) async fn take_all(&self, keys: &[&str]) -> Result<Vec<Claim<'_>>, LockError> {
        loop {
            let mut claims = Vec::with_capacity(keys.len());
            let error = match self.take_in_order(keys, &mut claims).await {
                Ok(()) => return Ok(claims),
                Err(error) => error,
            };
            if matches!(error, LockError::Unavailable { .. }) {
                return Err(error);
            }
            Claim::roll_back(claims).await;
            // An early key's lease can run out during the wait for a later one.
            if !matches!(error, LockError::Lost { .. }) || self.wait_left().is_zero() {
                return Err(error);
            }
        }
    }

    /// Waits only while it holds nothing but earlier keys, so no two calls can wait for each other,
    /// and it waits in each key's own queue, so single-key callers cannot starve it.
    async fn take_in_order<'a>(
        &'a self,
        keys: &[&str],
        claims: &mut Vec<Claim<'a>>,
    ) -> Result<(), LockError> {
        let mut first_taken = None;
        let mut reach = keys.len();
        while let rest @ [_, ..] = &keys[claims.len()..] {
            let promising = rest
                .iter()
                .take(reach)
                .take_while(|key| !self.engine().is_contended(key));
            let (promising, before) = (promising.count(), claims.len());
            if promising > 1 {
                let refusal = self.try_together(&rest[..promising], claims).await;
                // A run of taken keys must not make this quadratic.
                reach = (claims.len() - before + 1) * 2;
                match refusal {
                    None => {}
                    Some(Refusal::Busy) if !self.wait_left().is_zero() => {
                        if claims.len() > before {
                            first_taken.get_or_insert(self.engine().now());
                        }
                        claims.push(self.take(keys[claims.len()], self.wait_left()).await?);
                    }
                    Some(refusal) => return Err(self.refused(keys[claims.len()], refusal)),
                }
            } else {
                claims.push(self.take(rest[0], self.wait_left()).await?);
            }
            first_taken.get_or_insert(self.engine().now());
        }
        let stagger = STAGGER.min(self.terms.lease.span() / 10);
        if claims.len() > 1
            && first_taken.is_some_and(|first| self.engine().now() - first > stagger)
        {
            let afresh = Amendment {
                lease: Some(self.terms.lease),
                floor: Some(self.terms.floor),
                fence: None,
            };
            amend(
                self.engine(),
                claims.iter().map(|claim| &claim.call),
                afresh,
            )
            .await?;
        }
        Ok(())
    }

    /// Tries `keys` in one round trip, and keeps those before the first refusal.
    async fn try_together<'a>(
        &'a self,
        keys: &[&str],
        claims: &mut Vec<Claim<'a>>,
    ) -> Option<Refusal> {
        let mut tries = self
            .claims(self.engine().enter_each(keys, self.terms, Duration::ZERO))
            .into_iter();
        while let Some(claim) = tries.next() {
            match poll_fn(|cx| claim.poll(cx)).await {
                Ok(()) => claims.push(claim),
                Err(refusal @ Refusal::Busy) if self.wait_left().is_zero() => {
                    Claim::roll_back(tries.collect()).await;
                    return Some(refusal);
                }
                Err(refusal) => return Some(refusal),
            }
        }
        None
    }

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
            let picks = self.claims(self.engine().pick(&names, self.terms));
            for (at, claim) in std::mem::take(&mut open).into_iter().zip(picks) {
                match poll_fn(|cx| claim.poll(cx)).await {
                    Ok(()) => return Ok((at, claim)),
                    Err(Refusal::Busy) => {}
                    Err(Refusal::Skipped) => open.push(at),
                    Err(unavailable) => failure = Some(unavailable),
                }
            }
        }
        let wait = self.wait_left();
        if wait.is_zero() {
            return Err(self.refused(shown, failure.unwrap_or(Refusal::Busy)));
        }

        let mut claims = self.claims(self.engine().enter_each(keys, self.terms, wait));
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
        match won.await {
            Ok(at) => Ok((at, claims.swap_remove(at))),
            Err(refusal) => Err(self.refused(shown, refusal)),
        }
    }
}
