//! Processes whose `lock_all` calls are [tangled](super::tangles) take turns at all of those keys.
//!
//! Left to themselves, each would hold some keys idle while it waits for the others. So they first
//! wait for a baton, which is an ordinary lock under a reserved name. It protects nothing: a call
//! that does not get it soon goes on without.

use std::future::{pending, poll_fn};
use std::time::Duration;

use super::claim::{Attempt, Claim};
use crate::engine::Engine;
use crate::machine::{Bid, Custody, Entrance, Role, Terms};
use crate::protocol::Mode;
use crate::store::redis::RESERVED;
use crate::time::{Millis, Time};

const TERMS: Terms = Terms {
    mode: Mode::Exclusive,
    lease: Millis(1000),
    floor: Millis::ZERO,
    renew: false,
    custody: Custody::Stoppable,
    role: Role::Baton,
};

/// A call waits for the baton this long at most, and for no more than half of its wait.
const LONGEST_LULL: Duration = Duration::from_millis(250);

/// A call that has had the baton this long is waiting for something else, and passes it on.
const LONGEST_CARRY: Duration = Duration::from_millis(50);

/// Dropping it lets go.
pub(super) struct Baton<'a> {
    engine: &'a Engine,
    claim: Claim<'a>,
    /// `None` if the baton was at hand.
    lull_ends: Option<Time>,
}

impl<'a> Baton<'a> {
    pub(super) fn ask(attempt: &Attempt<'a>, name: &str) -> Self {
        let key = format!("{RESERVED}baton:{name}");
        let bid = Bid {
            terms: TERMS,
            ..attempt.bid(Duration::MAX, Entrance::Queue)
        };
        let claim = attempt.claim(&key, bid);
        let lull_ends = attempt.started + LONGEST_LULL.min(attempt.wait / 2);
        Self {
            engine: attempt.engine(),
            lull_ends: claim.is_waiting().then_some(lull_ends),
            claim,
        }
    }

    /// Until when the call waits for the baton, if it does not have it yet.
    pub(super) fn lull(&self) -> Option<Time> {
        self.lull_ends.filter(|_| self.claim.is_waiting())
    }

    /// Whether the baton's server has given no answer for as long as any call would wait.
    pub(super) fn is_out_of_reach(&self) -> bool {
        let silent_since = || self.engine.silent_since(&self.claim.call.key);
        self.claim.is_waiting()
            && silent_since().is_some_and(|since| since + LONGEST_LULL <= self.engine.now())
    }

    /// Keeps the baton for the start of `gathering`, and rouses the call's `first_key` when it comes.
    pub(super) async fn carry<T>(&self, first_key: &str, gathering: impl Future<Output = T>) -> T {
        let errand = async {
            if self.lull_ends.is_some() {
                _ = poll_fn(|cx| self.claim.poll(cx)).await;
                self.engine.rouse(first_key);
            }
            self.engine.sleep(LONGEST_CARRY).await;
            self.claim.let_go();
            pending().await
        };
        tokio::select! {
            biased;
            gathered = gathering => gathered,
            never = errand => never,
        }
    }
}
