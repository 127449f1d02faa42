//! The public types, and the calls that they make into the engine.

mod admin;
mod all;
mod ambient;
mod baton;
mod claim;
mod client;
mod config;
mod entry;
mod first;
mod guard;
mod held;
mod in_order;
mod leases;
mod limits;
mod lock;
mod run;
mod tangles;
mod telemetry;
mod ticket;
mod twins;

pub use admin::{Holder, LockInfo};
pub use ambient::{current, global, init, lock, lock_all};
pub use client::Client;
pub use config::Config;
pub use entry::{Entered, enter};
pub use guard::Guard;
pub use held::Held;
pub use lock::{Lock, OnLost};
pub use ticket::Ticket;
