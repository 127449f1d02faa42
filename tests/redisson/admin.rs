//! An operator sees and frees Redisson's locks.

use std::time::Duration;

use crate::stage::Stage;
use crate::waking::WAIT;
use crate::{keys, on_each_layout};

on_each_layout!(
    inspect_and_list_show_redissons_holders,
    force_release_wakes_redisson,
    force_release_takes_redissons_lock,
);

async fn inspect_and_list_show_redissons_holders(Stage { java, client, .. }: &Stage) {
    let mut keys = Vec::from_iter(keys("seen", 9));
    keys.sort();
    for key in &keys {
        assert!(java.try_lock(key));
    }
    // Taken twice, it still has one holder.
    assert!(java.try_lock(&keys[0]));

    let listed = client.list().await.unwrap();
    assert_eq!(
        Vec::from_iter(listed.iter().map(|lock| lock.key.clone())),
        keys
    );
    let inspected = client.inspect(&keys[0]).await.unwrap().expect("it is held");
    for lock in listed.iter().chain([&inspected]) {
        let [holder] = &lock.holders[..] else {
            panic!("{lock:?}")
        };
        assert_eq!(holder.id, java.holder_id);
        assert_eq!(
            (&holder.host, holder.pid, holder.shared),
            (&None, None, false)
        );
        let about_an_hour = Duration::from_secs(3500)..=Duration::from_secs(3600);
        assert!(about_an_hour.contains(&lock.time_left.unwrap()), "{lock:?}");
    }

    for key in keys.iter().chain([&keys[0]]) {
        assert!(java.unlock(key));
    }
    assert_eq!(client.inspect(&keys[0]).await.unwrap(), None);
}

async fn force_release_wakes_redisson(stage @ Stage { java, client, .. }: &Stage) {
    let guard = client.lock("forced").acquire().await.unwrap();
    java.begin_lock("forced", WAIT);
    stage.wait_for_listener("forced").await;

    assert!(client.force_release("forced").await.unwrap());
    assert_eq!(java.answer(), "held");
    guard.lost().await;
    assert!(java.unlock("forced"));
}

async fn force_release_takes_redissons_lock(stage @ Stage { java, client, .. }: &Stage) {
    assert!(java.try_lock("taken"));
    java.begin_lock_as_rival("taken", WAIT);
    stage.wait_for_listener("taken").await;

    assert!(client.force_release("taken").await.unwrap());
    assert_eq!(java.answer(), "held");
    assert!(!java.unlock("taken"), "its first holder has lost it");
    assert!(client.force_release("taken").await.unwrap());
    assert!(!client.force_release("taken").await.unwrap());
}
