//! The options that commands share.

use std::path::PathBuf;
use std::str::FromStr;

use anyhow::Result;
use clap::{Args, value_parser};
use padgate_cases::text::alternatives;

use padgate_devices::DeviceName;
use padgate_kernels::Form;
use padgate_results::Waivers;
use strum::VariantNames;

/// Reads one of an enum's names, in any letter case.
pub fn choice<T: FromStr + VariantNames>(text: &str) -> Result<T, String> {
    text.parse().map_err(|_| alternatives(text, T::VARIANTS.iter().copied()))
}

/// What to test, and where.
#[derive(Args, Clone)]
pub struct Target {
    /// A folder that holds a ggml build. Without it, the subject is padgate's built-in kernels
    #[arg(long, value_name = "DIR")]
    pub ggml: Option<PathBuf>,
    /// The form of the built-in kernels: padded, which loads whole tiles, or bounded [default: padded]
    #[arg(long, value_name = "FORM", conflicts_with = "ggml", value_parser = choice::<Form>)]
    pub kernels: Option<Form>,
    /// Run the built-in kernels from this PTX, to try a change to their source
    #[arg(long, value_name = "FILE", conflicts_with = "ggml")]
    pub ptx: Option<PathBuf>,
    /// Where to run, such as emu:sm_80, cuda:0, hip:0 or cpu. A GPU is used only when named [default: the oldest that
    /// can be emulated]
    #[arg(long, value_name = "D")]
    pub device: Option<DeviceName>,
    /// The emulated GPU's number of SMs
    #[arg(long, value_name = "N", value_parser = value_parser!(u32).range(1..=4096))]
    pub sms: Option<u32>,
    /// How many threads to use in all [default: one for each core]
    #[arg(short, long, value_name = "N", value_parser = value_parser!(u16).range(1..=1024))]
    pub jobs: Option<u16>,
    /// Start a run on a GPU only while it has this much memory free
    #[arg(long, value_name = "MIB", default_value_t = 1024)]
    pub min_free: u64,
    /// How long a run waits for --min-free before it is not-run
    #[arg(long, value_name = "SECONDS", default_value_t = 60)]
    pub wait: u64,
    /// How long one run may take [default: 60, and more for a large case]
    #[arg(long, value_name = "SECONDS", value_parser = value_parser!(u32).range(1..))]
    pub timeout: Option<u32>,
}

/// Where results go.
#[derive(Args)]
pub struct Destination {
    /// A name for the subject in result files [default: its version]
    #[arg(long, value_name = "TEXT")]
    pub label: Option<String>,
    /// A name for this machine in result files [default: its host name]
    #[arg(long, value_name = "NAME")]
    pub host: Option<String>,
    /// Write the result files to this folder. A gate that was begun there is resumed
    #[arg(long, value_name = "DIR")]
    pub out: Option<PathBuf>,
    /// Like --out, with a folder inside this one that is named for host, device and label
    #[arg(long, value_name = "DIR", conflicts_with = "out")]
    pub out_in: Option<PathBuf>,
}

/// How verdicts become an exit code.
#[derive(Args)]
pub struct Judging {
    /// Make any no-evidence verdict or rerouted case inconclusive
    #[arg(long)]
    pub strict: bool,
    /// Known failures that the exit code ignores
    #[arg(long, value_name = "FILE")]
    waivers: Option<PathBuf>,
}

impl Judging {
    pub fn waivers(&self) -> Result<Waivers> {
        Ok(self.waivers.as_deref().map(Waivers::read).transpose()?.unwrap_or_default())
    }
}
