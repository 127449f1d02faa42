//! The generated code needs no prelude, and its names do not meet the user's.

#![no_implicit_prelude]
#![deny(warnings)]
#![forbid(unsafe_code)]
#![allow(dead_code)]

use ::lock_runtime::{LockError, distributed_lock};

mod core {}
mod std {}
mod lock_runtime {}
struct Result;
struct Duration;
struct Ok;
struct Err;
struct Some;
struct None;

#[distributed_lock(
    keys = ["{__lock}", __entered],
    wait = "1s",
    lease_ms = __lock,
    permits = __entered,
    on_lost = "finish",
    on_busy = __value,
    on_error = |_: LockError| __error
)]
async fn clashing(__lock: u64, __entered: u8, __error: u8, __value: u8, __body: u8, _: u8) -> u8 {
    __entered + __error + __value + __body
}

#[distributed_lock(key = "k")]
async fn defaults() -> ::core::result::Result<(), LockError> {
    ::core::result::Result::Ok(())
}

fn main() {}
