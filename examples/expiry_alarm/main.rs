//! Several servers hear that a reminder has expired in Redis, and its alarm goes out once.
//!
//! ```text
//! cargo run --example expiry_alarm             # five servers and a thousand reminders
//! cargo run --example expiry_alarm -- server   # one server on REDIS_URL; then try
//! redis-cli SET example:reminder:tea "" EX 3
//! ```
//!
//! The locked function is in `server.rs`.

#[path = "../common/mod.rs"]
mod common;
mod expiries;
mod server;

use anyhow::{Result, bail, ensure};
use common::backend::{Backend, unique_name};
use common::workers::this_program;
use lock_testkit::Worker;
use server::REMINDER_PREFIX;

const SERVERS: usize = 5;
const REMINDERS: usize = 1_000;

#[tokio::main]
async fn main() -> Result<()> {
    let backend = Backend::find_redis()?;
    match std::env::args().nth(1).as_deref() {
        None => demonstrate(&backend).await,
        Some("server") => server::run(&backend).await,
        Some(_) => bail!("usage: expiry_alarm [server]"),
    }
}

async fn demonstrate(backend: &Backend) -> Result<()> {
    println!("Running on {backend}.");
    let mut redis = backend.connect().await?;
    let mut command = this_program(backend, &["server"])?;
    let servers = [(); SERVERS].map(|()| Worker::run(&mut command));
    servers.iter().for_each(|server| server.expect("listening"));

    let run = unique_name("run");
    let mut reminders = redis::pipe();
    for number in 0..REMINDERS {
        reminders.pset_ex(
            format!("{REMINDER_PREFIX}{run}:{number}"),
            "",
            fastrand::u64(1..1_000),
        );
    }
    reminders.exec_async(&mut redis).await?;

    let mut alarms = 0;
    for server in &servers {
        let heard = std::iter::repeat_with(|| server.recv()).filter(|line| line.contains(&run));
        let sent = heard
            .take(REMINDERS)
            .filter(|line| line.starts_with("sent"))
            .count();
        println!(
            "Server {} heard of {REMINDERS} reminders and sent {sent} alarms.",
            server.pid()
        );
        alarms += sent;
    }
    println!("{alarms} alarms for {REMINDERS} reminders.");
    ensure!(alarms == REMINDERS, "each reminder must give one alarm");
    Ok(())
}
