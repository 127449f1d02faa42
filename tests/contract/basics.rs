//! Taking a lock and letting it go, the defaults and the limits.

use futures_util::future::try_join_all;
use lock_runtime::{Config, Guard, Held, LockInfo, Ticket};

use crate::support::*;

#[apply(every_store!)]
async fn run_holds_for_the_body_and_has_released_when_it_returns(t: Fixture) {
    let value = t.client.lock("k").run(async |held| {
        assert_eq!((held.key(), held.index()), ("k", 0));
        t.assert_taken("k").await;
        t.rival.lock("other").run(nothing).await.unwrap();
        42
    });
    assert_eq!(value.await.unwrap(), 42);
    t.assert_all_free().await;
}

#[apply(every_store!)]
async fn the_attribute_holds_its_key_and_releases_after_an_error(t: Fixture) {
    #[distributed_lock(key = "stock:{item}")]
    async fn sell(t: &Fixture, item: u64, count: &str) -> anyhow::Result<u32> {
        assert_eq!(t.held_keys().await, ["stock:42"]);
        assert_fresh(t.time_left("stock:42").await, HOUR);
        Ok(count.parse()?)
    }
    assert_eq!(sell(&t, 42, "7").await.unwrap(), 7);
    t.assert_all_free().await;
    let error = sell(&t, 42, "seven").await.unwrap_err();
    assert!(error.is::<std::num::ParseIntError>());
    t.assert_all_free().await;
}

#[apply(every_store!)]
async fn a_guard_holds_until_it_is_released_or_dropped(t: Fixture) {
    let guard = t.client.lock("k").acquire().await.unwrap();
    t.assert_taken("k").await;
    guard.release().await.unwrap();
    t.assert_all_free().await;

    drop(t.client.lock("k").acquire().await.unwrap());
    t.until_all_free().await;
}

#[apply(every_store!)]
async fn a_guard_outlives_its_client(t: Fixture) {
    let client = t.another_client().await;
    let guard = client.lock("k").acquire().await.unwrap();
    drop(client);
    guard.extend(MINUTE).await.unwrap();
    drop(guard);
    t.until_all_free().await;
}

#[apply(every_store!)]
async fn a_call_that_is_never_polled_takes_nothing(t: Fixture) {
    let _unpolled = t.client.lock("k").acquire();
    sleep(ms(10)).await;
    t.assert_all_free().await;
}

#[apply(every_store!)]
async fn a_refused_call_runs_nothing_and_releases_nothing(t: Fixture) {
    let guard = t.rival_takes("k").await;
    let before = t.info("k").await.holders;
    for client in t.both() {
        for wait in [NO_WAIT, ms(20)] {
            let call = client.lock("k").wait(wait).run(async |_| panic!("it ran"));
            assert_busy(call.await, "k");
        }
    }
    assert_eq!(t.info("k").await.holders, before);
    guard.release().await.unwrap();
}

#[apply(every_store!)]
async fn a_calls_own_options_come_before_the_clients_defaults(t: Fixture) {
    async fn assert_lease(t: &Fixture, lock: Lock, lease: Duration) {
        let left = lock.run(|_| t.time_left("k")).await.unwrap();
        assert_fresh(left, lease);
    }
    assert_lease(&t, t.client.lock("k"), HOUR).await;
    assert_lease(&t, t.client.lock("k").renew(), MINUTE / 2).await;

    let t = t.with(Config::renew).await;
    assert_lease(&t, t.client.lock("k"), MINUTE / 2).await;

    let t = t.with(|config| config.lease(MINUTE).wait(ms(30))).await;
    assert_lease(&t, t.client.lock("k"), MINUTE).await;
    assert_lease(&t, t.client.lock("k").lease(HOUR * 2), HOUR * 2).await;
    let _guard = t.rival_takes("k").await;
    let waited = assert_busy(t.client.lock("k").acquire().await, "k");
    assert_took(waited, ms(30));
    let call = t.client.lock("k").wait(ms(60)).acquire();
    assert_took(assert_busy(call.await, "k"), ms(60));
}

#[apply(every_store!)]
async fn each_call_in_a_queue_gets_its_own_lease(t: Fixture) {
    let calls = [HOUR, MINUTE, MINUTE, HOUR * 2].map(|lease| {
        let (lock, t) = (t.client.lock("k").wait(LONG).lease(lease), &t);
        lock.run(async move |_| assert_fresh(t.time_left("k").await, lease))
    });
    try_join_all(calls).await.unwrap();
}

#[apply(every_store!)]
async fn input_past_a_limit_is_invalid(t: Fixture) {
    let (client, eleven_years) = (&t.client, HOUR * 24 * 365 * 11);
    for (lock, about) in [
        (client.lock(""), "empty"),
        (client.lock("é".repeat(8 * 1024 + 1)), "16 KiB"),
        (client.lock("~lock_runtime:fence:k"), "reserved"),
        (client.lock("k").lease(Duration::ZERO), "zero"),
        (client.lock("k").lease(eleven_years), "ten years"),
        (client.lock("k").lease(Duration::MAX).renew(), "ten years"),
        (client.lock("k").hold_at_least(Duration::MAX), "ten years"),
        (client.lock("k").permits(0), "permits"),
        (client.lock_all([""; 0]), "no keys"),
        (client.lock_all(["k", ""]), "empty"),
        (client.lock_first(["k", ""]), "empty"),
        (client.lock_all(0..10_001), "10,000"),
        (client.lock_first(0_u64..), "10,000"),
    ] {
        assert_invalid(lock.clone().run(nothing).await, about);
        assert_invalid(lock.acquire().await, about);
    }
    assert_invalid(client.inspect("").await, "empty");
    assert_invalid(client.force_release("").await, "empty");
    t.assert_all_free().await;
}

#[apply(every_store!)]
async fn input_at_a_limit_works(t: Fixture) {
    let (key, ten_years) = ("k".repeat(16 * 1024), HOUR * 24 * 3650);
    let lock = t.client.lock(&key).lease(ten_years).wait(Duration::MAX);
    let guard = lock.permits(u32::MAX).acquire().await.unwrap();
    assert_fresh(t.time_left(&key).await, ten_years);
    guard.release().await.unwrap();
}

#[apply(every_store_at_once!)]
async fn extreme_times_in_the_attribute_do_not_overflow(t: Fixture) {
    #[distributed_lock(key = "k", wait_ms = u64::MAX, lease_ms = lease)]
    async fn leased(lease: u64) -> Result<(), LockError> {
        Ok(())
    }
    #[distributed_lock(key = "brief", lease = "500us")]
    async fn brief() -> Result<(), LockError> {
        pending().await
    }
    let _expiring = t.rival.lock("k").lease(LEASE).acquire().await.unwrap();
    leased(60_000).await.unwrap();
    assert_invalid(leased(0).await, "zero");
    assert_invalid(leased(u64::MAX).await, "ten years");
    assert_lost(brief().await, "brief");
}

#[apply(every_store_threaded!)]
async fn bodies_never_overlap(t: Fixture) {
    let room = Room::default();
    let clients = [t.client.clone(), t.rival.clone(), t.another_client().await];
    let tasks = clients.iter().cycle().take(12).map(|client| {
        let (lock, room) = (client.lock("k").wait(LONG), room.clone());
        tokio::spawn(async move {
            for _ in 0..40 {
                let visit = lock.clone().run(|_| async {
                    let _inside = room.enter();
                    tokio::task::yield_now().await;
                });
                visit.await.unwrap();
            }
        })
    });
    try_join_all(tasks).await.unwrap();
    assert_eq!(room.peak(), 1);
    t.assert_all_free().await;
}

/// The two clients have the same host name and pid, and all four calls the same thread.
#[apply(every_store!)]
async fn an_owner_is_neither_a_thread_nor_a_process(t: Fixture) {
    let room = Room::default();
    let calls = [t.both(), t.both()].concat().into_iter();
    let calls = calls.map(|client| client.lock("k").wait(LONG).run(|_| room.stay(ms(10))));
    try_join_all(calls).await.unwrap();
    assert_eq!(room.peak(), 1);
}

#[test]
fn public_types_can_be_shared_and_shown() {
    fn shareable<T: std::fmt::Debug + Send + Sync + 'static>() {}
    shareable::<(Client, Config, Guard, Held, Lock)>();
    shareable::<(LockError, LockInfo, OnLost, Ticket)>();
    let message = LockError::NotInitialized.to_string();
    assert!(message.contains("lock_runtime::init("), "{message}");
}
