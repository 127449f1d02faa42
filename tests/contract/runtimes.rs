//! One client on several Tokio runtimes, which come and go.

use crate::support::*;

#[apply(every_store_threaded!)]
async fn a_client_outlives_the_runtime_that_connected_it(t: Fixture) {
    let config = config(&t.store.url(), &t.prefix);
    let client = on_own_runtime(Client::connect(config)).await.unwrap();
    for _ in 0..3 {
        let call = client.lock("k").wait(NO_WAIT).run(nothing);
        on_own_runtime(call).await.unwrap();
    }

    // Extensions and timers are not the work of the caller's runtime.
    let guard = client.lock("k").acquire().await.unwrap();
    guard.extend(MINUTE).await.unwrap();
    assert_busy(client.lock("k").wait(ms(20)).run(nothing).await, "k");
}

#[apply(every_store_threaded!)]
async fn runtimes_that_share_a_client_exclude_each_other(t: Fixture) {
    let room = Room::default();
    let runtimes = [3, 10, 20].map(|calls| {
        let (lock, room) = (t.client.lock("k").wait(LONG), room.clone());
        on_own_runtime(async move {
            for _ in 0..calls {
                lock.clone().run(|_| room.stay(ms(1))).await.unwrap();
            }
        })
    });
    futures_util::future::join_all(runtimes).await;
    assert_eq!(room.peak(), 1);
    t.assert_all_free().await;
}

#[apply(every_store_threaded!)]
async fn a_runtime_that_shuts_down_lets_go_of_what_its_tasks_hold_or_await(t: Fixture) {
    let (client, guard) = (t.client.clone(), t.rival_takes("awaited").await);
    on_own_runtime(async move {
        tokio::spawn(running(client.lock("held")).await);
        drop(start(client.lock("awaited").wait(LONG).run(forever)).await);
        drop(start(client.lock("asked for").run(forever)).await);
    })
    .await;
    guard.release().await.unwrap();
    t.until_all_free().await;
}

#[apply(every_store_threaded!)]
async fn a_call_that_moves_to_another_thread_and_runtime_releases(t: Fixture) {
    let (signal, moved) = tokio::sync::oneshot::channel();
    let mut call = Box::pin(
        t.client
            .lock("k")
            .on_lost(OnLost::Error)
            .run(async |_| moved.await),
    );
    let observer = t.clone();
    let (call, ()) = on_own_runtime(async move {
        tokio::select! {
            result = &mut call => panic!("the call ended with {result:?}"),
            () = async { while observer.is_free("k").await {} } => (call, ()),
        }
    })
    .await;
    signal.send(()).unwrap();
    on_own_runtime(call).await.unwrap().unwrap();
    t.assert_all_free().await;
}

#[apply(every_store_threaded!)]
async fn a_guard_can_be_dropped_outside_any_runtime(t: Fixture) {
    let guard = on_own_runtime(t.client.lock("k").acquire()).await.unwrap();
    t.assert_taken("k").await;
    std::thread::spawn(|| drop(guard)).join().unwrap();
    t.until_all_free().await;
}

#[apply(every_store_at_once_threaded!)]
async fn renewal_goes_on_while_a_body_blocks_its_only_thread(t: Fixture) {
    let (signal, started) = tokio::sync::oneshot::channel();
    let (unblock, blocked) = std::sync::mpsc::channel();
    let fixture = t.clone();
    let holder = on_own_runtime(async move {
        // Connected here, so that whatever it leaves on this runtime is blocked too.
        let client = fixture.another_client().await;
        let lock = client.lock("k").lease(LEASE).renew();
        let body = async move |_| {
            signal.send(()).unwrap();
            blocked.recv().unwrap()
        };
        lock.on_lost(OnLost::Error).run(body).await
    });
    let waiter = async {
        started.await.unwrap();
        let result = t.rival.lock("k").wait(LEASE * 3 / 2).run(nothing).await;
        unblock.send(()).unwrap();
        result
    };
    let (holder, waiter) = tokio::join!(holder, waiter);
    holder.unwrap();
    assert_busy(waiter, "k");
}

#[apply(every_store_threaded!)]
async fn a_release_goes_out_though_its_runtime_is_blocked(t: Fixture) {
    let lock = t.client.lock("k");
    let (signal, releasing) = tokio::sync::oneshot::channel();
    let (unblock, blocked) = std::sync::mpsc::channel();
    let holder = on_own_runtime(async move {
        let release = start(lock.acquire().await?.release()).await;
        signal.send(()).unwrap();
        blocked.recv().unwrap();
        release.await
    });
    let observer = async move {
        releasing.await.unwrap();
        t.until_all_free().await;
        unblock.send(()).unwrap();
    };
    tokio::join!(holder, observer).0.unwrap();
}
