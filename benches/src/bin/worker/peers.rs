//! The hand-written lock and rslock.

use std::time::{Duration, Instant};

use anyhow::Result;
use lock_bench::board::Call;
use lock_bench::protocol::Kind;
use redis::Script;
use rslock::{LockError, LockManager};

use crate::{Began, Worker};

const WAIT: Duration = Duration::from_millis(500);
const POLL: Duration = Duration::from_millis(5);
const LEASE: Duration = Duration::from_secs(3600);

pub struct Peers {
    release: Script,
    rslock: LockManager,
}

impl Peers {
    pub fn new(redis: redis::Client) -> Self {
        let mut rslock = LockManager::from_clients(vec![redis]);
        // Its own retries are bounded by a count, not by a time, and sleep for up to 200 ms.
        rslock.set_retry(1, POLL);
        let release = Script::new(include_str!("release.lua"));
        Self { release, rslock }
    }
}

impl Worker {
    pub async fn by_hand(&self, call: Call) -> Result<Began> {
        let token = fastrand::u128(..).to_le_bytes();
        let Some(key) = poll(|| self.set_first_free(call, &token)).await? else {
            return Ok(None);
        };
        let began = self.body(call).await;
        let mut release = self.peers.release.key(key);
        release
            .arg(&token)
            .invoke_async::<()>(&mut self.redis.clone())
            .await?;
        began
    }

    async fn set_first_free(&self, call: Call, token: &[u8]) -> Result<Option<String>> {
        let first = if self.setup.kind == Kind::FirstFree {
            0
        } else {
            call.key
        };
        for candidate in first..=call.key {
            let key = self.key(candidate);
            let mut set = redis::cmd("SET");
            set.arg(&key)
                .arg(token)
                .arg("NX")
                .arg("PX")
                .arg(LEASE.as_millis() as u64);
            if set.query_async(&mut self.redis.clone()).await? {
                return Ok(Some(key));
            }
        }
        Ok(None)
    }

    pub async fn with_rslock(&self, call: Call) -> Result<Began> {
        let key = self.key(call.key);
        let try_once = || async {
            match self.peers.rslock.lock(key.as_bytes(), LEASE).await {
                Err(LockError::Unavailable) => Ok(None),
                outcome => Ok(Some(outcome?)),
            }
        };
        let Some(lock) = poll(try_once).await? else {
            return Ok(None);
        };
        let began = self.body(call).await;
        self.peers.rslock.unlock(&lock).await;
        began
    }

    /// The same key as lock-runtime's, so that both find the same candidates taken.
    fn key(&self, key: i32) -> String {
        format!("LOCK:{}{key}", self.setup.prefix)
    }
}

async fn poll<T, F: Future<Output = Result<Option<T>>>>(
    try_once: impl Fn() -> F,
) -> Result<Option<T>> {
    let asked = Instant::now();
    loop {
        let won = try_once().await?;
        if won.is_some() || asked.elapsed() >= WAIT {
            return Ok(won);
        }
        tokio::time::sleep(POLL).await;
    }
}
