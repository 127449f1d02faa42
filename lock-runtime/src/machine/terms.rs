//! What a call asks for.

use crate::protocol::Mode;
use crate::time::Millis;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Terms {
    pub(crate) mode: Mode,
    pub(crate) lease: Millis,
    /// `hold_at_least`.
    pub(crate) floor: Millis,
    pub(crate) renew: bool,
    pub(crate) custody: Custody,
}

/// How much control the runtime has over the code that runs under the lock.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Custody {
    /// A body that is dropped on a loss, so it may start before its grant is claimed.
    Stoppable,
    /// A body that runs to its end whatever happens.
    Unstoppable,
    /// A bare guard. It may become a ticket, so it never shares its seat.
    Guard,
}

impl Terms {
    /// Whether the same request to the store would serve both.
    pub(super) fn asks_same(&self, other: &Self) -> bool {
        (self.mode, self.lease, self.floor) == (other.mode, other.lease, other.floor)
    }

    /// Whether calls on these terms can sit in one seat together.
    pub(super) fn pools(&self) -> bool {
        self.mode == Mode::Shared && self.floor == Millis::ZERO && self.custody != Custody::Guard
    }
}
