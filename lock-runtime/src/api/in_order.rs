//! Takes sorted keys: together where they look free, and otherwise one after another.

use std::future::poll_fn;
use std::sync::Arc;
use std::time::Duration;

use super::baton::Baton;
use super::claim::{Attempt, Claim};
use crate::LockError;
use crate::machine::{Call, Entrance, Refusal};
use crate::time::Time;

impl<'a> Attempt<'a> {
    /// Waits only while it holds nothing but earlier keys, so no two calls can wait for each other,
    /// and it waits in each key's own queue, so single-key callers cannot starve it.
    /// `claims` may have the first key already. Returns when that was taken.
    pub(super) async fn take_in_order(
        &self,
        keys: &[&str],
        baton: Option<&Baton<'_>>,
        claims: &mut Vec<Claim<'a>>,
    ) -> Result<Option<Time>, LockError> {
        let lull = |taken: usize| baton.filter(|_| taken == 0).and_then(Baton::lull);
        // A call that waits for the baton joins its first key's queue, so that later calls stay behind it.
        let entrance = |at: usize| match at {
            0 => lull(at).map_or(Entrance::Queue, Entrance::Lulled),
            _ => Entrance::Onward,
        };
        let mut first_taken = claims.first().map(|_| self.engine().now());
        let mut reach = keys.len();
        while let rest @ [_, ..] = &keys[claims.len()..] {
            // Out of turn, a call takes all its keys at once or none.
            let out_of_turn = lull(claims.len()).is_some();
            let promising = rest
                .iter()
                .take(reach)
                .take_while(|key| !self.engine().is_contended(key));
            let (promising, before) = (promising.count(), claims.len());
            if promising > 1 && (!out_of_turn || promising == keys.len()) {
                let refusal = self.try_together(&rest[..promising], claims).await;
                // A run of taken keys must not make this quadratic.
                reach = (claims.len() - before + 1) * 2;
                match refusal {
                    None => {}
                    // A try gives up on silence after the timeout, and the wait may be longer.
                    Some((mut tried, refusal)) if !self.wait_left().is_zero() => {
                        if out_of_turn && let Some(first) = claims.first() {
                            tried = first.call.clone();
                            claims.clear();
                        } else if claims.len() > before {
                            first_taken.get_or_insert(self.engine().now());
                        }
                        let taking = self.granted(self.claim_again(&tried, entrance(claims.len())));
                        claims.push(self.wait_on(refusal, taking).await?);
                    }
                    Some((tried, refusal)) => return Err(self.refused(&tried.key, refusal)),
                }
            } else {
                claims.push(
                    self.take(rest[0], self.wait_left(), entrance(before))
                        .await?,
                );
            }
            first_taken.get_or_insert(self.engine().now());
        }
        Ok(first_taken)
    }

    /// Tries `keys` in one round trip, and keeps those before the first refusal.
    async fn try_together(
        &self,
        keys: &[&str],
        claims: &mut Vec<Claim<'a>>,
    ) -> Option<(Arc<Call>, Refusal)> {
        let mut tries = self
            .claims(self.engine().enter_each(keys, self.terms, Duration::ZERO))
            .into_iter();
        while let Some(claim) = tries.next() {
            match poll_fn(|cx| claim.poll(cx)).await {
                Ok(()) => claims.push(claim),
                Err(refusal @ Refusal::Busy) if self.wait_left().is_zero() => {
                    Claim::roll_back(tries.collect()).await;
                    return Some((claim.call.clone(), refusal));
                }
                Err(refusal) => return Some((claim.call.clone(), refusal)),
            }
        }
        None
    }
}
