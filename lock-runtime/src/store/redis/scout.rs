//! Asks one server what it knows about the layout or about its replicas.

use std::collections::HashMap;
use std::ops::RangeInclusive;
use std::time::Duration;

use redis::aio::{ConnectionLike, MultiplexedConnection};
use redis::{ConnectionAddr, ConnectionInfo, Pipeline, Value, from_redis_value_ref};

use super::link;
use super::script::Refused;
use crate::protocol::Cause;

pub(super) struct Scout {
    pub(super) server: ConnectionInfo,
    connection: Option<MultiplexedConnection>,
    timeout: Duration,
}

/// One Sentinel's or cluster node's account of the primaries.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(super) struct View {
    /// Sentinel's count of failovers.
    pub(super) epoch: u64,
    pub(super) failing_over: bool,
    pub(super) shards: Vec<Shard>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Shard {
    pub(super) host: String,
    pub(super) port: u16,
    /// It has a replica that is not known to be down.
    pub(super) has_replica: bool,
    pub(super) slots: Vec<(u16, u16)>,
}

impl Shard {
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
        }
    }

    pub(super) async fn ask(&mut self, pipeline: &Pipeline) -> Result<Vec<Value>, Cause> {
        let mut connection = match self.connection.take() {
            Some(connection) => connection,
            None => link::server(&self.server, self.timeout).await?,
        };
        let asking = connection.req_packed_commands(pipeline, 0, pipeline.len());
        let values = link::within(self.timeout * 2, asking).await?;
        self.connection = Some(connection);
        Ok(values)
    }

    pub(super) async fn role(&mut self) -> Result<Role, Cause> {
        type Primary = (String, u64, Vec<(String, String, u64)>);
        let values = self
            .ask(redis::pipe().cmd("ROLE").cmd("WAIT").arg(0).arg(1))
            .await?;
        let name = values[0].as_sequence().and_then(|role| role.first());
        Ok(
            match (&values[1], from_redis_value_ref::<Primary>(&values[0])) {
                _ if name.is_some_and(|name| *name == Value::BulkString("slave".into())) => {
                    // The name may lead to the new primary by now.
                    self.connection = None;
                    Role::Replica
                }
                (Value::Int(_), Ok((_, written, replicas))) => Role::Primary {
                    written,
                    acknowledged: replicas.iter().map(|replica| replica.2).max(),
                },
                // ROLE is denied, but WAIT counts the replicas that are online.
                (Value::Int(online), Err(_)) => Role::Primary {
                    written: 0,
                    acknowledged: (*online > 0).then_some(0),
                },
                (Value::ServerError(error), _) if !matches!(error.code(), "ERR" | "NOPERM") => {
                    return Err(refused(error));
                }
                _ => Role::CannotWait,
            },
        )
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
        let (primary, (host, port), replicas): (Fields, _, Vec<Fields>) =
            redis::from_redis_value(answers).map_err(refused)?;
        let flagged = |fields: &Fields, flag| {
            fields
                .get("flags")
                .is_some_and(|flags| flags.contains(flag))
        };
        let has_replica = replicas.iter().any(|replica| !flagged(replica, "down"));
        Ok(View {
            epoch: primary
                .get("config-epoch")
                .and_then(|epoch| epoch.parse().ok())
                .unwrap_or(0),
            failing_over: flagged(&primary, "failover") || flagged(&primary, "down"),
            shards: vec![Shard {
                host,
                port,
                has_replica,
                slots: Vec::new(),
            }],
        })
    }

    /// `Ok(Err(_))` if the server answers, but not as a node of a working cluster.
    pub(super) async fn cluster_view(&mut self) -> Result<Result<View, Cause>, Cause> {
        let mut values = self.ask(redis::pipe().cmd("CLUSTER").arg("SLOTS")).await?;
        let ranges = match values.remove(0).extract_error() {
            Ok(ranges) => ranges,
            Err(error) => return Ok(Err(refused(error))),
        };
        let mut shards = Vec::<Shard>::new();
        for range in ranges.as_sequence().unwrap_or_default() {
            let Some(mut shard) = self.shard(range) else {
                continue;
            };
            match shards
                .iter_mut()
                .find(|known| (&known.host, known.port) == (&shard.host, shard.port))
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
        let [host, port, ..] = primary.as_sequence()? else {
            return None;
        };
        let host = match (from_redis_value_ref::<String>(host), self.server.addr()) {
            (Ok(host), _) if !host.is_empty() => host,
            // A node without a name for a server means the host that it was reached at.
            (_, ConnectionAddr::Tcp(host, _) | ConnectionAddr::TcpTls { host, .. }) => host.clone(),
            _ => return None,
        };
        Some(Shard {
            host,
            port: from_redis_value_ref(port).ok()?,
            has_replica: !replicas.is_empty(),
            slots: vec![(
                from_redis_value_ref(first).ok()?,
                from_redis_value_ref(last).ok()?,
            )],
        })
    }
}

pub(super) fn refused(error: impl ToString) -> Cause {
    std::sync::Arc::new(Refused(error.to_string()))
}
