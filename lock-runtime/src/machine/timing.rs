//! Every interval that the machine goes by.

use std::time::Duration;

use crate::time::Millis;

const fn ms(millis: u64) -> Duration {
    Duration::from_millis(millis)
}

/// A seat passes to the next call only under a confirmation sent this recently.
pub(super) const TRUST: Duration = ms(50);

/// The shortest gap between confirmations on a busy seat.
pub(super) const CONFIRM_PACE: Duration = ms(5);

/// A body starts on a grant message only if the grant lasts this long, so that its claim can land.
pub(super) const CLAIM_ROOM: Duration = ms(400);

/// Bodies that end this soon after a grant message spare the store a claim. It never exceeds a round trip.
pub(super) const CLAIM_DELAY: Duration = ms(1);

/// How often a waiter asks again, which also keeps its place in the queue.
pub(super) const POLL: Duration = ms(250);

/// The same while no messages can be heard.
pub(super) const DEAF_POLL: Duration = ms(20);

/// A refusal this close to the end of a wait makes it `Busy` without asking again.
pub(super) const FRESH_REFUSAL: Duration = ms(20);

/// A granted call that has not woken yet may still be cancelled, so until then it makes no one `Busy`.
pub(super) const TAKE_UP: Duration = ms(50);

/// Keys taken this long before the body starts are confirmed, and their leases started again.
pub(crate) const STAGGER: Duration = ms(50);

/// How often a call that has all its keys, and is held up by other local calls, asks whether to stay.
pub(crate) const SPELL: Duration = ms(50);

/// How long later calls may pass such a call. Strict order would leave more keys idle.
pub(super) const PASSING: Duration = ms(100);

/// A hold this old listens for a forced release.
pub(super) const LONG_HOLD: Duration = ms(100);

/// The longest pause between retries that a call is waiting for.
pub(super) const URGENT_RETRY: Duration = ms(100);

/// The longest pause between any retries.
pub(super) const IDLE_RETRY: Duration = ms(500);

/// The longest that all waiters' turns take together, which is well inside the default wait.
const ROUND: Duration = ms(200);

/// How long a process goes on seating calls while others wait. Passing a key on idles it for a round
/// trip, so a turn lasts several.
pub(super) fn turn(round_trip: Duration) -> Duration {
    (round_trip * 11).max(ms(3))
}

pub(super) fn longest_turn(rivals: u32) -> Duration {
    ROUND.checked_div(rivals).unwrap_or(Duration::MAX)
}

/// What a call has `waited` for earlier keys counts in the next one's queue, or it would keep them idle
/// through a round for each key. The bound keeps such calls from starving the rest.
pub(super) fn head_start(waited: Duration) -> Millis {
    Millis(waited.min(ROUND).as_millis() as u64)
}

/// How long a process leaves a key to Redisson's waiters.
pub(super) fn stand_back(round_trip: Duration) -> Duration {
    ms(20) + round_trip * 2
}

/// How long before a lease ends its body is stopped: time to wake and drop it, plus clock drift.
pub(super) fn margin(lease: Duration) -> Duration {
    (lease / 20).min(ms(5)) + lease / 1000
}

/// The first retry is immediate, as a stale connection is the usual cause.
pub(crate) fn backoff(failures: u8) -> Duration {
    match failures {
        0 | 1 => Duration::ZERO,
        _ => ms(1 << failures.min(10)),
    }
}
