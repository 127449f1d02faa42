//! Times that cannot be read, or are out of range.

use lock_runtime::{LockError, distributed_lock};

#[distributed_lock(key = "k", wait = "5")]
async fn no_unit() -> Result<(), LockError> {
    Ok(())
}

#[distributed_lock(key = "k", wait = 5)]
async fn number() -> Result<(), LockError> {
    Ok(())
}

#[distributed_lock(key = "k", wait_ms = "2s")]
async fn unit_in_millis() -> Result<(), LockError> {
    Ok(())
}

#[distributed_lock(key = "k", wait = "5 sek")]
async fn unknown_unit() -> Result<(), LockError> {
    Ok(())
}

#[distributed_lock(key = "k", lease = "PT5S")]
async fn iso() -> Result<(), LockError> {
    Ok(())
}

#[distributed_lock(key = "k", wait = "a while")]
async fn words() -> Result<(), LockError> {
    Ok(())
}

#[distributed_lock(key = "k", wait = "99999999999999999999d")]
async fn overflow() -> Result<(), LockError> {
    Ok(())
}

#[distributed_lock(key = "k", wait_ms = -1)]
async fn negative_wait() -> Result<(), LockError> {
    Ok(())
}

#[distributed_lock(key = "k", lease_ms = -1)]
async fn negative_lease() -> Result<(), LockError> {
    Ok(())
}

#[distributed_lock(key = "k", lease = "0s")]
async fn zero_lease() -> Result<(), LockError> {
    Ok(())
}

#[distributed_lock(key = "k", lease_ms = 0)]
async fn zero_lease_ms() -> Result<(), LockError> {
    Ok(())
}

#[distributed_lock(key = "k", lease = "forever")]
async fn endless_lease() -> Result<(), LockError> {
    Ok(())
}

#[distributed_lock(key = "k", lease = "4000d")]
async fn long_lease() -> Result<(), LockError> {
    Ok(())
}

#[distributed_lock(key = "k", hold_at_least = "forever")]
async fn endless_hold() -> Result<(), LockError> {
    Ok(())
}

fn main() {}
