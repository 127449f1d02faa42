//! Each option reaches the lock. The clock is paused, so times are exact and cost nothing.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::time::Duration;

use lock_runtime::{Client, LockError, distributed_lock};
use tokio::time::{Instant, sleep};

use crate::support::{Outcome, assert_send, client, locked, locked_on, memory, occupy, scoped};

const SECOND: Duration = Duration::from_secs(1);

/// Calls a function that has these options and this body, with `n = 2`.
macro_rules! call {
    ([$($options:tt)*] $($n:ident)? => $output:ty $body:block) => {{
        #[distributed_lock(key = "k", $($options)*)]
        async fn annotated($($n: u32)?) -> Outcome<$output> $body
        assert_send(annotated($({ let $n = 2; $n })?))
    }};
}

/// To the nearest tenth of a second.
fn tenths(time: Duration) -> u128 {
    (time.as_millis() + 50) / 100
}

async fn tenths_left() -> Outcome<u128> {
    Ok(tenths(
        client().inspect("k").await?.unwrap().time_left.unwrap(),
    ))
}

async fn tenths_until_busy(call: impl Future<Output = Outcome>) -> u128 {
    let start = Instant::now();
    assert!(matches!(call.await, Err(LockError::Busy { key, .. }) if key == "k"));
    tenths(start.elapsed())
}

#[tokio::test(start_paused = true)]
async fn wait_bounds_the_wait() {
    macro_rules! waits {
        ($options:tt $($n:ident)?) => {
            tenths_until_busy(call!($options $($n)? => () { unreachable!() })).await
        };
    }
    scoped(async {
        let _holder = occupy("k").await;
        assert_eq!(waits!([]), 5);
        assert_eq!(waits!([wait_ms = 0]), 0);
        assert_eq!(waits!([wait_ms = 1_200]), 12);
        assert_eq!(waits!([wait_ms = u64::from(n) * 100] n), 2);
        assert_eq!(waits!([wait = "1m 1.5S"]), 615);
        assert_eq!(waits!([wait = SECOND * n] n), 20);
        assert_eq!(waits!([wait = async { SECOND }.await]), 10);
    })
    .await;
}

#[tokio::test(start_paused = true)]
async fn an_unbounded_wait_outlasts_the_holder() {
    scoped(async {
        let _holder = occupy("k").await;
        call!([wait = "forever"] => () { Ok(()) }).await.unwrap();
        let _holder = occupy("k").await;
        call!([wait_ms = u64::MAX] => () { Ok(()) }).await.unwrap();
    })
    .await;
}

#[tokio::test(start_paused = true)]
async fn lease_is_the_time_to_live() {
    macro_rules! lease {
        ($options:tt $($n:ident)?) => {
            call!($options $($n)? => u128 { tenths_left().await }).await
        };
    }
    scoped(async {
        assert_eq!(lease!([]).unwrap(), 36_000);
        assert_eq!(lease!([renew]).unwrap(), 300);
        assert_eq!(lease!([lease_ms = 1_500]).unwrap(), 15);
        assert_eq!(lease!([lease = "2d"]).unwrap(), 1_728_000);
        assert_eq!(lease!([lease = "10y"]).unwrap(), 3_155_760_000);
        assert_eq!(lease!([lease = SECOND * n] n).unwrap(), 20);
        let zero = lease!([lease_ms = u64::from(n) - 2] n);
        assert!(matches!(zero, Err(LockError::Invalid { .. })));
    })
    .await;
}

#[tokio::test(start_paused = true)]
async fn renew_and_on_lost_decide_the_fate_of_a_long_body() {
    macro_rules! overrun {
        ($($options:tt)*) => {
            call!([lease = "1s", $($options)*] => () {
                sleep(5 * SECOND).await;
                Ok(())
            })
            .await
        };
    }
    scoped(async {
        assert!(matches!(
            overrun!(),
            Err(LockError::Lost {
                completed: false,
                ..
            })
        ));
        assert!(matches!(
            overrun!(on_lost = "cancel"),
            Err(LockError::Lost {
                completed: false,
                ..
            })
        ));
        overrun!(on_lost = "finish").unwrap();
        overrun!(renew).unwrap();
    })
    .await;
}

#[tokio::test(start_paused = true)]
async fn on_lost_error_withholds_the_value_of_a_finished_body() {
    scoped(async {
        let lenient = call!([] => bool { client().force_release("k").await });
        assert!(lenient.await.unwrap());
        let strict = call!([on_lost = "error"] => bool { client().force_release("k").await });
        assert!(matches!(
            strict.await,
            Err(LockError::Lost {
                completed: true,
                ..
            })
        ));
    })
    .await;
}

#[tokio::test(start_paused = true)]
async fn hold_at_least_runs_work_once_in_a_while() {
    #[distributed_lock(key = "k", wait_ms = 0, hold_at_least = "5s", on_busy = Ok(false))]
    async fn ran() -> Outcome<bool> {
        Ok(true)
    }
    scoped(async {
        assert!(ran().await.unwrap());
        sleep(4 * SECOND).await;
        assert!(!ran().await.unwrap());
        sleep(2 * SECOND).await;
        assert!(ran().await.unwrap());
    })
    .await;
}

#[tokio::test(start_paused = true)]
async fn shared_and_permits_set_how_many_run_together() {
    macro_rules! most_of_four {
        ($($limit:ident: $type:ty = $value:expr;)? [$($options:tt)*]) => {{
            #[distributed_lock(key = "k", wait = "1m", $($options)*)]
            async fn visit(inside: &AtomicUsize, $($limit: $type)?) -> Outcome<usize> {
                let together = inside.fetch_add(1, SeqCst) + 1;
                sleep(SECOND).await;
                inside.fetch_sub(1, SeqCst);
                Ok(together)
            }
            let inside = AtomicUsize::new(0);
            let visit = || visit(&inside, $($value)?);
            let seen = tokio::try_join!(visit(), visit(), visit(), visit());
            seen.map(|seen| <[usize; 4]>::from(seen).into_iter().max().unwrap())
        }};
    }
    scoped(async {
        assert_eq!(most_of_four!([]).unwrap(), 1);
        assert_eq!(most_of_four!([shared]).unwrap(), 4);
        assert_eq!(most_of_four!([permits = 3]).unwrap(), 3);
        assert_eq!(most_of_four!([permits = 1 + 1]).unwrap(), 2);
        assert_eq!(most_of_four!(n: usize = 2; [permits = n]).unwrap(), 2);
        assert_eq!(most_of_four!(n: u64 = 1 << 32; [permits = n]).unwrap(), 4);
        let negative = most_of_four!(n: i32 = -1; [permits = n]);
        assert!(matches!(negative, Err(LockError::Invalid { .. })));
    })
    .await;
}

#[tokio::test]
async fn client_picks_the_client_however_it_is_held() {
    struct Shop {
        locks: Client,
    }
    impl Shop {
        #[distributed_lock(key = "k", client = self.locks)]
        async fn field(&self) -> Outcome<String> {
            Ok(locked_on(&self.locks).await + &locked().await)
        }
    }
    #[distributed_lock(key = "k", client = locks)]
    async fn borrowed(locks: &Client) -> Outcome<String> {
        Ok(locked_on(locks).await)
    }
    #[distributed_lock(key = "k", client = locks)]
    async fn counted(locks: Arc<Client>) -> Outcome<String> {
        Ok(locked_on(&locks).await)
    }
    #[distributed_lock(key = "k", client = shops[0].locks.clone())]
    async fn temporary(shops: &[Shop]) -> Outcome<String> {
        Ok(locked_on(&shops[0].locks).await)
    }
    scoped(async {
        let shop = Shop {
            locks: memory().await,
        };
        assert_eq!(shop.field().await.unwrap(), "k");
        assert_eq!(borrowed(&shop.locks).await.unwrap(), "k");
        assert_eq!(counted(shop.locks.clone().into()).await.unwrap(), "k");
        assert_eq!(temporary(&[shop]).await.unwrap(), "k");
    })
    .await;
}

#[tokio::test]
async fn crate_finds_a_re_exported_runtime() {
    scoped(async {
        let call =
            call!([crate = facade::locks, on_lost = "finish"] => String { Ok(locked().await) });
        assert_eq!(call.await.unwrap(), "k");
    })
    .await;
}

mod facade {
    pub use lock_runtime as locks;
}
