//! What happens when a lock ends before its holder lets go.

use std::future::poll_fn;
use std::task::Poll;

use crate::support::*;

#[apply(every_store_at_once!)]
async fn a_body_is_dropped_before_its_lease_ends_and_the_next_starts(t: Fixture) {
    let race = async |key, next: &Client| {
        let journal = Journal::default();
        let (began, local) = (Instant::now(), journal.note_on_drop("dropped"));
        let overrun = start(t.client.lock(key).lease(LEASE).run(async |held| {
            let _local = local;
            forever(held).await;
        }))
        .await;
        t.until_taken(key).await;
        let (next, notes) = (next.lock(key).wait(LONG), journal.clone());
        as_stranger(next.run(async move |_| notes.note("next")))
            .await
            .unwrap();
        assert_lost(overrun.await, key);
        assert_took(began.elapsed(), LEASE - ms(10));
        assert_eq!(journal.events(), ["dropped", "next"]);
    };
    tokio::join!(race("local", &t.client), race("remote", &t.rival));
}

#[apply(every_store_threaded!)]
async fn a_body_that_blocked_past_its_lease_is_not_polled_again(t: Fixture) {
    let call = t.client.lock("k").lease(ms(150)).run(async |_| {
        std::thread::sleep(ms(150));
        // Yields and is due again at once, ahead of any timer on its thread.
        poll_fn(|cx| Poll::Ready(cx.waker().clone())).await.wake();
        futures_util::pending!();
        panic!("polled after its lease");
    });
    assert_lost(on_own_runtime(call).await, "k");
}

#[apply(every_store_at_once_threaded!)]
async fn a_body_that_blocks_past_its_lease_and_returns_spares_the_next_holder(t: Fixture) {
    let overrun = |key: &'static str, on_lost| {
        let (rival, runtime) = (t.rival.clone(), tokio::runtime::Handle::current());
        let lock = t.client.lock(key).lease(LEASE).on_lost(on_lost);
        let (sender, next_holder) = std::sync::mpsc::channel();
        let call = tokio::spawn(lock.run(async move |_| {
            let next = rival.lock(key).wait(LONG).acquire();
            let next = std::thread::spawn(move || runtime.block_on(next));
            sender.send(next.join().unwrap().unwrap()).unwrap();
            42
        }));
        async move { (call.await.unwrap(), next_holder.recv().unwrap()) }
    };
    let (lenient, strict) = (overrun("a", OnLost::Cancel), overrun("b", OnLost::Error));
    let ((lenient, next_a), (strict, next_b)) = tokio::join!(lenient, strict);
    assert_eq!(lenient.unwrap(), 42);
    assert_lost_when_done(strict, "b");
    next_a.release().await.unwrap();
    next_b.release().await.unwrap();
}

#[apply(every_store_at_once!)]
async fn on_lost_decides_what_becomes_of_a_running_body(t: Fixture) {
    #[distributed_lock(key = "cancel", lease = LEASE)]
    async fn cancel() -> Result<(), LockError> {
        pending().await
    }
    #[distributed_lock(key = "error", lease = LEASE, on_lost = "error")]
    async fn error() -> Result<(), LockError> {
        pending().await
    }
    #[distributed_lock(key = "finish", lease = LEASE, on_lost = "finish")]
    async fn finish(t: &Fixture) -> Result<lock_runtime::Guard, LockError> {
        current().unwrap().lost().await;
        as_stranger(t.rival.lock("finish").wait(LONG).acquire()).await
    }
    let (cancel, error, next) = tokio::join!(cancel(), error(), finish(&t));
    assert_lost(cancel, "cancel");
    assert_lost(error, "error");
    next.unwrap().release().await.unwrap();
}

#[apply(every_redis!)]
async fn a_deleted_key_is_noticed_at_release(t: Fixture) {
    let robbed = |on_lost| {
        t.client.lock("k").on_lost(on_lost).run(async |_| {
            t.take_away("k").await;
            42
        })
    };
    assert_eq!(robbed(OnLost::Cancel).await.unwrap(), 42);
    assert_eq!(robbed(OnLost::Finish).await.unwrap(), 42);
    assert_lost_when_done(robbed(OnLost::Error).await, "k");
}

#[apply(every_store!)]
async fn a_stale_guard_never_touches_the_next_holders_lock(t: Fixture) {
    for extends_first in [false, true] {
        let stale = t.client.lock("k").acquire().await.unwrap();
        t.take_away("k").await;
        let next = t.rival_takes("k").await;
        if extends_first {
            assert_lost(stale.extend(MINUTE).await, "k");
        }
        assert_lost_when_done(stale.release().await, "k");
        assert_fresh(t.time_left("k").await, HOUR);
        next.release().await.unwrap();
    }
}

#[apply(every_store!)]
async fn a_renewing_holder_learns_of_a_deleted_key_and_does_not_recreate_it(t: Fixture) {
    let lease = SHORT * 6;
    let call = start(t.client.lock("k").lease(lease).renew().run(forever)).await;
    t.until_taken("k").await;
    t.take_away("k").await;
    let deleted = Instant::now();
    assert_lost(call.await, "k");
    assert!(deleted.elapsed() < lease / 3 + SLACK);
    t.assert_all_free().await;
}

#[apply(every_redis!)]
async fn a_local_waiter_does_not_inherit_a_lock_that_was_taken_away(t: Fixture) {
    let stolen = tokio::sync::Notify::new();
    // The holder may learn of the theft at any time, and a waiter could then beat the thief to the key.
    let long_body = t.client.lock("k").on_lost(OnLost::Finish).run(async |_| {
        t.take_away("k").await;
        let thief = t.rival_takes("k").await;
        stolen.notify_one();
        sleep(ms(60)).await;
        thief
    });
    let behind = async {
        stolen.notified().await;
        let lock = t.client.lock("k").wait(ms(250));
        lock.run(async |_| panic!("it ran beside the thief")).await
    };
    let (thief, behind) = tokio::join!(biased; long_body, behind);
    assert_busy(behind, "k");
    thief.unwrap().release().await.unwrap();
}

#[apply(every_store_at_once!)]
async fn lost_returns_when_a_guards_lease_ends(t: Fixture) {
    let began = Instant::now();
    let guard = t.client.lock("k").lease(LEASE).acquire().await.unwrap();
    guard.lost().await;
    assert_took(began.elapsed(), LEASE - ms(10));
    guard.lost().await;
    assert_lost_when_done(guard.release().await, "k");
}

#[apply(every_store!)]
async fn a_held_that_outlives_its_body_has_no_say_over_the_next(t: Fixture) {
    let first = t.client.lock("k").run(async |held| {
        tokio::task::yield_now().await;
        held
    });
    let next = t.client.lock("k").wait(LONG).acquire();
    let (stale, next) = tokio::join!(biased; first, next);
    let (stale, next) = (stale.unwrap(), next.unwrap());
    stale.lost().await;
    assert_lost(stale.extend(ms(1)).await, "k");
    assert_lost(stale.fence().await, "k");
    assert_fresh(t.time_left("k").await, HOUR);
    next.release().await.unwrap();
}

#[apply(single_server!)]
async fn a_grant_that_arrives_after_its_lease_starts_no_body(t: Fixture) {
    let (client, proxy) = t.proxied_client().await;
    proxy.set_latency(ms(60));
    let lock = client.lock("k").lease(ms(100)).on_lost(OnLost::Finish);
    assert_lost(lock.clone().run(async |_| panic!("it ran")).await, "k");
    assert_lost(lock.acquire().await, "k");
}

#[apply(single_server!)]
async fn one_failed_renewal_does_not_stop_the_body(t: Fixture) {
    let (client, proxy) = t.proxied_client().await;
    let call = client.lock("k").lease(LEASE).renew().run(async |_| {
        proxy.lose_reply_to(&format!("{}k", t.prefix));
        sleep(LEASE * 4 / 3).await;
        assert!(proxy.lost_replies() > 0);
        t.assert_taken("k").await;
    });
    call.await.unwrap();
}

#[tokio::test]
async fn a_renewing_holder_learns_that_redis_restarted_empty() {
    let (server, lease) = (lock_testkit::Server::start(), SHORT * 9);
    let client = Client::connect(config(&server.url(), "LOCK:")).await;
    let client = client.unwrap();
    let call = running(client.lock("k").lease(lease).renew()).await;
    server.restart_empty();
    let told = tokio::time::timeout(lease / 3 + SLACK, call).await;
    assert_lost(told.expect("it runs on past its renewal"), "k");
    assert_eq!(server.keys("LOCK:k"), [""; 0]);
}
