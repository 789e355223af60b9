//! Kernels and their launches, as a subject hands them to the Rig.

use std::sync::Arc;
use std::sync::atomic::AtomicU32;

use cpp_demangle::{DemangleOptions, Symbol};
use serde::{Deserialize, Serialize};

use crate::{Error, Module};

/// The shared memory that a block may have without asking.
pub const DEFAULT_SHARED_BYTES: u32 = 48 << 10;

/// What a kernel's mangled name says.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Signature {
    pub mangled: String,
    /// With no namespace, template arguments or parameters.
    pub name: String,
    pub template_arguments: Vec<String>,
    /// The positions of the parameters that are pointers.
    pub pointers: Vec<usize>,
}

/// Splits `text` at each `separator` that is inside no bracket.
fn split_outside_brackets(text: &str, separator: char) -> impl Iterator<Item = &str> {
    let mut depth = 0;
    text.split(move |character| {
        depth += i32::from("<(".contains(character)) - i32::from(">)".contains(character));
        character == separator && depth == 0
    })
}

/// Splits `name(a, b)` into its head and the items in its last brackets.
fn bracketed(text: &str, open: char, close: char) -> Option<(&str, Vec<&str>)> {
    let mut depth = 0;
    let inner = text.strip_suffix(close)?;
    let start = inner.rfind(|character| {
        depth += i32::from(character == close) - i32::from(character == open);
        depth < 0
    })?;
    Some((&inner[..start], split_outside_brackets(&inner[start + 1..], ',').map(str::trim).collect()))
}

impl Signature {
    /// A name that is not mangled gives no template arguments and no pointers.
    pub fn parse(mangled: &str) -> Self {
        let options = DemangleOptions::new().no_return_type();
        let plain = Symbol::new(mangled).ok().and_then(|symbol| symbol.demangle_with_options(&options).ok());
        let plain = plain.as_deref().unwrap_or(mangled);
        let (head, parameters) = bracketed(plain, '(', ')').unwrap_or((plain, Vec::new()));
        let (path, template_arguments) = bracketed(head, '<', '>').unwrap_or((head, Vec::new()));
        let is_pointer =
            |parameter: &str| parameter.trim_end_matches(|c: char| c.is_alphabetic() || c == ' ').ends_with('*');
        Self {
            mangled: mangled.to_owned(),
            name: path.rsplit("::").next().unwrap_or(path).to_owned(),
            template_arguments: template_arguments.into_iter().map(str::to_owned).collect(),
            pointers: (0..parameters.len()).filter(|&position| is_pointer(parameters[position])).collect(),
        }
    }
}

pub struct Kernel {
    pub signature: Arc<Signature>,
    /// Finds the module that holds the kernel. A dry dispatch never asks.
    pub ptx: Box<dyn Fn() -> Result<Arc<Module>, Error> + Send + Sync>,
    /// The source that holds it, for a device that takes no PTX.
    pub source: Option<Box<dyn Fn() -> String + Send + Sync>>,
    /// The dynamic shared memory that the subject has asked to be allowed, past what any kernel may have.
    pub allowed_shared_bytes: AtomicU32,
}

impl Kernel {
    pub fn new(
        signature: Signature,
        ptx: impl Fn() -> Result<Arc<Module>, Error> + Send + Sync + 'static,
        source: Option<Box<dyn Fn() -> String + Send + Sync>>,
    ) -> Self {
        Self { signature: Arc::new(signature), ptx: Box::new(ptx), source, allowed_shared_bytes: AtomicU32::new(0) }
    }

    /// A kernel with no PTX has none.
    pub(crate) fn siblings(&self) -> Vec<(Signature, Option<u32>)> {
        let Ok(module) = (self.ptx)() else { return Vec::new() };
        // A stub prints a complaint and traps; a real kernel has a result to store.
        let real = module.outlines().filter(|outline| outline.stores_globally);
        let named = real.map(|outline| (Signature::parse(outline.name), outline.max_threads));
        named.filter(|(signature, _)| signature.name == self.signature.name).collect()
    }
}

/// A launch's arguments. CUDA passes them with no count or sizes, so the reader says how much it wants.
pub trait Arguments {
    /// Fills `bytes` from the argument at `position`. The kernel has such a parameter, of that size.
    fn read(&self, position: usize, bytes: &mut [u8]);

    /// An argument of 8 bytes. Each implementation gets its own copy of this, with the size a constant.
    fn word(&self, position: usize) -> u64 {
        let mut bytes = [0; 8];
        self.read(position, &mut bytes);
        u64::from_le_bytes(bytes)
    }
}

/// Integers and pointers, of which a narrower parameter takes the low bytes.
impl Arguments for &[u64] {
    fn read(&self, position: usize, bytes: &mut [u8]) {
        let value = self.get(position).copied().unwrap_or_default();
        bytes.iter_mut().zip(value.to_le_bytes()).for_each(|(byte, own)| *byte = own);
    }
}

pub struct Launch<'a> {
    pub kernel: &'a Kernel,
    pub grid: [u32; 3],
    pub block: [u32; 3],
    pub shared_bytes: u32,
    pub arguments: &'a dyn Arguments,
    /// Starts the kernel on a GPU through the subject's own runtime, if it has one, and gives the runtime's status.
    pub forward: Option<&'a dyn Fn() -> i32>,
}

impl Launch<'_> {
    pub(crate) fn argument(&self, position: usize, size: usize) -> Vec<u8> {
        let mut bytes = vec![0; size];
        self.arguments.read(position, &mut bytes);
        bytes
    }

    pub(crate) fn pointers(&self) -> impl Iterator<Item = u64> {
        self.kernel.signature.pointers.iter().map(|&position| self.arguments.word(position))
    }
}
