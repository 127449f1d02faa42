//! `lock_all`, built from calls for single keys.

use std::mem::take;

use futures_util::FutureExt;
use futures_util::future::OptionFuture;

use super::baton::Baton;
use super::claim::{Attempt, Claim};
use super::twins::Twin;
use crate::LockError;
use crate::machine::{Entrance, Role, SPELL};
use crate::protocol::Mode;

/// How often a call starts over after a loss. A lease shorter than a round trip is lost every time.
const LOSSES: u32 = 16;

/// How one pass at the keys ended.
enum Pass {
    Ready,
    /// It has them all, but other local calls keep it from starting.
    HeldUp,
}

impl<'a> Attempt<'a> {
    /// Takes every one of the sorted `keys`.
    pub(super) async fn take_all(mut self, keys: &[&str]) -> Result<Vec<Claim<'a>>, LockError> {
        if keys.len() < 2 || self.wait.is_zero() || self.terms.mode != Mode::Exclusive {
            return self.gather(keys, None, None).await;
        }
        self.terms = self.terms.gathering();
        let twin = self.client.twins().join(keys, self.arrival);
        let knot = self.client.tangles().join(keys, self.started);
        let Some(name) = knot.name() else {
            return self.gather(keys, Some(&twin), None).await;
        };
        let baton = Baton::ask(&self, name);
        let gathering = self.gather(keys, Some(&twin), Some(&baton));
        let gathered = baton.carry(keys[0], gathering).await;
        if baton.is_out_of_reach() {
            self.client.tangles().suspend(self.engine().now());
        }
        gathered
    }

    async fn gather(
        mut self,
        keys: &[&str],
        twin: Option<&Twin<'_>>,
        baton: Option<&Baton<'_>>,
    ) -> Result<Vec<Claim<'a>>, LockError> {
        let mut claims = Vec::with_capacity(keys.len());
        let mut losses = 0;
        loop {
            match self.take_and_start(keys, twin, baton, &mut claims).await {
                Ok(Pass::Ready) => return Ok(claims),
                // It gives up its later keys, and queues for seats of its own.
                Ok(Pass::HeldUp) => {
                    self.terms.role = Role::Runner;
                    if self.wait_left().is_zero() {
                        // A last try finds the key to name as busy.
                        Claim::roll_back(take(&mut claims)).await;
                    } else {
                        // It queues before it lets go, or a later call could take its turn.
                        let again = self.take(keys[0], self.wait_left(), Entrance::Queue);
                        claims.clear();
                        claims.push(again.await?);
                    }
                }
                // An early key was lost during the wait for a later one.
                Err(LockError::Lost { .. }) if losses < LOSSES && !self.wait_left().is_zero() => {
                    losses += 1;
                    Claim::roll_back(take(&mut claims)).await;
                }
                Err(LockError::Unavailable { .. }) if !self.wait_left().is_zero() => claims.clear(),
                Err(error @ LockError::Unavailable { .. }) => return Err(error),
                Err(error) => {
                    Claim::roll_back(claims).await;
                    return Err(error);
                }
            }
        }
    }

    async fn take_and_start(
        &self,
        keys: &[&str],
        twin: Option<&Twin<'_>>,
        baton: Option<&Baton<'_>>,
        claims: &mut Vec<Claim<'a>>,
    ) -> Result<Pass, LockError> {
        if let Some(baton) = baton.filter(|baton| claims.is_empty() && baton.lull().is_some()) {
            self.take_out_of_turn(keys, baton, claims).await?;
        }
        let Some(first_taken) = self.take_in_order(keys, claims).await? else {
            return Ok(Pass::Ready);
        };
        let fresh_at = self.refresh(claims, first_taken).await?;
        if self.terms.role == Role::Gatherer {
            let elders = OptionFuture::from(twin.map(Twin::until_eldest));
            let starting = self.keeping(claims, elders.then(|_| self.step_up(claims)));
            tokio::select! {
                biased;
                alone = starting => alone?,
                () = self.lose_patience(claims) => return Ok(Pass::HeldUp),
            }
            self.refresh(claims, fresh_at).await?;
        }
        Ok(Pass::Ready)
    }

    /// Waits until no other local call runs under any of the keys.
    async fn step_up(&self, claims: &[Claim<'_>]) -> Result<(), LockError> {
        let mut calls = claims.iter().map(|claim| &claim.call);
        self.engine().step_up(calls.clone()).await.map_err(|_| {
            let now = self.engine().now();
            let lost = calls.find(|call| !call.is_held_at(now));
            LockError::lost(&lost.unwrap_or(&claims[0].call).key, false)
        })
    }

    /// A backlog of brief bodies is worth waiting out, as far as other processes can spare the keys.
    async fn lose_patience(&self, claims: &[Claim<'_>]) {
        for spells in 1.. {
            self.engine().sleep(SPELL.min(self.wait_left())).await;
            let stays = |claim: &Claim| self.engine().stay(&claim.call, SPELL * spells);
            if self.wait_left().is_zero() || !claims.iter().all(stays) {
                return;
            }
        }
    }
}
