//! One of several identical servers. Each hears of every reminder, and only one sends its alarm.

use std::convert::Infallible;
use std::time::Duration;

use anyhow::Result;
use lock_runtime::{LockError, distributed_lock};
use tokio::time::{sleep, timeout};

use crate::common::backend::{Backend, TIMEOUT};
use crate::expiries::Expiries;

/// A reminder is a key with this prefix that expires when its alarm is due.
pub const REMINDER_PREFIX: &str = "example:reminder:";

/// The first server to get here sends the alarm, and the others give up at once. The lock stays taken
/// for five minutes, so a server that hears of the reminder late gives up too.
#[distributed_lock(
    key = "alarm:{reminder}",
    wait_ms = 0,
    hold_at_least = "5m",
    on_busy = {
        println!("skipped {reminder}");
        Ok(())
    },
)]
async fn send_alarm(reminder: &str) -> Result<(), LockError> {
    println!("sent {reminder}");
    Ok(())
}

pub async fn run(backend: &Backend) -> Result<()> {
    lock_runtime::init(backend.lock_config()).await?;
    let client = backend.client()?;
    loop {
        let Err(error) = listen(&client).await;
        eprintln!("Not subscribed ({error}). Trying again.");
        sleep(Duration::from_millis(250)).await;
    }
}

async fn listen(client: &redis::Client) -> Result<Infallible> {
    let mut expiries = timeout(TIMEOUT, Expiries::subscribe(client)).await??;
    println!("listening");
    loop {
        let key = expiries.next().await?;
        // Other keys expire too, among them the locks that `send_alarm` takes.
        if let Some(reminder) = key.strip_prefix(REMINDER_PREFIX)
            && let Err(error) = send_alarm(reminder).await
        {
            eprintln!("Cannot handle {reminder}: {error}");
        }
    }
}
