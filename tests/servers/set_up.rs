//! What else may be going on in a server.

use std::time::Duration;

use lock_testkit::Server;

use crate::support::*;

/// Shows that such keys lock, fence, list and wake like any other.
pub async fn assert_odd_keys_work(url: &str, servers: &[&Server]) {
    let (holder, rival) = rivals(url).await;
    for key in [
        "{",
        "}",
        "{}",
        "}{",
        "{a}",
        "a{}{b}",
        " a b ",
        "*",
        "[",
        "\\",
        "a\r\nb",
        "\0",
        "재고:사과",
    ] {
        let guard = hold(&holder, key).await;
        guard.fence().await.unwrap();
        assert!(is_busy(&rival, key).await, "{key:?}");
        let listed = rival.list().await.unwrap();
        assert_eq!(Vec::from_iter(listed.iter().map(|it| &*it.key)), [key]);
        guard.release().await.unwrap();
        assert_woken(&holder, &rival, key, servers).await;
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn odd_keys() {
    let server = Server::start();
    assert_odd_keys_work(&server.url(), &[&server]).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn the_next_call_works_after_the_script_or_the_connections_are_gone() {
    let server = Server::start();
    let client = connect(patient(server.url()).wait(Duration::ZERO)).await;
    let faults: [fn(&Server); 3] = [
        |server| server.run(&["SCRIPT", "FLUSH"]),
        |server| server.run(&["CLIENT", "KILL", "TYPE", "normal"]),
        Server::restart,
    ];
    for fault in faults {
        fault(&server);
        let guard = client.lock("k").acquire().await.unwrap();
        fault(&server);
        guard.release().await.unwrap();
        assert!(!is_held(&server, "k"));
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn databases_and_prefixes_keep_applications_apart() {
    let server = Server::start();
    let ours = patient(server.url());
    let (holder, rival) = rivals(&server.url()).await;
    for theirs in [
        patient(server.url_of_db(3)),
        ours.clone().prefix("other:"),
        ours.clone().prefix("[L]*"),
    ] {
        let (their_holder, their_rival) = (connect(&theirs).await, connect(&theirs).await);
        let (guard, their_guard) = (hold(&holder, "k").await, hold(&their_holder, "k").await);
        assert_eq!(their_rival.list().await.unwrap().len(), 1);
        let waiter = Waiter::queued(&rival, "k", &holder).await;
        let their_waiter = Waiter::queued(&their_rival, "k", &their_holder).await;
        until_subscribed(&[&server]).await;

        their_waiter.served_after(their_guard).await;
        waiter.served_after(guard).await;
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_foreign_value_is_busy_and_untouched() {
    let server = Server::start();
    let client = connect(patient(server.url())).await;
    for (key, write) in [
        ("string", &["SET", "LOCK:string", "mine"][..]),
        ("list", &["RPUSH", "LOCK:list", "mine"]),
        ("hash", &["HSET", "LOCK:hash", "field", "mine"]),
    ] {
        server.run(write);
        let dump = || server.query::<Vec<u8>>(&["DUMP", write[1]]);
        let before = dump();
        assert!(is_busy(&client, key).await);
        let waited = client.lock(key).wait(ms(50)).acquire().await;
        assert!(matches!(waited, Err(lock_runtime::LockError::Busy { .. })));
        assert!(!client.force_release(key).await.unwrap());
        assert_eq!(dump(), before);
        assert_eq!(server.query::<i64>(&["PTTL", write[1]]), -1);
    }
}
