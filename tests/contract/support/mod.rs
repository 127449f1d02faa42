//! What the tests of every topic share.

mod asserts;
mod fixture;
mod probes;
mod stores;

pub use std::future::pending;
pub use std::time::Duration;

use tokio::runtime::Builder;
use tokio::task::spawn_blocking;

pub use asserts::*;
pub use fixture::*;
pub use lock_runtime::{Client, Lock, LockError, OnLost, current, distributed_lock};
pub use lock_testkit::{ms, seeded};
pub use macro_rules_attribute::apply;
pub use probes::*;
pub use stores::*;
pub use tokio::time::{Instant, sleep};

pub const NO_WAIT: Duration = Duration::ZERO;
/// A wait that no passing test uses up.
pub const LONG: Duration = Duration::from_secs(20);
/// A time that a test sits out. A stall of the machine can use it up.
pub const SHORT: Duration = ms(400);
/// A lease that a test sits out and must not lose early. Its renewals have `SLACK` to spare.
pub const LEASE: Duration = ms(1500);
pub const MINUTE: Duration = Duration::from_secs(60);
pub const HOUR: Duration = Duration::from_secs(3600);

/// A body that does nothing.
pub async fn nothing(_: lock_runtime::Held) {}

/// A body that never ends.
pub async fn forever(_: lock_runtime::Held) {
    pending().await
}

/// Spawns a call once it has taken its place in its client's queue.
pub async fn start<T: Send + 'static>(
    call: impl Future<Output = T> + Send + 'static,
) -> impl Future<Output = T> {
    let mut call = Box::pin(futures_util::future::maybe_done(call));
    let _ = futures_util::poll!(tokio::task::unconstrained(&mut call));
    let task = tokio::spawn(async move {
        call.as_mut().await;
        call.as_mut().take_output().unwrap()
    });
    async { task.await.unwrap() }
}

/// Runs a call in a task of its own, where it cannot re-enter the caller's locks.
pub async fn as_stranger<T: Send + 'static>(call: impl Future<Output = T> + Send + 'static) -> T {
    tokio::spawn(call).await.unwrap()
}

/// Like the kit's `eventually`, on Tokio's clock: paused, it would let any lease run out.
pub async fn until(what: &str, check: impl AsyncFnMut() -> bool) {
    let reached = tokio::time::timeout(LONG / 2, lock_testkit::eventually(what, check));
    assert!(reached.await.is_ok(), "gave up waiting until {what}");
}

/// Tasks that take `lock` without pause, until the set is dropped.
pub fn crowd(lock: Lock, tasks: u64) -> tokio::task::JoinSet<()> {
    let callers = (0..tasks).map(|task| {
        let lock = lock.clone().wait(LONG);
        async move {
            // Stays of different lengths overlap, where the lock lets them.
            while lock.clone().run(|_| sleep(ms(2 + task))).await.is_ok() {}
        }
    });
    callers.collect()
}

/// A call whose body has started and never ends.
pub async fn running(lock: Lock) -> impl Future<Output = Result<(), LockError>> + Send {
    let (signal, started) = tokio::sync::oneshot::channel();
    let mut call = Box::pin(lock.wait(LONG).run(async |held| {
        signal.send(()).unwrap();
        forever(held).await;
    }));
    tokio::select! {
        result = &mut call => panic!("the call ended with {result:?}"),
        _ = started => call,
    }
}

/// Runs `work` on a new thread and runtime, as `#[tokio::test]` would, and ends that runtime.
pub async fn on_own_runtime<T: Send + 'static>(
    work: impl Future<Output = T> + Send + 'static,
) -> T {
    let runtime = || Builder::new_current_thread().enable_all().build().unwrap();
    spawn_blocking(move || runtime().block_on(work))
        .await
        .unwrap()
}
