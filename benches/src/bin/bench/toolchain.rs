//! Builds and starts the programs that the harness drives.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use lock_bench::contender::Driver;

pub const ROOT: &str = env!("CARGO_MANIFEST_DIR");

/// The first program that a driver needs and that is not installed.
pub fn missing(driver: Driver) -> Option<&'static str> {
    let programs: &[_] = match driver {
        Driver::Rust => &[],
        Driver::Go => &["go"],
        Driver::Java => &["java", "javac", "mvn"],
    };
    programs
        .iter()
        .copied()
        .find(|program| which::which(program).is_err())
}

pub fn build(driver: Driver) -> Result<()> {
    let (directory, program, arguments) = match driver {
        Driver::Rust => return Ok(()),
        Driver::Go => ("rueidislock", "go", "build -o target/worker ."),
        Driver::Java => (
            "redisson",
            "mvn",
            "-q -B compile dependency:copy-dependencies",
        ),
    };
    output(
        Command::new(program)
            .args(arguments.split(' '))
            .current_dir(Path::new(ROOT).join(directory)),
    )
    .map(drop)
}

pub fn worker(driver: Driver) -> Result<Command> {
    Ok(match driver {
        Driver::Rust => Command::new(beside_this_program("worker")?),
        Driver::Go => Command::new(format!("{ROOT}/rueidislock/target/worker")),
        Driver::Java => {
            let class_path =
                format!("{ROOT}/redisson/target/classes:{ROOT}/redisson/target/dependency/*");
            let mut java = Command::new("java");
            java.args([
                "-XX:+UseParallelGC",
                "-Xms512m",
                "-Xmx512m",
                "-cp",
                &class_path,
                "Worker",
            ]);
            java
        }
    })
}

pub fn beside_this_program(name: &str) -> Result<PathBuf> {
    Ok(std::env::current_exe()?.with_file_name(name))
}

/// Runs a command to its end, and returns what it printed.
pub fn output(command: &mut Command) -> Result<String> {
    let output = command
        .stderr(Stdio::inherit())
        .output()
        .with_context(|| format!("cannot run {command:?}"))?;
    let printed = String::from_utf8(output.stdout)?;
    ensure!(
        output.status.success(),
        "{command:?} ended with {}\n{printed}",
        output.status
    );
    Ok(printed)
}
