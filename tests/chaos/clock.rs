//! One monotonic clock for every process of the machine.

use std::time::Duration;

use rustix::time::{ClockId, clock_gettime};

pub use lock_testkit::ms;

/// A reading of the clock.
pub type Time = Duration;

pub fn now() -> Time {
    let reading = clock_gettime(ClockId::Monotonic);
    reading.try_into().expect("the clock is not negative")
}

#[derive(Clone, Copy, Debug)]
pub struct Span {
    pub from: Time,
    pub to: Time,
}

impl Span {
    /// From the start of `work` to its end.
    pub fn of(work: impl FnOnce()) -> Self {
        let from = now();
        work();
        Self { from, to: now() }
    }

    pub fn meets(self, other: Self) -> bool {
        self.from <= other.to && other.from <= self.to
    }

    /// How much of it is left without `gaps`, which must be in order of their starts.
    pub fn length_without(self, gaps: impl Iterator<Item = Self>) -> Duration {
        let (mut length, mut reached) = (Duration::ZERO, self.from);
        for gap in gaps.filter(|gap| gap.meets(self)) {
            length += gap.from.saturating_sub(reached);
            reached = reached.max(gap.to);
        }
        length + self.to.saturating_sub(reached)
    }
}
