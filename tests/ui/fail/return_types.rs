//! Return types that cannot carry a `LockError`.

use lock_runtime::distributed_lock;

struct ShopError;

#[distributed_lock(key = "k")]
async fn nothing() {}

#[distributed_lock(key = "k", on_busy = None)]
async fn only_on_busy() -> Option<u32> {
    Some(1)
}

#[distributed_lock(key = "k")]
async fn no_conversion() -> Result<u32, ShopError> {
    Ok(1)
}

fn main() {}
