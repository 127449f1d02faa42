//! Why a call did not get, or did not keep, its lock.

use std::time::Duration;

use crate::protocol::Cause;

/// Why a call did not get, or did not keep, its lock. Keys are shown without the prefix.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum LockError {
    /// Someone else held the lock for the whole wait. The body did not run.
    #[error("lock {key:?} is busy after waiting {waited:.0?}")]
    Busy {
        /// The key that stayed taken, or the first of `lock_first`'s.
        key: String,
        /// How long the call waited.
        waited: Duration,
    },

    /// Redis could not be reached, stayed silent or refused.
    #[error("Redis is unavailable for locking: {source}")]
    Unavailable {
        /// What went wrong.
        source: Box<dyn std::error::Error + Send + Sync>,
    },

    /// The lock ended before its holder let go.
    #[error("lock {key:?} was lost {}", if *.completed { "before its finished work let go" } else { "before its work was done" })]
    Lost {
        /// The key that was lost.
        key: String,
        /// Whether the body ran to its end. One that did not may still have had effects.
        completed: bool,
    },

    /// There is no global client yet.
    #[error(
        "no lock client: call `lock_runtime::init(\"redis://localhost:6379\").await?` at start-up"
    )]
    NotInitialized,

    /// A bad key, duration, URL or ticket, or a second `init` with other settings.
    #[error("invalid lock request: {reason}")]
    Invalid {
        /// What is wrong with it.
        reason: String,
    },
}

impl LockError {
    pub(crate) fn invalid(reason: impl Into<String>) -> Self {
        Self::Invalid {
            reason: reason.into(),
        }
    }

    pub(crate) fn unavailable(cause: Cause) -> Self {
        Self::Unavailable {
            source: Box::new(cause),
        }
    }

    pub(crate) fn lost(key: &str, completed: bool) -> Self {
        Self::Lost {
            key: key.to_owned(),
            completed,
        }
    }
}
