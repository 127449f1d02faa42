//! Lints on the user's own code still fire.

#![deny(unused_variables, unused_mut)]

use lock_runtime::{LockError, distributed_lock};

#[distributed_lock(key = "{used}")]
async fn unused_argument(used: u8, unused: u8) -> Result<(), LockError> {
    Ok(())
}

#[distributed_lock(key = "k")]
async fn needless_mut(mut id: u8) -> Result<u8, LockError> {
    Ok(id)
}

fn main() {}
