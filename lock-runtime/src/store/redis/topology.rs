//! Which servers hold the locks right now, and whether their writes must reach a replica.

use std::collections::HashMap;
use std::sync::Arc;

use redis::ConnectionInfo;
use redis::cluster_routing::Slot;

use crate::protocol::Cause;

#[derive(Clone, Default)]
pub(super) struct Topology {
    /// Never empty once published.
    pub(super) primaries: Vec<Primary>,
    /// On a cluster, each slot's place in `primaries`. It only groups requests: redis-rs routes them.
    pub(super) slots: Option<Arc<HashMap<Slot, usize>>>,
    /// Changes when the set of primaries does, which outdates every connection.
    pub(super) generation: u64,
}

#[derive(Clone)]
pub(super) struct Primary {
    pub(super) server: ConnectionInfo,
    pub(super) replicated: bool,
    /// Why a cluster's primary should be sent nothing for now. redis-rs answers a request for a
    /// silent node by reloading the slots, and holds up the other shards while it does.
    pub(super) outage: Option<Cause>,
}

impl Topology {
    pub(super) fn is_cluster(&self) -> bool {
        self.slots.is_some()
    }

    pub(super) fn is_replicated(&self) -> bool {
        self.primaries.iter().any(|primary| primary.replicated)
    }

    pub(super) fn primary_of(&self, slot: impl FnOnce() -> Slot) -> usize {
        let owner = self.slots.as_ref().and_then(|slots| slots.get(&slot()));
        owner.copied().unwrap_or(0)
    }
}
