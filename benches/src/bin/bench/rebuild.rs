//! Times debug rebuilds of a program with 200 annotated functions.

use std::fs;
use std::path::Path;
use std::process::Command;
use std::time::Instant;

use anyhow::Result;

use crate::measure::median;
use crate::target::verdict;
use crate::toolchain::{self, ROOT};

const FUNCTIONS: usize = 200;
const LOCKED: (&str, &str) = (
    "locked",
    r#"#[lock_runtime::distributed_lock(key = "stock:{item}")]"#,
);
const TRACED: (&str, &str) = ("traced", "#[tracing::instrument]");
const MANIFEST: &str = r#"[package]
name = "rebuild"
edition = "2024"

[workspace]

[dependencies]
lock-runtime = { path = "../../../lock-runtime" }
tokio = { version = "1", features = ["macros", "rt-multi-thread"] }
tracing = "0.1"
"#;

pub fn rows(runs: usize) -> Result<String> {
    let package = Path::new(ROOT).join("target/rebuild");
    fs::create_dir_all(package.join("src/bin"))?;
    fs::write(package.join("Cargo.toml"), MANIFEST)?;
    fs::copy(
        Path::new(ROOT).join("Cargo.lock"),
        package.join("Cargo.lock"),
    )?;

    let mut rows = Vec::new();
    for (edit, edited) in [("one", 1), ("all", FUNCTIONS)] {
        let mut seconds = [Vec::new(), Vec::new()];
        for revision in 0..=runs {
            for ((name, attribute), seconds) in [LOCKED, TRACED].into_iter().zip(&mut seconds) {
                fs::write(
                    package.join(format!("src/bin/{name}.rs")),
                    program(attribute, edited, revision),
                )?;
                let started = Instant::now();
                toolchain::output(
                    Command::new("cargo")
                        .args(["build", "--quiet", "--bin", name])
                        .current_dir(&package),
                )?;
                // The first build only sets the starting point.
                seconds.extend((revision > 0).then(|| started.elapsed().as_secs_f64()));
            }
        }
        let [locked, traced] = seconds.map(median);
        rows.push(format!(
            "| debug rebuild of {FUNCTIONS} functions, {edit} edited | {locked:.2} s, against {traced:.2} s with \
             `#[tracing::instrument]` | at most 1.5x: {} ({:.2}x) |",
            verdict(locked <= 1.5 * traced),
            locked / traced,
        ));
    }
    Ok(rows.join("\n"))
}

/// A program whose first `edited` functions differ from one revision to the next.
fn program(attribute: &str, edited: usize, revision: usize) -> String {
    let (mut functions, mut calls) = (String::new(), String::new());
    for index in 0..FUNCTIONS {
        let step = if index < edited { revision } else { 0 };
        functions += &format!(
            "{attribute}
async fn step_{index}(item: u64) -> Result<u64, LockError> {{
    tokio::task::yield_now().await;
    Ok(item + {step})
}}
"
        );
        calls += &format!("    step_{index}({index}).await?;\n");
    }
    format!(
        r#"use lock_runtime::LockError;
{functions}
#[tokio::main]
async fn main() -> Result<(), LockError> {{
    lock_runtime::init("memory://").await?;
{calls}    Ok(())
}}
"#
    )
}
