//! Child processes and directories that do not outlive this process, however it ends.

use std::ffi::OsStr;
use std::io;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Child, Command, ExitStatus, Stdio};

use rustix::process::{Pid, Signal, WaitId, WaitIdOptions, kill_process, waitid};
use tempfile::TempDir;

/// A child that is killed on drop.
#[derive(Debug)]
pub(crate) struct Process {
    pub child: Child,
    pub is_paused: bool,
    /// Gone once the child has ended, since its id may then be given to another process.
    will: Option<Will>,
}

impl Process {
    pub fn spawn(command: &mut Command) -> io::Result<Self> {
        let child = command.spawn()?;
        let mut process = Self {
            child,
            is_paused: false,
            will: None,
        };
        process.will = Some(Will::new("kill -9", process.child.id().to_string())?);
        Ok(process)
    }

    pub fn signal(&self, signal: Signal) {
        assert!(self.will.is_some(), "the process has ended");
        kill_process(Pid::from_child(&self.child), signal).expect("cannot signal the process");
    }

    /// Returns once the process has stopped, which is later than the signal is sent.
    pub fn pause(&mut self) {
        self.signal(Signal::STOP);
        let id = || WaitId::Pid(Pid::from_child(&self.child));
        let states = WaitIdOptions::STOPPED | WaitIdOptions::EXITED | WaitIdOptions::NOWAIT;
        rustix::io::retry_on_intr(|| waitid(id(), states)).expect("cannot wait for the process");
        self.is_paused = true;
    }

    pub fn resume(&mut self) {
        self.signal(Signal::CONT);
        self.is_paused = false;
    }

    pub fn exit_status(&mut self) -> Option<ExitStatus> {
        let status = self
            .child
            .try_wait()
            .expect("cannot wait for the process")?;
        self.will = None;
        Some(status)
    }

    pub fn kill(&mut self) {
        self.will = None;
        kill_and_reap(&mut self.child);
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.kill();
    }
}

/// A directory that is removed on drop.
#[derive(Debug)]
pub(crate) struct Scratch {
    dir: TempDir,
    _will: Will,
}

impl Scratch {
    pub fn new() -> io::Result<Self> {
        let dir = TempDir::with_prefix("lock-")?;
        let _will = Will::new("rm -rf", dir.path())?;
        Ok(Self { dir, _will })
    }

    pub fn file(&self, name: &str) -> PathBuf {
        self.dir.path().join(name)
    }
}

/// A shell that runs one command if this process dies without dropping it: its input closes then.
#[derive(Debug)]
struct Will(Child);

impl Will {
    fn new(command: &str, argument: impl AsRef<OsStr>) -> io::Result<Self> {
        Command::new("/bin/sh")
            .args(["-c", &format!(r#"read line; {command} "$0""#)])
            .arg(argument)
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .process_group(0) // out of reach of Ctrl-C
            .spawn()
            .map(Self)
    }
}

impl Drop for Will {
    fn drop(&mut self) {
        kill_and_reap(&mut self.0);
    }
}

fn kill_and_reap(child: &mut Child) {
    let _ = child.kill();
    let _ = child.wait();
}
