//! Which of the requests that are ready travel together.

use super::flight::Acks;
use super::names::Names;
use super::topology::Topology;
use crate::protocol::{Approach, Op, Request};

/// Small enough that Redis answers one batch of a crowd while it reads the next.
const BATCH: usize = 128;
/// The candidates of one `lock_first` stay together, up to this many.
const PICKS: usize = 2048;
/// Batches in flight to one primary. The rest wait here, where they cannot time out.
const FLIGHTS: usize = 96;
/// Each `WAIT` blocks the connection, so fewer and fuller batches do better.
const WAITING_FLIGHTS: usize = 6;

pub(super) fn most_flights(acks: Acks) -> usize {
    match acks {
        Acks::Await => WAITING_FLIGHTS,
        Acks::NotNeeded | Acks::Forgo => FLIGHTS,
    }
}

pub(super) struct Boarding<'a> {
    pub(super) topology: &'a Topology,
    pub(super) names: &'a Names,
    /// A cluster has lately redirected a request to the node that is taking over its slot.
    pub(super) slot_moves: bool,
}

impl Boarding<'_> {
    /// Takes as many batches for each primary as it has `room` for, and leaves the rest in `outbox`.
    pub(super) fn board(
        &self,
        outbox: &mut Vec<Request>,
        room: impl Fn(usize) -> usize,
    ) -> Vec<(usize, Vec<Request>)> {
        let mut batches: Vec<(usize, Vec<Request>)> = Vec::new();
        for request in std::mem::take(outbox) {
            let primary = self.topology.primary_of(|| self.names.slot(&request.key));
            let open = batches.iter_mut().rfind(|(to, _)| *to == primary);
            if let Some((_, batch)) = open.filter(|(_, batch)| self.can_join(batch, &request)) {
                batch.push(request);
            } else if batches.iter().filter(|(to, _)| *to == primary).count() < room(primary) {
                batches.push((primary, vec![request]));
            } else {
                outbox.push(request);
            }
        }
        batches
    }

    fn can_join(&self, batch: &[Request], request: &Request) -> bool {
        // One redirect fails a whole pipeline, so a request that keeps failing travels alone.
        let alone = |request: &Request| self.slot_moves && request.retries >= 3;
        let most = match request.op {
            Op::Acquire {
                approach: Approach::Pick { leads: false },
                ..
            } => PICKS,
            _ => BATCH,
        };
        batch.len() < most && !alone(&batch[0]) && !alone(request)
    }
}
