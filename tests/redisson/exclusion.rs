//! Each side keeps the other out.

use std::time::Duration;

use lock_runtime::{Client, Lock, LockError};

use crate::stage::Stage;
use crate::{keys, on_each_layout};

on_each_layout!(
    redisson_keeps_out_every_kind_of_lock,
    every_kind_of_lock_keeps_out_redisson,
    a_late_release_leaves_redissons_lock_alone,
);

fn every_kind(client: &Client, key: &str) -> [Lock; 5] {
    [
        client.lock(key),
        client.lock(key).shared(),
        client.lock(key).permits(2),
        client.lock_all([key, "another"]),
        client.lock_first([key]),
    ]
}

async fn redisson_keeps_out_every_kind_of_lock(Stage { java, client, .. }: &Stage) {
    for key in keys("theirs", 3) {
        assert!(java.try_lock(&key));
        for lock in every_kind(client, &key) {
            let refused = lock.wait(Duration::from_millis(30)).acquire().await;
            assert!(
                matches!(refused, Err(LockError::Busy { .. })),
                "{refused:?}"
            );
        }
        assert!(java.unlock(&key));
        client
            .lock(&key)
            .wait(Duration::ZERO)
            .run(|_| async {})
            .await
            .unwrap();
    }
}

async fn every_kind_of_lock_keeps_out_redisson(Stage { java, client, .. }: &Stage) {
    for key in keys("ours", 3) {
        for lock in every_kind(client, &key) {
            let guard = lock.wait(Duration::from_secs(10)).acquire().await.unwrap();
            // Its counter must not get in Redisson's way.
            guard.fence().await.unwrap();
            assert!(!java.try_lock(&key));
            assert!(!java.unlock(&key));
            guard.release().await.unwrap();
            assert!(java.try_lock(&key));
            assert!(java.unlock(&key));
        }
    }
}

async fn a_late_release_leaves_redissons_lock_alone(Stage { java, client, .. }: &Stage) {
    let guard = client.lock("late").acquire().await.unwrap();
    let ticket = guard.detach().await.unwrap();
    client
        .extend(&ticket, Duration::from_millis(1))
        .await
        .unwrap();
    java.begin_lock("late", Duration::from_secs(10));
    assert_eq!(java.answer(), "held");

    assert!(matches!(
        client.extend(&ticket, Duration::from_millis(1)).await,
        Err(LockError::Lost { .. })
    ));
    assert!(matches!(
        client.release(&ticket).await,
        Err(LockError::Lost { .. })
    ));
    assert!(java.unlock("late"));
}
