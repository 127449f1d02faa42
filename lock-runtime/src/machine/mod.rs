//! The lock logic, with no I/O and no clock of its own.
//!
//! Calls, outcomes, messages and the time go in. Requests, calls to wake and the next deadline come out.
//!
//! Calls for a key wait in one local [`queue`]. To serve them the [`key`] opens a [`seat`]: one token
//! in the store, which is [`asking`], then [`holding`], then [`leaving`]. A held seat passes from call
//! to call with no round trip until other processes have waited long enough. An exclusive lock needs
//! one seat, readers pool in one, and each permit takes its own.

mod asking;
mod bid;
mod call;
mod context;
mod holding;
mod key;
mod leaving;
mod line;
mod lull;
mod queue;
mod seat;
mod settle;
mod shelf;
mod table;
mod terms;
mod timing;

pub(crate) use bid::{Arrival, Bid, Entrance};
pub(crate) use call::{Call, Ending, Refusal, Status};
pub(crate) use context::{Effects, Settings};
pub(crate) use holding::{Amended, Amendment, Exit};
pub(crate) use table::Table;
pub(crate) use terms::{Custody, Role, Terms};
pub(crate) use timing::{SPELL, STAGGER, backoff};
