//! Moving a slot between primaries, one step at a time.

use super::Cluster;
use crate::{PATIENCE, Server};

/// A slot on its way to another primary. Until it is finished, clients get ASK and TRYAGAIN.
#[derive(Debug)]
#[must_use = "the slot stays half moved until `finish`"]
pub struct SlotMove<'a> {
    cluster: &'a Cluster,
    slot: String,
    /// The primary that gives the slot up.
    pub from: &'a Server,
    /// The primary that gets it.
    pub to: &'a Server,
}

impl Cluster {
    /// Moves the slot of `key`, with all its keys, to another primary, and returns that one.
    pub fn move_slot_of(&self, key: &str) -> &Server {
        self.begin_slot_move(key).finish()
    }

    /// Marks the slot of `key` as moving to another primary. No key moves yet.
    pub fn begin_slot_move(&self, key: &str) -> SlotMove<'_> {
        let from = self.primary_of(key);
        let others = self
            .primaries()
            .into_iter()
            .filter(|node| node.port() != from.port());
        let to = others
            .min_by_key(|node| node.port())
            .expect("no other primary is up");
        let slot_move = SlotMove {
            cluster: self,
            slot: self.slot_of(key).to_string(),
            from,
            to,
        };
        slot_move.mark(to, "IMPORTING", from);
        slot_move.mark(from, "MIGRATING", to);
        slot_move
    }
}

impl<'a> SlotMove<'a> {
    /// Moves one key of the slot, if it exists.
    pub fn move_key(&self, key: &str) {
        let (port, timeout) = (self.to.port().to_string(), PATIENCE.as_millis().to_string());
        let mut command = vec!["MIGRATE", "127.0.0.1", &port, key, "0", &timeout];
        if let Some(password) = &self.to.settings.password {
            command.extend(["AUTH", password]);
        }
        self.from.run(&command);
    }

    /// Moves every key that is left in the slot.
    pub fn move_keys(&self) {
        let next_key = ["CLUSTER", "GETKEYSINSLOT", &self.slot, "1"];
        while let Some(key) = self.from.query::<Vec<String>>(&next_key).pop() {
            self.move_key(&key);
        }
    }

    /// Moves the remaining keys, hands the slot over and returns its new primary.
    pub fn finish(self) -> &'a Server {
        self.move_keys();
        self.mark(self.to, "NODE", self.to);
        for primary in self.cluster.primaries() {
            self.mark(primary, "NODE", self.to);
        }
        self.cluster.wait_for_agreement();
        self.to
    }

    fn mark(&self, on: &Server, state: &str, other: &Server) {
        on.run(&[
            "CLUSTER",
            "SETSLOT",
            &self.slot,
            state,
            &self.cluster.node(other).id,
        ]);
    }
}
