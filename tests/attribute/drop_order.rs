//! Owned arguments drop before the release, in the order of a plain `async fn`.

#![expect(clippy::too_many_arguments)]

use std::collections::BTreeSet;
use std::future::pending;

use async_trait::async_trait;
use lock_runtime::{LockError, distributed_lock};
use tokio::sync::oneshot;

use crate::support::{Drops, Outcome, Witness, occupy, scoped};

/// How the body ends.
enum Ending {
    Return,
    /// Says that it has started, then waits to be dropped.
    Hang(oneshot::Sender<()>),
}

struct Pair {
    named: Witness,
    _rest: Witness,
}

struct Owner(Witness);

/// The same method under each set of attributes.
macro_rules! methods {
    ($([$(#[$on_trait:meta])?] $(#[$attr:meta])? $name:ident;)*) => {$(
        $(#[$on_trait])?
        trait $name {
            async fn run(self, used: Witness, _unused: Witness, _: Witness, whole: (Witness, Witness),
                partial: (Witness, Witness), pair: Pair, by_ref: Witness, ending: Ending) -> Outcome;
        }

        $(#[$on_trait])?
        impl $name for Owner {
            $(#[$attr])?
            #[allow(clippy::toplevel_ref_arg)]
            async fn run(self, used: Witness, _unused: Witness, _: Witness, (_left, _right): (Witness, Witness),
                (_, _second): (Witness, Witness), Pair { named: _named, .. }: Pair, ref _by_ref: Witness, ending: Ending) -> Outcome {
                let _local = used.sibling("local");
                if let Ending::Hang(started) = ending {
                    started.send(()).unwrap();
                    pending::<()>().await;
                }
                Ok(())
            }
        }
    )*};
}

methods! {
    [] Plain;
    [] #[distributed_lock(key = "k", wait_ms = 0)] Locked;
    [#[async_trait]] #[distributed_lock(key = "k")] Boxed;
}

const USUAL_ORDER: [&str; 12] = [
    "local", "by_ref", "named", "rest", "second", "first", "right", "left", "wild", "unused",
    "used", "self",
];

macro_rules! call {
    ($method:ident, $drops:ident, $ending:expr) => {{
        let new = |name| $drops.witness(name);
        $method::run(
            Owner(new("self")),
            new("used"),
            new("unused"),
            new("wild"),
            (new("left"), new("right")),
            (new("first"), new("second")),
            Pair {
                named: new("named"),
                _rest: new("rest"),
            },
            new("by_ref"),
            $ending,
        )
    }};
}

/// Checks the order after a return and after a cancellation.
macro_rules! check {
    ($method:ident, under_lock: $under_lock:expr) => {
        scoped(async {
            let drops = Drops::default();
            call!($method, drops, Ending::Return).await.unwrap();
            assert_eq!(drops.names($under_lock), USUAL_ORDER);

            let (drops, (started, has_started)) = (Drops::default(), oneshot::channel());
            tokio::select! {
                _ = call!($method, drops, Ending::Hang(started)) => unreachable!(),
                _ = has_started => {}
            }
            assert_eq!(drops.names($under_lock), USUAL_ORDER);
        })
        .await
    };
}

#[tokio::test]
async fn the_usual_order_is_that_of_a_plain_function() {
    check!(Plain, under_lock: false);
}

#[tokio::test]
async fn every_argument_drops_under_the_lock() {
    check!(Locked, under_lock: true);
}

#[tokio::test]
async fn so_it_does_in_an_async_trait() {
    check!(Boxed, under_lock: true);
}

#[tokio::test]
async fn a_refused_call_drops_its_arguments_and_runs_no_body() {
    scoped(async {
        let (drops, _holder) = (Drops::default(), occupy("k").await);
        let refused = call!(Locked, drops, Ending::Return).await;
        assert!(matches!(refused, Err(LockError::Busy { .. })));
        let dropped = BTreeSet::from_iter(drops.names(true));
        assert_eq!(dropped, USUAL_ORDER[1..].iter().copied().collect());
    })
    .await;
}

impl Owner {
    #[distributed_lock(key = "{name.name}", on_error = |error| format!("{error}: {}", kept.name))]
    async fn report(self, kept: Witness, name: Witness, error: Witness) -> String {
        format!("{} {} {}", self.0.name, kept.name, error.name)
    }
}

#[tokio::test]
async fn only_what_on_error_mentions_outlives_the_lock() {
    scoped(async {
        let drops = Drops::default();
        let [owner, kept, name, error] =
            ["self", "kept", "name", "error"].map(|name| drops.witness(name));
        assert_eq!(
            Owner(owner).report(kept, name, error).await,
            "self kept error"
        );
        assert_eq!(drops.names(true), ["error", "name", "self"]);
        assert_eq!(drops.names(false), ["kept"]);
    })
    .await;
}

#[tokio::test]
async fn a_pattern_that_the_key_reads_still_drops_whole() {
    #[distributed_lock(key = "{named.name}")]
    async fn read(Pair { named, .. }: Pair) -> Outcome {
        Ok(())
    }
    scoped(async {
        let drops = Drops::default();
        let pair = Pair {
            named: drops.witness("named"),
            _rest: drops.witness("rest"),
        };
        read(pair).await.unwrap();
        assert_eq!(drops.names(true), ["named", "rest"]);
    })
    .await;
}
