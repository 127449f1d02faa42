//! From a request to a hold, and the one place where a hold is let go.

use std::any::Any;
use std::collections::HashSet;
use std::sync::{Arc, OnceLock};
use std::task::{Context, Poll, ready};

use smallvec::{SmallVec, smallvec};

use super::claim::{Attempt, poll_ending};
use super::held::{Hold, Part, amend};
use super::lock::Keys;
use super::telemetry::Report;
use super::{Held, Lock, OnLost, current};
use crate::LockError;
use crate::engine::Origin;
use crate::machine::{Amendment, Arrival, Ending, Entrance, Exit, Refusal};
use crate::protocol::Mode;
use crate::time::Millis;

/// Ownership of a hold. Dropping it lets go.
#[derive(Debug)]
pub struct Entered {
    held: Held,
    /// How a drop would let go, or `None` once that is done.
    pub(super) exit: Option<Exit>,
    pub(super) on_lost: OnLost,
    pub(super) report: Report,
    /// Places in the gates of outer holds.
    turns: Vec<Turn>,
}

type Turn = Box<dyn Any + Send + Sync>;

#[derive(Default)]
struct Taken {
    parts: SmallVec<[Part; 1]>,
    index: usize,
    turns: Vec<Turn>,
}

/// Takes the lock.
pub async fn enter(lock: Lock) -> Result<Entered, LockError> {
    // A loop of calls that never have to wait must still let other tasks run.
    tokio::task::coop::consume_budget().await;
    let client = lock.client.as_ref().ok_or(LockError::NotInitialized)?;
    let started = client.engine().now();
    let mut report = Report::new(lock.name, lock.keys.as_slice(), client, started);
    let (terms, wait) = lock
        .resolve(client.config())
        .inspect_err(|error| report.fail(error))?;
    let attempt = Attempt {
        client,
        terms,
        arrival: Arrival::next(),
        started,
        wait,
    };
    let outer = current();
    let taken = match &lock.keys {
        Keys::One(key)
            if outer
                .as_ref()
                .is_none_or(|outer| outer.find(client, key).is_none()) =>
        {
            let claim = attempt.take(key, wait, Entrance::Queue).await;
            claim.map(|claim| Taken {
                parts: smallvec![Part::new(claim.keep(), false)],
                ..Taken::default()
            })
        }
        // Boxed, so that the common case stays small.
        Keys::First(keys) => Box::pin(take_first(&attempt, keys, outer.as_ref())).await,
        keys => Box::pin(take_each(&attempt, keys.as_slice(), outer.as_ref())).await,
    };
    let Taken {
        parts,
        index,
        turns,
    } = taken.inspect_err(|error| report.fail(error))?;
    report.granted();

    let hold = Hold {
        client: client.clone(),
        parts,
        index,
        mode: terms.mode,
        outer,
        fence: OnceLock::new(),
    };
    Ok(Entered {
        held: Held(Arc::new(hold)),
        exit: Some(Exit::Unused),
        on_lost: lock.on_lost,
        report,
        turns,
    })
}

async fn take_first(
    attempt: &Attempt<'_>,
    keys: &[String],
    outer: Option<&Held>,
) -> Result<Taken, LockError> {
    let mut seen = HashSet::new();
    let held = |key| outer.is_some_and(|outer| outer.find(attempt.client, key).is_some());
    let candidates = keys
        .iter()
        .map(String::as_str)
        .enumerate()
        .filter(|&(_, key)| seen.insert(key) && !held(key));
    let (places, candidates): (Vec<_>, Vec<_>) = candidates.unzip();
    let (at, claim) = attempt
        .take_first(&candidates, keys.first().map_or("", String::as_str))
        .await?;
    Ok(Taken {
        parts: smallvec![Part::new(claim.keep(), false)],
        index: places[at],
        turns: Vec::new(),
    })
}

/// Borrows the keys that an outer body holds, and takes the rest.
async fn take_each(
    attempt: &Attempt<'_>,
    keys: &[String],
    outer: Option<&Held>,
) -> Result<Taken, LockError> {
    let first = keys
        .first()
        .ok_or_else(|| LockError::invalid("there are no keys to lock"))?;
    let mut keys: Vec<_> = keys.iter().map(String::as_str).collect();
    keys.sort_unstable();
    keys.dedup();
    let mut taken = Taken::default();
    let mut to_take = Vec::new();
    for key in keys {
        match outer.and_then(|outer| outer.find(attempt.client, key)) {
            Some((lender, part)) => {
                taken.turns.push(take_turn(attempt, lender, part).await?);
                taken.parts.push(Part::new(part.call.clone(), true));
            }
            None => to_take.push(key),
        }
    }
    let claims = attempt.take_all(&to_take).await?;
    if attempt.terms.floor > Millis::ZERO {
        let floor = Amendment {
            floor: Some(attempt.terms.floor),
            ..Amendment::default()
        };
        amend(
            attempt.engine(),
            taken.parts.iter().map(|part| &part.call),
            floor,
        )
        .await?;
    }
    taken.parts.extend(
        claims
            .into_iter()
            .map(|claim| Part::new(claim.keep(), false)),
    );
    taken.parts.sort_by(|a, b| {
        (*a.call.key != **first, &a.call.key).cmp(&(*b.call.key != **first, &b.call.key))
    });
    Ok(taken)
}

/// Calls nested in one hold exclude each other as they would anywhere else.
async fn take_turn(attempt: &Attempt<'_>, lender: &Held, part: &Part) -> Result<Turn, LockError> {
    let (key, mode) = (&part.call.key, attempt.terms.mode);
    if mode == Mode::Exclusive && lender.0.mode != Mode::Exclusive {
        let reason =
            format!("an exclusive lock on {key:?} inside a shared one would wait for itself");
        return Err(LockError::invalid(reason));
    }
    let gate = part.gate.get_or_init(Arc::default).clone();
    let turn = async move {
        match mode {
            Mode::Shared => Box::new(gate.read_owned().await) as Turn,
            Mode::Exclusive | Mode::Permits(_) => Box::new(gate.write_owned().await),
        }
    };
    tokio::select! {
        biased;
        turn = turn => Ok(turn),
        () = async { attempt.engine().sleep(attempt.wait_left()).await } => Err(attempt.refused(key, Refusal::Busy)),
    }
}

impl Entered {
    pub(super) fn held(&self) -> &Held {
        &self.held
    }

    pub(super) fn log(&mut self, trouble: &LockError) {
        self.report.trouble(self.held.key(), trouble);
    }

    /// Starts letting go. Only the first call counts.
    pub(super) fn let_go(&mut self, exit: Exit, origin: Origin) {
        if self.exit.take().is_some() {
            self.report.released();
            self.turns.clear();
            self.held.engine().exit(self.held.own_calls(), exit, origin);
        }
    }

    /// After [`let_go`](Self::let_go): whether the lock was held to the end and is now released.
    pub(super) fn poll_released(&self, cx: &mut Context<'_>) -> Poll<Result<(), LockError>> {
        let mut result = Ok(());
        for Part { call, borrowed, .. } in &self.held.0.parts {
            let ending = match borrowed {
                false => ready!(poll_ending(call, cx)),
                true if self.held.holds(call) => Ending::Clean,
                true => Ending::Lost,
            };
            match ending {
                Ending::Lost => result = Err(LockError::lost(&call.key, true)),
                Ending::Unanswered(cause) if result.is_ok() => {
                    result = Err(LockError::unavailable(cause))
                }
                Ending::Unanswered(_) | Ending::Clean => {}
            }
        }
        Poll::Ready(result)
    }
}

impl Drop for Entered {
    fn drop(&mut self) {
        if let Some(exit) = self.exit {
            match self.held.check() {
                Err(lost) => self.log(&lost),
                Ok(()) if exit == Exit::Finished => self.report.succeed(),
                Ok(()) => {}
            }
            self.let_go(exit, Origin::Background);
        }
    }
}
