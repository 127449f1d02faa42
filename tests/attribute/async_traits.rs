//! Functions that only build a future: the lock covers running it.

use std::pin::Pin;

use async_trait::async_trait;
use lock_runtime::distributed_lock;

use crate::support::{Outcome, locked, occupy, scoped};

#[async_trait]
trait Store: Send + Sync {
    async fn by_ref(&self, pair: (u8, String), name: &str) -> Outcome<String>;
    async fn by_mut(&mut self, name: String);
    async fn by_box(self: Box<Self>, suffix: String) -> Outcome<String>;

    #[distributed_lock(key = "default:{id}")]
    async fn provided(&self, id: u8) -> Outcome<String> {
        Ok(locked().await)
    }
}

struct Shop {
    log: String,
}

#[async_trait]
impl Store for Shop {
    #[distributed_lock(key = "{self.log}:{id}:{name}")]
    async fn by_ref(&self, (id, _): (u8, String), name: &str) -> Outcome<String> {
        tokio::task::yield_now().await;
        Ok(locked().await)
    }

    #[distributed_lock(key = "k", wait_ms = 0, on_error = |_| self.log = format!("{name} failed"))]
    async fn by_mut(&mut self, name: String) {
        self.log = format!("{name} had {}", locked().await);
    }

    #[distributed_lock(key = "k", wait_ms = 0, on_busy = Ok(self.log))]
    async fn by_box(mut self: Box<Self>, mut suffix: String) -> Outcome<String> {
        suffix += &locked().await;
        self.log += &suffix;
        Ok(self.log)
    }
}

fn store() -> Box<dyn Store> {
    Box::new(Shop { log: "shop".into() })
}

#[tokio::test]
async fn the_lock_is_taken_when_the_future_runs() {
    scoped(async {
        let store = store();
        let call = store.by_ref((1, String::new()), "x");
        assert_eq!(locked().await, "");
        assert_eq!(call.await.unwrap(), "shop:1:x");
        assert_eq!(store.provided(2).await.unwrap(), "default:2");
    })
    .await;
}

#[tokio::test]
async fn options_use_self_and_the_arguments() {
    scoped(async {
        let (mut free, mut busy) = (store(), store());
        free.by_mut("a".into()).await;
        assert_eq!(free.by_box(" and ".into()).await.unwrap(), "a had k and k");
        let _holder = occupy("k").await;
        busy.by_mut("b".into()).await;
        assert_eq!(busy.by_box(String::new()).await.unwrap(), "b failed");
    })
    .await;
}

#[tokio::test]
async fn futures_built_by_hand() {
    type Boxed<'a, T> = Pin<Box<dyn Future<Output = T> + Send + 'a>>;

    #[distributed_lock(key = "{name}")]
    fn boxed(name: &str) -> Boxed<'_, Outcome<String>> {
        Box::pin(async move { Ok(locked().await) })
    }
    #[distributed_lock(key = "{id}")]
    #[expect(clippy::manual_async_fn)]
    fn opaque(id: u8) -> impl Future<Output = Outcome<String>> + Send + 'static {
        async move { Ok(locked().await) }
    }
    scoped(async {
        assert_eq!(boxed("a").await.unwrap(), "a");
        assert_eq!(opaque(1).await.unwrap(), "1");
    })
    .await;
}
