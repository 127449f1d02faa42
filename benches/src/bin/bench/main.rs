//! The harness: starts servers and workers, runs the workloads and prints the results.

mod chart;
mod fleet;
mod footprint;
mod measure;
mod options;
mod proxy;
mod rebuild;
mod site;
mod table;
mod target;
mod toolchain;
mod workload;

use anyhow::{Context, Result, ensure};
use clap::Parser;
use lock_bench::contender::{Contender, Driver};
use lock_testkit::Server;
use sysinfo::{CpuRefreshKind, RefreshKind, System};

use crate::footprint::FOOTPRINTS;
use crate::measure::Arena;
use crate::options::Options;
use crate::workload::{WARM_UP, Workload};

/// A workload that fails does not stop the others, but fails the whole run.
#[derive(Default)]
struct Failures(usize);

impl Failures {
    fn note<T>(&mut self, result: Result<T>) -> Option<T> {
        self.0 += usize::from(result.is_err());
        result.inspect_err(|error| eprintln!("{error:#}")).ok()
    }
}

fn main() -> Result<()> {
    let options = Options::parse();
    let mut failures = Failures::default();
    println!("{}", machine()?);
    compare(&options, &mut failures)?;

    let footprints = Vec::from_iter(
        FOOTPRINTS
            .into_iter()
            .filter(|(name, _)| options.wants(name)),
    );
    if !footprints.is_empty() && options.contenders().into_iter().any(Contender::is_ours) {
        println!("\n{}", footprint::HEADER);
        for (name, rows) in footprints {
            if let Some(rows) =
                failures.note(rows(options.runs.get()).with_context(|| format!("{name} failed")))
            {
                println!("{rows}");
            }
        }
    }
    ensure!(failures.0 == 0, "failed workloads: {}", failures.0);
    Ok(())
}

fn compare(options: &Options, failures: &mut Failures) -> Result<()> {
    let mut workloads = options.workloads();
    let contenders = build(options.contenders(), &workloads)?;
    workloads.retain(|workload| {
        contenders
            .iter()
            .any(|&contender| workload.suits(contender))
    });
    let Some(processes) = workloads.iter().map(|workload| workload.processes).max() else {
        return Ok(());
    };

    let mut arena = Arena::default();
    let apis = Vec::from_iter(
        contenders
            .iter()
            .copied()
            .filter(|&api| api.is_redisson() && WARM_UP.suits(api)),
    );
    if !apis.is_empty() {
        eprintln!("Warming up the JVMs");
        let (workload, rounds) = (
            Workload {
                processes,
                ..WARM_UP
            },
            4,
        );
        arena.measure(
            workload,
            &apis,
            rounds,
            options.warm_up / (rounds * apis.len()) as u32,
        )?;
    }

    println!(
        "\nMedians of {} runs of {:?}. {}\n\n{}",
        options.runs,
        options.seconds,
        table::LEGEND,
        table::HEADER
    );
    let mut outcomes = Vec::new();
    for workload in workloads {
        let outcome = arena.measure(workload, &contenders, options.runs.get(), options.seconds);
        outcomes.extend(failures.note(outcome).inspect(table::print));
    }
    if let Some(file) = &options.chart {
        std::fs::write(file, chart::draw(&outcomes))
            .with_context(|| format!("cannot write {}", file.display()))?;
    }
    Ok(())
}

/// Builds the contenders that the workloads need, and returns those that can run.
fn build(mut contenders: Vec<Contender>, workloads: &[Workload]) -> Result<Vec<Contender>> {
    contenders.retain(|&contender| workloads.iter().any(|workload| workload.suits(contender)));
    for (driver, peer) in [(Driver::Go, "rueidislock"), (Driver::Java, "Redisson")] {
        if !contenders
            .iter()
            .any(|contender| contender.driver() == driver)
        {
            continue;
        }
        match toolchain::missing(driver) {
            None => toolchain::build(driver)?,
            Some(program) => {
                println!("Not run: {peer}, which needs `{program}`.");
                contenders.retain(|contender| contender.driver() != driver);
            }
        }
    }
    Ok(contenders)
}

fn machine() -> Result<String> {
    let system =
        System::new_with_specifics(RefreshKind::nothing().with_cpu(CpuRefreshKind::nothing()));
    let cpu = system.cpus().first().context("no CPU is listed")?.brand();
    let redis: String = Server::start()
        .info("redis_version")
        .context("INFO has no version")?;
    Ok(format!(
        "Redis {redis}, clients and proxy share {} cores of {cpu}.",
        std::thread::available_parallelism()?
    ))
}
