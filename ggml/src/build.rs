//! Finds the libraries of a build in a folder.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use padgate_devices::{DeviceName, HIP_RUNTIME, Profile, Vendor};
use serde::{Deserialize, Serialize};
use walkdir::WalkDir;

use crate::Library;
use crate::hooks::POOL_DEBUG;

const MAX_DEPTH: usize = 8;
const MAX_ENTRIES: usize = 1_000_000;
const BASE: &str = "libggml-base.so";
const CPU: &str = "libggml-cpu.so";
const BACKENDS: [&str; 2] = ["libggml-cuda.so", "libggml-hip.so"];

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Build {
    pub base: Library,
    pub backend: Library,
    /// A build may have a CPU backend for each kind of processor. These are the rest.
    pub(crate) other_cpus: Vec<PathBuf>,
}

/// Whether the file is `library`, with or without a version after it.
fn is_named(path: &Path, library: &str) -> bool {
    let version = path.file_name().and_then(|name| name.to_str()?.strip_prefix(library));
    version.is_some_and(|version| version.chars().all(|c| c == '.' || c.is_ascii_digit()))
}

fn is_cpu_backend(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    is_named(path, CPU) || (name.starts_with("libggml-cpu-") && name.ends_with(".so"))
}

fn ggml_files(folder: &Path, depth: usize) -> Result<Vec<PathBuf>> {
    let mut found = Vec::new();
    // A folder that cannot be read holds nothing that could be loaded.
    for (count, entry) in WalkDir::new(folder).max_depth(depth).into_iter().flatten().enumerate() {
        ensure!(
            count < MAX_ENTRIES,
            "{} is over the limit of {MAX_ENTRIES} files; name a folder in it",
            folder.display()
        );
        if is_cpu_backend(entry.path()) || BACKENDS.iter().chain([&BASE]).any(|library| is_named(entry.path(), library))
        {
            found.push(entry.into_path());
        }
    }
    found.sort();
    Ok(found)
}

/// The one library that all of `files` are, if there are any.
fn only<'a>(files: impl Iterator<Item = &'a PathBuf>, kind: &str) -> Result<Option<Library>> {
    let (mut seen, mut libraries) = (BTreeSet::new(), Vec::<Library>::new());
    for file in files {
        if seen.insert(file.canonicalize().with_context(|| format!("cannot read {}", file.display()))?) {
            let library = Library::inspect(file)?;
            if !libraries.iter().map(|known| known.is_copy_of(&library)).collect::<Result<Vec<_>>>()?.contains(&true) {
                libraries.push(library);
            }
        }
    }
    let list: String = libraries.iter().map(|library| format!("\n  {}", library.path.display())).collect();
    ensure!(
        libraries.len() < 2,
        "there are {} different {kind}; give --ggml the folder of one:{list}",
        libraries.len()
    );
    Ok(libraries.pop())
}

fn listed(architectures: &BTreeSet<u32>) -> String {
    let names: Vec<_> = architectures.iter().map(|architecture| format!("sm_{architecture}")).collect();
    if names.is_empty() { "none".to_owned() } else { names.join(", ") }
}

impl Build {
    /// Finds the GPU backend, or the CPU one if `device` is that.
    pub fn find(folder: &Path, device: Option<DeviceName>) -> Result<Self> {
        let metadata = folder.metadata().with_context(|| format!("cannot read --ggml {}", folder.display()))?;
        ensure!(
            metadata.is_dir(),
            "--ggml {} is not a folder; name the one that holds the libraries",
            folder.display()
        );
        let files = ggml_files(folder, MAX_DEPTH)?;
        let (cpus, gpus): (Vec<_>, Vec<_>) =
            files.iter().filter(|file| !is_named(file, BASE)).partition(|file| is_cpu_backend(file));
        let (mut other_cpus, hint) =
            (Vec::new(), if cpus.is_empty() { "" } else { ", or test the CPU backend with --device cpu" });
        let backend = if device == Some(DeviceName::Cpu) {
            other_cpus.extend(cpus.iter().filter(|file| !is_named(file, CPU)).map(|&file| file.clone()));
            let plain = only(cpus.into_iter().filter(|file| is_named(file, CPU)), "CPU backends")?;
            let variants = other_cpus.iter().map(|file| Library::inspect(file)).collect::<Result<Vec<_>>>()?;
            plain.or(variants.into_iter().next()).with_context(|| format!("{} holds no {CPU}", folder.display()))?
        } else {
            only(gpus.into_iter(), "GPU backends")?.with_context(|| {
                let [cuda, hip] = BACKENDS;
                format!(
                    "{} holds no {cuda} or {hip}; build with -DBUILD_SHARED_LIBS=ON and a GPU backend{hint}",
                    folder.display()
                )
            })?
        };
        // Ollama and CMake trees keep the base a folder or two above the backend; conda keeps it in a sibling.
        let real = backend.path.canonicalize()?;
        let beside = backend.path.parent().into_iter().chain(real.ancestors().skip(1).take(3));
        let places = beside.map(|folder| ggml_files(folder, 1)).chain([Ok(files)]);
        for files in places {
            let files: Vec<_> = files?.into_iter().filter(|file| is_named(file, BASE)).collect();
            let by_soname = files.iter().find(|file| backend.needed.iter().any(|name| file.ends_with(name)));
            if let Some(base) = only(by_soname.map_or(&files[..], std::slice::from_ref).iter(), "base libraries")? {
                let build = Self { base, backend, other_cpus };
                return if build.is_cpu() { Ok(build) } else { build.checked() };
            }
        }
        bail!("there is no {BASE} near {}", backend.path.display())
    }

    fn checked(self) -> Result<Self> {
        let Library { path, exports_pool, has_debug_pool, gpu_imports, .. } = &self.backend;
        ensure!(
            gpu_imports.iter().any(|name| name.ends_with("RegisterFunction")),
            "{} links its GPU runtime statically, so its launches cannot be seen; build with -DGGML_STATIC=OFF",
            path.display()
        );
        ensure!(
            *exports_pool || *has_debug_pool,
            "cannot take over the pool of {}: it hides the pool's symbols and has no {POOL_DEBUG}; \
             build without -fvisibility=hidden",
            path.display()
        );
        Ok(self)
    }

    pub fn is_cpu(&self) -> bool {
        is_cpu_backend(&self.backend.path)
    }

    pub fn vendor(&self) -> Vendor {
        if self.backend.gpu_imports.iter().any(|name| name.starts_with("__hip")) { Vendor::Hip } else { Vendor::Cuda }
    }

    /// The architectures of the build's code, in words.
    pub fn architectures(&self) -> String {
        format!("PTX for {}; machine code for {}", listed(&self.backend.ptx), listed(&self.backend.machine_code))
    }

    /// `wanted` if the build can run on it, or else the oldest GPU that can be emulated for it.
    ///
    /// Only PTX of the same architecture will do. The host code picks tiles and formats by every architecture that was
    /// compiled, so older PTX would be handed data that was laid out for newer machine code.
    pub fn device(&self, wanted: Option<DeviceName>) -> Result<DeviceName> {
        let path = self.backend.path.display();
        let architecture = match (wanted, self.vendor()) {
            (Some(DeviceName::Cpu), _) => return Ok(DeviceName::Cpu),
            (None | Some(DeviceName::Emulated(_)), Vendor::Hip) => {
                bail!("{path} is a HIP build, which has no PTX to emulate; name a GPU, as in --device hip:0")
            }
            (Some(device @ DeviceName::Gpu(vendor, _)), own) => {
                ensure!(
                    vendor == own,
                    "{path} is a {} build, which cannot run on {device}",
                    own.prefix().to_uppercase()
                );
                return Ok(device);
            }
            (Some(DeviceName::Emulated(architecture)), _) => architecture,
            (None, _) => {
                let mut known = Profile::all().iter().map(|profile| profile.architecture);
                known
                    .find(|architecture| self.backend.ptx.contains(architecture))
                    .unwrap_or(Profile::all()[0].architecture)
            }
        };
        let suffix = if architecture / 10 == 12 { "a" } else { "" };
        ensure!(
            self.backend.ptx.contains(&architecture),
            "{path} has no PTX for sm_{architecture}. It has {}. To emulate sm_{architecture}, build with \
             -DGGML_NATIVE=OFF -DCMAKE_CUDA_ARCHITECTURES={architecture}{suffix}-virtual",
            self.architectures()
        );
        Ok(DeviceName::Emulated(architecture))
    }

    /// The variables to set, or with `None` to remove, for the process that loads the build.
    pub fn environment(&self) -> Vec<(&'static str, Option<OsString>)> {
        let hip = self.backend.needed.iter().find(|name| name.starts_with("libamdhip64"));
        let settings = [
            // A captured graph would launch its kernels unseen.
            ("GGML_CUDA_DISABLE_GRAPHS", Some("1")),
            // Or an abort starts a debugger.
            ("GGML_NO_BACKTRACE", Some("1")),
            (POOL_DEBUG, (!self.backend.exports_pool).then_some("1")),
            // Managed memory has no guards.
            ("GGML_CUDA_ENABLE_UNIFIED_MEMORY", None),
            // It renumbers the devices.
            ("GGML_CUDA_DEVICES", None),
        ];
        let settings = settings.into_iter().map(|(name, value)| (name, value.map(OsString::from)));
        settings.chain([(HIP_RUNTIME, hip.map(|name| self.backend.path.with_file_name(name).into()))]).collect()
    }
}
