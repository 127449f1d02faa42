//! The engine on `memory://`: requests are answered on the spot, on Tokio's clock.
//!
//! Each Tokio runtime has a clock of its own, so each key's timer runs on the runtime that used it last.

use std::collections::{BTreeSet, HashMap};
use std::sync::{Arc, Weak};
use std::thread::{self, ThreadId};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::runtime::Handle;
use tokio::sync::oneshot;

use super::{Engine, State, Store};
use crate::background;
use crate::machine::Settings;
use crate::protocol::{Outcome, Replicas};
use crate::store::memory::Memory;
use crate::store::redis::RESERVED;
use crate::time::Time;

pub(super) struct OnMemory {
    engine: Weak<Engine>,
    store: Mutex<Memory>,
    alarms: Mutex<HashMap<String, Setting>>,
}

/// When an alarm rings, and who set it. Dropping the sender calls the alarm off.
type Setting = ((Time, ThreadId), oneshot::Sender<()>);

impl Engine {
    pub(crate) fn on_memory(settings: Settings) -> Arc<Self> {
        let state = State::new(settings);
        state.lock().table.set_hearing(true);
        Arc::new_cyclic(|engine| Self {
            id: super::new_id(),
            timeout: settings.timeout,
            state,
            store: Store::Memory(OnMemory {
                engine: engine.clone(),
                store: Mutex::default(),
                alarms: Mutex::default(),
            }),
        })
    }
}

impl OnMemory {
    pub(super) fn apply<T>(
        &self,
        engine: &Engine,
        keys: &[&str],
        now: Time,
        event: impl FnOnce(&mut State) -> T,
    ) -> T {
        let mut state = engine.state.lock();
        // Timers that a blocked thread or a jump of the clock held up fire as of their own time.
        for key in keys {
            while let due = state.table.timer_of(key)
                && due <= now
            {
                state.table.at(due).tick_key(key);
                self.answer(engine, &mut state, due);
            }
        }
        state.table.at(now);
        let result = event(&mut state);
        self.answer(engine, &mut state, now);
        let alarms: Vec<_> = keys
            .iter()
            .filter_map(|key| self.set_alarm(key, state.table.timer_of(key), now))
            .collect();
        let woken = state.take_effects().woken;
        drop(state);

        for alarm in alarms {
            let runtime = Handle::try_current().unwrap_or_else(|_| background::handle().clone());
            runtime.spawn(Relay(Some(alarm)).run());
        }
        for call in woken {
            call.wake();
        }
        result
    }

    fn answer(&self, engine: &Engine, state: &mut State, now: Time) {
        let mut store = self.store.lock();
        while let requests = std::mem::take(&mut state.table.effects().requests)
            && !requests.is_empty()
        {
            for (request, reply) in requests.iter().zip(store.run(&engine.id, &requests, now)) {
                state.receive(request, Outcome::Replied(reply, Replicas::NotNeeded));
            }
            for (_, message) in store.outbox.drain(..) {
                state.table.hear(&message);
            }
        }
    }

    fn set_alarm(&self, key: &str, due: Time, now: Time) -> Option<Alarm> {
        let mut alarms = self.alarms.lock();
        // The thread that set an alarm may be blocked before it has started, so another sets its own.
        let setting = (due, thread::current().id());
        if due == Time::NEVER {
            alarms.remove(key);
            return None;
        } else if alarms.get(key).is_some_and(|(set, _)| *set == setting) {
            return None;
        }
        let (sender, called_off) = oneshot::channel();
        alarms.insert(key.to_owned(), (setting, sender));
        Some(Alarm {
            engine: self.engine.clone(),
            key: key.to_owned(),
            due,
            after: due - now,
            called_off,
        })
    }

    pub(super) fn keys(&self) -> BTreeSet<String> {
        self.store
            .lock()
            .keys()
            .filter(|key| !key.starts_with(RESERVED))
            .map(|key| key.to_string())
            .collect()
    }
}

struct Alarm {
    engine: Weak<Engine>,
    key: String,
    due: Time,
    after: Duration,
    called_off: oneshot::Receiver<()>,
}

impl Alarm {
    async fn ring(&mut self) {
        if tokio::time::timeout(self.after, &mut self.called_off)
            .await
            .is_err()
            && let Some(engine) = self.engine.upgrade()
            && let Store::Memory(memory) = &engine.store
        {
            memory.apply(&engine, &[&self.key], engine.now().max(self.due), |_| {});
        }
    }
}

/// Passes an alarm on to the background thread if its runtime ends first.
struct Relay(Option<Alarm>);

impl Relay {
    async fn run(mut self) {
        if let Some(alarm) = &mut self.0 {
            alarm.ring().await;
        }
        self.0 = None;
    }
}

impl Drop for Relay {
    fn drop(&mut self) {
        if let Some(mut alarm) = self.0.take() {
            background::handle().spawn(async move { alarm.ring().await });
        }
    }
}
