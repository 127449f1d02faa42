//! Calls that have their place in a key's queue, but wait for a baton before anything is asked for them.

use std::collections::{BTreeMap, BTreeSet};

use super::queue::{Queue, Waiter};
use crate::time::Time;

#[derive(Debug, Default)]
pub(super) struct Lull {
    /// By order of arrival, each with when it goes on without the baton.
    waiters: BTreeMap<u64, (Waiter, Time)>,
    ends: BTreeSet<(Time, u64)>,
}

impl Lull {
    pub(super) fn push(&mut self, waiter: Waiter, ends: Time) {
        let (id, ends) = (waiter.call.id, ends.min(waiter.deadline));
        self.ends.insert((ends, id));
        self.waiters.insert(id, (waiter, ends));
    }

    pub(super) fn remove(&mut self, id: u64) -> Option<Waiter> {
        let (waiter, ends) = self.waiters.remove(&id)?;
        self.ends.remove(&(ends, id));
        Some(waiter)
    }

    pub(super) fn rouse(&mut self, queue: &mut Queue) {
        self.rouse_up_to(u64::MAX, queue);
    }

    pub(super) fn expire(&mut self, now: Time, queue: &mut Queue) {
        while let Some(&(ends, id)) = self.ends.first()
            && ends <= now
        {
            self.rouse_up_to(id, queue);
        }
    }

    fn rouse_up_to(&mut self, last: u64, queue: &mut Queue) {
        while let Some((&id, _)) = self.waiters.first_key_value()
            && id <= last
            && let Some(waiter) = self.remove(id)
        {
            queue.push(waiter);
        }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.waiters.is_empty()
    }

    pub(super) fn next_end(&self) -> Time {
        self.ends.first().map_or(Time::NEVER, |&(ends, _)| ends)
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use crate::machine::{Custody, Entrance, Refusal, Role, Settings, Status, Table, Terms};
    use crate::protocol::Mode;
    use crate::time::{Millis, Time};

    #[test]
    fn silence_that_began_in_a_lull_gets_one_timeout() {
        let timeout = Duration::from_millis(500);
        let mut table = Table::new(Settings {
            timeout,
            cancel_grace: Duration::ZERO,
            same_clock: false,
        });
        let terms = Terms {
            mode: Mode::Exclusive,
            lease: Millis(1000),
            floor: Millis::ZERO,
            renew: false,
            custody: Custody::Stoppable,
            role: Role::Gatherer,
        };
        let lull_ends = Time::ZERO + timeout / 2;
        let call = table.enter("k", terms, timeout, Entrance::Lulled(lull_ends));
        assert!(table.effects().requests.is_empty());
        assert_eq!(table.next_timer(), lull_ends);

        table.at(lull_ends).tick();
        assert_eq!(table.effects().requests.len(), 1);
        table.at(Time::ZERO + timeout).tick();
        assert!(matches!(
            call.status(),
            Status::Refused(Refusal::Unavailable(_))
        ));
    }
}
