//! A connection to a server or to a cluster, made with redis-rs and with its retries turned off:
//! a request that ran twice in secret would turn a lost reply into a lost lock.

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::{Either, select};
use redis::aio::{ConnectionLike, MultiplexedConnection};
use redis::cluster::{ClusterClient, ClusterClientBuilder};
use redis::cluster_async::ClusterConnection;
use redis::cluster_routing::SingleNodeRoutingInfo;
use redis::{AsyncConnectionConfig, ConnectionInfo, Pipeline, RedisResult, Value};

use super::address::Address;
use super::topology::Topology;
use crate::background;
use crate::protocol::{Cause, Trouble};

#[derive(Clone)]
pub(super) enum Link {
    Server(MultiplexedConnection),
    Cluster(ClusterConnection),
}

#[derive(Debug, thiserror::Error)]
#[error("cannot connect to {server}: {cause}")]
struct ConnectError {
    server: String,
    cause: String,
}

impl Link {
    pub(super) async fn open(
        address: &Address,
        topology: &Topology,
        timeout: Duration,
    ) -> Result<Self, Cause> {
        if !topology.is_cluster() {
            return server(&topology.primaries[0].server, timeout)
                .await
                .map(Self::Server);
        }
        let builder = cluster_builder(address, topology, timeout).retries(0);
        cluster(builder, timeout).await.map(Self::Cluster)
    }

    pub(super) async fn run(
        &mut self,
        pipeline: Pipeline,
        route: SingleNodeRoutingInfo,
    ) -> RedisResult<Vec<Value>> {
        let count = pipeline.len();
        match self {
            Self::Server(connection) => connection.req_packed_commands(&pipeline, 0, count).await,
            Self::Cluster(connection) => connection.route_pipeline(pipeline, 0, count, route).await,
        }
    }
}

pub(super) async fn server(
    server: &ConnectionInfo,
    timeout: Duration,
) -> Result<MultiplexedConnection, Cause> {
    // The caller's clock may be paused, so no time limit is left to it.
    let config = AsyncConnectionConfig::new()
        .set_connection_timeout(None)
        .set_response_timeout(None);
    connect(server.addr(), timeout, async {
        let client = redis::Client::open(server.clone())?;
        client
            .get_multiplexed_async_connection_with_config(&config)
            .await
    })
    .await
}

pub(super) fn cluster_builder(
    address: &Address,
    topology: &Topology,
    timeout: Duration,
) -> ClusterClientBuilder {
    let servers = topology
        .primaries
        .iter()
        .map(|primary| primary.server.clone());
    let builder = ClusterClient::builder(servers)
        .tcp_settings(address.seeds[0].tcp_settings().clone())
        .connection_timeout(timeout)
        .response_timeout(timeout);
    address.tls.secure_cluster(builder)
}

pub(super) async fn cluster(
    builder: ClusterClientBuilder,
    timeout: Duration,
) -> Result<ClusterConnection, Cause> {
    connect("the cluster", timeout * 2, async {
        builder.build()?.get_async_connection().await
    })
    .await
}

/// Bounds a connection attempt, which takes a few round trips, and keeps passwords out of its error.
pub(super) async fn connect<T>(
    server: impl ToString,
    timeout: Duration,
    connecting: impl Future<Output = RedisResult<T>>,
) -> Result<T, Cause> {
    within(timeout * 3, connecting).await.map_err(|cause| {
        let cause = cause.to_string();
        // A server that does not know a login command quotes its arguments.
        let cause = cause
            .split(", with args")
            .next()
            .unwrap_or_default()
            .to_owned();
        Arc::new(ConnectError {
            server: server.to_string(),
            cause,
        }) as Cause
    })
}

/// A time limit on the real clock.
pub(super) async fn within<T>(
    limit: Duration,
    work: impl Future<Output = RedisResult<T>>,
) -> Result<T, Cause> {
    match select(
        std::pin::pin!(work),
        std::pin::pin!(background::sleep(limit)),
    )
    .await
    {
        Either::Left((result, _)) => result.map_err(|error| Arc::new(error) as Cause),
        Either::Right(_) => Err(Trouble::Silent(limit).cause()),
    }
}
