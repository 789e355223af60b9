//! What a shared library's file says, without loading it.

use std::collections::BTreeSet;
use std::fs::File;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use object::read::elf::{ElfFile64, ElfSymbol64};
use object::{Architecture, Endianness, Object, ObjectSection, ObjectSegment, ObjectSymbol, ReadCache, SymbolScope};
use serde::{Deserialize, Serialize};

use crate::fatbin;
use crate::hooks::{POOL_DEBUG, POOL_SYMBOLS};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Library {
    pub path: PathBuf,
    pub(crate) build_id: Option<Vec<u8>>,
    /// The names in `DT_NEEDED`.
    pub(crate) needed: Vec<String>,
    /// The symbols that it needs from GPU libraries.
    pub(crate) gpu_imports: Vec<String>,
    /// Whether the methods of its pool are dynamic symbols, which can be replaced.
    pub(crate) exports_pool: bool,
    /// Whether it has a pool that turns each request into an exact allocation.
    pub(crate) has_debug_pool: bool,
    /// The architectures for which it has PTX.
    pub ptx: BTreeSet<u32>,
    /// The architectures for which it has NVIDIA machine code.
    pub machine_code: BTreeSet<u32>,
}

fn is_gpu_symbol(name: &str) -> bool {
    let name = name.trim_start_matches('_');
    ["cuda", "cublas", "nccl", "nvml", "nvtx", "hip", "rocblas"].iter().any(|prefix| name.starts_with(prefix))
        || name.strip_prefix("cu").is_some_and(|rest| rest.starts_with(char::is_uppercase))
}

impl Library {
    pub fn inspect(path: &Path) -> Result<Self> {
        Self::read(path).with_context(|| format!("{} is damaged, or is no library for this machine", path.display()))
    }

    fn read(path: &Path) -> Result<Self> {
        let size = path.metadata().map(|metadata| if metadata.is_file() { metadata.len() } else { 0 })?;
        ensure!(size > 0, "it is empty");
        let data = ReadCache::new(File::open(path)?);
        let elf = ElfFile64::<Endianness, _>::parse(&data)
            .with_context(|| format!("it may be truncated, at {size} bytes"))?;
        ensure!(elf.architecture() == Architecture::X86_64, "it is for {:?}", elf.architecture());
        let fits = |(start, bytes): (u64, u64)| start.saturating_add(bytes) <= size;
        ensure!(elf.segments().all(|segment| fits(segment.file_range())), "it is truncated, at {size} bytes");

        let imports =
            elf.dynamic_symbols().filter(|symbol| symbol.is_undefined()).filter_map(|symbol| symbol.name().ok());
        let gpu_imports: Vec<_> = imports.filter(|name| is_gpu_symbol(name)).map(str::to_owned).collect();
        let exported = |symbol: &ElfSymbol64<_, _>| symbol.scope() == SymbolScope::Dynamic && !symbol.is_undefined();
        let exports_pool = elf.dynamic_symbols().filter(exported).any(|symbol| symbol.name() == Ok(POOL_SYMBOLS[0]));
        let has_debug_pool = match elf.section_by_name(".rodata").filter(|_| !exports_pool && !gpu_imports.is_empty()) {
            Some(constants) => memchr::memmem::find(constants.data()?, POOL_DEBUG.as_bytes()).is_some(),
            None => false,
        };
        let entries = match elf.section_by_name(".nv_fatbin").and_then(|section| section.file_range()) {
            Some((start, bytes)) => fatbin::entries(&data, start, start.saturating_add(bytes))?,
            None => Vec::new(),
        };
        let architectures =
            |ptx| entries.iter().filter(|entry| entry.is_ptx == ptx).map(|entry| entry.architecture).collect();
        let needed = elf.import_libraries()?.map(|library| Ok(str::from_utf8(library?.name())?.to_owned()));
        Ok(Self {
            path: path.to_owned(),
            build_id: elf.build_id()?.map(<[u8]>::to_vec),
            needed: needed.collect::<Result<_>>()?,
            gpu_imports,
            exports_pool,
            has_debug_pool,
            ptx: architectures(true),
            machine_code: architectures(false),
        })
    }

    /// Whether two files are one library. Installing a library can rewrite its search path, but not its build ID.
    pub(crate) fn is_copy_of(&self, other: &Self) -> Result<bool> {
        Ok(match (&self.build_id, &other.build_id) {
            (Some(own), Some(others)) => own == others,
            _ => {
                self.path.metadata()?.len() == other.path.metadata()?.len()
                    && std::fs::read(&self.path)? == std::fs::read(&other.path)?
            }
        })
    }

    /// The names in `DT_NEEDED` that belong to a GPU's driver or toolkit.
    pub(crate) fn gpu_libraries(&self) -> impl Iterator<Item = &String> {
        let prefixes = ["libcu", "libnv", "libnccl", "libamdhip", "libhip", "libroc"];
        self.needed.iter().filter(move |name| prefixes.iter().any(|prefix| name.starts_with(prefix)))
    }
}
