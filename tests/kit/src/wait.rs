//! Waiting for a state that nothing announces.

use std::time::{Duration, Instant};

/// How long the kit waits for anything. Only a failing test takes this long, even on a loaded machine.
pub const PATIENCE: Duration = Duration::from_secs(60);

const POLL_PERIOD: Duration = Duration::from_millis(5);

/// That many milliseconds.
pub const fn ms(millis: u64) -> Duration {
    Duration::from_millis(millis)
}

/// What a check returns: `true` or `Some(value)` ends the wait.
pub trait Outcome {
    /// What the wait then returns.
    type Value;

    /// The value, if the wait is over.
    fn reached(self) -> Option<Self::Value>;
}

impl Outcome for bool {
    type Value = ();

    fn reached(self) -> Option<()> {
        self.then_some(())
    }
}

impl<T> Outcome for Option<T> {
    type Value = T;

    fn reached(self) -> Self {
        self
    }
}

/// Repeats `check` until it gives `true` or `Some`, and panics with `what` after [`PATIENCE`].
///
/// ```
/// # async fn example(server: lock_testkit::Server) {
/// lock_testkit::eventually("the lock is gone", async || server.keys("LOCK:*").is_empty()).await;
/// # }
/// ```
pub async fn eventually<O: Outcome>(what: &str, mut check: impl AsyncFnMut() -> O) -> O::Value {
    let start = Instant::now();
    loop {
        if let Some(value) = check().await.reached() {
            return value;
        }
        assert_patient(start, what);
        tokio::time::sleep(POLL_PERIOD).await;
    }
}

/// [`eventually`], for code that may block.
#[track_caller]
pub fn eventually_blocking<O: Outcome>(what: &str, mut check: impl FnMut() -> O) -> O::Value {
    let start = Instant::now();
    loop {
        if let Some(value) = check().reached() {
            return value;
        }
        assert_patient(start, what);
        std::thread::sleep(POLL_PERIOD);
    }
}

#[track_caller]
fn assert_patient(start: Instant, what: &str) {
    assert!(start.elapsed() < PATIENCE, "gave up waiting until {what}");
}
