//! The rows about memory, load on Redis and build time.

use std::process::Command;

use anyhow::{Context, Result};
use lock_testkit::Server;

use crate::target::verdict;
use crate::{rebuild, toolchain};

pub const HEADER: &str = "| case | measured | target |\n|---|---|---|";

/// A name, and what measures it over so many runs and gives its rows.
type Footprint = (&'static str, fn(usize) -> Result<String>);

pub const FOOTPRINTS: [Footprint; 4] = [
    ("waiters", waiters),
    ("renewing", renewing),
    ("holders", holders),
    ("rebuild", rebuild::rows),
];

fn waiters(_runs: usize) -> Result<String> {
    let (_, for_one) = measure("waiters", 1)?;
    let (bytes, commands) = measure("waiters", 10_000)?;
    Ok(format!(
        "| 10,000 tasks waiting on one key | {commands} Redis commands, against {for_one} for one; \
         {bytes} bytes each, with the Tokio task | no more than for one: {}; under 1 KiB: {} |",
        verdict(commands <= for_one),
        verdict(bytes < 1024),
    ))
}

fn renewing(_runs: usize) -> Result<String> {
    let (bytes, lost) = measure("renewing", 100_000)?;
    Ok(format!(
        "| 100,000 locks held over four renewals | {lost} lost; {bytes} bytes each | none lost: {}; under 1 KiB: {} |",
        verdict(lost == 0),
        verdict(bytes < 1024),
    ))
}

fn holders(_runs: usize) -> Result<String> {
    let row = |what, whose| -> Result<String> {
        let ((few_cpu, few_time), (cpu, time)) = (measure(what, 10)?, measure(what, 10_000)?);
        Ok(format!(
            "| A permit taken and released beside 10,000 of {whose} | {cpu} µs of Redis CPU and {time} µs a call, \
             against {few_cpu} and {few_time} beside 10 | none |"
        ))
    };
    let rows = [
        row("tickets", "other processes")?,
        row("guards", "its own process")?,
    ];
    Ok(rows.join("\n"))
}

fn measure(what: &str, count: usize) -> Result<(usize, usize)> {
    let server = Server::start();
    let mut program = Command::new(toolchain::beside_this_program("footprint")?);
    let printed = toolchain::output(program.args([what, &server.url(), &count.to_string()]))?;
    let (first, second) = printed
        .trim()
        .split_once(' ')
        .context("expected two numbers")?;
    Ok((first.parse()?, second.parse()?))
}
