//! Seeing who holds a lock, and taking it away.

use std::fmt::Display;
use std::time::Duration;

use super::{Client, limits};
use crate::LockError;
use crate::protocol::{Op, Parting, Reply};
use crate::time::Millis;

/// A lock that is held.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct LockInfo {
    /// The key, without the prefix.
    pub key: String,
    /// Empty if what sits under the key is not a lock, which still makes calls `Busy`.
    pub holders: Vec<Holder>,
    /// Until the last lease ends. `None` if the key does not expire.
    pub time_left: Option<Duration>,
    /// The places taken in the queue: one for each process that waits, or for each permit that it
    /// waits for. Nobody queues behind Redisson, and its waiters do not queue.
    pub waiters: usize,
}

/// One holder of a lock. The readers of one process may show as one.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Holder {
    /// The holder's field in Redis. Redisson's is `<client id>:<thread id>`.
    pub id: String,
    /// The host name, which Redisson does not record.
    pub host: Option<String>,
    /// The process id, which Redisson does not record.
    pub pid: Option<u32>,
    /// Whether it is a reader or has a permit.
    pub shared: bool,
}

impl Holder {
    fn new((id, shared): (String, bool)) -> Self {
        let mut origin = id.rsplitn(4, '/').skip(2);
        let pid = origin.next().and_then(|pid| pid.parse().ok());
        Self {
            host: origin.next().map(String::from),
            pid,
            id,
            shared,
        }
    }
}

impl Client {
    /// Who holds `key`, or `None` if it is free.
    ///
    /// # Errors
    ///
    /// `Invalid` for a bad key, and `Unavailable` if Redis does not answer in time.
    pub async fn inspect(&self, key: impl Display) -> Result<Option<LockInfo>, LockError> {
        let key = key.to_string();
        limits::key(&key)?;
        Ok(self.inspect_each(vec![key]).await?.pop())
    }

    /// Every lock that is held under the prefix, in order of key. It scans, and so does not block Redis.
    ///
    /// # Errors
    ///
    /// `Unavailable` if a server does not answer in time, or does not allow `SCAN`.
    pub async fn list(&self) -> Result<Vec<LockInfo>, LockError> {
        let keys = self.engine().keys().await.map_err(LockError::unavailable)?;
        self.inspect_each(Vec::from_iter(keys)).await
    }

    /// Takes `key` away from those who hold it now, Redisson included, and says whether anyone did.
    ///
    /// Waiters are woken and the old holder gets `Lost`, but not in step: its body can overlap the
    /// next for a moment. A value that is not a lock is left alone.
    ///
    /// # Errors
    ///
    /// `Invalid` for a bad key, and `Unavailable` if Redis does not answer in time.
    pub async fn force_release(&self, key: impl Display) -> Result<bool, LockError> {
        let Some(lock) = self.inspect(key).await? else {
            return Ok(false);
        };
        // Naming the holders makes a repeated request harmless to the next one.
        let holds = lock
            .holders
            .iter()
            .map(|holder| (lock.key.as_str(), holder.id.as_str()))
            .collect();
        let replies = self
            .engine()
            .query_each(holds, Op::Release(Parting::Evicted))
            .await;
        let released = replies
            .map_err(LockError::unavailable)?
            .iter()
            .any(|reply| *reply != Reply::Gone);
        if released {
            tracing::warn!(key = ?lock.key, holders = ?lock.holders, "a lock was released by force");
        }
        Ok(released)
    }

    async fn inspect_each(&self, keys: Vec<String>) -> Result<Vec<LockInfo>, LockError> {
        let asked = keys.iter().map(|key| (key.as_str(), "")).collect();
        let replies = self
            .engine()
            .query_each(asked, Op::Inspect)
            .await
            .map_err(LockError::unavailable)?;
        let found = keys.into_iter().zip(replies).filter_map(|(key, reply)| {
            let Reply::Found(snapshot) = reply else {
                return None;
            };
            Some(LockInfo {
                key,
                holders: snapshot.holders.into_iter().map(Holder::new).collect(),
                time_left: snapshot.left.map(Millis::span),
                waiters: snapshot.waiters,
            })
        });
        Ok(found.collect())
    }
}
