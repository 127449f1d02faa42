//! Takes sorted keys: together where they look free, and otherwise one after another.
//!
//! A call waits for a key only while it holds nothing but earlier ones, so calls cannot deadlock. It
//! waits in that key's own queue, ahead of the local calls that came after it, so none can starve it.

use std::future::poll_fn;
use std::time::Duration;

use super::baton::Baton;
use super::claim::{Attempt, Claim};
use crate::LockError;
use crate::machine::{Entrance, Refusal};
use crate::time::Time;

impl<'a> Attempt<'a> {
    /// Takes the keys that `claims` lacks, and returns when it had the first.
    pub(super) async fn take_in_order(
        &self,
        keys: &[&str],
        claims: &mut Vec<Claim<'a>>,
    ) -> Result<Option<Time>, LockError> {
        let mut first_taken = claims.first().map(|_| self.engine().now());
        let mut reach = keys.len();
        while let rest @ [_, ..] = &keys[claims.len()..] {
            let (before, promising) = (claims.len(), self.promising(rest, reach));
            let mut refusal = Some(Refusal::Busy);
            if promising.len() > 1 {
                refusal = self.try_together(promising, claims).await?;
                // A run of taken keys must not make this quadratic.
                reach = (claims.len() - before + 1) * 2;
            }
            let mut entrance = Entrance::Queue;
            if !claims.is_empty() {
                entrance = Entrance::Onward(self.started);
                first_taken.get_or_insert(self.engine().now());
            }
            if let Some(refusal) = refusal {
                let taking = self.take_after(refusal, keys[claims.len()], entrance);
                claims.push(self.keeping(claims, taking).await?);
                first_taken.get_or_insert(self.engine().now());
            }
        }
        Ok(first_taken)
    }

    /// Takes all the keys if they are free. Otherwise it takes the first, once the `baton` has come.
    pub(super) async fn take_out_of_turn(
        &self,
        keys: &[&str],
        baton: &Baton<'_>,
        claims: &mut Vec<Claim<'a>>,
    ) -> Result<(), LockError> {
        let mut refusal = Refusal::Busy;
        if self.promising(keys, keys.len()).len() == keys.len() {
            match self.try_together(keys, claims).await? {
                Some(tried) => refusal = tried,
                None => return Ok(()),
            }
        }
        // It takes its place before it lets go, so that later calls stay behind it.
        let entrance = baton.lull().map_or(Entrance::Queue, Entrance::Lulled);
        let taking = self.take_after(refusal, keys[0], entrance);
        claims.clear();
        claims.push(taking.await?);
        Ok(())
    }

    /// The first keys that no local call holds or waits for, up to `reach` of them.
    fn promising<'k>(&self, keys: &'k [&'k str], reach: usize) -> &'k [&'k str] {
        let unwanted = |key: &&&str| !self.engine().is_contended(key);
        &keys[..keys.iter().take(reach).take_while(unwanted).count()]
    }

    /// Tries `keys` in one round trip, and keeps those before the first refusal.
    /// That is an error only if the wait is over, as a try gives up on silence after the timeout.
    async fn try_together(
        &self,
        keys: &[&str],
        claims: &mut Vec<Claim<'a>>,
    ) -> Result<Option<Refusal>, LockError> {
        let tries = self.claim_each(keys, |_| self.bid(Duration::ZERO, Entrance::Queue));
        let mut tries = tries.into_iter();
        while let Some(claim) = tries.next() {
            match poll_fn(|cx| claim.poll(cx)).await {
                Ok(()) => claims.push(claim),
                Err(refusal) if !self.wait_left().is_zero() => return Ok(Some(refusal)),
                Err(refusal) => {
                    if matches!(refusal, Refusal::Busy) {
                        Claim::roll_back(tries.collect()).await;
                    }
                    return Err(self.refused(&claim.call.key, refusal));
                }
            }
        }
        Ok(None)
    }

    /// Queues at once, like [`take`](Self::take).
    fn take_after(
        &self,
        refusal: Refusal,
        key: &str,
        entrance: Entrance,
    ) -> impl Future<Output = Result<Claim<'a>, LockError>> {
        self.wait_on(refusal, self.take(key, self.wait_left(), entrance))
    }
}
