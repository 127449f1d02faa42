//! A process that ends while it holds locks.

use std::future::pending;

use crate::holder::finish;
use crate::support::*;

/// Returns, as `main` would, while spawned calls hold "body" and "guard" and wait for "k".
async fn return_with_calls_under_way() {
    let Some((parent, client)) = join_parent().await else {
        return;
    };
    let body = parent.clone();
    tokio::spawn(client.lock("body").renew().run(async move |_| {
        let _guard = client.lock("guard").acquire().await.unwrap();
        body.send("held");
        pending::<()>().await;
    }));
    tokio::spawn(client.lock("k").wait(LONG).acquire());
    let _own = client.lock("main").acquire().await.unwrap();
    if parent.recv_async().await == "exit" {
        std::process::exit(0);
    }
}

#[tokio::test]
#[ignore = "worker process"]
async fn main_on_one_thread() {
    return_with_calls_under_way().await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "worker process"]
async fn main_on_several_threads() {
    return_with_calls_under_way().await;
}

/// Has `main` end in the given way, and returns the keys that it leaves.
async fn keys_left_by(main: impl Fn(), ending: &str) -> Vec<String> {
    let stage = Stage::new().await;
    let holder = stage.holder(&[]);
    let mut worker = Worker::spawn(main, &[&stage.server.url()]);
    go(std::slice::from_ref(&worker));
    worker.expect("held");
    stage.until_waiting(1).await;
    worker.send(ending);
    assert!(worker.wait().success());
    finish(&holder);
    let locks = stage.client.list().await.unwrap();
    locks.into_iter().map(|lock| lock.key).collect()
}

#[tokio::test]
async fn main_returning_lets_go_of_everything() {
    assert_eq!(keys_left_by(main_on_one_thread, "return").await, [""; 0]);
    assert_eq!(
        keys_left_by(main_on_several_threads, "return").await,
        [""; 0]
    );
}

#[tokio::test]
async fn an_exit_without_unwinding_leaves_its_locks_to_their_leases() {
    let keys = keys_left_by(main_on_one_thread, "exit").await;
    let held = ["body", "guard", "main"].map(String::from);
    assert!(held.iter().all(|key| keys.contains(key)), "{keys:?}");
}

#[tokio::test]
#[ignore = "worker process"]
async fn main_with_a_long_grace() {
    let Some(parent) = Parent::connect() else {
        return;
    };
    let config = Config::new(parent.arg::<String>(0)).timeout(LEASE);
    let client = Client::connect(config.cancel_grace(LEASE * 2)).await;
    let (signal, started) = tokio::sync::oneshot::channel();
    let lock = client.unwrap().lock("k").wait(LONG);
    tokio::spawn(lock.run(async |_| {
        signal.send(()).unwrap();
        pending::<()>().await;
    }));
    started.await.unwrap();
}

#[tokio::test]
async fn a_grace_that_outlasts_the_process_is_all_that_is_left_of_its_lease() {
    let stage = Stage::new().await;
    let mut worker = Worker::spawn(main_with_a_long_grace, &[&stage.server.url()]);
    assert!(worker.wait().success());
    let left = stage.info().await.and_then(|lock| lock.time_left);
    assert!(left <= Some(LEASE * 2), "{left:?} left");
}

#[tokio::test]
#[ignore = "worker process"]
async fn detacher() {
    if let Some((parent, client)) = join_parent().await {
        let guard = client.lock("k").acquire().await.unwrap();
        parent.send(guard.detach().await.unwrap());
    }
}

#[tokio::test]
async fn a_ticket_outlives_its_process() {
    let stage = Stage::new().await;
    let mut worker = Worker::spawn(detacher, &[&stage.server.url()]);
    go(std::slice::from_ref(&worker));
    let ticket = worker.recv().parse().unwrap();
    assert!(worker.wait().success());
    assert_eq!(stage.holder_pids().await, [worker.pid()]);
    stage.client.release(&ticket).await.unwrap();
    stage.assert_no_keys();
}
