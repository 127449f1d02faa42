//! Runs this program again as worker processes. Each gets a job and answers it, as lines of JSON.

use std::process::Command;
use std::{env, io};

use anyhow::{Context, Result};
use lock_testkit::Worker;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::backend::Backend;

/// The command that runs this program with other arguments, on the same Redis.
pub fn this_program(backend: &Backend, args: &[&str]) -> Result<Command> {
    let mut command = Command::new(env::current_exe()?);
    command.args(args).env("REDIS_URL", backend.url());
    Ok(command)
}

/// Workers that have connected, so that they can all begin at the same moment.
pub struct Workers(Vec<Worker>);

impl Workers {
    pub fn start(count: usize, backend: &Backend, args: &[&str]) -> Result<Self> {
        let mut command = this_program(backend, args)?;
        let workers = Vec::from_iter((0..count).map(|_| Worker::run(&mut command)));
        workers.iter().for_each(|worker| worker.expect("ready"));
        Ok(Self(workers))
    }

    /// Gives each worker one job, and collects the answers.
    pub fn run<A: DeserializeOwned>(
        mut self,
        jobs: impl IntoIterator<Item: Serialize>,
    ) -> Result<Vec<A>> {
        for (worker, job) in self.0.iter().zip(jobs) {
            worker.send(serde_json::to_string(&job)?);
        }
        let answer = |worker: &mut Worker| {
            let line = worker.recv_while_alive().context("a worker failed")?;
            worker.wait();
            Ok(serde_json::from_str(&line)?)
        };
        self.0.iter_mut().map(answer).collect()
    }
}

/// The worker's side: waits for the job, does it and prints the answer.
pub async fn work<J: DeserializeOwned, A: Serialize>(
    do_job: impl AsyncFnOnce(J) -> Result<A>,
) -> Result<()> {
    println!("ready");
    let job = io::stdin()
        .lines()
        .next()
        .context("no job on standard input")??;
    let answer = do_job(serde_json::from_str(&job)?).await?;
    println!("{}", serde_json::to_string(&answer)?);
    Ok(())
}
