//! The faults that a test can inflict on chosen connections.

use std::net::Shutdown;

use super::state::{Direction, Effect, Fault, Kind, Link, Selection, Shared};

/// Some of a [`Proxy`](super::Proxy)'s connections, present and future.
///
/// A fault lasts until [`heal`](super::Proxy::heal).
#[derive(Clone, Copy, Debug)]
#[must_use]
pub struct Connections<'a> {
    shared: &'a Shared,
    selection: Selection,
}

impl<'a> Connections<'a> {
    pub(super) fn new(shared: &'a Shared, kinds: &'static [Kind]) -> Self {
        Self {
            shared,
            selection: Selection {
                kinds,
                ids_below: u64::MAX,
            },
        }
    }

    /// Only those that are open now, so a client that connects again gets through.
    pub fn existing(mut self) -> Self {
        self.selection.ids_below = self.shared.lock().next_id;
        self
    }

    /// Closes those that are open now. Requests that are held back stay so, to arrive later.
    pub fn cut(self) {
        let state = self.shared.lock();
        for link in state
            .links
            .values()
            .filter(|link| self.selection.contains(link))
        {
            if state.suffers(link, Direction::Requests, Effect::Hold) {
                let _ = link.client.shutdown(Shutdown::Both);
            } else {
                link.close();
            }
        }
    }

    /// A black hole: nothing arrives in either direction, not even a hang-up.
    pub fn silence(self) {
        self.inflict(&[Direction::Requests, Direction::Replies], Effect::Lose);
    }

    /// Requests run, and their replies are lost. Follow it with [`cut`](Self::cut).
    pub fn swallow_replies(self) {
        self.inflict(&[Direction::Replies], Effect::Lose);
    }

    /// Requests wait in the proxy.
    pub fn hold_requests(self) {
        self.inflict(&[Direction::Requests], Effect::Hold);
    }

    /// Replies and published messages wait in the proxy.
    pub fn hold_replies(self) {
        self.inflict(&[Direction::Replies], Effect::Hold);
    }

    /// How many are open. One with requests held back counts until the server has answered them.
    pub fn count(self) -> usize {
        self.sum(|_| 1)
    }

    /// How many bytes wait in the proxy, in either direction.
    pub fn held_bytes(self) -> usize {
        self.sum(|link| link.queued_bytes)
    }

    fn sum(self, measure: impl Fn(&Link) -> usize) -> usize {
        let state = self.shared.lock();
        state
            .links
            .values()
            .filter(|link| self.selection.contains(link))
            .map(measure)
            .sum()
    }

    fn inflict(self, directions: &'static [Direction], effect: Effect) {
        let fault = Fault {
            selection: self.selection,
            directions,
            effect,
        };
        self.shared.lock().faults.push(fault);
    }
}
