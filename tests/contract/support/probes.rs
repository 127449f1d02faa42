//! What bodies use to show when they ran.

use std::fmt::Display;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex};

/// Events, in the order that they happened.
#[derive(Clone, Default)]
pub struct Journal(Arc<Mutex<Vec<String>>>);

impl Journal {
    pub fn note(&self, event: impl Display) {
        self.0.lock().unwrap().push(event.to_string());
    }

    pub fn note_on_drop(&self, event: &'static str) -> OnDrop {
        let journal = self.clone();
        OnDrop::new(move || journal.note(event))
    }

    pub fn events(&self) -> Vec<String> {
        self.0.lock().unwrap().clone()
    }
}

/// Counts the bodies that are inside.
#[derive(Clone, Default)]
pub struct Room {
    inside: Arc<AtomicUsize>,
    peak: Arc<AtomicUsize>,
}

impl Room {
    pub fn enter(&self) -> OnDrop {
        let inside = self.inside.clone();
        self.peak.fetch_max(inside.fetch_add(1, SeqCst) + 1, SeqCst);
        OnDrop::new(move || _ = inside.fetch_sub(1, SeqCst))
    }

    pub async fn stay(&self, time: std::time::Duration) {
        let _inside = self.enter();
        tokio::time::sleep(time).await;
    }

    pub fn peak(&self) -> usize {
        self.peak.load(SeqCst)
    }
}

pub struct OnDrop(Box<dyn Fn() + Send + Sync>);

impl OnDrop {
    pub fn new(action: impl Fn() + Send + Sync + 'static) -> Self {
        Self(Box::new(action))
    }
}

impl Drop for OnDrop {
    fn drop(&mut self) {
        (self.0)();
    }
}
