//! Where locks live. A store runs [`protocol`](crate::protocol) requests and knows nothing of calls.

pub(crate) mod memory;
pub(crate) mod redis;
