//! Locks between real processes, some of which are killed or paused.

mod crashes;
mod defaults;
mod exit;
mod fences;
mod holder;
mod several_holders;
mod support;
mod transfers;
#[cfg(target_os = "linux")]
mod wall_clock;
