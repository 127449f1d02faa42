//! What the harness (`bench`) and the processes that it starts have in common.

pub mod board;
pub mod contender;
pub mod protocol;

/// The count of commands that a server has run, those inside scripts included.
pub const COMMANDS_RUN: &str = "total_commands_processed";
