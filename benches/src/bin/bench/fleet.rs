//! The worker processes of one driver.

use std::io::{BufRead, BufReader, Lines, Write};
use std::process::{Child, ChildStdin, ChildStdout, Stdio};
use std::time::Duration;

use anyhow::{Context, Result};
use lock_bench::contender::Driver;
use sysinfo::{Pid, ProcessRefreshKind, ProcessesToUpdate, System};

use crate::toolchain;

pub struct Fleet {
    driver: Driver,
    /// Those past `active` are idle.
    workers: Vec<Worker>,
    active: usize,
}

struct Worker {
    process: Child,
    requests: ChildStdin,
    replies: Lines<BufReader<ChildStdout>>,
}

impl Fleet {
    pub fn new(driver: Driver) -> Self {
        Self {
            driver,
            workers: Vec::new(),
            active: 0,
        }
    }

    /// Makes `processes` workers active, starting those that are lacking.
    pub fn resize(&mut self, processes: usize) -> Result<()> {
        while self.workers.len() < processes {
            let mut process = toolchain::worker(self.driver)?
                .stdin(Stdio::piped())
                .stdout(Stdio::piped())
                .spawn()?;
            self.workers.push(Worker {
                requests: process.stdin.take().expect("stdin is piped"),
                replies: BufReader::new(process.stdout.take().expect("stdout is piped")).lines(),
                process,
            });
        }
        self.active = processes;
        Ok(())
    }

    /// Sends each active worker its request, then collects their replies.
    pub fn ask(&mut self, request: impl Fn(usize) -> String) -> Result<Vec<String>> {
        let workers = &mut self.workers[..self.active];
        for (index, worker) in workers.iter_mut().enumerate() {
            worker
                .requests
                .write_all((request(index) + "\n").as_bytes())?;
        }
        workers
            .iter_mut()
            .map(|worker| Ok(worker.replies.next().context("a worker exited")??))
            .collect()
    }

    /// The CPU time that the active workers have used.
    pub fn cpu(&self) -> Duration {
        let pids = Vec::from_iter(
            self.workers[..self.active]
                .iter()
                .map(|worker| Pid::from_u32(worker.process.id())),
        );
        let mut system = System::new();
        let cpu_only = ProcessRefreshKind::nothing().without_tasks().with_cpu();
        system.refresh_processes_specifics(ProcessesToUpdate::Some(&pids), false, cpu_only);
        Duration::from_millis(
            system
                .processes()
                .values()
                .map(|process| process.accumulated_cpu_time())
                .sum(),
        )
    }

    /// Waits up to a second for the workers to go idle: a JVM goes on compiling after a run.
    pub fn settle(&self) {
        for _ in 0..50 {
            let before = self.cpu();
            std::thread::sleep(Duration::from_millis(20));
            if self.cpu() == before {
                break;
            }
        }
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}
