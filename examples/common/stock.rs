//! A stand-in for your database. It can only read and write, so an update needs a lock.

use std::collections::HashMap;
use std::sync::Arc;

use anyhow::Result;
use redis::aio::ConnectionManager;
use redis::{AsyncCommands, RedisResult};
use tokio::sync::Mutex;

use super::backend::Backend;

/// How many are left of each item.
#[derive(Clone)]
pub enum Stock {
    Redis(ConnectionManager),
    Memory(Arc<Mutex<HashMap<String, u32>>>),
}

impl Stock {
    pub async fn open(backend: &Backend) -> Result<Self> {
        Ok(match backend {
            Backend::Memory => Self::in_memory(),
            redis => Self::Redis(redis.connect().await?),
        })
    }

    pub fn in_memory() -> Self {
        Self::Memory(Arc::default())
    }

    pub async fn read(&self, item: &str) -> RedisResult<u32> {
        let left = match self {
            Self::Redis(redis) => redis.clone().get(key(item)).await?,
            Self::Memory(items) => {
                let left = items.lock().await.get(item).copied();
                // Other tasks run while a real database's answer is on its way.
                tokio::task::yield_now().await;
                left
            }
        };
        Ok(left.unwrap_or(0))
    }

    pub async fn write(&self, item: &str, left: u32) -> RedisResult<()> {
        match self {
            Self::Redis(redis) => redis.clone().set_ex(key(item), left, KEEP_SECONDS).await?,
            Self::Memory(items) => _ = items.lock().await.insert(item.into(), left),
        }
        Ok(())
    }
}

/// An example leaves nothing on the server for good.
const KEEP_SECONDS: u64 = 3600;

fn key(item: &str) -> String {
    format!("example:stock:{item}")
}
