//! What the examples share: a Redis to run on, copies of themselves as workers, and a toy database.

#![allow(dead_code, reason = "each example uses a part of it")]

pub mod backend;
pub mod stock;
pub mod workers;
