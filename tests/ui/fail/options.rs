//! Options that are unknown, repeated, malformed or at odds.

use lock_runtime::{LockError, distributed_lock};

#[distributed_lock]
async fn no_key() -> Result<(), LockError> {
    Ok(())
}

#[distributed_lock("stock")]
async fn unnamed() -> Result<(), LockError> {
    Ok(())
}

#[distributed_lock(key = "k", wiat_ms = 5)]
async fn misspelt() -> Result<(), LockError> {
    Ok(())
}

#[distributed_lock(key = "k", leaseTime = 5)]
async fn from_java() -> Result<(), LockError> {
    Ok(())
}

#[distributed_lock(key = "k", fair)]
async fn unknown() -> Result<(), LockError> {
    Ok(())
}

#[distributed_lock(key = "k", wait_ms = 1, wait_ms = 2)]
async fn twice() -> Result<(), LockError> {
    Ok(())
}

#[distributed_lock(key = "k", permits)]
async fn no_value() -> Result<(), LockError> {
    Ok(())
}

#[distributed_lock(key = "k", renew = true)]
async fn flag_with_value() -> Result<(), LockError> {
    Ok(())
}

#[distributed_lock(key = "k" renew)]
async fn no_comma() -> Result<(), LockError> {
    Ok(())
}

#[distributed_lock(key = "k", keys = ["a"])]
async fn key_and_keys() -> Result<(), LockError> {
    Ok(())
}

#[distributed_lock(key = "k", wait_ms = 5, wait = "2s")]
async fn two_waits() -> Result<(), LockError> {
    Ok(())
}

#[distributed_lock(key = "k", lease = "2s", lease_ms = 5)]
async fn two_leases() -> Result<(), LockError> {
    Ok(())
}

#[distributed_lock(key = "k", shared, permits = 2)]
async fn shared_and_permits() -> Result<(), LockError> {
    Ok(())
}

#[distributed_lock(key = "k", permits = 0)]
async fn no_permits() -> Result<(), LockError> {
    Ok(())
}

#[distributed_lock(key = "k", permits = 5_000_000_000)]
async fn too_many_permits() -> Result<(), LockError> {
    Ok(())
}

#[distributed_lock(key = "k", wait = "forever", on_busy = Ok(()))]
async fn never_busy() -> Result<(), LockError> {
    Ok(())
}

#[distributed_lock(key = "k", on_lost = "ignore")]
async fn on_lost() -> Result<(), LockError> {
    Ok(())
}

#[distributed_lock(key = "k", on_error = 0)]
async fn on_error_value() -> Result<(), LockError> {
    Ok(())
}

#[distributed_lock(key = "k", client = "redis://localhost")]
async fn client_url() -> Result<(), LockError> {
    Ok(())
}

#[distributed_lock(key = "k", crate = 1)]
async fn crate_value() -> Result<(), LockError> {
    Ok(())
}

fn main() {}
