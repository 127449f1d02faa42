//! Hearing from Redis which keys have expired. Every subscriber hears of every key.
//!
//! Redis keeps no events: a key that expires while nobody is subscribed is never heard of.

use anyhow::{Context, Result};
use futures_util::StreamExt;
use redis::aio::{PubSubSink, PubSubStream};
use redis::{Client, RedisResult};
use tokio::time::timeout;

use crate::common::backend::TIMEOUT;

const SETTING: &str = "notify-keyspace-events";

pub struct Expiries {
    requests: PubSubSink,
    events: PubSubStream,
}

impl Expiries {
    pub async fn subscribe(client: &Client) -> Result<Self> {
        let (mut requests, events) = client.get_async_pubsub().await?.split();
        // On every subscription, since a restarted server has forgotten it.
        if let Err(error) = turn_on_events(client).await {
            eprintln!(
                "Cannot configure Redis ({error}). Add the flags E and x to its `{SETTING}`."
            );
        }
        let db = client.get_connection_info().redis_settings().db();
        requests
            .subscribe(format!("__keyevent@{db}__:expired"))
            .await?;
        Ok(Self { requests, events })
    }

    /// The next key to expire. An error means that the connection is lost.
    pub async fn next(&mut self) -> Result<String> {
        loop {
            match timeout(TIMEOUT, self.events.next()).await {
                Ok(event) => {
                    let event = event.context("Redis closed the connection")?;
                    return Ok(String::from_utf8_lossy(event.get_payload_bytes()).into());
                }
                // A dead connection looks like a quiet one until it is asked something.
                Err(_quiet) => timeout(TIMEOUT, self.requests.ping::<()>()).await??,
            }
        }
    }
}

/// Adds E (key events) and x (expiries) to the flags that other applications may have set.
async fn turn_on_events(client: &Client) -> RedisResult<()> {
    let mut redis = client.get_multiplexed_async_connection().await?;
    redis.set_response_timeout(TIMEOUT);
    let (_name, flags): (String, String) = redis::cmd("CONFIG")
        .arg(&["GET", SETTING])
        .query_async(&mut redis)
        .await?;
    redis::cmd("CONFIG")
        .arg(&["SET", SETTING, &format!("{flags}Ex")])
        .exec_async(&mut redis)
        .await
}
