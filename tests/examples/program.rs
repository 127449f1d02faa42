//! The examples as commands.

use std::collections::HashMap;
use std::env;
use std::path::PathBuf;
use std::process::Command;
use std::sync::LazyLock;

use serde_json::Value;

/// Cargo builds no examples for `cargo test --test examples`, and tells a test of none.
static PROGRAMS: LazyLock<HashMap<String, PathBuf>> = LazyLock::new(|| {
    let mut cargo = Command::new(env!("CARGO"));
    cargo.args([
        "build",
        "--examples",
        "--message-format=json-render-diagnostics",
    ]);
    // Build scripts that watch these variables would run again on every build.
    for (name, _) in env::vars_os() {
        if ["CARGO_PKG_", "CARGO_MANIFEST_"]
            .iter()
            .any(|start| name.to_string_lossy().starts_with(start))
        {
            cargo.env_remove(name);
        }
    }
    let program = |line| {
        let message: Value = serde_json::from_str(line).ok()?;
        Some((
            message["target"]["name"].as_str()?.into(),
            message["executable"].as_str()?.into(),
        ))
    };
    output_of(&mut cargo).lines().filter_map(program).collect()
});

/// An example that is left to find its own Redis.
pub fn example(name: &str) -> Command {
    let mut command = Command::new(&PROGRAMS[name]);
    command.env_remove("REDIS_URL");
    command
}

pub fn example_on(name: &str, url: &str) -> Command {
    let mut command = example(name);
    command.env("REDIS_URL", url);
    command
}

pub fn example_without_redis(name: &str) -> Command {
    let mut command = example(name);
    command
        .env_remove("REDIS_SERVER")
        .env("PATH", env!("CARGO_TARGET_TMPDIR"));
    command
}

/// What a command prints, which must succeed.
#[track_caller]
pub fn output_of(command: &mut Command) -> String {
    run(command).unwrap_or_else(|complaint| panic!("{command:?} failed: {complaint}"))
}

/// What a command prints, which must fail.
#[track_caller]
pub fn complaint_of(command: &mut Command) -> String {
    run(command).expect_err("the command must fail")
}

fn run(command: &mut Command) -> Result<String, String> {
    let output = command.output().expect("cannot run the command");
    let text = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    if output.status.success() {
        Ok(text)
    } else {
        Err(text)
    }
}
