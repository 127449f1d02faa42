//! One lock's holders, summed up as they change, so that no request has to visit them all.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use super::Entry;
use crate::protocol::Mode;
use crate::time::Time;

#[derive(Debug, Default)]
pub(super) struct Holders {
    entries: HashMap<Arc<str>, Entry>,
    /// Of two that end together, a kept one is last.
    by_end: BTreeSet<(Time, bool, Arc<str>)>,
    calls: usize,
    exclusive: usize,
}

impl Holders {
    pub(super) fn get(&self, token: &str) -> Option<&Entry> {
        self.entries.get(token)
    }

    /// In the order that their leases end.
    pub(super) fn iter(&self) -> impl DoubleEndedIterator<Item = &Entry> {
        self.by_end.iter().map(|(.., token)| &self.entries[token])
    }

    pub(super) fn first(&self) -> Option<&Entry> {
        self.iter().next()
    }

    pub(super) fn last(&self) -> Option<&Entry> {
        self.iter().next_back()
    }

    pub(super) fn have_room_for(&self, mode: Mode) -> bool {
        mode.fits(self.calls, self.exclusive > 0)
    }

    /// Adds the entry, in place of its token's last one.
    pub(super) fn put(&mut self, entry: Entry) {
        self.remove(&entry.token);
        self.calls += entry.count as usize;
        self.exclusive += usize::from(entry.mode == Mode::Exclusive);
        self.by_end
            .insert((entry.ends, entry.kept, entry.token.clone()));
        self.entries.insert(entry.token.clone(), entry);
    }

    pub(super) fn remove(&mut self, token: &str) {
        if let Some(entry) = self.entries.remove(token) {
            self.calls -= entry.count as usize;
            self.exclusive -= usize::from(entry.mode == Mode::Exclusive);
            self.by_end.remove(&(entry.ends, entry.kept, entry.token));
        }
    }

    pub(super) fn expire(&mut self, now: Time) {
        while let Some(first) = self.first().filter(|first| first.ends <= now) {
            self.remove(&first.token.clone());
        }
    }
}
