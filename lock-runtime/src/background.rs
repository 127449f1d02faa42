//! The one thread that outlives users' runtimes and runs while their threads are blocked.

use std::time::Duration;

use once_cell::sync::Lazy;
use tokio::runtime::{Builder, Handle};
use tokio::task::JoinHandle;
use tokio::time::Sleep;

static HANDLE: Lazy<Handle> = Lazy::new(|| {
    let runtime = Builder::new_current_thread().enable_all().build();
    let runtime = runtime.expect("the lock runtime could not create its Tokio runtime");
    let handle = runtime.handle().clone();
    std::thread::Builder::new()
        .name("lock-runtime".into())
        .spawn(move || runtime.block_on(std::future::pending::<()>()))
        .expect("the lock runtime could not start its thread");
    handle
});

pub(crate) fn handle() -> &'static Handle {
    &HANDLE
}

/// Sleeps on the real clock, whichever runtime awaits it.
pub(crate) fn sleep(span: Duration) -> Sleep {
    let _context = HANDLE.enter();
    tokio::time::sleep(span)
}

/// A background task that stops when this is dropped.
#[derive(Debug)]
pub(crate) struct Task<T = ()>(JoinHandle<T>);

impl<T: Send + 'static> Task<T> {
    pub(crate) fn spawn(future: impl Future<Output = T> + Send + 'static) -> Self {
        Self(HANDLE.spawn(future))
    }

    pub(crate) async fn join(mut self) -> T {
        let joined = (&mut self.0).await;
        joined.unwrap_or_else(|error| std::panic::resume_unwind(error.into_panic()))
    }
}

impl<T> Drop for Task<T> {
    fn drop(&mut self) {
        self.0.abort();
    }
}
