//! Whether a primary's writes must be acknowledged by a replica.
//!
//! A primary that has been cut off or replaced reports no replicas just when acknowledgements matter.
//! So they stay required until it has been alone for a while and is still known to be the primary.

use std::time::Duration;

use super::scout::Role;
use crate::time::Time;

/// How long a primary must have been without a live replica before it grants alone.
const ALONE_FOR: Duration = Duration::from_secs(3);

#[derive(Debug)]
pub(super) struct Replication {
    pub(super) required: bool,
    can_wait: bool,
    /// When a replica was last seen to keep up.
    last_live: Option<Time>,
    /// What a replica must have acknowledged to count as keeping up.
    target: u64,
}

impl Replication {
    /// Until the primary has been asked, acknowledgements are required.
    pub(super) fn new(last_live: Option<Time>) -> Self {
        Self {
            required: true,
            can_wait: true,
            last_live,
            target: 0,
        }
    }

    /// `may_stand_alone` is the word of the Sentinels or of the cluster.
    pub(super) fn observe(&mut self, role: Role, may_stand_alone: bool, now: Time) {
        self.can_wait = !matches!(role, Role::CannotWait);
        match role {
            Role::Replica => self.required = true,
            Role::CannotWait => self.required = false,
            Role::Primary {
                written,
                acknowledged,
            } => {
                // A restart takes the offsets back.
                self.target = self.target.min(written);
                if acknowledged.is_some_and(|acknowledged| acknowledged >= self.target) {
                    (self.required, self.last_live, self.target) = (true, Some(now), written);
                } else if self
                    .last_live
                    .is_none_or(|live| may_stand_alone && now - live >= ALONE_FOR)
                {
                    self.required = false;
                }
            }
        }
    }

    /// The cluster lists a replica, which it could promote.
    pub(super) fn expect_replica(&mut self, now: Time) {
        self.required |= self.can_wait;
        self.last_live.get_or_insert(now);
    }
}
