//! Builds the examples and runs them as a user would, in real processes on real servers.

mod expiry_alarm;
mod inventory;
mod matching;
mod program;
mod shop;
