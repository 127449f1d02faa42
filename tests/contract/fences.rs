//! Fence numbers.

use futures_util::future::try_join_all;

use crate::support::*;

async fn fence_of(lock: Lock) -> u64 {
    let fence = lock.run(async |held| held.fence().await.unwrap());
    fence.await.unwrap()
}

#[apply(every_store!)]
async fn numbers_rise_across_clients_and_hand_overs(t: Fixture) {
    let fences = std::sync::Mutex::new(Vec::new());
    let calls = t.both().repeat(20).into_iter().map(|client| {
        client.lock("k").wait(LONG).run(async |held| {
            let fence = held.fence().await.unwrap();
            fences.lock().unwrap().push(i64::try_from(fence).unwrap());
        })
    });
    try_join_all(calls).await.unwrap();
    let fences = fences.into_inner().unwrap();
    assert!(fences.is_sorted_by(|a, b| a < b), "{fences:?}");
}

#[apply(every_store!)]
async fn a_number_is_the_same_all_through_one_hold(t: Fixture) {
    let call = t.client.lock("k").run(async |held| {
        let (fence, at_once) = tokio::try_join!(held.fence(), held.fence()).unwrap();
        held.extend(MINUTE).await.unwrap();
        let nested = fence_of(t.client.lock("k")).await;
        let current = current().unwrap().fence().await.unwrap();
        let spawned = as_stranger(async move { held.fence().await.unwrap() }).await;
        assert_eq!([at_once, nested, current, spawned], [fence; 4]);
    });
    call.await.unwrap();
}

#[apply(every_store!)]
async fn one_of_several_keys_has_the_same_number_in_an_inner_call(t: Fixture) {
    let call = t.client.lock_all(["a", "b"]).run(async |held| {
        let inner = fence_of(t.client.lock("b")).await;
        assert_eq!(held.fence().await.unwrap(), inner);
        inner
    });
    let fence = call.await.unwrap();
    assert!(fence_of(t.rival.lock("a")).await > fence);
}

#[apply(every_store!)]
async fn several_keys_have_the_same_number_when_all_are_re_entered(t: Fixture) {
    let both = t.client.lock_all(["a", "b"]);
    let call = both.clone().run(async |held| {
        let outer = held.fence().await.unwrap();
        assert_eq!(fence_of(both).await, outer);
    });
    call.await.unwrap();
}

#[apply(every_store!)]
async fn a_stale_holder_gets_no_number(t: Fixture) {
    let robbed = t.client.lock("robbed").acquire().await.unwrap();
    t.take_away("robbed").await;
    assert_lost(robbed.fence().await, "robbed");

    let expired = t.client.lock("expired").acquire().await.unwrap();
    let fence = expired.fence().await.unwrap();
    _ = expired.extend(ms(20)).await;
    let next = fence_of(t.rival.lock("expired").wait(LONG)).await;
    assert!(next > fence);
    assert_lost(expired.fence().await, "expired");
}

#[apply(every_store!)]
async fn the_number_of_several_keys_lies_between_each_keys_neighbours(t: Fixture) {
    let mut before = 0;
    for key in ["a", "b", "b", "b", "c"] {
        before = before.max(fence_of(t.rival.lock(key)).await);
    }
    let all = fence_of(t.client.lock_all(["a", "b", "c"])).await;
    assert!(all > before);
    for key in ["a", "b", "c"] {
        assert!(fence_of(t.rival.lock(key)).await > all);
    }
}

/// Leaves `key` as a holder would have, had the server's clock then gone back an hour.
async fn number_ahead_of_the_clock(t: &Fixture, key: &str) -> u64 {
    let ahead = fence_of(t.client.lock(key)).await + HOUR.as_micros() as u64;
    let counter = format!("~lock_runtime:fence:{key}");
    assert_fresh(ms(t.redis("PTTL", &counter, &[])), HOUR * 24);
    t.redis::<()>("SET", &counter, &[&ahead.to_string(), "KEEPTTL"]);
    ahead
}

#[apply(single_server!)]
async fn numbers_rise_after_the_servers_clock_has_gone_back(t: Fixture) {
    let ahead = number_ahead_of_the_clock(&t, "a").await;
    assert_eq!(fence_of(t.client.lock("a")).await, ahead + 1);
    let both = fence_of(t.client.lock_all(["a", "b"])).await;
    assert!(both > ahead + 1);
    assert!(fence_of(t.client.lock("b")).await > both);
}

#[apply(single_server!)]
async fn a_number_first_drawn_by_an_inner_call_covers_all_of_the_outer_keys(t: Fixture) {
    let earlier = number_ahead_of_the_clock(&t, "a").await;
    let call = t.client.lock_all(["a", "b"]).run(async |held| {
        fence_of(t.client.lock("b")).await;
        held.fence().await.unwrap()
    });
    assert!(call.await.unwrap() > earlier);
}
