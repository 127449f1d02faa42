//! The one source of chance, and the seeds that it starts from.

use std::fmt::Debug;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::Duration;

pub(super) struct Dice {
    rng: fastrand::Rng,
    traces: bool,
}

/// Runs `test` on each seed that the environment names, else on the first `default_runs`.
pub(super) fn for_each_seed(default_runs: u64, mut test: impl FnMut(Dice)) {
    let setting = |name| Some(std::env::var(name).ok()?.parse::<u64>().expect(name));
    let seed = setting("SIMULATION_SEED");
    let runs = setting("SIMULATION_RUNS").unwrap_or(seed.map_or(default_runs, |_| 1));
    let first = seed.unwrap_or(0);
    let mut fails = |seed: &u64| {
        let dice = Dice {
            rng: fastrand::Rng::with_seed(*seed),
            traces: runs == 1,
        };
        let failed = catch_unwind(AssertUnwindSafe(|| test(dice))).is_err();
        if failed {
            println!("to repeat that with a trace: SIMULATION_SEED={seed}");
        }
        failed
    };
    let failed: Vec<_> = (first..first + runs).filter(&mut fails).take(10).collect();
    assert!(failed.is_empty(), "the first seeds to fail: {failed:?}");
}

impl Dice {
    pub(super) fn chance(&mut self, probability: f64) -> bool {
        self.rng.f64() < probability
    }

    pub(super) fn below(&mut self, bound: usize) -> usize {
        self.rng.u32(..bound as u32) as usize
    }

    pub(super) fn pick<T: Clone>(&mut self, choices: &[T]) -> T {
        choices[self.below(choices.len())].clone()
    }

    /// Never zero, so that an effect comes after its cause.
    pub(super) fn up_to(&mut self, longest: Duration) -> Duration {
        Duration::from_nanos(1 + self.rng.u64(..=longest.as_nanos() as u64))
    }

    /// At least one of `choices`, each at most once, in any order.
    pub(super) fn some_of<T: Clone>(&mut self, choices: &[T]) -> Vec<T> {
        let mut left = choices.to_vec();
        (0..=self.below(left.len()))
            .map(|_| left.swap_remove(self.below(left.len())))
            .collect()
    }

    /// Prints what came of the dice, when a single seed runs.
    pub(super) fn trace(&self, when: Duration, what: impl Debug) {
        if self.traces {
            println!("{:10.3} ms  {what:?}", when.as_secs_f64() * 1e3);
        }
    }
}
