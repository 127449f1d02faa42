//! Mistakes that the compiler finds in the generated code are shown at the user's token.

use lock_runtime::{LockError, distributed_lock};

struct Order {
    id: u32,
}

#[distributed_lock(key = "{PREFIX}:1")]
async fn no_constant(order: &Order) -> Result<u32, LockError> {
    Ok(order.id)
}

#[distributed_lock(key = "{order.number}")]
async fn no_field(order: &Order) -> Result<u32, LockError> {
    Ok(order.id)
}

#[distributed_lock(key = "{order}")]
async fn not_display(order: &Order) -> Result<u32, LockError> {
    Ok(order.id)
}

#[distributed_lock(keys = order.id)]
async fn not_iterable(order: &Order) -> Result<u32, LockError> {
    Ok(order.id)
}

#[distributed_lock(key = "k", wait = order.id)]
async fn wait_type(order: &Order) -> Result<u32, LockError> {
    Ok(order.id)
}

#[distributed_lock(key = "k", lease_ms = order.id)]
async fn lease_type(order: &Order) -> Result<u32, LockError> {
    Ok(order.id)
}

#[distributed_lock(key = "k", permits = order)]
async fn permits_type(order: &Order) -> Result<u32, LockError> {
    Ok(order.id)
}

#[distributed_lock(key = "k", client = order.id)]
async fn client_type(order: &Order) -> Result<u32, LockError> {
    Ok(order.id)
}

#[distributed_lock(key = "k", on_busy = false)]
async fn on_busy_type(order: &Order) -> Result<u32, LockError> {
    Ok(order.id)
}

#[distributed_lock(key = "k", on_error = |_| false)]
async fn on_error_type(order: &Order) -> Result<u32, LockError> {
    Ok(order.id)
}

#[distributed_lock(key = "k", crate = missing)]
async fn no_crate(order: &Order) -> Result<u32, LockError> {
    Ok(order.id)
}

#[distributed_lock(key = "k")]
async fn body_type() -> Result<u32, LockError> {
    7
}

fn main() {}
