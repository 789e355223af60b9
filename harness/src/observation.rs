//! What the Rig reported during one run.

use std::sync::Arc;

use padgate_allocators::Buffer;
use padgate_cases::{Limits, Shape};
use padgate_devices::{Event, Flaw, Furthest, Overrun, Owner, Signature};
use padgate_results::MMQ;
use padgate_variants::Tile;

/// The kernel of the gate's route, and the routes of the others that multiply.
const MATMUL: &str = "mul_mat_q";
const OTHER_ROUTES: [(&str, &str); 5] = [
    ("mul_mat_vec_q", "MMVQ"),
    ("mul_mat_vec", "MMVF"),
    ("mul_mat_f", "MMF"),
    ("ggml_graph_compute", "CPU"),
    ("mul_mat_q_few", "MMQ-few"),
];

/// The tile width is the template argument after the type.
const WIDTH: usize = 1;

pub const POOL_NOT_TAKEN: &str =
    "the pool was not taken over: kernels ran on scratch that padgate never saw. Was the build linked with -Bsymbolic?";

pub struct Scratch {
    pub asked: u64,
    pub buffer: Buffer,
    pub written: u64,
    pub permutation: bool,
}

pub struct Launch {
    pub signature: Arc<Signature>,
    pub threads: u32,
    /// A bit for each scratch buffer that it receives.
    pub scratch: u64,
    pub finished: bool,
    pub furthest: Vec<Furthest>,
    pub siblings: Vec<(Signature, Option<u32>)>,
}

#[derive(Default)]
pub struct Observation {
    /// The name of each, and the size that was asked for.
    pub tensors: Vec<(String, u64, Buffer)>,
    /// These two come with the number of the launch before them.
    pub overruns: Vec<(usize, Overrun)>,
    pub flaws: Vec<(usize, Flaw)>,
    pub scratch: Vec<Scratch>,
    pub launches: Vec<Launch>,
    pub library: Option<String>,

    pub warp_instructions: u64,
}

fn tile_of(matmul: &Signature, threads: u32) -> Option<Tile> {
    let width = matmul.template_arguments.get(WIDTH)?.parse::<u16>().ok().filter(|&width| width > 0)?;
    Some(Tile { width: width.into(), threads: threads.into() })
}

impl Launch {
    pub fn is_matmul(&self) -> bool {
        self.signature.name == MATMUL
    }

    /// Whether it is a matmul of any route.
    pub fn multiplies(&self) -> bool {
        self.signature.name.starts_with("mul_mat") && !self.is_fix_up()
    }

    pub fn is_quantise(&self) -> bool {
        self.signature.name.starts_with("quantize")
    }

    pub fn receives(&self, scratch: usize) -> bool {
        self.scratch.unbounded_shr(scratch as u32) & 1 == 1
    }

    pub fn is_fix_up(&self) -> bool {
        self.signature.name.ends_with("fixup")
    }

    /// The matmul's tile.
    pub fn tile(&self) -> Option<Tile> {
        tile_of(&self.signature, self.threads)
    }

    /// The tiles of the kernels that differ from the matmul only in their width.
    pub fn sibling_tiles(&self) -> impl Iterator<Item = Tile> {
        let own = &self.signature.template_arguments;
        let is_alike = move |other: &Signature| {
            other.template_arguments.iter().zip(own).enumerate().all(|(position, (a, b))| a == b || position == WIDTH)
        };
        let alike = self.siblings.iter().filter(move |(other, _)| is_alike(other));
        alike.filter_map(|(other, threads)| tile_of(other, threads.unwrap_or(self.threads)))
    }

    /// The kernel's name, with the weight type spelt out where the name has only its number.
    pub fn kernel(&self, weight_type: &str) -> String {
        let Signature { name, template_arguments, .. } = &*self.signature;
        let spelt = |(position, argument): (usize, &String)| match argument.split_once(')') {
            Some(_) if position == 0 && name.starts_with("mul_mat") => weight_type.to_owned(),
            Some((_, value)) => value.to_owned(),
            None => argument.clone(),
        };
        let arguments: Vec<_> = template_arguments.iter().enumerate().map(spelt).collect();
        if arguments.is_empty() { name.clone() } else { format!("{name}<{}>", arguments.join(", ")) }
    }

    pub fn furthest_in(&self, scratch: usize) -> Option<&Furthest> {
        self.furthest.iter().find(|furthest| furthest.scratch == scratch)
    }
}

impl Observation {
    #[inline]
    pub fn add(&mut self, event: Event) {
        match event {
            Event::Tensor { name, asked, buffer } => self.tensors.push((name, asked, buffer)),
            Event::Overrun(overrun) => self.overruns.push((self.launches.len().saturating_sub(1), overrun)),
            Event::Scratch { asked, buffer } => {
                self.scratch.push(Scratch { asked, buffer, written: 0, permutation: false })
            }
            Event::Measured { scratch, written, permutation } => {
                if let Some(scratch) = self.scratch.get_mut(scratch) {
                    (scratch.written, scratch.permutation) = (written, permutation);
                }
            }
            Event::Launching { signature, threads, scratch } => {
                self.launches.push(Launch {
                    signature,
                    threads,
                    scratch,
                    finished: false,
                    furthest: Vec::new(),
                    siblings: Vec::new(),
                });
            }
            Event::Launched { warp_instructions, furthest } => {
                self.warp_instructions += warp_instructions;
                if let Some(launch) = self.launches.last_mut() {
                    (launch.finished, launch.furthest) = (true, furthest);
                }
            }
            Event::Siblings { kernels } => {
                self.launches.last_mut().into_iter().for_each(|launch| launch.siblings = kernels.clone())
            }
            Event::Flaw(flaw) => self.flaws.push((self.launches.len().saturating_sub(1), *flaw)),
            Event::Library { name } => self.library = Some(name),
            Event::Waiting { .. } | Event::Faulted | Event::Stopped { .. } => {}
        }
    }

    /// Forgets a dry dispatch, and keeps its memory for the next.
    pub fn clear(&mut self) {
        self.tensors.clear();
        self.scratch.clear();
        self.launches.clear();
        self.library = None;
    }

    pub fn matmul(&self) -> Option<&Launch> {
        self.launches.iter().find(|launch| launch.is_matmul())
    }

    /// The scratch buffers that go to a fix-up kernel, and otherwise only to matmuls. They are large and mostly unused.
    pub fn partial_sums(&self) -> impl Iterator<Item = usize> {
        (0..self.scratch.len()).filter(|&scratch| {
            let mut receivers = self.launches.iter().filter(|launch| launch.receives(scratch));
            receivers.clone().any(Launch::is_fix_up) && receivers.all(|launch| launch.is_matmul() || launch.is_fix_up())
        })
    }

    /// Whether kernels that need scratch ran with none that the Rig gave out.
    pub fn evades_pool(&self) -> bool {
        self.scratch.is_empty() && self.launches.iter().any(|launch| launch.is_quantise() || launch.is_matmul())
    }

    pub fn multiplier(&self) -> Option<&Launch> {
        self.matmul().or(self.launches.iter().find(|launch| launch.multiplies())).or(self.launches.first())
    }

    pub fn owners(&self) -> impl Iterator<Item = Owner> + use<> {
        (0..self.tensors.len()).map(Owner::Tensor).chain((0..self.scratch.len()).map(Owner::Scratch))
    }

    pub fn buffer(&self, owner: Owner) -> &Buffer {
        match owner {
            Owner::Tensor(index) => &self.tensors[index].2,
            Owner::Scratch(index) => &self.scratch[index].buffer,
        }
    }

    pub fn asked(&self, owner: Owner) -> u64 {
        match owner {
            Owner::Tensor(index) => self.tensors[index].1,
            Owner::Scratch(index) => self.scratch[index].asked,
        }
    }

    /// The launch that had begun and not ended.
    pub fn running(&self) -> Option<&Launch> {
        self.launches.last().filter(|launch| !launch.finished)
    }

    /// The family of kernels that multiplied, if anything did.
    pub fn route(&self) -> Option<&str> {
        let named = |launch: &Launch| OTHER_ROUTES.iter().find(|(name, _)| launch.signature.name.starts_with(name));
        let unnamed =
            || self.launches.iter().map(|launch| &*launch.signature.name).find(|name| name.starts_with("mul_mat"));
        let known = self.matmul().map(|_| MMQ).or_else(|| self.launches.iter().find_map(named).map(|route| route.1));
        known.or(self.library.as_deref()).or_else(unnamed)
    }

    pub fn limits(&self, shape: &Shape) -> Limits {
        let four_bits =
            self.launches.iter().any(|launch| launch.is_quantise() && launch.signature.name.contains("fp4"));
        match shape.weight_sets() {
            matmuls if four_bits => Limits::FourBitActivations(matmuls),
            1 => Limits::Ordinary,
            _ => Limits::Fused,
        }
    }

    /// Whether the subject asked for and launched the same as in `whole`, for as long as this run lasted.
    pub fn follows(&self, whole: &Self) -> bool {
        let (scratch, launches) =
            (whole.scratch.iter().take(self.scratch.len()), whole.launches.iter().take(self.launches.len()));
        self.scratch.iter().map(|own| own.asked).eq(scratch.map(|other| other.asked))
            && self.launches.iter().map(|own| &own.signature.mangled).eq(launches.map(|other| &other.signature.mangled))
    }
}
