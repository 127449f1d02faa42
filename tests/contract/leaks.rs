//! Nothing outlasts its lock: no key, subscription, task or memory.
//!
//! Each load runs in a process of its own, so that the heap holds nothing of other tests.
//! `LEAK_KEYS=1000000` sets the number of distinct keys.

use std::alloc::System;
use std::panic::resume_unwind;

use fastrand::Rng;
use futures_util::StreamExt;
use futures_util::future::select;
use lock_testkit::{Parent, Worker, eventually_blocking};
use stats_alloc::{INSTRUMENTED_SYSTEM, StatsAlloc};
use tokio::runtime::Handle;

use crate::support::*;

#[global_allocator]
static HEAP: &StatsAlloc<System> = &INSTRUMENTED_SYSTEM;

/// Room for buffers and tables that grew, and less than a 32-byte leak for each of 10,000 calls.
const HEAP_SLACK: isize = 256 * 1024;
const CALLS_AT_ONCE: usize = 64;
const WARM_UP: usize = 1000;

fn heap_in_use() -> isize {
    let stats = HEAP.stats();
    stats.bytes_allocated as isize - stats.bytes_deallocated as isize
}

/// Lets a few turns of the scheduler pass, or a few milliseconds.
async fn dawdle(mut random: Rng) {
    match random.u8(0..4) {
        0 => sleep(ms(random.u64(0..8))).await,
        _ => {
            for _ in 0..random.u8(0..6) {
                tokio::task::yield_now().await;
            }
        }
    }
}

/// A call of any kind that is cancelled, aborted or panics at a random point.
async fn interrupted_call(clients: [Client; 2], _: usize, mut random: Rng) {
    let client = &clients[random.usize(0..2)];
    let keys = [random.u8(0..100), random.u8(0..100)];
    let lock = match random.u8(0..8) {
        0 => client.lock(keys[0]).shared(),
        1 => client.lock(keys[0]).permits(2),
        2 => client.lock(keys[0]).renew(),
        3 => client.lock_all(keys),
        4 => client.lock_first(keys),
        _ => client.lock(keys[0]),
    };
    let lock = lock.wait(LONG);
    let (guarded, ending) = (random.u8(0..4) == 0, random.u8(0..3));
    let work = dawdle(random.fork());
    let body = async move |held: lock_runtime::Held| {
        select(Box::pin(work), Box::pin(held.extend(HOUR))).await;
        match ending {
            0 => resume_unwind(Box::new(())),
            _ => pending().await,
        }
    };
    let call = async move {
        match guarded {
            true => body(lock.acquire().await?.clone()).await,
            false => lock.run(body).await?,
        }
    };
    let failure: Result<(), LockError> = match ending {
        0 => tokio::spawn(call).await.unwrap_or(Ok(())),
        1 => tokio::select! { result = call => result, () = dawdle(random) => Ok(()) },
        _ => {
            let task = tokio::spawn(call);
            dawdle(random).await;
            task.abort();
            task.await.unwrap_or(Ok(()))
        }
    };
    failure.unwrap();
}

/// A call on a key that is never used again. Some have a rival that waits, and some one that gives up.
async fn call_on_new_key([client, rival]: [Client; 2], key: usize, mut random: Rng) {
    let guard = client.lock(key).acquire().await.unwrap();
    let rival = rival.lock(key);
    match random.u8(0..20) {
        0 => _ = assert_busy(rival.wait(ms(2)).run(nothing).await, guard.key()),
        1 => {
            let waiter = start(rival.wait(LONG).run(nothing)).await;
            dawdle(random).await;
            drop(guard);
            return waiter.await.unwrap();
        }
        _ => {}
    }
    guard.release().await.unwrap();
}

async fn assert_leaves_nothing<F>(calls: usize, call: impl Fn([Client; 2], usize, Rng) -> F)
where
    F: Future<Output = ()>,
{
    let Some(parent) = Parent::connect() else {
        return;
    };
    let (url, mut random) = (parent.arg::<String>(0), Rng::with_seed(parent.arg(2)));
    let config = config(&url, &parent.arg::<String>(1)).cancel_grace(ms(1));
    let client = Client::connect(&config).await.unwrap();
    let rival = match &*url {
        "memory://" => client.clone(),
        _ => Client::connect(&config).await.unwrap(),
    };
    let mut load = async |numbers: std::ops::Range<usize>| {
        let call = |number| call([client.clone(), rival.clone()], number, random.fork());
        let calls = futures_util::stream::iter(numbers);
        calls.for_each_concurrent(CALLS_AT_ONCE, call).await;
        until("all is free", async || {
            client.list().await.unwrap().is_empty()
        })
        .await;
    };
    let tasks = || Handle::current().metrics().num_alive_tasks();

    load(0..WARM_UP).await;
    let (tasks_before, heap_before) = (tasks(), heap_in_use());
    load(WARM_UP..WARM_UP + calls).await;
    until("the tasks have ended", async || tasks() <= tasks_before).await;
    let grown = || heap_in_use() - heap_before;
    until("the heap has shrunk", async || grown() < HEAP_SLACK).await;
    parent.send(format!("the heap grew by {} bytes", grown()));
    parent.recv();
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "worker process"]
async fn interrupter() {
    assert_leaves_nothing(10_000, interrupted_call).await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "worker process"]
async fn user_of_new_keys() {
    let keys = std::env::var("LEAK_KEYS").map_or(10_000, |keys| keys.parse().unwrap());
    assert_leaves_nothing(keys, call_on_new_key).await;
}

/// Looks at the servers when the load is over, while its clients are still alive.
fn run_load(t: &Fixture, load: impl Fn()) {
    let seed = seeded().u64(..).to_string();
    let worker = Worker::spawn(load, &[&t.store.url(), &t.prefix, &seed]);
    println!("{}", worker.recv_while_alive().expect("the worker failed"));
    let own_channels = format!("lock_runtime:*/{}/*", worker.pid());
    let key_channels = format!("*{}*", t.prefix);
    for server in t.store.primaries() {
        let channels = |kind, pattern| server.try_query::<Vec<String>>(&["PUBSUB", kind, pattern]);
        let subscriptions = |pattern| {
            let found = ["CHANNELS", "SHARDCHANNELS"].map(|kind| channels(kind, pattern));
            found.into_iter().flatten().flatten().count()
        };
        eventually_blocking("no key has a subscription", || {
            subscriptions(&key_channels) == 0
        });
        assert!(subscriptions(&own_channels) <= 2, "one for each client");
        let keys = server.keys(&format!("{}*", t.prefix));
        let is_expected = |key: &String| key.contains("mark:") || key.ends_with("scratch");
        assert!(keys.iter().all(is_expected), "{keys:?}");
    }
}

#[apply(every_store!)]
async fn ten_thousand_interrupted_calls_leave_nothing(t: Fixture) {
    run_load(&t, interrupter);
}

#[apply(every_store!)]
async fn distinct_keys_leave_nothing(t: Fixture) {
    run_load(&t, user_of_new_keys);
}

#[apply(every_redis!)]
async fn a_dropped_client_ends_its_subscriptions(t: Fixture) {
    let client = t.another_client().await;
    let guard = client.lock("k").acquire().await.unwrap();
    let holder = t.info("k").await.holders.remove(0).id;
    let channel = format!("lock_runtime:{}", holder.rsplit_once('/').unwrap().0);
    let is_subscribed = || {
        let listens = |server: &&lock_testkit::Server| {
            server
                .query::<(String, u32)>(&["PUBSUB", "NUMSUB", &channel])
                .1
                > 0
        };
        t.store.primaries().iter().any(listens)
    };
    until("a long hold listens", async || is_subscribed()).await;
    drop((client, guard));
    until("the subscription has ended", async || !is_subscribed()).await;
    t.assert_all_free().await;
}
