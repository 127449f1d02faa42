//! Hears the store's messages and Redisson's, for as long as some key needs them.

use std::collections::HashSet;
use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use futures_util::StreamExt;
use futures_util::stream::BoxStream;
use redis::aio::PubSubSink;
use redis::cluster_async::ClusterConnection;
use redis::{Msg, ProtocolVersion, RedisResult};
use tokio::time::{Instant, sleep, timeout};

use super::scout::Scout;
use super::topology::Topology;
use super::{Interests, Shared, link, script};
use crate::protocol::{Cause, Trouble};

/// How often the connection is checked and unused channels are left.
const UPKEEP: Duration = Duration::from_millis(500);
const FIRST_PAUSE: Duration = Duration::from_millis(25);
/// Where Pub/Sub is not allowed at all, this is how often it is tried.
const LONGEST_PAUSE: Duration = Duration::from_secs(5);

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Band {
    /// `SUBSCRIBE`, which any node of a cluster serves.
    Classic,
    /// `SSUBSCRIBE`, where Redisson announces releases on a cluster that has it.
    Sharded,
}

#[derive(Clone)]
enum Tuner {
    Classic(PubSubSink),
    Sharded(ClusterConnection),
}

pub(super) async fn run(shared: Arc<Shared>, band: Band) {
    let mut retunes = shared.retune.subscribe();
    let mut pause = FIRST_PAUSE;
    for attempt in 0.. {
        while wanted(&shared, band).is_empty() {
            _ = retunes.changed().await;
        }
        let started = Instant::now();
        let Err(cause) = listen(&shared, band, attempt).await;
        tracing::debug!(%cause, "no lock messages, so waiters poll");
        if band == Band::Classic {
            shared.with_inbox(|inbox| inbox.set_hearing(false));
        }
        pause = if started.elapsed() > UPKEEP {
            FIRST_PAUSE
        } else {
            LONGEST_PAUSE.min(pause * 2)
        };
        sleep(pause).await;
    }
}

fn wanted(shared: &Shared, band: Band) -> HashSet<String> {
    let Interests { own, foreign } = shared
        .with_inbox(|inbox| inbox.interests())
        .unwrap_or_default();
    let own = (own && band == Band::Classic).then(|| shared.names.own_channel());
    foreign
        .iter()
        .map(|key| shared.names.redisson_channel(key))
        .chain(own)
        .collect()
}

async fn listen(shared: &Shared, band: Band, attempt: usize) -> Result<Infallible, Cause> {
    let topology = shared.topology();
    let mut topologies = shared.topology.clone();
    let session = async {
        let (tuner, mut messages) = open(shared, &topology, band, attempt).await?;
        let pump = async {
            while let Some(message) = messages.next().await {
                dispatch(shared, &message);
            }
        };
        tokio::select! {
            biased;
            () = pump => Err(Trouble::Disconnected.cause()),
            failed = tune(shared, band, tuner) => failed,
        }
    };
    let replaced = async {
        _ = topologies
            .wait_for(|now| now.generation != topology.generation)
            .await
    };
    tokio::select! {
        failed = session => failed,
        () = replaced => Err(Trouble::Replaced.cause()),
    }
}

async fn open(
    shared: &Shared,
    topology: &Topology,
    band: Band,
    attempt: usize,
) -> Result<(Tuner, BoxStream<'static, Msg>), Cause> {
    let timeout = shared.options.timeout;
    let server = &topology.primaries[attempt % topology.primaries.len()].server;
    if band == Band::Classic {
        let connecting = async {
            redis::Client::open(server.clone())?
                .get_async_pubsub()
                .await
        };
        let (sink, stream) = link::connect(server.addr(), timeout, connecting)
            .await?
            .split();
        return Ok((Tuner::Classic(sink), stream.boxed()));
    }
    // A server that lacks RESP3 would quote the login, and redis-rs would log that.
    Scout::new(server.clone(), timeout)
        .ask_one(&["HELLO"])
        .await??;
    let (pushes, mut pushed) = tokio::sync::mpsc::unbounded_channel();
    let builder = link::cluster_builder(&shared.address, topology, timeout);
    let connection = link::cluster(
        builder
            .use_protocol(ProtocolVersion::RESP3)
            .push_sender(pushes),
        timeout,
    )
    .await?;
    let stream = futures_util::stream::poll_fn(move |cx| pushed.poll_recv(cx));
    Ok((
        Tuner::Sharded(connection),
        stream
            .filter_map(async |push| Msg::from_push_info(push))
            .boxed(),
    ))
}

fn dispatch(shared: &Shared, message: &Msg) {
    match script::decode_message(message.get_payload_bytes(), &shared.names) {
        Some(message) => _ = shared.with_inbox(|inbox| inbox.hear(&message)),
        None => nudge(shared, message.get_channel_name()),
    }
}

fn nudge(shared: &Shared, channel: &str) {
    for key in shared.names.keys_of(channel) {
        shared.with_inbox(|inbox| inbox.hear_foreign(key));
    }
}

/// Keeps the subscriptions equal to what is wanted.
async fn tune(shared: &Shared, band: Band, mut tuner: Tuner) -> Result<Infallible, Cause> {
    let (own, limit) = (shared.names.own_channel(), shared.options.timeout * 2);
    let mut retunes = shared.retune.subscribe();
    let mut joined = HashSet::new();
    loop {
        let mut wanted = wanted(shared, band);
        if joined.contains(&own) != wanted.contains(&own) {
            let join = wanted.contains(&own);
            shared.with_inbox(|inbox| inbox.set_hearing(false));
            link::within(limit, tuner.set(&own, join)).await?;
            shared.with_inbox(|inbox| inbox.set_hearing(join));
        }
        let changes = joined
            .symmetric_difference(&wanted)
            .filter(|channel| **channel != own);
        let changes = changes.map(|channel| {
            let (mut tuner, join) = (tuner.clone(), wanted.contains(channel));
            async move {
                // A user who may not hear Redisson still hears this client's own messages.
                if tuner.set(channel, join).await.is_ok() && join {
                    // The release may have come before the subscription.
                    nudge(shared, channel);
                }
            }
        });
        link::within(limit, async {
            Ok(futures_util::future::join_all(changes).await)
        })
        .await?;
        std::mem::swap(&mut joined, &mut wanted);

        if joined.is_empty() {
            _ = retunes.changed().await;
        } else if timeout(UPKEEP, retunes.changed()).await.is_err()
            && let Tuner::Classic(sink) = &mut tuner
            && joined.contains(&own)
        {
            // Subscribing again changes nothing, and finds a silent connection without needing PING.
            link::within(limit, sink.subscribe(&own)).await?;
        }
    }
}

impl Tuner {
    async fn set(&mut self, channel: &str, join: bool) -> RedisResult<()> {
        match (self, join) {
            (Self::Classic(sink), true) => sink.subscribe(channel).await,
            (Self::Classic(sink), false) => sink.unsubscribe(channel).await,
            (Self::Sharded(cluster), true) => cluster.ssubscribe(channel).await,
            (Self::Sharded(cluster), false) => cluster.sunsubscribe(channel).await,
        }
    }
}
