//! `lock_all` calls that meet on a key, and so wait for a baton.

use futures_util::future::try_join_all;
use futures_util::{FutureExt, TryFutureExt};
use lock_testkit::redis::FromRedisValue;

use crate::support::*;

const BATON: &str = "~lock_runtime:baton:a";

impl Fixture {
    /// Stands for a process that has the baton and never passes it on.
    fn jam_baton(&self) {
        self.on_baton::<()>("HSET", &["stranger/1", "h 1 0 1 0 0 0"]);
        self.on_baton::<()>("EXPIRE", &["3600"]);
    }

    fn on_baton<T: FromRedisValue>(&self, command: &str, arguments: &[&str]) -> T {
        self.redis(command, BATON, arguments)
    }
}

#[apply(every_redis!)]
async fn calls_that_meet_queue_for_one_baton_and_leave_none_behind(t: Fixture) {
    t.jam_baton();
    let gate = t.rival_takes("a").await;
    let mut calls = Vec::new();
    for keys in [["a", "b"], ["a", "c"], ["c", "d"], ["a", "e"]] {
        calls.push(start(t.client.lock_all(keys).wait(LONG).run(nothing)).await);
    }
    until("they queue", async || t.on_baton::<u32>("HLEN", &[]) == 2).await;

    t.on_baton::<()>("DEL", &[]);
    gate.release().await.unwrap();
    for call in calls {
        call.await.unwrap();
    }
    until("it is gone", async || !t.on_baton::<bool>("EXISTS", &[])).await;
}

#[apply(every_redis!)]
async fn a_baton_that_never_comes_stops_no_call_and_keeps_their_order(t: Fixture) {
    t.jam_baton();
    for last in [&["a"][..], &["a", "b"]] {
        let journal = Journal::default();
        let gate = t.client.lock("a").acquire().await.unwrap();
        let mut calls = Vec::new();
        for (number, keys) in [&["a", "b"], &["a", "b"], last].into_iter().enumerate() {
            let journal = journal.clone();
            let call = t.client.lock_all(keys).wait(LONG);
            calls.push(start(call.run(async move |_| journal.note(number))).await);
        }
        gate.release().await.unwrap();
        for call in calls {
            call.await.unwrap();
        }
        assert_eq!(journal.events(), ["0", "1", "2"]);
    }
}

/// Three calls come at once, so the first one's try is still out when the others queue.
async fn assert_order_behind(t: &Fixture, taken: &str, last: &[&str]) {
    let (journal, gate) = (Journal::default(), t.rival_takes(taken).await);
    let mut calls = Vec::new();
    for (number, keys) in [&["y", "z"], &["y", "z"], last].into_iter().enumerate() {
        let journal = journal.clone();
        // Guards share no seat, so only the first key's queue keeps their order.
        let call = t.client.lock_all(keys).wait(LONG).acquire();
        calls.push(start(call.map_ok(move |_guard| journal.note(number))).await);
    }
    t.until_waiting(taken, 1).await;
    gate.release().await.unwrap();
    try_join_all(calls).await.unwrap();
    assert_eq!(journal.events(), ["0", "1", "2"]);
}

#[apply(single_server!)]
async fn a_call_keeps_its_place_after_a_refused_try(t: Fixture) {
    assert_order_behind(&t, "y", &["y", "z"]).await;
}

/// Makes calls for "z" wait for a baton that never comes.
async fn tangle_z(t: &Fixture) -> impl Sized {
    t.jam_baton();
    let gate = t.client.lock("a").acquire().await.unwrap();
    let lock = || t.client.lock_all(["a", "z"]).wait(LONG).run(nothing);
    (gate, start(lock()).await, start(lock()).await)
}

#[apply(single_server!)]
async fn a_call_keeps_its_place_after_giving_back_a_key_out_of_turn(t: Fixture) {
    let _tangle = tangle_z(&t).await;
    assert_order_behind(&t, "z", &["y", "z"]).await;
}

#[apply(single_server!)]
async fn a_call_keeps_its_place_though_a_later_one_has_ended_the_wait_for_the_baton(t: Fixture) {
    let _tangle = tangle_z(&t).await;
    assert_order_behind(&t, "z", &["y"]).await;
}

#[apply(every_redis!)]
async fn free_keys_need_no_baton(t: Fixture) {
    t.jam_baton();
    let _gate = t.client.lock("a").acquire().await.unwrap();
    let lock = |keys: [&str; 2]| t.client.lock_all(keys).wait(LONG);
    let _waiting = [
        start(lock(["a", "b"]).run(nothing)).await,
        start(lock(["a", "b"]).run(nothing)).await,
    ];
    // It asks for both at once, so the later key is taken even if the call is polled no more.
    let mut free = Box::pin(lock(["b", "c"]).run(nothing));
    let _ = futures_util::poll!(&mut free);
    t.until_taken("c").await;
    free.await.unwrap();
}

#[apply(single_server!)]
async fn a_call_cancelled_while_it_waits_for_the_baton_takes_nothing(t: Fixture) {
    t.jam_baton();
    let gate = t.client.lock("a").acquire().await.unwrap();
    let lock = || t.client.lock_all(["a", "b"]).wait(LONG).run(nothing);
    let first = start(lock()).await;
    assert!(lock().now_or_never().is_none());
    gate.release().await.unwrap();
    first.await.unwrap();
    t.client.lock("a").wait(SLACK).run(nothing).await.unwrap();
    t.until_all_free().await;
}

/// More calls than can carry a baton together.
const THRONG: usize = 300;

#[apply(memory!)]
async fn a_call_goes_on_as_soon_as_the_baton_comes(t: Fixture) {
    let gate = t.rival_takes("a").await;
    let mut calls = Vec::new();
    for _ in 0..THRONG {
        calls.push(start(t.client.lock_all(["a", "b"]).run(nothing)).await);
    }
    let released = Instant::now();
    gate.release().await.unwrap();
    try_join_all(calls).await.unwrap();
    assert_eq!(released.elapsed(), Duration::ZERO);
}

#[apply(memory!)]
async fn calls_that_are_stuck_pass_the_baton_on(t: Fixture) {
    let _gate = t.rival_takes("a").await;
    let mut stuck = Vec::new();
    for _ in 0..THRONG {
        stuck.push(start(t.client.lock_all(["a", "z"]).wait(LONG).run(nothing)).await);
    }
    let (gate, began) = (t.rival_takes("y").await, Instant::now());
    let behind = start(t.client.lock_all(["y", "z"]).run(nothing)).await;
    gate.release().await.unwrap();
    behind.await.unwrap();
    assert!(began.elapsed() < ms(100), "{:?}", began.elapsed());
}

#[apply(every_store!)]
async fn a_baton_is_not_listed(t: Fixture) {
    let _gate = t.rival_takes("a").await;
    let lock = || t.client.lock_all(["a", "b"]).wait(LONG).run(nothing);
    let _waiting = [start(lock()).await, start(lock()).await];
    // The first call's try may still have "b".
    let mut listed = t.held_keys().await;
    listed.retain(|key| key != "b");
    assert_eq!(listed, ["a"]);
}

#[apply(memory!)]
async fn a_call_whose_keys_are_idle_passes_one_that_cannot_run_yet(t: Fixture) {
    let journal = Journal::default();
    let mut calls = Vec::new();
    for keys in [["a", "z"], ["b", "z"], ["b", "c"]] {
        let journal = journal.clone();
        let call = t.client.lock_all(keys).run(async move |_| {
            journal.note(keys.concat());
            sleep(ms(10)).await;
        });
        calls.push(start(call).await);
    }
    for call in calls {
        call.await.unwrap();
    }
    assert_eq!(journal.events(), ["az", "bc", "bz"]);
}

#[apply(memory!)]
async fn a_call_is_passed_for_a_while_only(t: Fixture) {
    // Each crowd passes its keys from body to body, so "a" and "b" are never idle together.
    let _crowds = [["a", "x"], ["b", "y"]].map(|keys| crowd(t.client.lock_all(keys), 3));
    sleep(ms(10)).await;
    // That while is longer than its lease.
    let (began, lock) = (Instant::now(), t.client.lock_all(["a", "b"]).lease(ms(90)));
    lock.run(nothing).await.unwrap();
    assert!(began.elapsed() < ms(150), "{:?}", began.elapsed());
}

#[apply(memory!)]
async fn a_backlog_longer_than_the_lease_leaves_each_call_its_whole_lease(t: Fixture) {
    let lock = t.client.lock_all(["a", "b"]).lease(ms(100)).wait(LONG);
    let bodies = std::iter::repeat_n(ms(20), 11).chain([ms(90)]);
    let calls = bodies.map(|body| lock.clone().run(move |_| sleep(body)));
    try_join_all(calls).await.unwrap();
}
