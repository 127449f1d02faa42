//! The public API, with each test written once and run on every store.
//!
//! A test's name ends in its store, so `cargo test --all-features --test contract ::cluster` runs one.
//! The others are `::memory`, `::single`, `::sentinel` and `::tls`.

mod basics;
mod cancellation;
mod loss;
mod support;
mod waiting;
