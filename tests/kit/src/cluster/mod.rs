//! A Redis Cluster of three shards.

mod builder;
mod slot_move;

pub use builder::ClusterBuilder;
use redis::{Value, from_redis_value_ref};
pub use slot_move::SlotMove;

use crate::{Proxy, Server, eventually_blocking};

/// Three primaries that share the slots evenly, with a replica each if asked for.
///
/// ```no_run
/// let cluster = lock_testkit::Cluster::builder().with_replicas().start();
/// let old = cluster.primary_of("LOCK:a");
/// old.kill();
/// let new = cluster.wait_for_new_primary("LOCK:a", old);
/// ```
#[derive(Debug)]
pub struct Cluster {
    nodes: Vec<Node>,
    replicas_each: usize,
}

#[derive(Debug)]
struct Node {
    id: String,
    server: Server,
    proxy: Option<Proxy>,
}

impl Node {
    fn announced_port(&self) -> u16 {
        self.proxy.as_ref().map_or(self.server.port(), Proxy::port)
    }
}

/// A row of `CLUSTER SLOTS`.
#[derive(PartialEq)]
struct SlotRange {
    slots: std::ops::RangeInclusive<u16>,
    primary_id: String,
    /// On a TLS cluster, newer servers give an admin connection the plain port, which is 0.
    primary_port: u16,
    replicas: usize,
}

impl Cluster {
    /// Starts three primaries with no replicas.
    pub fn start() -> Self {
        Self::builder().start()
    }

    /// Settings to start one with.
    pub fn builder() -> ClusterBuilder {
        ClusterBuilder::default()
    }

    /// `redis+cluster://host1,host2,...`, with the login and TLS options that it needs.
    pub fn url(&self) -> String {
        let ports = self.nodes.iter().map(Node::announced_port);
        self.nodes[0].server.settings.url("+cluster", ports, "", [])
    }

    /// Every node, in any role or state.
    pub fn nodes(&self) -> impl Iterator<Item = &Server> {
        self.nodes.iter().map(|node| &node.server)
    }

    /// The primaries that are up.
    pub fn primaries(&self) -> Vec<&Server> {
        self.nodes().filter(|node| node.is_primary()).collect()
    }

    /// Every node's proxy, if the cluster is [`proxied`](ClusterBuilder::proxied).
    pub fn proxies(&self) -> impl Iterator<Item = &Proxy> {
        self.nodes.iter().filter_map(|node| node.proxy.as_ref())
    }

    /// The proxy in front of one node.
    pub fn proxy_of(&self, node: &Server) -> &Proxy {
        self.node(node)
            .proxy
            .as_ref()
            .expect("the cluster is not proxied")
    }

    /// The keys on all primaries that match a glob pattern.
    pub fn keys(&self, pattern: &str) -> Vec<String> {
        self.primaries()
            .iter()
            .flat_map(|node| node.keys(pattern))
            .collect()
    }

    /// The slot of a key as Redis sees it, so with its prefix.
    pub fn slot_of(&self, key: &str) -> u16 {
        let node = self.live_nodes().next().expect("no node is up");
        node.query(&["CLUSTER", "KEYSLOT", key])
    }

    /// The primary of a key, once the nodes that are up agree on it. It may itself be down.
    pub fn primary_of(&self, key: &str) -> &Server {
        let slot = self.slot_of(key);
        let ranges = self.wait_for_agreement();
        let range = ranges
            .iter()
            .find(|range| range.slots.contains(&slot))
            .expect("an unserved slot");
        let node = self.nodes.iter().find(|node| node.id == range.primary_id);
        &node.expect("an unknown primary").server
    }

    /// The replica of a key's primary, once one is up.
    pub fn replica_of(&self, key: &str) -> &Server {
        eventually_blocking("the key's primary has a replica", || {
            let port = self.node(self.primary_of(key)).announced_port();
            self.live_nodes()
                .find(|node| node.info("master_port") == Some(port))
        })
    }

    /// Has the primary of `key` swap roles with its replica, losing no write. Returns the new primary.
    pub fn failover(&self, key: &str) -> &Server {
        let (old, replica) = (self.primary_of(key), self.replica_of(key));
        replica.wait_until_synced();
        replica.run(&["CLUSTER", "FAILOVER"]);
        self.wait_for_new_primary(key, old)
    }

    /// Waits until the nodes that are up serve `key` from a primary other than `old`.
    pub fn wait_for_new_primary(&self, key: &str, old: &Server) -> &Server {
        eventually_blocking("a new primary is announced", || {
            Some(self.primary_of(key)).filter(|new| new.port() != old.port() && self.is_serving())
        })
    }

    /// Waits until every slot is served and every replica is in sync and known. All nodes must be up.
    pub fn wait_until_ready(&self) {
        eventually_blocking("the cluster is whole", || {
            let has_replicas = |range: &SlotRange| range.replicas == self.replicas_each;
            self.is_serving() && self.wait_for_agreement().iter().all(has_replicas)
        });
        // A starved machine can bring on a failover meanwhile, so each look asks for the roles.
        eventually_blocking("the cluster's replicas are in sync", || {
            self.nodes().all(|node| {
                node.is_synced() || node.is_primary() && node.streams_to(self.replicas_each)
            })
        });
    }

    fn is_serving(&self) -> bool {
        self.live_nodes().all(|node| {
            node.query::<String>(&["CLUSTER", "INFO"])
                .contains("cluster_state:ok")
        })
    }

    fn wait_for_agreement(&self) -> Vec<SlotRange> {
        eventually_blocking("the nodes agree on the slots", || {
            let mut views = self.live_nodes().map(slot_ranges);
            let first = views.next()?;
            views.all(|view| view == first).then_some(first)
        })
    }

    fn live_nodes(&self) -> impl Iterator<Item = &Server> {
        self.nodes().filter(|node| node.is_up())
    }

    fn node(&self, server: &Server) -> &Node {
        let node = self
            .nodes
            .iter()
            .find(|node| node.server.port() == server.port());
        node.expect("the server is not in this cluster")
    }
}

fn slot_ranges(node: &Server) -> Vec<SlotRange> {
    let number = |value| from_redis_value_ref::<u16>(value).expect("a slot or a port");
    let rows: Vec<Vec<Value>> = node.query(&["CLUSTER", "SLOTS"]);
    let mut ranges = Vec::from_iter(rows.iter().map(|row| match row.as_slice() {
        [first, last, Value::Array(primary), replicas @ ..] => SlotRange {
            slots: number(first)..=number(last),
            primary_id: from_redis_value_ref(&primary[2]).expect("a node's id"),
            primary_port: number(&primary[1]),
            replicas: replicas.len(),
        },
        _ => panic!("an unknown row in CLUSTER SLOTS: {row:?}"),
    }));
    ranges.sort_by_key(|range| *range.slots.start());
    ranges
}
