//! `init`, `global`, `scope` and `current`.

use lock_runtime::{Config, global, init};
use lock_testkit::{Parent, Worker};

use crate::support::*;

/// The number of locks that `observer` sees while the attribute holds one.
#[distributed_lock(key = "k")]
async fn seen_by(observer: &Client) -> Result<usize, LockError> {
    Ok(observer.list().await?.len())
}

#[tokio::test]
#[ignore = "worker process"]
async fn first_user_of_init() {
    let Some(parent) = Parent::connect() else {
        return;
    };
    let config = config(&parent.arg::<String>(0), &parent.arg::<String>(1));
    let scoped = Client::connect("memory://").await.unwrap();
    assert_invalid(init("http://localhost").await, "");
    assert!(matches!(global(), Err(LockError::NotInitialized)));
    assert!(matches!(
        seen_by(&scoped).await,
        Err(LockError::NotInitialized)
    ));

    let (client, twin) = tokio::try_join!(init(&config), init(&config)).unwrap();
    for same in [twin, init(&config).await.unwrap(), global().unwrap()] {
        assert!(std::ptr::eq(client, same));
    }
    assert_invalid(init(config.wait(MINUTE)).await, "other settings");

    assert_eq!(seen_by(client).await.unwrap(), 1);
    assert_eq!(scoped.scope(seen_by(client)).await.unwrap(), 0);
    let spawned = scoped.scope(as_stranger(seen_by(client)));
    assert_eq!(spawned.await.unwrap(), 1);
    parent.send("passed");
}

#[apply(every_store!)]
async fn init_sets_the_global_client_once(t: Fixture) {
    Worker::spawn(first_user_of_init, &[&t.store.url(), &t.prefix]).expect("passed");
}

#[apply(every_store!)]
async fn the_innermost_scope_decides_unless_the_attribute_names_a_client(t: Fixture) {
    #[distributed_lock(key = "k", client = t.client)]
    async fn named(t: &Fixture) -> Result<bool, LockError> {
        Ok(t.is_free("k").await)
    }
    let inner = Client::connect("memory://").await.unwrap();
    assert_eq!(inner.scope(seen_by(&inner)).await.unwrap(), 1);
    assert_eq!(inner.scope(seen_by(&t.rival)).await.unwrap(), 0);
    assert_eq!(seen_by(&t.rival).await.unwrap(), 1);
    assert!(!inner.scope(named(&t)).await.unwrap());
}

#[apply(every_store!)]
async fn current_is_the_innermost_lock_around_a_body(t: Fixture) {
    async fn current_key() -> Option<String> {
        tokio::task::yield_now().await;
        current().map(|held| held.key().to_owned())
    }
    let _guard = t.client.lock("guard").acquire().await.unwrap();
    assert_eq!(current_key().await, None);
    let outer = t.client.lock("outer").run(async |_| {
        let inner = |key| t.client.lock(key).run(|_| current_key());
        let (a, b) = tokio::try_join!(inner("a"), inner("b")).unwrap();
        assert_eq!(as_stranger(current_key()).await, None);
        [a, b, current_key().await].map(Option::unwrap)
    });
    assert_eq!(outer.await.unwrap(), ["a", "b", "outer"]);
    assert_eq!(current_key().await, None);
}

#[tokio::test]
async fn bad_settings_are_invalid() {
    let memory = || Config::new("memory://");
    for (config, about) in [
        (memory().timeout(Duration::ZERO), "timeout"),
        (memory().timeout(Duration::MAX), "timeout"),
        (memory().cancel_grace(Duration::MAX), "cancel_grace"),
        (memory().lease(Duration::ZERO), "lease"),
    ] {
        assert_invalid(Client::connect(config).await, about);
    }
}
