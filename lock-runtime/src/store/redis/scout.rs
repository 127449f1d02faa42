//! Asks one server what it knows about the layout or about its replicas.

use std::collections::HashMap;
use std::ops::RangeInclusive;
use std::time::Duration;

use redis::aio::{ConnectionLike, MultiplexedConnection};
use redis::{ConnectionAddr, ConnectionInfo, Pipeline, Value, from_redis_value_ref};
use tokio::sync::Notify;
use tokio::time::{sleep, timeout};

use super::link;
use super::script::Refused;
use crate::protocol::{Cause, Trouble};
use crate::time::Time;

/// How often a server is asked while requests fail.
const TROUBLED_PACE: Duration = Duration::from_millis(100);
/// A failure may come before the news of its cause, and the next one only after a timeout.
const TROUBLE_LASTS: Duration = Duration::from_secs(2);
/// The longest that a server with no `ROLE` gets to hear from a replica.
const REPLICA_PATIENCE: Duration = Duration::from_millis(250);

pub(super) struct Scout {
    pub(super) server: ConnectionInfo,
    connection: Option<MultiplexedConnection>,
    timeout: Duration,
    hurries_until: Time,
}

/// One Sentinel's or cluster node's account of the primaries.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(super) struct View {
    /// Sentinel's count of failovers.
    pub(super) epoch: u64,
    pub(super) failing_over: bool,
    pub(super) shards: Vec<Shard>,
}

impl View {
    /// Each primary, with its ranges of slots.
    pub(super) fn owners(&self) -> impl Iterator<Item = (&Node, &[(u16, u16)])> {
        self.shards
            .iter()
            .map(|shard| (&shard.primary, &*shard.slots))
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Shard {
    pub(super) primary: Node,
    /// The replicas that are not known to be down.
    pub(super) replicas: Vec<Node>,
    pub(super) slots: Vec<(u16, u16)>,
}

/// A host and a port.
pub(super) type Node = (String, u16);

impl Shard {
    pub(super) fn has_replica(&self) -> bool {
        !self.replicas.is_empty()
    }

    pub(super) fn slots(&self) -> impl Iterator<Item = u16> {
        self.slots
            .iter()
            .flat_map(|&(first, last)| RangeInclusive::new(first, last))
    }
}

/// A server's account of its own replication.
#[derive(Clone, Copy, Debug)]
pub(super) enum Role {
    Replica,
    /// It does not allow `WAIT`.
    CannotWait,
    /// How far it has written, and how far its best replica has acknowledged.
    Primary {
        written: u64,
        acknowledged: Option<u64>,
    },
}

impl Scout {
    pub(super) fn new(server: ConnectionInfo, timeout: Duration) -> Self {
        Self {
            server,
            connection: None,
            timeout,
            hurries_until: Time::ZERO,
        }
    }

    /// Pauses between two questions: for `pace`, or less after trouble.
    pub(super) async fn rest(&mut self, pace: Duration, trouble: &Notify) {
        let hurries = Time::now() < self.hurries_until;
        let pace = if hurries { TROUBLED_PACE } else { pace };
        let ((), troubled) = tokio::join!(sleep(TROUBLED_PACE), timeout(pace, trouble.notified()));
        if troubled.is_ok() {
            self.hurries_until = Time::now() + TROUBLE_LASTS;
        }
    }

    pub(super) async fn ask(&mut self, pipeline: &Pipeline) -> Result<Vec<Value>, Cause> {
        if let Some(connection) = self.connection.take() {
            match self.ask_on(connection, pipeline).await {
                // A connection that has closed says nothing about the server.
                Err(cause) if !cause.is::<Trouble>() => {}
                answer => return answer,
            }
        }
        let connection = link::server(&self.server, self.timeout).await?;
        self.ask_on(connection, pipeline).await
    }

    async fn ask_on(
        &mut self,
        mut connection: MultiplexedConnection,
        pipeline: &Pipeline,
    ) -> Result<Vec<Value>, Cause> {
        let asking = connection.req_packed_commands(pipeline, 0, pipeline.len());
        let values = link::within(self.timeout * 2, asking).await?;
        self.connection = Some(connection);
        Ok(values)
    }

    /// The answer to one command. `Ok(Err(_))` is the server's refusal.
    pub(super) async fn ask_one(
        &mut self,
        command: &[&str],
    ) -> Result<Result<Value, Cause>, Cause> {
        let mut pipeline = redis::pipe();
        pipeline.cmd(command[0]).arg(&command[1..]);
        let answer = self.ask(&pipeline).await?.remove(0);
        Ok(answer.extract_error().map_err(refused))
    }

    pub(super) async fn role(&mut self) -> Result<Role, Cause> {
        type Primary = (String, u64, Vec<(String, String, u64)>);
        let values = self
            .ask(redis::pipe().cmd("ROLE").cmd("WAIT").arg(0).arg(1))
            .await?;
        let (role, wait) = (&values[0], &values[1]);
        let name = role.as_sequence().and_then(|role| role.first());
        let is = |kind: &str| name == Some(&Value::BulkString(kind.into()));
        if is("sentinel") {
            return Err(refused(
                "this is a Sentinel, whose URL starts with redis+sentinel://",
            ));
        }
        // Where ROLE is denied, only WAIT tells a replica.
        let wait_is_for_primaries = matches!(wait, Value::ServerError(error) if error.to_string().contains("with replica instances"));
        if is("slave") || wait_is_for_primaries {
            // The name may lead to the new primary by now.
            self.connection = None;
            return Ok(Role::Replica);
        }
        match (wait, from_redis_value_ref::<Primary>(role)) {
            (Value::Int(_), Ok((_, written, replicas))) => Ok(Role::Primary {
                written,
                acknowledged: replicas.iter().map(|replica| replica.2).max(),
            }),
            (Value::Int(online), Err(_)) => Ok(Role::Primary {
                written: 0,
                acknowledged: (*online > 0 || self.replica_answers().await?).then_some(0),
            }),
            (Value::ServerError(error), _) if !matches!(error.code(), "ERR" | "NOPERM") => {
                Err(refused(error))
            }
            _ => Ok(Role::CannotWait),
        }
    }

    /// Before Redis 7.2, `WAIT 0` leaves out a replica that has not been asked about other
    /// clients' latest writes.
    async fn replica_answers(&mut self) -> Result<bool, Cause> {
        let limit = (self.timeout / 2).clamp(Duration::from_millis(1), REPLICA_PATIENCE);
        let count = self
            .ask_one(&["WAIT", "1", &limit.as_millis().to_string()])
            .await??;
        Ok(count != Value::Int(0))
    }

    pub(super) async fn sentinel_view(&mut self, service: &str) -> Result<View, Cause> {
        type Fields = HashMap<String, String>;
        let mut pipeline = redis::pipe();
        for question in ["MASTER", "GET-MASTER-ADDR-BY-NAME", "REPLICAS"] {
            pipeline.cmd("SENTINEL").arg(question).arg(service);
        }
        let answers = Value::Array(self.ask(&pipeline).await?)
            .extract_error()
            .map_err(refused)?;
        let (primary, address, replicas): (Fields, _, Vec<Fields>) =
            redis::from_redis_value(answers).map_err(refused)?;
        let flagged = |fields: &Fields, flag| {
            fields
                .get("flags")
                .is_some_and(|flags| flags.contains(flag))
        };
        let node = |replica: &Fields| {
            Some((
                replica.get("ip")?.clone(),
                replica.get("port")?.parse().ok()?,
            ))
        };
        let replicas = replicas.iter().filter(|replica| !flagged(replica, "down"));
        let mut replicas: Vec<_> = replicas.filter_map(node).collect();
        replicas.sort();
        Ok(View {
            epoch: primary
                .get("config-epoch")
                .and_then(|epoch| epoch.parse().ok())
                .unwrap_or(0),
            failing_over: flagged(&primary, "failover") || flagged(&primary, "down"),
            shards: vec![Shard {
                primary: address,
                replicas,
                slots: Vec::new(),
            }],
        })
    }

    /// `Ok(Err(_))` if the server answers, but not as a node of a working cluster.
    pub(super) async fn cluster_view(&mut self) -> Result<Result<View, Cause>, Cause> {
        let ranges = match self.ask_one(&["CLUSTER", "SLOTS"]).await? {
            Ok(ranges) => ranges,
            Err(refusal) => return Ok(Err(refusal)),
        };
        let mut shards = Vec::<Shard>::new();
        for range in ranges.as_sequence().unwrap_or_default() {
            let Some(mut shard) = self.shard(range) else {
                continue;
            };
            match shards
                .iter_mut()
                .find(|known| known.primary == shard.primary)
            {
                Some(known) => known.slots.append(&mut shard.slots),
                None => shards.push(shard),
            }
        }
        shards.sort();
        if shards.is_empty() {
            return Ok(Err(refused("the cluster has no slots assigned")));
        }
        Ok(Ok(View {
            shards,
            ..View::default()
        }))
    }

    fn shard(&self, range: &Value) -> Option<Shard> {
        let [first, last, primary, replicas @ ..] = range.as_sequence()? else {
            return None;
        };
        let mut replicas: Vec<_> = replicas
            .iter()
            .filter_map(|replica| self.node(replica))
            .collect();
        replicas.sort();
        Some(Shard {
            primary: self.node(primary)?,
            replicas,
            slots: vec![(
                from_redis_value_ref(first).ok()?,
                from_redis_value_ref(last).ok()?,
            )],
        })
    }

    fn node(&self, node: &Value) -> Option<Node> {
        let [host, port, ..] = node.as_sequence()? else {
            return None;
        };
        let host = match (from_redis_value_ref::<String>(host), self.server.addr()) {
            (Ok(host), _) if !host.is_empty() => host,
            // A node without a name for a server means the host that it was reached at.
            (_, ConnectionAddr::Tcp(host, _) | ConnectionAddr::TcpTls { host, .. }) => host.clone(),
            _ => return None,
        };
        Some((host, from_redis_value_ref(port).ok()?))
    }
}

pub(super) fn refused(error: impl ToString) -> Cause {
    std::sync::Arc::new(Refused(error.to_string()))
}
