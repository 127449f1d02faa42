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
    pub(crate) role: Role,
}

/// What a grant means to a call.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Role {
    /// It may run at once.
    Runner,
    /// It wants several keys, and has them to itself only once it has stepped up.
    Gatherer,
    /// It is its process's turn to gather. Nothing runs under the key.
    Baton,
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

    /// Whether a call on these terms needs no entry of its own in the store.
    fn is_sociable(&self) -> bool {
        self.floor == Millis::ZERO && self.custody != Custody::Guard
    }

    /// Whether calls on these terms can run in one seat together.
    pub(super) fn pools(&self) -> bool {
        self.mode == Mode::Shared && self.is_sociable()
    }

    pub(super) fn sits_with(&self, other: &Self) -> bool {
        self.pools() && other.pools() || self.role == other.role && self.role != Role::Runner
    }

    /// These terms for a call that gathers several keys, if its kind can.
    pub(crate) fn gathering(self) -> Self {
        let role = if self.mode == Mode::Exclusive && self.is_sociable() {
            Role::Gatherer
        } else {
            Role::Runner
        };
        Self { role, ..self }
    }
}
