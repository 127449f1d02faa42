//! The purchase, without and with the lock, and a crowd that makes it.

use anyhow::Result;
use lock_runtime::distributed_lock;
use serde::{Deserialize, Serialize};
use tokio::task::JoinSet;

use crate::common::stock::Stock;

/// Two buyers who read the same number both get the same item.
async fn buy(stock: &Stock, item: &str) -> Result<Outcome> {
    let left = stock.read(item).await?;
    if left == 0 {
        return Ok(Outcome::SoldOut);
    }
    stock.write(item, left - 1).await?;
    Ok(Outcome::Sold)
}

/// One buyer of an item at a time, across all processes.
#[distributed_lock(key = "stock:{item}", wait = "5s", on_busy = Ok(Outcome::Refused))]
async fn buy_under_lock(stock: &Stock, item: &str) -> Result<Outcome> {
    buy(stock, item).await
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Outcome {
    Sold,
    SoldOut,
    /// The lock stayed taken for the whole wait.
    Refused,
}

/// Buyers who all want the same item.
#[derive(Clone, Serialize, Deserialize)]
pub struct Crowd {
    pub item: String,
    pub locked: bool,
    pub buyers: usize,
    pub orders_each: usize,
}

impl Crowd {
    pub async fn shop(&self, stock: &Stock) -> Result<Vec<Outcome>> {
        let buyers =
            JoinSet::from_iter((0..self.buyers).map(|_| self.clone().buyer(stock.clone())));
        let outcomes: Result<Vec<_>> = buyers.join_all().await.into_iter().collect();
        Ok(outcomes?.concat())
    }

    async fn buyer(self, stock: Stock) -> Result<Vec<Outcome>> {
        let mut outcomes = Vec::new();
        for _ in 0..self.orders_each {
            outcomes.push(match self.locked {
                true => buy_under_lock(&stock, &self.item).await?,
                false => buy(&stock, &self.item).await?,
            });
        }
        Ok(outcomes)
    }
}
