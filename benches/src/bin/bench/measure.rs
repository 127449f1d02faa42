//! Runs a workload: every contender in turn, several times over.

use std::collections::HashMap;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use lock_bench::COMMANDS_RUN;
use lock_bench::board::Board;
use lock_bench::contender::{Contender, Driver};
use lock_bench::protocol::Setup;
use tempfile::NamedTempFile;

use crate::fleet::Fleet;
use crate::site::Site;
use crate::target::Base;
use crate::workload::Workload;

/// A contender's figures. Costs are for one cycle.
#[derive(Clone, Copy)]
pub struct Row {
    pub contender: Contender,
    pub rate: f64,
    pub p50_us: f64,
    pub p99_us: f64,
    pub timeouts: u64,
    pub least_share: f64,
    pub most_share: f64,
    pub commands: f64,
    pub redis_cpu_us: f64,
    pub client_cpu_us: f64,
}

pub struct Outcome {
    pub workload: Workload,
    pub round_trip: Option<Duration>,
    /// Of Redisson's APIs, only the fastest.
    pub rows: Vec<Row>,
}

/// The workers. JVMs stay from one workload to the next, and so stay warm.
#[derive(Default)]
pub struct Arena {
    fleets: HashMap<Driver, Fleet>,
}

impl Arena {
    pub fn measure(
        &mut self,
        workload: Workload,
        contenders: &[Contender],
        runs: usize,
        length: Duration,
    ) -> Result<Outcome> {
        let outcome = self.interleave(workload, contenders, runs, length);
        self.fleets
            .retain(|driver, _| outcome.is_ok() && *driver == Driver::Java);
        outcome.with_context(|| format!("{} failed", workload.name))
    }

    fn interleave(
        &mut self,
        workload: Workload,
        contenders: &[Contender],
        runs: usize,
        length: Duration,
    ) -> Result<Outcome> {
        let contenders = Vec::from_iter(
            contenders
                .iter()
                .copied()
                .filter(|&contender| workload.suits(contender)),
        );
        let stage = Stage::new(workload)?;
        for driver in [Driver::Rust, Driver::Go, Driver::Java] {
            let fleet = self
                .fleets
                .entry(driver)
                .or_insert_with(|| Fleet::new(driver));
            let is_needed = contenders
                .iter()
                .any(|contender| contender.driver() == driver);
            fleet.resize(if is_needed { workload.processes } else { 0 })?;
            fleet.ask(|process| stage.setup(process).request())?;
        }

        let mut run = |contender: Contender, length| {
            let fleet = self
                .fleets
                .get_mut(&contender.driver())
                .expect("every driver has a fleet");
            stage
                .run(fleet, contender, length)
                .with_context(|| contender.to_string())
        };
        // Unmeasured: opens connections, loads scripts and lets the JIT compiler see this workload.
        for &contender in &contenders {
            run(
                contender,
                length / if contender.is_redisson() { 4 } else { 20 },
            )?;
        }
        let mut samples = vec![Vec::new(); contenders.len()];
        for _ in 0..runs {
            for (&contender, samples) in contenders.iter().zip(&mut samples) {
                samples.push(run(contender, length)?);
            }
        }
        if let Some(jvms) = self.fleets.get_mut(&Driver::Java) {
            jvms.ask(|_| "close".into())?;
        }

        let mut rows = Vec::from_iter(samples.iter().map(|runs| summary(runs)));
        let fastest = Base::Redisson.among(&rows).map(|row| row.contender);
        rows.retain(|row| !row.contender.is_redisson() || Some(row.contender) == fastest);
        Ok(Outcome {
            workload,
            round_trip: stage.site.round_trip(),
            rows,
        })
    }
}

/// What the contenders of a workload share.
struct Stage {
    workload: Workload,
    site: Site,
    board: Board,
    board_file: NamedTempFile,
}

impl Stage {
    fn new(workload: Workload) -> Result<Self> {
        let board_file = NamedTempFile::new()?;
        Ok(Self {
            workload,
            site: Site::start(workload.topology, workload.round_trip)?,
            board: Board::create(board_file.as_file(), workload.capacity(), &workload.calls())?,
            board_file,
        })
    }

    fn setup(&self, process: usize) -> Setup {
        let workload = &self.workload;
        Setup {
            board: self.board_file.path().display().to_string(),
            address: self.site.address(),
            topology: workload.topology,
            kind: workload.kind,
            prefix: "k".repeat(workload.key_length - 1),
            tasks: workload.tasks,
            first_task: process * workload.tasks,
            all_tasks: workload.all_tasks(),
            spin_us: workload.spin_us,
            get_and_set: workload.get_and_set,
            current_thread: workload.current_thread,
            no_delay: workload.round_trip.is_some(),
        }
    }

    fn run(&self, fleet: &mut Fleet, contender: Contender, length: Duration) -> Result<Row> {
        let before = self.costs(fleet)?;
        let replies = fleet.ask(|_| format!("run\t{contender}\t{}", length.as_millis()))?;
        let after = self.costs(fleet)?;
        fleet.settle();
        let overlaps = self.board.take_overlaps();
        ensure!(overlaps == 0, "{overlaps} bodies overlapped");

        let (mut cycles, mut timeouts) = (Vec::new(), 0);
        for reply in replies {
            let counts = reply
                .split_once('\t')
                .with_context(|| format!("bad reply {reply:?}"))?;
            cycles.push(counts.0.parse::<f64>()?);
            timeouts += counts.1.parse::<u64>()?;
        }
        cycles.sort_by(f64::total_cmp);
        let in_time: f64 = cycles.iter().sum();
        let waits = self.board.take_waits();
        // The costs include the cycles that ended late.
        let [commands, redis_cpu_us, client_cpu_us] = std::array::from_fn(|cost| {
            (after[cost] - before[cost]) / (waits.calls() - timeouts) as f64
        });
        Ok(Row {
            contender,
            rate: in_time / length.as_secs_f64(),
            p50_us: waits.percentile(50),
            p99_us: waits.percentile(99),
            timeouts,
            least_share: cycles[0] / in_time,
            most_share: cycles[cycles.len() - 1] / in_time,
            commands,
            redis_cpu_us,
            client_cpu_us,
        })
    }

    /// Commands, then microseconds of CPU in Redis and in the workers, so far.
    fn costs(&self, fleet: &Fleet) -> Result<[f64; 3]> {
        let redis_cpu = self.site.total("used_cpu_user")? + self.site.total("used_cpu_sys")?;
        Ok([
            self.site.total(COMMANDS_RUN)?,
            redis_cpu * 1e6,
            fleet.cpu().as_micros() as f64,
        ])
    }
}

/// Medians, but for timed-out calls, which add up so that none is hidden.
fn summary(runs: &[Row]) -> Row {
    let middle = |figure: fn(&Row) -> f64| median(runs.iter().map(figure).collect());
    Row {
        contender: runs[0].contender,
        rate: middle(|run| run.rate),
        p50_us: middle(|run| run.p50_us),
        p99_us: middle(|run| run.p99_us),
        timeouts: runs.iter().map(|run| run.timeouts).sum(),
        least_share: middle(|run| run.least_share),
        most_share: middle(|run| run.most_share),
        commands: middle(|run| run.commands),
        redis_cpu_us: middle(|run| run.redis_cpu_us),
        client_cpu_us: middle(|run| run.client_cpu_us),
    }
}

pub fn median(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    values[(values.len() - 1) / 2].midpoint(values[values.len() / 2])
}
