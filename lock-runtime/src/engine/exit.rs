//! Gives releases that are under way the time to reach Redis when the process ends.

use std::sync::{Arc, Once, Weak};
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::Engine;

static ENGINES: Mutex<Vec<Weak<Engine>>> = Mutex::new(Vec::new());

pub(super) fn drain_at_exit(engine: &Arc<Engine>) {
    static HOOK: Once = Once::new();
    // A runtime drops its tasks in no set order, so only the exit itself comes after every holder's drop.
    // SAFETY: `drain` takes no arguments, does not unwind, and lives as long as the program.
    #[allow(unsafe_code)]
    HOOK.call_once(|| _ = unsafe { libc::atexit(drain) });
    let mut engines = ENGINES.lock();
    engines.retain(|engine| engine.strong_count() > 0);
    engines.push(Arc::downgrade(engine));
}

extern "C" fn drain() {
    let started = Instant::now();
    let engines = ENGINES.lock().clone();
    for engine in engines.iter().filter_map(Weak::upgrade) {
        let pending = || {
            engine
                .state
                .try_lock()
                .is_none_or(|state| state.table.has_loose_ends())
        };
        while pending() && started.elapsed() < engine.timeout {
            std::thread::sleep(Duration::from_millis(1));
        }
    }
}
