//! A subject on a device: what every command that runs something starts from.

use std::collections::HashMap;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use anyhow::{Result, bail, ensure};
use padgate_cases::{Case, Shape, WeightType};
use padgate_devices::{DeviceName, DeviceOptions, Room};
use padgate_results::{DeviceRecord, FORMAT, Folder, Host, Plan, Run, SubjectRecord};

use crate::options::{Destination, Target};
use crate::output;
use crate::subject::SubjectFiles;
use crate::supervisor::{Ending, Worker};
use crate::worker::protocol::{Assignment, Description, Reply, Request};

const BASE_SECONDS: u64 = 60;
/// Multiplications that the emulator does in a second on a slow and busy host.
const SLOWEST_RATE: u64 = 200_000_000;
/// A GPU's driver may compile a whole module before the first launch from it.
const COMPILE_SECONDS: u64 = 600;
/// A worker that dies while it loads the subject is tried again, in case the cause was outside it.
const START_ATTEMPTS: usize = 3;

/// By weight type and seed.
type Palettes = HashMap<(String, u64), Vec<u8>>;

pub struct Session {
    target: Target,
    pub assignment: Assignment,
    pub description: Description,
    /// A worker that the main thread started and nobody is using.
    idle: Mutex<Option<Worker>>,
    /// How many threads are taking work from [`Session::in_parallel`].
    busy: AtomicUsize,
    palettes: Mutex<Palettes>,
}

impl Session {
    pub fn open(target: &Target) -> Result<Self> {
        Self::of(target, SubjectFiles::find(target)?)
    }

    /// The same subject and device, with another number of SMs.
    pub fn with_sms(&self, sms: u32) -> Result<Self> {
        Self::of(&Target { sms: Some(sms), ..self.target.clone() }, self.assignment.subject.clone())
    }

    pub fn of(target: &Target, subject: SubjectFiles) -> Result<Self> {
        let device = subject.device(target.device)?;
        ensure!(device.is_emulated() || target.sms.is_none(), "--sms is for emulated devices, and {device} is not one");
        let cores = || std::thread::available_parallelism().map_or(1, usize::from);
        let room = Room { min_free_mib: target.min_free, wait_seconds: target.wait };
        let options = DeviceOptions { sms: target.sms, room, ..device.into() };
        let assignment = Assignment { subject, options, jobs: target.jobs.map_or_else(cores, usize::from) };
        let (mut worker, timeout) = (Worker::new(&assignment), target.timeout.map_or(BASE_SECONDS, u64::from));
        let mut attempts = 1..START_ATTEMPTS;
        let description = loop {
            match worker.ask(&Request::Describe, Duration::from_secs(timeout), drop) {
                Ok(Reply::Description(description)) => break description,
                Ok(_) => bail!("a worker gave the wrong reply"),
                Err(Ending::Stopped(reason)) => bail!("{reason}"),
                Err(ending) => ensure!(attempts.next().is_some(), "cannot load the subject: {}", ending.reason()),
            }
        };
        Ok(Self {
            target: target.clone(),
            assignment,
            description,
            idle: Mutex::new(Some(worker)),
            busy: AtomicUsize::new(0),
            palettes: Mutex::default(),
        })
    }

    pub fn device(&self) -> DeviceName {
        self.assignment.options.device
    }

    /// The device as results name it. A driver that stands in for a GPU never goes by a GPU's name alone.
    pub fn device_label(&self) -> String {
        let is_stand_in = self.description.properties.emulated && self.device().is_gpu();
        format!("{}{}", self.device(), if is_stand_in { " (emulated stand-in)" } else { "" })
    }

    /// With its number of SMs, if that was chosen.
    pub fn device_with_sms(&self) -> String {
        self.device_label() + &self.target.sms.map(|sms| format!(" with {sms} SMs")).unwrap_or_default()
    }

    pub fn is_emulated(&self) -> bool {
        self.device().is_emulated()
    }

    pub fn require_mmq(&self) -> Result<()> {
        ensure!(self.device() != DeviceName::Cpu, "the CPU backend has no MMQ; use padgate test on it");
        Ok(())
    }

    /// What the subject lacks for this case, if anything.
    pub fn lack(&self, shape: &Shape) -> Option<String> {
        if matches!(self.assignment.subject, SubjectFiles::BuiltIn { .. }) && !shape.form.is_plain() {
            return Some("the subject has only plain matmuls".to_owned());
        }
        let missing = shape.types().find(|name| WeightType::find(name, &self.description.types).is_err());
        missing.map(|name| format!("the subject has no type {name}"))
    }

    /// Why this case is refused before the subject is asked, if it is.
    pub fn refusal(&self, shape: &Shape) -> Option<String> {
        if shape.form.skip && self.device() != DeviceName::Cpu {
            return Some(
                "the subject's GPU backend is not given skip=1, which CUDA accepts and does not implement".to_owned(),
            );
        }
        let unusable = shape
            .types()
            .find(|name| WeightType::find(name, &self.description.types).is_ok_and(|known| !known.has_codec));
        unusable.map(|name| format!("the subject cannot dequantise {name}, so there is no reference"))
    }

    /// The palettes of runs that kept their results. Later runs use them.
    pub fn palettes(&self) -> MutexGuard<'_, Palettes> {
        self.palettes.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The lines that open a command's output.
    pub fn heading(&self) -> String {
        let Description { version, properties, .. } = &self.description;
        let subject = match &self.assignment.subject {
            SubjectFiles::BuiltIn { .. } => {
                format!("{version}. This says nothing of llama.cpp; test a build with --ggml DIR")
            }
            SubjectFiles::Ggml(build) => format!("{version}, {}", build.backend.path.display()),
        };
        let (device, sms) = (self.device_label(), properties.sms);
        let sms = if sms > 0 { format!(", {sms} SMs") } else { String::new() };
        let kind = if self.is_emulated() { "emulated on the CPU" } else { &properties.model };
        let chosen = if self.target.device.is_none() { "; the oldest that the subject has PTX for" } else { "" };
        format!("subject  {subject}\ndevice   {device}, {kind}{sms}{chosen}\n")
    }

    /// `is_first` if a GPU has not run these kernels yet.
    pub fn timeout(&self, shape: &Shape, is_first: bool) -> Duration {
        // Each expert that is used may round its columns up to a wide tile.
        let columns = shape.columns() + 128 * shape.n_mats().min(shape.columns());
        let work = if self.is_emulated() {
            shape.multiplications() / shape.columns() * columns
        } else {
            shape.multiplications()
        };
        let default =
            BASE_SECONDS + work / SLOWEST_RATE + if is_first && self.device().is_gpu() { COMPILE_SECONDS } else { 0 };
        Duration::from_secs(self.target.timeout.map_or(default, u64::from))
    }

    /// For a dry dispatch of this many shapes.
    pub fn dispatch_timeout(&self, shapes: u64) -> Duration {
        Duration::from_secs(self.target.timeout.map_or(BASE_SECONDS + shapes / 1000, u64::from))
    }

    /// The share of the host's threads that one run may use now.
    pub fn host_threads(&self) -> usize {
        self.assignment.jobs.div_ceil(self.busy.load(Ordering::Relaxed).max(1))
    }

    /// Does `work` on each item, with a worker to itself, and stops at the first error. A GPU takes one at a time.
    pub fn in_parallel<T: Sync, R: Send>(
        &self,
        items: &[T],
        work: impl Fn(&mut Worker, &T) -> Result<R> + Sync,
    ) -> Result<Vec<R>> {
        let threads = if self.device().is_gpu() { 1 } else { self.assignment.jobs.min(items.len()) };
        self.busy.store(threads, Ordering::Relaxed);
        let left = Mutex::new(0..items.len());
        let left = || left.lock().unwrap_or_else(PoisonError::into_inner);
        // Neighbours tend to need the same kernels, so threads work from both ends.
        let take_items = |worker: &mut Worker, thread: usize| {
            let indexes =
                std::iter::from_fn(|| if thread.is_multiple_of(2) { left().next() } else { left().next_back() });
            let done: Result<Vec<_>> = indexes.map(|index| Ok((index, work(worker, &items[index])?))).collect();
            self.busy.fetch_sub(1, Ordering::Relaxed);
            done.inspect_err(|_| *left() = 0..0)
        };
        let mut idle = self.idle.lock().unwrap_or_else(PoisonError::into_inner);
        let shares = std::thread::scope(|scope| {
            let helpers: Vec<_> = (1..threads)
                .map(|thread| scope.spawn(move || take_items(&mut Worker::new(&self.assignment), thread)))
                .collect();
            let own = take_items(idle.get_or_insert_with(|| Worker::new(&self.assignment)), 0);
            let joined = helpers
                .into_iter()
                .map(|helper| helper.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)));
            std::iter::once(own).chain(joined).collect::<Result<Vec<_>>>()
        })?;
        let mut done: Vec<_> = shares.into_iter().flatten().collect();
        done.sort_by_key(|(index, _)| *index);
        Ok(done.into_iter().map(|(_, result)| result).collect())
    }

    /// A shell command that runs `case` on this subject and device, with further options.
    pub fn repeat(&self, command: &str, case: &Case, options: &[(&str, Option<String>)]) -> String {
        let Target { ggml, kernels, ptx, sms, .. } = &self.target;
        let path = |path: &std::path::PathBuf| path.to_string_lossy().into_owned();
        let is_known_by_name = case.to_string().parse().is_ok_and(|known: Case| known == *case);
        let own = [
            ("--ggml", ggml.as_ref().map(path)),
            ("--kernels", kernels.map(|form| form.to_string())),
            ("--ptx", ptx.as_ref().map(path)),
            ("--device", Some(self.device().to_string())),
            ("--sms", sms.map(|sms| sms.to_string())),
            ("--case", Some(if is_known_by_name { case.to_string() } else { case.shape.to_string() })),
        ];
        let option = |(name, value): &(&str, Option<String>)| {
            let quoted = shlex::try_quote(value.as_ref()?).ok()?;
            Some(format!(" {name}{}{quoted}", if value.as_ref()?.starts_with('-') { '=' } else { ' ' }))
        };
        own.iter()
            .chain(options)
            .filter_map(option)
            .fold(format!("padgate {command}"), |command, option| command + &option)
    }

    /// The result folder, if one was asked for, and the runs that it already has for each case of the plan.
    pub fn folder(&self, destination: &Destination, plan: Option<Plan>) -> Result<Option<(Folder, Vec<Vec<Run>>)>> {
        let Some(given) = destination.out.as_ref().or(destination.out_in.as_ref()) else { return Ok(None) };
        let host = self.host(destination, plan)?;
        let path = if destination.out.is_some() { given.clone() } else { given.join(host.folder_name()) };
        let opened = Folder::open(&path, &host)?;
        if destination.out.is_none() {
            output::note(format_args!("results go to {}", path.display()));
        }
        Ok(Some(opened))
    }

    fn host(&self, destination: &Destination, plan: Option<Plan>) -> Result<Host> {
        let Description { version, properties, .. } = self.description.clone();
        let variables = std::env::vars_os()
            .map(|(name, value)| (name.to_string_lossy().into_owned(), value.to_string_lossy().into_owned()));
        let arguments = std::env::args_os().skip(1).map(|argument| argument.to_string_lossy().into_owned());
        Ok(Host {
            format: FORMAT,
            host: destination.host.clone().unwrap_or(nix::unistd::gethostname()?.to_string_lossy().into_owned()),
            device: DeviceRecord {
                name: self.device_label(),
                emulated: properties.emulated,
                uuid: properties.uuid.filter(|_| !properties.emulated),
                model: properties.model,
                architecture: properties.architecture,
                sms: properties.sms,
            },
            driver: properties.driver,
            subject: SubjectRecord {
                label: destination.label.clone().unwrap_or_else(|| version.clone()),
                version,
                libraries: self.assignment.subject.hashes()?,
            },
            environment: variables.filter(|(name, _)| name.starts_with("GGML_")).collect(),
            command: std::iter::once("padgate".to_owned()).chain(arguments).collect(),
            padgate: env!("CARGO_PKG_VERSION").to_owned(),
            plan,
        })
    }
}
