//! Compiles and runs every Rust sample in the README and the manual.

#![cfg(doctest)]

#[doc = include_str!("../README.md")]
mod readme {}
#[doc = include_str!("../docs/architecture.md")]
mod architecture {}
#[doc = include_str!("../docs/attribute.md")]
mod attribute {}
#[doc = include_str!("../docs/guarantees.md")]
mod guarantees {}
#[doc = include_str!("../docs/operations.md")]
mod operations {}
#[doc = include_str!("../docs/performance.md")]
mod performance {}
#[doc = include_str!("../docs/recipes.md")]
mod recipes {}
#[doc = include_str!("../docs/runtime.md")]
mod runtime {}
#[doc = include_str!("../docs/servers.md")]
mod servers {}
#[doc = include_str!("../docs/spring.md")]
mod spring {}
