//! A lock that is held by a value and not around a body.

use std::future::poll_fn;
use std::ops::Deref;

use super::{Entered, Held, Ticket};
use crate::LockError;
use crate::engine::Origin;
use crate::machine::{Amendment, Exit, Status};
use crate::protocol::Token;

/// Holds a lock until it is released, detached or dropped. It derefs to [`Held`].
///
/// ```
/// # #[tokio::main] async fn main() -> Result<(), lock_runtime::LockError> {
/// # let client = lock_runtime::Client::connect("memory://").await?;
/// let guard = client.lock_first(["driver:7", "driver:9"]).acquire().await?;
/// assert_eq!(guard.key(), "driver:7");
/// let ticket = guard.detach().await?;
/// // Later, in any process:
/// client.release(&ticket).await?;
/// # Ok(()) }
/// ```
#[derive(Debug)]
#[must_use = "the lock is released when the guard is dropped"]
pub struct Guard(Entered);

impl Guard {
    pub(super) fn new(mut entered: Entered) -> Result<Self, LockError> {
        entered.held().check()?;
        entered.exit = Some(Exit::Finished);
        Ok(Self(entered))
    }

    /// Lets go, and waits until Redis has answered. Dropping the guard lets go in the background.
    ///
    /// # Errors
    ///
    /// `Lost` if the lock had ended already, and `Unavailable` if Redis does not answer in time,
    /// in which case the release is retried in the background.
    pub async fn release(mut self) -> Result<(), LockError> {
        self.0.let_go(Exit::Finished, Origin::Caller);
        let released = poll_fn(|cx| self.0.poll_released(cx)).await;
        match &released {
            Ok(()) => self.0.report.succeed(),
            Err(error) => self.0.log(error),
        }
        released
    }

    /// Leaves the lock held until its lease ends, past this guard and this process. Renewal stops.
    ///
    /// # Errors
    ///
    /// `Lost` if the lock has ended, `Unavailable` if Redis does not answer in time, and `Invalid`
    /// inside a body that holds the same key. After any error, and if cancelled, the guard is released.
    pub async fn detach(mut self) -> Result<Ticket, LockError> {
        if self.own_calls().count() < self.calls().count() {
            return Err(LockError::invalid(
                "a lock that the enclosing body holds cannot be detached",
            ));
        }
        self.amend(Amendment::default()).await?;
        let holds = self.calls().map(|call| match call.status() {
            Status::Held { token, .. } => Ok((
                call.key.to_string(),
                Token::Own(token).text(&self.engine().id).to_string(),
            )),
            _ => Err(LockError::lost(&call.key, false)),
        });
        let ticket = Ticket {
            holds: holds.collect::<Result<_, _>>()?,
        };
        self.0.let_go(Exit::Detached, Origin::Background);
        self.0.report.succeed();
        Ok(ticket)
    }
}

impl Deref for Guard {
    type Target = Held;

    fn deref(&self) -> &Held {
        self.0.held()
    }
}
