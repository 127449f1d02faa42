//! Forming a cluster out of empty nodes.

use std::time::Duration;

use super::{Cluster, Node};
use crate::port::Port;
use crate::{Proxy, Server, ServerBuilder, eventually_blocking};

const PRIMARIES: usize = 3;
const SLOTS: usize = 16_384;

/// Settings for a [`Cluster`].
#[derive(Clone, Debug)]
#[must_use]
pub struct ClusterBuilder {
    nodes: ServerBuilder,
    replicas_each: usize,
    proxied: bool,
    node_timeout: Duration,
}

impl Default for ClusterBuilder {
    fn default() -> Self {
        Self {
            nodes: Server::builder(),
            replicas_each: 0,
            proxied: false,
            node_timeout: Duration::from_secs(2),
        }
    }
}

impl ClusterBuilder {
    /// Settings for every node.
    pub fn nodes(self, nodes: ServerBuilder) -> Self {
        Self { nodes, ..self }
    }

    /// Gives each primary one replica.
    pub fn with_replicas(self) -> Self {
        Self {
            replicas_each: 1,
            ..self
        }
    }

    /// Has each node announce a [`Proxy`]'s port, so that clients reach it only through that proxy.
    pub fn proxied(self) -> Self {
        Self {
            proxied: true,
            ..self
        }
    }

    /// How long a silent node has before it counts as failed. Default: 2 s.
    pub fn node_timeout(self, node_timeout: Duration) -> Self {
        Self {
            node_timeout,
            ..self
        }
    }

    /// Starts the nodes and waits until they serve, which Redis puts off for two seconds.
    pub fn start(self) -> Cluster {
        let count = PRIMARIES * (1 + self.replicas_each);
        let nodes = Vec::from_iter((0..count).map(|_| self.start_node()));
        let (primaries, replicas) = nodes.split_at(PRIMARIES);

        for (index, Node { server, .. }) in primaries.iter().enumerate() {
            let slots = index * SLOTS / PRIMARIES..(index + 1) * SLOTS / PRIMARIES;
            redis::cmd("CLUSTER")
                .arg("ADDSLOTS")
                .arg(Vec::from_iter(slots))
                .exec(&mut server.admin())
                .expect("cannot assign slots");
        }
        for (index, Node { server, .. }) in nodes.iter().enumerate() {
            server.run(&["CLUSTER", "SET-CONFIG-EPOCH", &(index + 1).to_string()]);
            for earlier in &nodes[..index] {
                server.run(&[
                    "CLUSTER",
                    "MEET",
                    "127.0.0.1",
                    &earlier.server.port().to_string(),
                ]);
            }
        }
        for (replica, primary) in replicas.iter().zip(primaries) {
            eventually_blocking("the replica knows its primary", || {
                replica
                    .server
                    .try_query::<()>(&["CLUSTER", "REPLICATE", &primary.id])
                    .is_ok()
            });
        }

        let cluster = Cluster {
            nodes,
            replicas_each: self.replicas_each,
        };
        cluster.wait_until_ready();
        cluster
    }

    fn start_node(&self) -> Node {
        let port = Port::reserve();
        let proxy = self.proxied.then(|| Proxy::start(port.number));
        let mut settings = self.nodes.clone().config(format!(
            "cluster-enabled yes
             cluster-node-timeout {}
             cluster-replica-validity-factor 0
             cluster-allow-replica-migration no
             cluster-announce-ip 127.0.0.1
             cluster-announce-bus-port {}
             repl-ping-replica-period 1",
            self.node_timeout.as_millis(),
            port.cluster_bus(),
        ));
        if let Some(proxy) = &proxy {
            let kind = if settings.is_tls() {
                "tls-port"
            } else {
                "port"
            };
            settings = settings.config(format!("cluster-announce-{kind} {}", proxy.port()));
        }
        let server = settings.start_on(port);
        Node {
            id: server.query(&["CLUSTER", "MYID"]),
            server,
            proxy,
        }
    }
}
