//! Unit tests of a locked function, with no Redis.
//!
//! Each test has its own `memory://` client, so tests that use the same key can run in parallel.

use axum::extract::{Path, State};
use axum::http::StatusCode;
use axum::response::IntoResponse;
use futures_util::future::join_all;
use lock_runtime::Client;

use crate::api::buy;
use crate::common::stock::Stock;

async fn buy_tea(stock: &Stock) -> StatusCode {
    buy(State(stock.clone()), Path("tea".into()))
        .await
        .into_response()
        .status()
}

#[tokio::test(start_paused = true)]
async fn ten_buyers_share_three_items() -> anyhow::Result<()> {
    let locks = Client::connect("memory://").await?;
    let stock = Stock::in_memory();
    stock.write("tea", 3).await?;

    let answers = locks
        .scope(join_all((0..10).map(|_| buy_tea(&stock))))
        .await;

    assert_eq!(answers[..3], [StatusCode::OK; 3]);
    assert_eq!(answers[3..], [StatusCode::GONE; 7]);
    Ok(())
}

/// With the clock paused, the wait for the lock takes no real time.
#[tokio::test(start_paused = true)]
async fn a_taken_lock_is_a_conflict() -> anyhow::Result<()> {
    let locks = Client::connect("memory://").await?;
    let stock = Stock::in_memory();
    stock.write("tea", 3).await?;
    let _someone_else = locks.lock("stock:tea").acquire().await?;

    assert_eq!(locks.scope(buy_tea(&stock)).await, StatusCode::CONFLICT);
    assert_eq!(stock.read("tea").await?, 3);
    Ok(())
}
