//! Other processes that a test talks to by lines.

use std::fmt::Display;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::process::{Command, ExitStatus, Stdio};
use std::str::FromStr;

use flume::{Receiver, RecvTimeoutError};
use rustix::process::Signal;

use crate::process::Process;
use crate::{PATIENCE, eventually_blocking};

/// Holds a worker's arguments, each followed by a newline.
const ARGUMENTS: &str = "LOCK_TESTKIT_WORKER";
/// Sets a worker's messages apart from what the test harness prints.
const MARK: &str = "[to parent] ";

/// A child process, killed on drop. Its standard error is this process's own.
///
/// A worker's code is an ignored test in the same binary, which may also be a `#[tokio::test]`:
///
/// ```ignore
/// #[test]
/// #[ignore = "worker process"]
/// fn greeter() {
///     let Some(parent) = Parent::connect() else { return };
///     let greeting: String = parent.arg(0);
///     parent.send(format!("{greeting}, {}", parent.recv()));
/// }
///
/// #[test]
/// fn greets() {
///     let mut worker = Worker::spawn(greeter, &["hello"]);
///     worker.send("world");
///     worker.expect("hello, world");
///     assert!(worker.wait().success());
/// }
/// ```
#[derive(Debug)]
pub struct Worker {
    process: Process,
    lines: Receiver<String>,
}

impl Worker {
    /// Runs this test binary again, with only the test function `worker`.
    pub fn spawn<F: Fn() -> R, R>(_worker: F, args: &[&str]) -> Self {
        let (_crate, name) = std::any::type_name::<F>()
            .split_once("::")
            .expect("a test function");
        assert!(
            !args.concat().contains('\n'),
            "an argument has several lines"
        );
        let mut command = Command::new(std::env::current_exe().expect("cannot find this program"));
        command
            .args([name, "--exact", "--include-ignored", "--nocapture"])
            .env(
                ARGUMENTS,
                String::from_iter(args.iter().flat_map(|arg| [arg, "\n"])),
            );
        Self::start(&mut command, MARK)
    }

    /// Runs any program. Each line that it prints is a message.
    pub fn run(command: &mut Command) -> Self {
        Self::start(command, "")
    }

    fn start(command: &mut Command, mark: &'static str) -> Self {
        let mut process = Process::spawn(command.stdin(Stdio::piped()).stdout(Stdio::piped()))
            .unwrap_or_else(|error| panic!("cannot run {command:?}: {error}"));
        let lines = read_lines(process.child.stdout.take().expect("it is piped"), mark);
        Self { process, lines }
    }

    /// Its process id.
    pub fn pid(&self) -> u32 {
        self.process.child.id()
    }

    /// Sends it a line.
    pub fn send(&self, line: impl Display) {
        let mut stdin = self
            .process
            .child
            .stdin
            .as_ref()
            .expect("the worker was killed");
        writeln!(stdin, "{line}").expect("the worker has ended");
    }

    /// Waits for its next line.
    #[track_caller]
    pub fn recv(&self) -> String {
        self.next_line()
            .expect("the worker ended before it sent a line")
    }

    /// Waits for its next line for as long as it runs, without the kit's limit on waiting.
    pub fn recv_while_alive(&self) -> Option<String> {
        self.lines.recv().ok()
    }

    /// Its next line, if one has come.
    pub fn try_recv(&self) -> Option<String> {
        self.lines.try_recv().ok()
    }

    /// Waits for its next line, which must be this one.
    #[track_caller]
    pub fn expect(&self, line: &str) {
        assert_eq!(self.recv(), line);
    }

    /// Every line that is still to come, until it ends.
    pub fn remaining_lines(&self) -> Vec<String> {
        std::iter::from_fn(|| self.next_line()).collect()
    }

    /// Waits until it ends.
    pub fn wait(&mut self) -> ExitStatus {
        eventually_blocking("the worker ends", || self.process.exit_status())
    }

    /// Ends it with SIGKILL. The lines that it has sent can still be read.
    pub fn kill(&mut self) {
        self.process.kill();
    }

    /// Sends it SIGTERM.
    pub fn terminate(&self) {
        self.process.signal(Signal::TERM);
    }

    /// Freezes it with SIGSTOP.
    pub fn pause(&mut self) {
        self.process.pause();
    }

    /// Ends a [`pause`](Self::pause).
    pub fn resume(&mut self) {
        self.process.resume();
    }

    #[track_caller]
    fn next_line(&self) -> Option<String> {
        match self.lines.recv_timeout(PATIENCE) {
            Ok(line) => Some(line),
            Err(RecvTimeoutError::Disconnected) => None,
            Err(RecvTimeoutError::Timeout) => panic!("gave up waiting for a line from the worker"),
        }
    }
}

/// The test that started this process, as its [`Worker`] sees it.
#[derive(Clone, Debug)]
pub struct Parent {
    args: Vec<String>,
    lines: Receiver<String>,
}

impl Parent {
    /// `None` unless this process is a worker, as under `cargo test -- --ignored`. Call it once.
    pub fn connect() -> Option<Self> {
        let args = std::env::var(ARGUMENTS)
            .ok()?
            .lines()
            .map(String::from)
            .collect();
        Some(Self {
            args,
            lines: read_lines(io::stdin(), ""),
        })
    }

    /// One of the arguments to [`Worker::spawn`], parsed.
    #[track_caller]
    pub fn arg<T: FromStr<Err: std::fmt::Debug>>(&self, index: usize) -> T {
        self.args[index]
            .parse()
            .expect("an argument of another type")
    }

    /// Sends the parent a line.
    pub fn send(&self, line: impl Display) {
        println!("{MARK}{line}");
    }

    /// Waits for the parent's next line, for as long as it takes.
    pub fn recv(&self) -> String {
        self.lines.recv().expect("the parent has gone")
    }

    /// [`recv`](Self::recv) that lets other tasks run. Cancelling it loses no line.
    pub async fn recv_async(&self) -> String {
        self.lines.recv_async().await.expect("the parent has gone")
    }
}

/// What follows `mark` in each line that has it.
fn read_lines(from: impl Read + Send + 'static, mark: &'static str) -> Receiver<String> {
    let (sender, receiver) = flume::unbounded();
    std::thread::spawn(move || {
        BufReader::new(from)
            .lines()
            .map_while(Result::ok)
            .filter_map(|line| Some(line.split_once(mark)?.1.to_owned()))
            .try_for_each(|line| sender.send(line))
    });
    receiver
}
