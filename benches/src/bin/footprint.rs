//! Measures what many calls cost. It is a program of its own because counting bytes slows the allocator.
//!
//! `footprint waiters|renewing|guards|tickets URL COUNT` prints the two numbers that its function returns.

use std::alloc::System;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use cap::Cap;
use futures_util::{StreamExt, TryStreamExt, stream};
use lock_runtime::{Client, LockError, distributed_lock};
use redis::{Connection, FromRedisValue, InfoDict};
use tokio::time::sleep;

#[global_allocator]
static HEAP: Cap<System> = Cap::new(System, usize::MAX);

const WAITING: Duration = Duration::from_millis(3500);
const LEASE: Duration = Duration::from_secs(9);
const IN_FLIGHT: usize = 500;
const CALLS: u32 = 2000;

#[tokio::main]
async fn main() -> Result<()> {
    let arguments = Vec::from_iter(std::env::args().skip(1));
    let (first, second) = match &arguments[..] {
        [what, url, count] if what == "waiters" => waiters(url, count.parse()?).await?,
        [what, url, count] if what == "renewing" => renewing(url, count.parse()?).await?,
        [what, url, count] if what == "guards" => holders(url, count.parse()?, false).await?,
        [what, url, count] if what == "tickets" => holders(url, count.parse()?, true).await?,
        _ => bail!("usage: footprint waiters|renewing|guards|tickets URL COUNT"),
    };
    println!("{first} {second}");
    Ok(())
}

fn info<T: FromRedisValue>(redis: &mut Connection, field: &str) -> Result<T> {
    let info: InfoDict = redis::cmd("INFO").query(redis)?;
    info.get(field)
        .with_context(|| format!("INFO has no {field}"))
}

#[distributed_lock(key = "contended", wait = "forever")]
async fn wait_in_line() -> Result<(), LockError> {
    Ok(())
}

/// Bytes per waiter, its Tokio task included, and the commands that Redis runs while they all wait.
async fn waiters(url: &str, count: usize) -> Result<(usize, usize)> {
    lock_runtime::init(url).await?;
    let holder = Client::connect(url).await?;
    let _ticket = holder.lock("contended").acquire().await?.detach().await?;
    let mut redis = redis::Client::open(url)?.get_connection()?;
    let mut commands = || info::<usize>(&mut redis, lock_bench::COMMANDS_RUN);

    let mut tasks = Vec::with_capacity(count);
    let (commands_before, bytes_before) = (commands()?, HEAP.allocated());
    tasks.extend((0..count).map(|_| tokio::spawn(wait_in_line())));
    sleep(WAITING).await;
    let bytes = HEAP.allocated() - bytes_before;
    ensure!(
        !tasks.iter().any(|task| task.is_finished()),
        "a call stopped waiting"
    );
    Ok((bytes / count, commands()? - commands_before))
}

/// Bytes per lock, its guard included, and the locks lost over four renewals.
async fn renewing(url: &str, count: usize) -> Result<(usize, usize)> {
    let client = Client::connect(url).await?;
    let bytes_before = HEAP.allocated();
    let guards: Vec<_> = stream::iter(0..count)
        .map(|job| {
            client
                .lock(format!("job:{job}"))
                .lease(LEASE)
                .renew()
                .acquire()
        })
        .buffer_unordered(IN_FLIGHT)
        .try_fold(Vec::with_capacity(count), async |mut guards, guard| {
            guards.push(guard);
            Ok(guards)
        })
        .await?;
    sleep(LEASE * 3 / 2).await;
    let bytes = HEAP.allocated() - bytes_before;

    let mut releases = stream::iter(guards)
        .map(|guard| guard.release())
        .buffer_unordered(IN_FLIGHT);
    let mut lost = 0;
    while let Some(release) = releases.next().await {
        match release {
            Err(LockError::Lost { .. }) => lost += 1,
            release => release?,
        }
    }
    Ok((bytes / count, lost))
}

/// Microseconds of Redis's CPU and of the caller's time to take and release the last permit, beside
/// `count` holders. Those are this client's guards, or `detached` from it, as another process's are.
async fn holders(url: &str, count: u32, detached: bool) -> Result<(usize, usize)> {
    let client = Client::connect(url).await?;
    let permit = client.lock("permits").permits(count + 1);
    let mut guards = Vec::new();
    for _ in 0..count {
        let guard = permit.clone().acquire().await?;
        if detached {
            let _ticket = guard.detach().await?;
        } else {
            guards.push(guard);
        }
    }
    let mut redis = redis::Client::open(url)?.get_connection()?;
    let mut cpu = || -> Result<Duration> {
        let (user, system) = (
            info::<f64>(&mut redis, "used_cpu_user")?,
            info::<f64>(&mut redis, "used_cpu_sys")?,
        );
        Ok(Duration::from_secs_f64(user + system))
    };

    let (cpu_before, began) = (cpu()?, Instant::now());
    for _ in 0..CALLS {
        permit.clone().acquire().await?.release().await?;
    }
    let (took, used) = (began.elapsed(), cpu()? - cpu_before);
    let each = |all: Duration| (all / CALLS).as_micros() as usize;
    Ok((each(used), each(took)))
}
