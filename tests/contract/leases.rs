//! Renewal, extension and `hold_at_least`.

use std::panic::resume_unwind;

use futures_util::future::{join_all, try_join_all};
use lock_runtime::Config;

use crate::support::*;

#[apply(every_store_at_once!)]
async fn renewal_carries_a_body_past_its_lease_unless_the_call_names_a_fixed_one(t: Fixture) {
    #[distributed_lock(key = "attribute", lease = LEASE, renew, on_lost = "error")]
    async fn long_job(t: &Fixture) -> Result<(), LockError> {
        sleep(LEASE * 2).await;
        assert!(t.time_left("attribute").await <= LEASE + ms(2));
        Ok(())
    }
    let renewing = t.with(|config| Config::renew(config).lease(LEASE)).await;
    let (by_attribute, by_default, fixed) = tokio::join!(
        long_job(&t),
        renewing.client.lock("default").run(|_| sleep(LEASE * 2)),
        renewing.client.lock("fixed").lease(LEASE).run(forever),
    );
    by_attribute.and(by_default).unwrap();
    assert_lost(fixed, "fixed");
}

#[apply(every_store_at_once!)]
async fn extend_moves_the_end_of_the_lease_either_way(t: Fixture) {
    let call = t.client.lock("k").lease(LEASE).run(async |held| {
        held.extend(MINUTE).await.unwrap();
        assert_fresh(t.time_left("k").await, MINUTE);
        sleep(LEASE).await;
        held.extend(ms(50)).await.unwrap();
        forever(held).await;
    });
    let began = Instant::now();
    assert_lost(call.await, "k");
    assert_took(began.elapsed(), LEASE);
    t.until_all_free().await;
}

#[apply(every_store!)]
async fn a_waiter_follows_a_lease_that_is_cut_short(t: Fixture) {
    let guard = t.rival_takes("k").await;
    let waiter = start(t.client.lock("k").wait(LONG).run(nothing)).await;
    t.until_waiting("k", 1).await;
    let cut = Instant::now();
    if let late @ Err(_) = guard.extend(ms(100)).await {
        // Its answer may come after the lease that it set.
        assert_lost(late, "k");
    }
    waiter.await.unwrap();
    assert_took(cut.elapsed(), ms(90));
}

#[apply(every_store!)]
async fn a_bad_extension_changes_nothing(t: Fixture) {
    let guard = t.client.lock("k").acquire().await.unwrap();
    assert_invalid(guard.extend(Duration::ZERO).await, "zero");
    assert_invalid(guard.extend(Duration::MAX).await, "ten years");
    assert_fresh(t.time_left("k").await, HOUR);
    guard.release().await.unwrap();
}

#[apply(every_store!)]
async fn extend_cuts_neither_a_renewing_lease_nor_a_hold_at_least(t: Fixture) {
    let renewing = t.client.lock("renewing").lease(MINUTE).renew();
    for lock in [renewing, t.client.lock("floor").hold_at_least(MINUTE)] {
        let guard = lock.acquire().await.unwrap();
        guard.extend(LONG).await.unwrap();
        assert_fresh(t.time_left(guard.key()).await, MINUTE);
    }
}

#[apply(every_store!)]
async fn the_next_call_does_not_inherit_an_extension(t: Fixture) {
    let lock = || t.client.lock("k").lease(MINUTE).wait(LONG);
    let first = lock().run(async |held| held.extend(HOUR).await.unwrap());
    let next = lock().run(|_| t.time_left("k"));
    let ((), left) = tokio::try_join!(biased; first, next).unwrap();
    assert_fresh(left, MINUTE);
}

#[apply(every_store!)]
async fn hold_at_least_keeps_the_key_however_the_call_ends(t: Fixture) {
    let t = t.with(|config| config.cancel_grace(Duration::ZERO)).await;
    let lock = |key| t.client.lock(key).hold_at_least(MINUTE);

    lock("returned").run(nothing).await.unwrap();
    lock("released")
        .acquire()
        .await
        .unwrap()
        .release()
        .await
        .unwrap();
    drop(lock("dropped").acquire().await.unwrap());
    let panics = lock("panicked").run(async |_| resume_unwind(Box::new(())));
    assert!(tokio::spawn(panics).await.is_err());
    drop(running(lock("cancelled")).await);
    // A grant that arrives after its lease starts no body, and so keeps nothing.
    until("a body has overrun its lease", async || {
        let (brief, mut started) = (lock("overrun").lease(ms(100)).wait(LONG), false);
        let overrun = brief.run(async |held| {
            started = true;
            forever(held).await;
        });
        assert_lost(overrun.await, "overrun");
        started
    })
    .await;

    for key in [
        "returned",
        "released",
        "dropped",
        "panicked",
        "cancelled",
        "overrun",
    ] {
        assert_busy(t.client.lock(key).wait(NO_WAIT).acquire().await, key);
        t.assert_taken(key).await;
        let shortened = async || t.time_left(key).await <= MINUTE + ms(2);
        until("the hour's lease is given up", shortened).await;
        assert_fresh(t.time_left(key).await, MINUTE);
    }
}

#[apply(every_store!)]
async fn the_next_call_starts_when_hold_at_least_is_over(t: Fixture) {
    let calls = [("local", &t.client), ("remote", &t.rival)].map(async |(key, next)| {
        let began = Instant::now();
        let guard = t.client.lock(key).hold_at_least(SHORT).acquire().await;
        let next = start(next.lock(key).wait(LONG).run(nothing)).await;
        guard.unwrap().release().await.unwrap();
        next.await.unwrap();
        assert_took(began.elapsed(), SHORT);
    });
    join_all(calls).await;
}

#[apply(every_store!)]
async fn hold_at_least_counts_from_the_grant(t: Fixture) {
    let outlasted = t.client.lock("k").hold_at_least(ms(30));
    outlasted.run(|_| sleep(ms(60))).await.unwrap();
    t.assert_all_free().await;

    let guard = t.rival_takes("k").await;
    let waiter = t.client.lock("k").wait(LONG).hold_at_least(ms(100));
    let waiter = start(waiter.run(nothing)).await;
    sleep(ms(100)).await;
    let released = Instant::now();
    guard.release().await.unwrap();
    waiter.await.unwrap();
    t.until_all_free().await;
    assert_took(released.elapsed(), ms(100));
}

#[apply(every_store!)]
async fn an_inner_calls_hold_at_least_outlasts_the_outer_call(t: Fixture) {
    let inner = t.client.lock("k").hold_at_least(MINUTE).run(nothing);
    t.client.lock("k").run(|_| inner).await.unwrap().unwrap();
    assert_fresh(t.time_left("k").await, MINUTE);
}

#[apply(every_store!)]
async fn work_under_hold_at_least_and_no_wait_runs_once(t: Fixture) {
    #[distributed_lock(key = "k", client = client, wait_ms = 0, hold_at_least = "1m", on_busy = Ok(0))]
    async fn send_alarm(client: &Client) -> Result<u32, LockError> {
        Ok(1)
    }
    let mut sent = 0;
    for _ in 0..2 {
        let calls = t.both().repeat(5).into_iter().map(send_alarm);
        sent += try_join_all(calls).await.unwrap().iter().sum::<u32>();
    }
    assert_eq!(sent, 1);
}
