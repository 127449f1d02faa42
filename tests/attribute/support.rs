//! A client for each test, and ways to see its locks from inside a body.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use lock_runtime::{Client, Config, Guard, LockError};

pub type Outcome<T = ()> = Result<T, LockError>;

tokio::task_local! {
    static CLIENT: Client;
}

pub async fn memory() -> Client {
    let config = Config::new("memory://").cancel_grace(Duration::ZERO);
    Client::connect(config).await.unwrap()
}

/// Runs `test` with a fresh client standing in for the global one.
pub async fn scoped(test: impl Future<Output = ()>) {
    let client = memory().await;
    CLIENT.scope(client.clone(), client.scope(test)).await;
}

pub fn client() -> Client {
    CLIENT.get()
}

/// The keys that are locked now, sorted and joined by spaces.
pub async fn locked() -> String {
    locked_on(&client()).await
}

pub async fn locked_on(client: &Client) -> String {
    let locks = client.list().await.unwrap();
    let mut keys: Vec<_> = locks.into_iter().map(|lock| lock.key).collect();
    keys.sort();
    keys.join(" ")
}

/// Holds `key` as a stranger to the calls beside it.
pub async fn occupy(key: &str) -> Guard {
    client().lock(key).acquire().await.unwrap()
}

pub fn assert_send<T: Send>(value: T) -> T {
    value
}

/// Records each drop of its witnesses.
#[derive(Clone, Default)]
pub struct Drops(Arc<Mutex<Vec<(&'static str, bool)>>>);

impl Drops {
    pub fn witness(&self, name: &'static str) -> Witness {
        Witness {
            name,
            drops: self.clone(),
            client: client(),
        }
    }

    /// The witnesses dropped so far, in order, while a lock was held or while none was.
    pub fn names(&self, under_lock: bool) -> Vec<&'static str> {
        let drops = self.0.lock().unwrap();
        let matching = drops.iter().filter(|(_, held)| *held == under_lock);
        matching.map(|(name, _)| *name).collect()
    }
}

/// Stands for a transaction or a guard: it matters whether the lock is still held when it drops.
pub struct Witness {
    pub name: &'static str,
    drops: Drops,
    client: Client,
}

impl Witness {
    pub fn sibling(&self, name: &'static str) -> Self {
        self.drops.witness(name)
    }
}

impl Drop for Witness {
    fn drop(&mut self) {
        let look = || {
            let runtime = tokio::runtime::Builder::new_current_thread()
                .enable_all()
                .build();
            runtime.unwrap().block_on(locked_on(&self.client))
        };
        let keys = std::thread::scope(|threads| threads.spawn(look).join().unwrap());
        self.drops
            .0
            .lock()
            .unwrap()
            .push((self.name, !keys.is_empty()));
    }
}
