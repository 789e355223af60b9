//! The subject, as the supervisor names it and as a worker loads it.

use std::ffi::OsString;
use std::fs::File;
use std::io::Read;
use std::path::Path;

use anyhow::{Context, Result, bail};
use padgate_cases::Subject;
use padgate_devices::{DeviceName, Profile, Rig};
use padgate_ggml::{Build, Ggml};
use padgate_kernels::{BuiltIn, Form, Planted};
use padgate_results::LibraryRecord;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::options::Target;

const MAX_PTX_BYTES: u64 = 64 << 20;

#[derive(Clone, Serialize, Deserialize)]
pub enum SubjectFiles {
    BuiltIn { form: Form, ptx: Option<String>, planted: Option<Planted> },
    Ggml(Box<Build>),
}

fn record(name: &str, mut contents: impl Read) -> Result<LibraryRecord> {
    let (mut hash, mut chunk) = (Sha256::new(), vec![0; 1 << 20]);
    while let count @ 1.. = contents.read(&mut chunk)? {
        hash.update(&chunk[..count]);
    }
    Ok(LibraryRecord {
        name: name.to_owned(),
        sha256: hash.finalize().iter().map(|byte| format!("{byte:02x}")).collect(),
    })
}

fn record_file(path: &Path) -> Result<LibraryRecord> {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    File::open(path)
        .map_err(Into::into)
        .and_then(|file| record(&name, file))
        .with_context(|| format!("cannot read {}", path.display()))
}

impl Default for SubjectFiles {
    fn default() -> Self {
        Self::BuiltIn { form: Form::default(), ptx: None, planted: None }
    }
}

impl SubjectFiles {
    pub fn find(target: &Target) -> Result<Self> {
        Ok(match &target.ggml {
            Some(folder) => Self::Ggml(Build::find(folder, target.device)?.into()),
            None => {
                let ptx = target.ptx.as_ref().map(|path| padgate_cases::text::read(path, MAX_PTX_BYTES)).transpose()?;
                Self::BuiltIn { form: target.kernels.unwrap_or_default(), ptx, planted: None }
            }
        })
    }

    /// `wanted` if the subject can run on it, or else the oldest GPU that can be emulated for it.
    pub fn device(&self, wanted: Option<DeviceName>) -> Result<DeviceName> {
        match self {
            Self::BuiltIn { .. } if wanted == Some(DeviceName::Cpu) => {
                bail!("--device cpu is ggml's CPU backend, and needs --ggml")
            }
            Self::BuiltIn { .. } => Ok(wanted.unwrap_or(DeviceName::Emulated(Profile::all()[0].architecture))),
            Self::Ggml(build) => build.device(wanted),
        }
    }

    /// The variables to set, or with `None` to remove, in a worker.
    pub fn environment(&self) -> Vec<(&'static str, Option<OsString>)> {
        match self {
            Self::BuiltIn { .. } => Vec::new(),
            Self::Ggml(build) => build.environment(),
        }
    }

    pub fn hashes(&self) -> Result<Vec<LibraryRecord>> {
        match self {
            Self::BuiltIn { form, ptx, .. } => Ok(vec![record(
                &format!("mmq.ptx, {form}"),
                form.to_string().as_bytes().chain(ptx.as_deref().unwrap_or(padgate_kernels::PTX).as_bytes()),
            )?]),
            Self::Ggml(build) => {
                [&build.base, &build.backend].into_iter().map(|library| record_file(&library.path)).collect()
            }
        }
    }

    /// Only a worker calls this.
    pub fn load(&self, rig: &Rig) -> Result<Box<dyn Subject>> {
        Ok(match self {
            Self::BuiltIn { form, ptx, planted } => Box::new(BuiltIn::new(rig, *form, ptx.clone(), *planted)),
            Self::Ggml(build) => Box::new(Ggml::load(build, rig)?),
        })
    }
}
