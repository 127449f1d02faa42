//! The command line.

use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Result, ensure};
use clap::builder::PossibleValuesParser;
use clap::{Args, Parser, ValueEnum};
use lock_bench::contender::Contender;

use crate::footprint::FOOTPRINTS;
use crate::workload::{Keys, WORKLOADS, Workload};

/// Measures lock-runtime beside other Redis locks, on servers that it starts, and prints Markdown.
#[derive(Parser)]
#[command(bin_name = "benches/run")]
pub struct Options {
    /// Only these workloads, with commas between
    #[arg(short, long, value_delimiter = ',', value_parser = workload_names())]
    workloads: Vec<String>,
    /// Only these contenders, with commas between
    #[arg(short, long, value_delimiter = ',')]
    contenders: Vec<Contender>,
    /// Runs of each contender on each workload
    #[arg(short, long, default_value = "3")]
    pub runs: NonZeroUsize,
    /// The length of a run
    #[arg(short, long, default_value = "1.75", value_parser = seconds)]
    pub seconds: Duration,
    /// How long the JVMs warm up before the first workload
    #[arg(long, default_value = "40", value_name = "SECONDS", value_parser = seconds)]
    pub warm_up: Duration,
    /// Also draw the results in this SVG file
    #[arg(long, value_name = "FILE")]
    pub chart: Option<PathBuf>,
    #[command(
        flatten,
        next_help_heading = "Another shape for every workload (targets then do not apply)"
    )]
    shape: Shape,
}

#[derive(Args, Default, PartialEq)]
struct Shape {
    /// Worker processes
    #[arg(long)]
    processes: Option<NonZeroUsize>,
    /// Tasks in each process
    #[arg(long)]
    tasks: Option<NonZeroUsize>,
    /// How many keys `zipf` and `transfer` draw from
    #[arg(long, value_parser = clap::value_parser!(i32).range(2..=1000))]
    keys: Option<i32>,
    /// The round trip in microseconds, or 0 for no proxy
    #[arg(long)]
    rtt_us: Option<u64>,
    /// The length of the shortest key, in bytes
    #[arg(long)]
    key_length: Option<NonZeroUsize>,
    /// Microseconds of CPU in the body
    #[arg(long)]
    body_us: Option<u64>,
    /// Run the Rust contenders on Tokio's current-thread runtime
    #[arg(long)]
    current_thread: bool,
}

impl Options {
    pub fn wants(&self, name: &str) -> bool {
        self.workloads.is_empty() || self.workloads.iter().any(|wanted| wanted == name)
    }

    pub fn workloads(&self) -> Vec<Workload> {
        let wanted = WORKLOADS
            .iter()
            .filter(|workload| self.wants(workload.name));
        wanted.map(|&workload| self.shape.apply(workload)).collect()
    }

    pub fn contenders(&self) -> Vec<Contender> {
        let all = Contender::value_variants().iter().copied();
        all.filter(|contender| match self.contenders[..] {
            [] => *contender != Contender::Unlocked,
            _ => self.contenders.contains(contender),
        })
        .collect()
    }
}

impl Shape {
    fn apply(&self, workload: Workload) -> Workload {
        let link = |micros| (micros > 0).then(|| Duration::from_micros(micros));
        Workload {
            processes: self.processes.map_or(workload.processes, usize::from),
            tasks: self.tasks.map_or(workload.tasks, usize::from),
            keys: match (workload.keys, self.keys) {
                (Keys::Zipf(_), Some(count)) => Keys::Zipf(count),
                (Keys::Pairs(_), Some(count)) => Keys::Pairs(count),
                (keys, _) => keys,
            },
            round_trip: self.rtt_us.map_or(workload.round_trip, link),
            key_length: self.key_length.map_or(workload.key_length, usize::from),
            spin_us: self.body_us.unwrap_or(workload.spin_us),
            current_thread: self.current_thread,
            goals: if *self == Self::default() {
                workload.goals
            } else {
                &[]
            },
            ..workload
        }
    }
}

fn workload_names() -> PossibleValuesParser {
    let names = WORKLOADS.iter().map(|workload| workload.name);
    PossibleValuesParser::new(names.chain(FOOTPRINTS.map(|(name, _)| name)))
}

fn seconds(text: &str) -> Result<Duration> {
    let length = Duration::try_from_secs_f64(text.parse()?)?;
    ensure!(length >= Duration::from_millis(100), "the shortest is 0.1");
    Ok(length)
}
