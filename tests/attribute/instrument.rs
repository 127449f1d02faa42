//! `#[tracing::instrument]` works on either side of the attribute.

use async_trait::async_trait;
use lock_runtime::distributed_lock;
use tracing::{Span, instrument};
use tracing_subscriber::registry::{LookupSpan, Registry};

use crate::support::{Outcome, assert_send, locked, scoped};

struct NotDebug;

/// This module's span around the body, with the names of its fields, and the locked keys.
async fn surroundings() -> Outcome<String> {
    let span = Span::current().with_subscriber(|(id, subscriber)| {
        let current = subscriber.downcast_ref::<Registry>()?.span(id)?;
        let mut spans = current.scope().map(|span| span.metadata());
        spans.find(|span| span.target() == module_path!())
    });
    let span = span.flatten().unwrap();
    Ok(format!(
        "{}{} {}",
        span.name(),
        span.fields(),
        locked().await
    ))
}

#[instrument(err)]
#[distributed_lock(key = "{id}")]
async fn above(id: String, _: NotDebug) -> Outcome<String> {
    surroundings().await
}

#[distributed_lock(key = "{id}")]
#[instrument(err)]
async fn below(id: String, _: NotDebug) -> Outcome<String> {
    surroundings().await
}

#[distributed_lock(key = "{id}")]
#[tracing::instrument(skip(secret))]
async fn partial((id, secret, _): (u8, u8, NotDebug)) -> Outcome<String> {
    assert_eq!(secret, 0);
    surroundings().await
}

#[async_trait]
trait Service {
    async fn above(&self, id: String) -> Outcome<String>;
    async fn below(&self, id: String) -> Outcome<String>;
}

#[async_trait]
impl Service for u8 {
    #[instrument(skip(self))]
    #[distributed_lock(key = "{self}:{id}")]
    async fn above(&self, id: String) -> Outcome<String> {
        surroundings().await
    }

    #[distributed_lock(key = "{self}:{id}")]
    #[instrument(skip(self))]
    async fn below(&self, id: String) -> Outcome<String> {
        surroundings().await
    }
}

#[tokio::test]
async fn the_body_runs_in_the_span_and_under_the_lock() {
    let _subscriber = tracing::subscriber::set_default(Registry::default());
    scoped(async {
        assert_eq!(
            assert_send(above("a".into(), NotDebug)).await.unwrap(),
            "above{id} a"
        );
        assert_eq!(
            assert_send(below("a".into(), NotDebug)).await.unwrap(),
            "below{id} a"
        );
        assert_eq!(partial((1, 0, NotDebug)).await.unwrap(), "partial{id} 1");
        assert_eq!(7.above("a".into()).await.unwrap(), "above{id} 7:a");
        assert_eq!(7.below("a".into()).await.unwrap(), "below{id} 7:a");
    })
    .await;
}
