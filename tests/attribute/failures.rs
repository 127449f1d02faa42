//! What a function returns when it cannot have the lock, or loses it.

use std::error::Error;
use std::future::pending;

use lock_runtime::{LockError, distributed_lock};

use crate::support::{Outcome, assert_send, locked, occupy, scoped};

#[derive(Debug)]
enum ShopError {
    Lock(LockError),
    SoldOut,
}

impl From<LockError> for ShopError {
    fn from(error: LockError) -> Self {
        Self::Lock(error)
    }
}

#[tokio::test]
async fn the_error_is_converted_through_any_alias() {
    type Sale = Result<u8, ShopError>;

    #[distributed_lock(key = "k", wait_ms = 0)]
    async fn sell(stock: u8) -> Sale {
        let left = stock.checked_sub(1).ok_or(ShopError::SoldOut)?;
        Ok(left)
    }
    #[distributed_lock(key = "k", wait_ms = 0)]
    async fn parse(text: &str) -> Result<u8, Box<dyn Error + Send + Sync>> {
        Ok(text.parse()?)
    }
    scoped(async {
        assert!(matches!(sell(0).await, Err(ShopError::SoldOut)));
        assert!(assert_send(parse("x")).await.is_err());
        assert_eq!(locked().await, "");
        let _holder = occupy("k").await;
        assert!(matches!(
            sell(1).await,
            Err(ShopError::Lock(LockError::Busy { .. }))
        ));
        assert!(parse("1").await.unwrap_err().is::<LockError>());
    })
    .await;
}

#[tokio::test]
async fn without_a_client_the_body_does_not_run() {
    #[distributed_lock(key = "k")]
    async fn early() -> Outcome {
        unreachable!()
    }
    assert!(matches!(early().await, Err(LockError::NotInitialized)));
}

#[tokio::test]
async fn on_busy_can_give_back_what_the_body_would_consume() {
    #[distributed_lock(key = "k", wait_ms = 0, on_busy = Ok(Err(job)))]
    async fn submit(job: String) -> Outcome<Result<Vec<u8>, String>> {
        Ok(Ok(job.into_bytes()))
    }
    #[distributed_lock(key = "{job}", wait_ms = 0, on_busy = Ok(job))]
    async fn submit_first((job, _): (String, String)) -> Outcome<String> {
        Ok(job + " ran")
    }
    scoped(async {
        assert_eq!(submit("a".into()).await.unwrap(), Ok(b"a".into()));
        assert_eq!(
            submit_first(("k".into(), "b".into())).await.unwrap(),
            "k ran"
        );
        let _holder = occupy("k").await;
        assert_eq!(submit("a".into()).await.unwrap(), Err("a".into()));
        assert_eq!(submit_first(("k".into(), "b".into())).await.unwrap(), "k");
    })
    .await;
}

#[tokio::test(start_paused = true)]
async fn on_busy_wins_for_busy_and_on_error_gets_the_rest() {
    #[distributed_lock(key = key, lease = "1s", on_busy = "busy", on_error = describe)]
    async fn attempt(key: &str) -> &'static str {
        pending().await
    }
    #[expect(clippy::needless_pass_by_value)]
    fn describe(error: LockError) -> &'static str {
        match error {
            LockError::Lost { .. } => "lost",
            LockError::Invalid { .. } => "invalid",
            _ => "other",
        }
    }
    scoped(async {
        let _holder = occupy("taken").await;
        assert_eq!(attempt("taken").await, "busy");
        assert_eq!(attempt("").await, "invalid");
        assert_eq!(attempt("free").await, "lost");
    })
    .await;
}

#[tokio::test]
async fn neither_is_evaluated_when_all_goes_well() {
    fn handler() -> fn(LockError) -> String {
        unreachable!()
    }
    #[distributed_lock(key = "k", on_busy = unreachable!(), on_error = handler())]
    async fn smooth() -> String {
        locked().await
    }
    scoped(async { assert_eq!(smooth().await, "k") }).await;
}

#[tokio::test(start_paused = true)]
async fn on_error_uses_arguments_that_the_body_only_borrows() {
    #[distributed_lock(key = "k", lease = "1s", on_error = |_| log.push(format!("{name} failed")))]
    async fn stall(log: &mut Vec<String>, name: String) {
        log.push(format!("{name} began"));
        pending::<()>().await;
    }
    scoped(async {
        let mut log = Vec::new();
        assert_send(stall(&mut log, "a".into())).await;
        assert_eq!(log, ["a began", "a failed"]);
    })
    .await;
}

#[tokio::test]
async fn a_busy_error_from_the_body_is_not_on_busy() {
    #[distributed_lock(key = "inner", wait_ms = 0)]
    async fn inner() -> Outcome {
        Ok(())
    }
    #[distributed_lock(key = "outer", on_busy = Ok(()))]
    async fn outer() -> Outcome {
        inner().await
    }
    scoped(async {
        let _holder = occupy("inner").await;
        assert!(matches!(outer().await, Err(LockError::Busy { key, .. }) if key == "inner"));
    })
    .await;
}

#[tokio::test]
async fn a_function_that_returns_nothing_can_skip_its_work() {
    #[distributed_lock(key = "k", wait_ms = 0, on_busy = (), on_error = |error| panic!("{error}"))]
    async fn tick(ticks: &mut u8) {
        *ticks += 1;
    }
    scoped(async {
        let mut ticks = 0;
        tick(&mut ticks).await;
        let _holder = occupy("k").await;
        tick(&mut ticks).await;
        assert_eq!(ticks, 1);
    })
    .await;
}
