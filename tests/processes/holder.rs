//! A process that makes one call for the key "k", and holds it until it is told to finish.
//!
//! It sends "held" when its body starts, and then "done", "busy" or "lost".

use serde::{Deserialize, Serialize};

use crate::support::*;

#[derive(Clone, Copy, Serialize, Deserialize)]
pub enum With {
    Wait(Duration),
    Lease(Duration),
    Renew,
    HoldAtLeast(Duration),
    Shared,
    Permits(u32),
    /// The body blocks the only thread of its runtime.
    BlockingBody,
}

pub const RENEWED: [With; 2] = [With::Lease(LEASE), With::Renew];

#[tokio::test]
#[ignore = "worker process"]
async fn holder() {
    let Some((parent, client)) = join_parent().await else {
        return;
    };
    let (mut lock, mut blocks) = (client.lock("k").wait(LONG), false);
    for option in serde_json::from_str::<Vec<With>>(&parent.arg::<String>(1)).unwrap() {
        match option {
            With::Wait(wait) => lock = lock.wait(wait),
            With::Lease(lease) => lock = lock.lease(lease),
            With::Renew => lock = lock.renew(),
            With::HoldAtLeast(time) => lock = lock.hold_at_least(time),
            With::Shared => lock = lock.shared(),
            With::Permits(permits) => lock = lock.permits(permits),
            With::BlockingBody => blocks = true,
        }
    }
    let call = lock.run(async |_| {
        if blocks {
            parent.send("held");
            return parent.recv();
        }
        // This task runs once the body has yielded, so that a pause cannot land inside a poll.
        let announcer = parent.clone();
        tokio::spawn(async move { announcer.send("held") });
        parent.recv_async().await
    });
    parent.send(match call.await {
        Ok(_) => "done",
        Err(LockError::Busy { .. }) => "busy",
        Err(LockError::Lost {
            completed: false, ..
        }) => "lost",
        Err(error) => panic!("{error}"),
    });
}

impl Stage {
    /// A process that has been told to make its call.
    pub fn caller(&self, options: &[With]) -> Worker {
        let options = serde_json::to_string(options).unwrap();
        let worker = Worker::spawn(holder, &[&self.server.url(), &options]);
        go(std::slice::from_ref(&worker));
        worker
    }

    /// A process whose body has started.
    pub fn holder(&self, options: &[With]) -> Worker {
        let worker = self.caller(options);
        worker.expect("held");
        worker
    }

    /// A process that has queued at `place`, counted from 1.
    pub async fn waiter(&self, place: usize, options: &[With]) -> Worker {
        let worker = self.caller(options);
        self.until_waiting(place).await;
        worker
    }
}

#[track_caller]
pub fn finish(holder: &Worker) {
    holder.send("finish");
    holder.expect("done");
}
