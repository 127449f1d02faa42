//! A primary and its replicas.

use crate::{Server, ServerBuilder, eventually_blocking};

/// A primary with replicas, and nothing that fails it over.
#[derive(Debug)]
pub struct Replicated {
    /// The server that takes writes.
    pub primary: Server,
    /// The servers that copy it.
    pub replicas: Vec<Server>,
}

impl Replicated {
    /// Starts the servers and waits until the replicas are in sync.
    pub fn start(replicas: usize) -> Self {
        Self::start_with(Server::builder(), replicas)
    }

    /// Like [`start`](Self::start), with these settings on every server.
    pub fn start_with(settings: ServerBuilder, replicas: usize) -> Self {
        let primary = settings.clone().start();
        let settings = settings.config(format!("replicaof 127.0.0.1 {}", primary.port()));
        let replicas = Vec::from_iter((0..replicas).map(|_| settings.clone().start()));
        primary.wait_for_replicas(replicas.len());
        replicas.iter().for_each(Server::wait_until_synced);
        Self { primary, replicas }
    }

    /// The primary's URL.
    pub fn url(&self) -> String {
        self.primary.url()
    }
}

impl Server {
    /// Whether it is up and takes itself for a primary.
    pub fn is_primary(&self) -> bool {
        self.is_up()
            && self
                .info::<String>("role")
                .is_some_and(|role| role == "master")
    }

    /// Waits until this primary streams its writes to at least `count` replicas.
    pub fn wait_for_replicas(&self, count: usize) {
        eventually_blocking("the replicas are online", || self.streams_to(count));
    }

    pub(crate) fn streams_to(&self, replicas: usize) -> bool {
        // A sentinel closes the connections of a server that it reconfigures.
        self.try_query::<String>(&["INFO", "replication"])
            .is_ok_and(|info| info.matches("state=online").count() >= replicas)
    }

    /// Waits until this server is a replica that has loaded its primary's data.
    pub fn wait_until_synced(&self) {
        eventually_blocking("the replica is in sync", || self.is_synced());
    }

    pub(crate) fn is_synced(&self) -> bool {
        self.info::<String>("master_link_status")
            .is_some_and(|link| link == "up")
    }
}
