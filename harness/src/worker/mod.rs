//! A worker: the process that loads a subject and runs it, and that may die at any moment.

mod apart;
pub mod protocol;

use std::collections::HashMap;
use std::fs::File;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::io::{self, BufWriter, Write};
use std::os::fd::AsFd;
use std::sync::{Arc, Mutex, PoisonError};

use anyhow::{Context, Result, anyhow};
use nix::sys::prctl;
use nix::sys::resource::{Resource, setrlimit};
use nix::sys::signal::Signal;
use padgate_cases::{Accuracy, Inputs, Layout, Shape, Subject, SubjectError};
use padgate_devices::{DeviceName, Event, Mode, Rig};
use padgate_kernels::{BuiltIn, Form};
use protocol::{Assignment, Description, Finished, Message, Reply, Request, RunRequest};

use crate::dispatch::catalogue::catalogue;
use crate::dispatch::tally::tally;
use crate::dispatch::walk::{Walker, capture};

/// The pipe to the supervisor.
#[derive(Clone)]
struct Pipe(Arc<Mutex<BufWriter<File>>>);

impl Pipe {
    /// Takes standard output for itself, and sends what a subject prints there to standard error.
    fn take() -> Result<Self> {
        let pipe = io::stdout().as_fd().try_clone_to_owned()?;
        nix::unistd::dup2_stdout(io::stderr())?;
        padgate_allocators::fault::record_to(pipe.try_clone()?)?;
        Ok(Self(Arc::new(BufWriter::new(pipe.into()).into())))
    }

    fn send(&self, message: &Message) {
        // News of a buffer matters only once a kernel runs, and each write wakes the supervisor.
        let can_wait =
            matches!(message, Message::Event(Event::Tensor { .. } | Event::Scratch { .. } | Event::Measured { .. }));
        let mut pipe = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let is_sent = serde_json::to_writer(&mut *pipe, message).is_ok()
            && writeln!(pipe).is_ok()
            && (can_wait || pipe.flush().is_ok());
        if !is_sent {
            std::process::abort();
        }
    }
}

/// What the runs of one case share.
struct Prepared {
    /// As if the weights were in an ordinary buffer.
    shape: Shape,
    seed: u64,
    inputs: Inputs,
    references: HashMap<Layout, Vec<f32>>,
}

struct Server {
    rig: Rig,
    subject: Box<dyn Subject>,
    /// By weight type and seed.
    palettes: HashMap<(String, u64), Vec<u8>>,
    prepared: Option<Prepared>,
}

pub fn serve() -> Result<()> {
    prctl::set_pdeathsig(Signal::SIGKILL)?;
    setrlimit(Resource::RLIMIT_CORE, 0, 0)?;
    let (pipe, mut lines) = (Pipe::take()?, io::stdin().lines());
    let assignment = serde_json::from_str(&lines.next().context("a worker is started by padgate itself")??)?;
    let mut server = None::<Server>;
    for line in lines {
        let request = serde_json::from_str(&line?)?;
        let is_apart = server.as_ref().is_some_and(|server| server.can_run_apart(&request));
        let respond = || {
            let message = match answer(&assignment, &pipe, &mut server, request) {
                Ok(reply) => {
                    Message::Reply { reply, spent: server.as_ref().is_some_and(|server| server.rig.is_spent()) }
                }
                Err(error) => Message::Event(match error.downcast_ref::<padgate_devices::Error>() {
                    Some(error) => error.into(),
                    None => Event::Stopped {
                        reason: Vec::from_iter(anyhow::Chain::new(&*error).map(ToString::to_string)).join(": "),
                    },
                }),
            };
            pipe.send(&message);
        };
        if is_apart {
            pipe.send(&Message::Apart);
            apart::apart(respond)?;
        } else {
            respond();
        }
    }
    Ok(())
}

fn answer(
    assignment: &Assignment,
    pipe: &Pipe,
    server: &mut Option<Server>,
    request: Request,
) -> Result<Reply, SubjectError> {
    if let (Request::Survey, DeviceName::Gpu(vendor, _)) = (&request, assignment.options.device) {
        return Ok(Reply::Properties(padgate_devices::survey(vendor)?));
    }
    match server {
        Some(server) => server,
        None => server.insert(Server::start(assignment, pipe.clone())?),
    }
    .answer(request)
}

impl Server {
    fn start(assignment: &Assignment, pipe: Pipe) -> Result<Self> {
        let options = assignment.options;
        rayon::ThreadPoolBuilder::new()
            .num_threads(assignment.jobs)
            .use_current_thread()
            .build_global()
            .map_err(|error| anyhow!(error))?;

        let report = move |event| {
            if let Some(event) = capture(event) {
                pipe.send(&Message::Event(event));
            }
        };
        let rig = Rig::open(options, report).with_context(|| format!("cannot use {}", options.device))?;
        Ok(Self { subject: assignment.subject.load(&rig)?, rig, palettes: HashMap::new(), prepared: None })
    }

    /// Whether the emulator is expected to fault, in a run whose reference exists and so needs no pool of threads.
    fn can_run_apart(&self, request: &Request) -> bool {
        let (Request::Run(run), Some(prepared)) = (request, &self.prepared) else { return false };
        matches!(&run.setup.mode, Mode::Guarded(guards) if !guards.first_blocks.is_empty())
            && (&prepared.shape, prepared.seed) == (&run.shape, run.seed)
            && prepared.references.contains_key(&run.layout)
    }

    fn answer(&mut self, request: Request) -> Result<Reply, SubjectError> {
        let walker = Walker { subject: &*self.subject, rig: &self.rig };
        Ok(match request {
            Request::Describe => Reply::Description(Description {
                version: self.subject.version(),
                types: self.subject.weight_types(),
                properties: self.rig.properties().clone(),
            }),
            Request::Survey => Reply::Properties(self.rig.properties().clone()),
            Request::ReadByte { size, offset, setup } => {
                self.rig.begin(setup)?;
                Reply::Byte(BuiltIn::new(&self.rig, Form::Padded, None, None).read_byte(size, offset)?)
            }
            Request::Catalogue(space) => Reply::Catalogue(catalogue(&walker, &space)?),
            Request::Tally(request) => {
                tally(&walker, &request).map(|(tally, unknown)| Reply::Tally(tally, unknown.map(Box::new)))?
            }
            Request::Run(request) => Reply::Finished(self.run(request)?),
        })
    }

    fn run(&mut self, request: RunRequest) -> Result<Finished, SubjectError> {
        let RunRequest { shape, seed, layout, setup, palette, keep_result } = request;
        let picks = layout.picks(&shape, seed);
        self.rig.begin(setup)?;
        if self.rig.is_dry() {
            return self.subject.run(&shape, &picks, None).map(|_| Finished::default());
        }
        let mut ordinary = shape.clone();
        ordinary.form.compute = false;
        let prepared = match self.prepared.take().filter(|prepared| prepared.shape == ordinary && prepared.seed == seed)
        {
            Some(prepared) => prepared,
            None => {
                let codec = self.subject.codec(&shape.weight_type)?;
                let known = self.palettes.entry((shape.weight_type.clone(), seed));
                let palette = known.or_insert_with(|| palette.unwrap_or_else(|| Inputs::palette(seed, &*codec)));
                let type_b = shape.types().nth(1).map(|name| self.subject.codec(name)).transpose()?;
                let inputs = Inputs::new(&shape, seed, &*codec, type_b.as_deref(), palette.clone());
                Prepared { shape: ordinary, seed, inputs, references: HashMap::new() }
            }
        };
        let Prepared { inputs, references, .. } = self.prepared.insert(prepared);
        let result = self.subject.run(&shape, &picks, Some(inputs))?;
        let bits = || Vec::from_iter(result.iter().map(|value| value.to_bits()));
        if keep_result {
            let palette = self.palettes.get(&(shape.weight_type, seed)).cloned();
            return Ok(Finished { palette, result: Some(bits()), ..Finished::default() });
        }
        if !references.contains_key(&layout) {
            let reference = match references.iter().next() {
                Some((other, known)) => inputs.reference_from(&picks, (&other.picks(&shape, seed), known)),
                None => inputs.reference(&picks),
            };
            references.insert(layout, reference);
        }
        Ok(Finished {
            accuracy: Some(Accuracy::of(&result, &references[&layout], shape.result_rows() as usize)),
            digest: self.rig.guards_tensors().then(|| BuildHasherDefault::<DefaultHasher>::new().hash_one(bits())),
            ..Finished::default()
        })
    }
}
