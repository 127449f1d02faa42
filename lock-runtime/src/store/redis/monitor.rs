//! Keeps the [`Topology`] current. Each server is asked on its own, so a silent one delays no other.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use futures_util::StreamExt;
use futures_util::future::BoxFuture;
use futures_util::stream::FuturesUnordered;
use redis::ConnectionInfo;
use redis::cluster_routing::Slot;
use tokio::sync::{Notify, watch};

use super::address::{Address, Layout};
use super::guides::Guides;
use super::replication::Replication;
use super::scout::{Role, Scout, Shard, View, refused};
use super::topology::{Primary, Topology};
use crate::protocol::Cause;
use crate::time::Time;

/// How often a server is asked while all is well.
const CALM_PACE: Duration = Duration::from_secs(1);
/// A replaced primary may go on answering, so Sentinels are asked often without a sign of trouble.
const SENTINEL_PACE: Duration = Duration::from_millis(250);
/// How many nodes are asked for the slots, beside the URL's hosts.
const CLUSTER_GUIDES: usize = 3;

pub(super) struct Monitor {
    address: Address,
    timeout: Duration,
    pub(super) trouble: Arc<Notify>,
    errands: FuturesUnordered<BoxFuture<'static, (Scout, Report)>>,
    guides: Guides,
    /// The primaries that are being asked, by address.
    watched: HashMap<String, Watched>,
    view: View,
    topology: Topology,
    connected: bool,
}

struct Watched {
    replication: Replication,
    reported: bool,
    outage: Option<Cause>,
}

#[derive(Clone, Copy)]
enum Errand {
    View,
    Role,
}

enum Report {
    View(Result<View, Cause>),
    Role(Result<Role, Cause>),
}

fn name(server: &ConnectionInfo) -> String {
    server.addr().to_string()
}

impl Monitor {
    /// Returns once the primaries are known.
    pub(super) async fn connect(mut address: Address, timeout: Duration) -> Result<Self, Cause> {
        let mut scout = Scout::new(address.seeds[0].clone(), timeout);
        if address.layout == Layout::Single && scout.cluster_view().await?.is_ok() {
            address.layout = Layout::Cluster;
        }
        let mut monitor = Self {
            address,
            timeout,
            trouble: Arc::default(),
            errands: FuturesUnordered::new(),
            guides: Guides::default(),
            watched: HashMap::new(),
            view: View::default(),
            topology: Topology::default(),
            connected: false,
        };
        if monitor.address.layout == Layout::Single {
            monitor.set_primaries(vec![scout.server.clone()]);
            monitor.watch(scout, None);
        }
        monitor.dispatch();
        while !monitor.knows_enough() {
            monitor.step().await?;
        }
        monitor.connected = true;
        Ok(monitor)
    }

    pub(super) fn topology(&self) -> Arc<Topology> {
        Arc::new(self.topology.clone())
    }

    pub(super) async fn run(mut self, published: watch::Sender<Arc<Topology>>) {
        loop {
            if let Err(cause) = self.step().await {
                tracing::debug!(%cause, "a Redis server did not report its state");
            }
            // Until a new primary has reported, requests would wait for replicas that it may not have.
            if self.knows_enough() {
                published.send_replace(self.topology());
            }
        }
    }

    fn knows_enough(&self) -> bool {
        let reported = |primary: &Primary| self.watched[&name(&primary.server)].reported;
        !self.topology.primaries.is_empty() && self.topology.primaries.iter().all(reported)
    }

    /// Takes in one report. Fails if it leaves no way to lock.
    async fn step(&mut self) -> Result<(), Cause> {
        let Some((scout, report)) = self.errands.next().await else {
            return std::future::pending().await;
        };
        let result = match report {
            Report::View(view) => self.take_view(scout, view),
            Report::Role(role) => self.take_role(scout, role),
        };
        self.dispatch();
        for primary in &mut self.topology.primaries {
            let watched = &self.watched[&name(&primary.server)];
            primary.replicated = watched.replication.required;
            primary.outage = watched.outage.clone();
        }
        result
    }

    fn take_view(&mut self, scout: Scout, view: Result<View, Cause>) -> Result<(), Cause> {
        let name = name(&scout.server);
        if !self
            .wanted_guides()
            .iter()
            .any(|guide| guide.addr() == scout.server.addr())
        {
            self.guides.remove(&name);
            return Ok(());
        }
        self.send(scout, Errand::View, true);
        let failure = view.as_ref().err().cloned();
        self.guides.record(name, view.ok());
        if let Some(cause) = failure.filter(|_| self.guides.all_failed()) {
            return Err(cause);
        }
        // A replaced primary grants locks if it is asked to, whereas a cluster node redirects.
        let may_choose =
            self.connected || self.address.layout == Layout::Cluster || self.guides.were_heard();
        if let Some(best) = self.guides.best_view(&self.view)
            && may_choose
            && *best != self.view
        {
            self.adopt(best.clone());
        }
        Ok(())
    }

    fn adopt(&mut self, view: View) {
        self.set_primaries(
            view.shards
                .iter()
                .map(|shard| self.address.server(&shard.primary))
                .collect(),
        );
        if self.address.layout == Layout::Cluster && view.owners().ne(self.view.owners()) {
            let owned = |(at, shard): (usize, &Shard)| {
                shard
                    .slots()
                    .filter_map(Slot::new)
                    .map(|slot| (slot, at))
                    .collect::<Vec<_>>()
            };
            self.topology.slots = Some(Arc::new(
                view.shards.iter().enumerate().flat_map(owned).collect(),
            ));
        }
        self.view = view;
    }

    fn set_primaries(&mut self, servers: Vec<ConnectionInfo>) {
        let known = self
            .topology
            .primaries
            .iter()
            .map(|primary| primary.server.addr());
        if known.ne(servers.iter().map(ConnectionInfo::addr)) {
            if self.connected {
                let primaries: Vec<_> = servers.iter().map(name).collect();
                tracing::warn!(?primaries, "the Redis primaries have changed");
            }
            self.topology.generation += 1;
            let primaries = servers.into_iter().map(|server| Primary {
                server,
                replicated: true,
                outage: None,
            });
            self.topology.primaries = primaries.collect();
        }
    }

    fn take_role(&mut self, scout: Scout, role: Result<Role, Cause>) -> Result<(), Cause> {
        let name = name(&scout.server);
        let mut primaries = self.topology.primaries.iter();
        let Some(at) = primaries.position(|primary| primary.server.addr() == scout.server.addr())
        else {
            self.watched.remove(&name);
            return Ok(());
        };
        self.send(scout, Errand::Role, true);
        let is_cluster = self.address.layout == Layout::Cluster;
        let listed_replica = is_cluster && self.view.shards[at].has_replica();
        let may_stand_alone = !listed_replica && self.sentinels_vouch();
        let Some(watched) = self.watched.get_mut(&name) else {
            return Ok(());
        };
        watched.reported = true;
        if let Ok(role) = role {
            watched
                .replication
                .observe(role, may_stand_alone, Time::now());
        }
        if listed_replica {
            watched.replication.expect_replica(Time::now());
        }
        match role {
            // The other shards still serve.
            role if is_cluster => {
                watched.outage = role.err();
                Ok(())
            }
            Ok(Role::Replica) => Err(refused(format!(
                "{name} is a replica, and locks need the primary"
            ))),
            role => role.map(drop),
        }
    }

    /// Whether most Sentinels, if there are any, agree on the primary and see no failover coming.
    fn sentinels_vouch(&self) -> bool {
        let agrees = |view: &View| view.epoch == self.view.epoch && !view.failing_over;
        !matches!(self.address.layout, Layout::Sentinel { .. }) || self.guides.most_say(agrees)
    }

    fn wanted_guides(&self) -> Vec<ConnectionInfo> {
        let nodes = match self.address.layout {
            Layout::Single => return Vec::new(),
            Layout::Sentinel { .. } => 0,
            Layout::Cluster => CLUSTER_GUIDES,
        };
        // In a cluster of one shard, only a replica can tell of the primary's death.
        let primaries = self.view.shards.iter().map(|shard| &shard.primary);
        let replicas = self.view.shards.iter().flat_map(|shard| &shard.replicas);
        let nodes = primaries.chain(replicas).take(nodes);
        let seeds = self.address.seeds.iter().cloned();
        seeds
            .chain(nodes.map(|node| self.address.server(node)))
            .collect()
    }

    /// Sends a scout to each server that should have one and has none.
    fn dispatch(&mut self) {
        for server in self.wanted_guides() {
            if self.guides.add(name(&server)) {
                self.send(Scout::new(server, self.timeout), Errand::View, false);
            }
        }
        for (at, primary) in self.topology.primaries.clone().into_iter().enumerate() {
            if !self.watched.contains_key(&name(&primary.server)) {
                // A client that starts during a failover cannot tell the old primary from the new.
                let wary = !self.connected && self.view.shards[at].has_replica();
                self.watch(
                    Scout::new(primary.server, self.timeout),
                    wary.then(Time::now),
                );
            }
        }
    }

    fn watch(&mut self, scout: Scout, last_live: Option<Time>) {
        let watched = Watched {
            replication: Replication::new(last_live),
            reported: false,
            outage: None,
        };
        self.watched.insert(name(&scout.server), watched);
        self.send(scout, Errand::Role, false);
    }

    fn send(&self, mut scout: Scout, errand: Errand, after_pause: bool) {
        let (layout, trouble) = (self.address.layout.clone(), self.trouble.clone());
        self.errands.push(Box::pin(async move {
            if after_pause {
                let pace = match (errand, &layout) {
                    (Errand::View, Layout::Sentinel { .. }) => SENTINEL_PACE,
                    _ => CALM_PACE,
                };
                scout.rest(pace, &trouble).await;
            }
            let report = match (errand, layout) {
                (Errand::Role, _) => Report::Role(scout.role().await),
                (Errand::View, Layout::Sentinel { service }) => {
                    Report::View(scout.sentinel_view(&service).await)
                }
                (Errand::View, _) => Report::View(scout.cluster_view().await.and_then(|view| view)),
            };
            (scout, report)
        }));
    }
}
