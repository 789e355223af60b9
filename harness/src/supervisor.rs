//! Starts workers, gives them requests, and tells apart the ways in which they end.

use std::fs::File;
use std::io::{BufRead, BufReader, Write};
use std::os::unix::fs::FileExt;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Child, ChildStdin, Command, Stdio};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::time::{Duration, Instant};

use anyhow::Result;
use nix::sys::memfd::{MFdFlags, memfd_create};
use nix::sys::signal::{Signal, killpg};
use nix::unistd::Pid;
use padgate_allocators::fault::Record;
use padgate_devices::Event;
use serde::Serialize;

use crate::output;
use crate::worker::protocol::{Assignment, Message, Reply, Request};

/// How much of a dead worker's standard error is read.
const LOG_TAIL_BYTES: u64 = 16 << 10;

const TUNABLES: &str = "GLIBC_TUNABLES";
/// Each run needs the same large blocks again, so a worker keeps them. In huge pages they are also quick to fork.
const HEAP: &str = "glibc.malloc.mmap_threshold=33554432:glibc.malloc.trim_threshold=67108864:glibc.malloc.hugetlb=1";

/// How a request ended, if not with a reply. The process that had it is gone.
pub enum Ending {
    /// The device refused an access. Whether a guard did so is for the caller to work out.
    Refused { address: Option<u64>, write: Option<bool> },
    /// The worker said why it could not go on.
    Stopped(String),
    /// It aborted, as ggml does when an assertion fails.
    Aborted(String),
    /// It died otherwise, hung, or could not be started.
    Died(String),
}

impl Ending {
    pub fn reason(self) -> String {
        match self {
            Self::Refused { address: Some(address), .. } => {
                format!("the worker crashed with an access to {address:#x}, outside every guard")
            }
            Self::Refused { .. } => "the GPU reported an illegal access outside any launch".to_owned(),
            Self::Stopped(reason) | Self::Aborted(reason) | Self::Died(reason) => reason,
        }
    }
}

struct Process {
    child: Child,
    requests: ChildStdin,
    lines: Receiver<String>,
    log: File,
}

/// A worker that is started when it is first needed, and again after it has ended.
///
/// The kernel kills a worker when the thread that started it exits, so one is handed only to shorter-lived threads.
pub struct Worker {
    assignment: Assignment,
    process: Option<Process>,
}

impl Worker {
    pub fn new(assignment: &Assignment) -> Self {
        Self { assignment: assignment.clone(), process: None }
    }

    pub fn ask(
        &mut self,
        request: &Request,
        timeout: Duration,
        mut observe: impl FnMut(Event),
    ) -> Result<Reply, Ending> {
        let (mut deadline, mut last_wait) = (Instant::now() + timeout, String::new());
        let mut process = match self.process.take() {
            Some(process) => process,
            None => Process::start(&self.assignment)
                .map_err(|cause| Ending::Died(format!("cannot start a worker: {cause:#}")))?,
        };
        process.send(request);
        let mut is_apart = false;
        loop {
            let line = match process.lines.recv_timeout(deadline.saturating_duration_since(Instant::now())) {
                Ok(line) => line,
                Err(RecvTimeoutError::Timeout) => {
                    return Err(Ending::Died(format!("timed out after {} s", timeout.as_secs())));
                }
                Err(RecvTimeoutError::Disconnected) => return Err(process.post_mortem()),
            };
            if let Some(Record { address, write }) = Record::parse(&line) {
                self.process = is_apart.then_some(process);
                return Err(Ending::Refused { address: Some(address), write: Some(write) });
            }
            match serde_json::from_str(&line) {
                Ok(Message::Reply { reply, spent }) => {
                    self.process = (!spent).then_some(process);
                    return Ok(reply);
                }
                Ok(Message::Apart) => is_apart = true,
                Ok(Message::Event(Event::Waiting { reason })) => {
                    deadline = Instant::now() + timeout;
                    if reason != last_wait {
                        output::note(&reason);
                    }
                    last_wait = reason;
                }
                Ok(Message::Event(Event::Faulted)) => return Err(Ending::Refused { address: None, write: None }),
                Ok(Message::Event(Event::Stopped { reason })) => return Err(Ending::Stopped(reason)),
                Ok(Message::Event(event)) => observe(event),
                // A line that death cut short, or the blank one before a fault's record.
                Err(_) => {}
            }
        }
    }
}

impl Process {
    fn start(assignment: &Assignment) -> Result<Self> {
        let log = File::from(memfd_create("padgate-worker-log", MFdFlags::MFD_CLOEXEC)?);
        let mut command = Command::new(std::env::current_exe()?);
        command.args(["internal", "worker"]).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(log.try_clone()?);
        for (name, value) in assignment.subject.environment() {
            match value {
                Some(value) => command.env(name, value),
                None => command.env_remove(name),
            };
        }
        let inherited = std::env::var(TUNABLES).map(|own| format!(":{own}")).unwrap_or_default();
        command.env(TUNABLES, format!("{HEAP}{inherited}"));
        let mut child = command.envs(assignment.options.device.environment()).process_group(0).spawn()?;
        let (requests, replies) = child.stdin.take().zip(child.stdout.take()).expect("both are piped");
        let (sender, lines) = mpsc::channel();
        let mut process = Self { child, requests, lines, log };
        std::thread::Builder::new().spawn(move || {
            BufReader::new(replies).lines().map_while(Result::ok).try_for_each(|line| sender.send(line))
        })?;
        process.send(assignment);
        Ok(process)
    }

    /// If the worker is dead, what it wrote before that says why.
    fn send(&mut self, message: &impl Serialize) {
        let _ = serde_json::to_string(message).map(|json| self.requests.write_all((json + "\n").as_bytes()));
    }

    fn post_mortem(&mut self) -> Ending {
        let how = match self.child.wait().map(|status| (status.signal(), status.code())) {
            Ok((Some(number), _)) => match Signal::try_from(number) {
                Ok(Signal::SIGABRT) => "aborted".to_owned(),
                Ok(signal) => format!("was killed by {signal}"),
                Err(_) => format!("was killed by signal {number}"),
            },
            Ok((_, code)) => format!("exited with code {}", code.unwrap_or_default()),
            Err(cause) => format!("was lost ({cause})"),
        };
        let size = self.log.metadata().map_or(0, |metadata| metadata.len());
        let mut tail = vec![0; size.min(LOG_TAIL_BYTES) as usize];
        let _ = self.log.read_exact_at(&mut tail, size.saturating_sub(LOG_TAIL_BYTES));
        let log = String::from_utf8_lossy(&tail);
        if let Some(address) = padgate_devices::fault_in_log(&log) {
            return Ending::Refused { address, write: None };
        }
        let lines: Vec<_> = log.lines().map(str::trim).filter(|line| !line.is_empty()).collect();
        let last = lines[lines.len().saturating_sub(3)..].join("; ");
        let ending = if how == "aborted" { Ending::Aborted } else { Ending::Died };
        ending(if last.is_empty() { format!("the worker {how}") } else { format!("the worker {how}: {last}") })
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        // Once the child has been waited for, its number may belong to another process.
        if matches!(self.child.try_wait(), Ok(None)) {
            let _ = killpg(Pid::from_raw(self.child.id() as i32), Signal::SIGKILL);
            let _ = self.child.wait();
        }
    }
}
