//! Assertions on errors and times.

use std::fmt::Debug;

use super::*;

/// How late a loaded machine may make anything.
pub const SLACK: Duration = ms(1000);

/// Returns how long the call says that it waited.
#[track_caller]
pub fn assert_busy(result: Result<impl Debug, LockError>, expected: &str) -> Duration {
    match result {
        Err(LockError::Busy { key, waited }) if key == expected => waited,
        other => panic!("expected {expected:?} to be busy, got {other:?}"),
    }
}

/// Lost before its work was done.
#[track_caller]
pub fn assert_lost(result: Result<impl Debug, LockError>, expected: &str) {
    let lost = matches!(&result, Err(LockError::Lost { key, completed: false }) if key == expected);
    assert!(lost, "expected {expected:?} to be lost, got {result:?}");
}

#[track_caller]
pub fn assert_lost_when_done(result: Result<impl Debug, LockError>, expected: &str) {
    let lost = matches!(&result, Err(LockError::Lost { key, completed: true }) if key == expected);
    assert!(lost, "expected {expected:?} lost when done, got {result:?}");
}

#[track_caller]
pub fn assert_invalid(result: Result<impl Debug, LockError>, about: &str) {
    let invalid = matches!(&result, Err(LockError::Invalid { reason }) if reason.contains(about));
    assert!(invalid, "expected Invalid about {about:?}, got {result:?}");
}

/// No sooner than `promised`, but for a store that counts whole milliseconds, and not much later.
#[track_caller]
pub fn assert_took(took: Duration, promised: Duration) {
    let allowed = promised.saturating_sub(ms(2))..promised + SLACK;
    assert!(allowed.contains(&took), "took {took:?}, not {promised:?}");
}

/// What is left of a `lease` that has just begun.
#[track_caller]
pub fn assert_fresh(left: Duration, lease: Duration) {
    let allowed = lease - SLACK * 3..=lease + ms(2);
    assert!(allowed.contains(&left), "{left:?} left of {lease:?}");
}
