//! PTX text, searched and never parsed whole: one module can hold 8 MB, of which a launch needs one kernel.

use memchr::memmem;

use crate::syntax::{self, Statement, Variable};
use crate::{Kernel, Stop, VectorUnit};

pub struct Module {
    text: String,
}

/// An instruction, by where its module's text has it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Site(u32);

/// What can be told of a kernel without decoding it.
pub struct Outline<'a> {
    pub name: &'a str,
    pub max_threads: Option<u32>,
    pub stores_globally: bool,
}

impl Module {
    pub fn new(text: String) -> Self {
        Self { text }
    }

    pub fn text(&self) -> &str {
        &self.text
    }

    /// Decodes the kernel with this mangled name.
    pub fn kernel(&self, name: &str) -> Result<Kernel, Stop> {
        self.kernel_for(name, VectorUnit::best())
    }

    pub fn kernel_for(&self, name: &str, unit: VectorUnit) -> Result<Kernel, Stop> {
        Kernel::decode(syntax::entry(self.entry_text(name)?)?, self, unit)
    }

    pub fn outlines(&self) -> impl Iterator<Item = Outline<'_>> {
        self.text.split(".entry ").skip(1).filter_map(|entry| {
            let ((name, _), (head, body)) = (entry.split_once('(')?, entry.split_once('{')?);
            let stores_globally = memmem::find(body.as_bytes(), b"st.global").is_some();
            Some(Outline { name: name.trim(), max_threads: syntax::max_threads(head), stores_globally })
        })
    }

    /// The site of a statement that was read from this module.
    pub(crate) fn site(&self, statement: &Statement) -> Site {
        Site((statement.mnemonic.as_ptr().addr() - self.text.as_ptr().addr()) as u32)
    }

    /// The number of an instruction's line, and its text.
    pub fn quote(&self, site: Site) -> (usize, String) {
        let (before, rest) = self.text.split_at_checked(site.0 as usize).unwrap_or_default();
        let words = rest.split(';').next().unwrap_or_default().split_whitespace();
        (memchr::memchr_iter(b'\n', before.as_bytes()).count() + 1, Vec::from_iter(words).join(" "))
    }

    /// The text from the kernel's parameter list onwards.
    fn entry_text(&self, name: &str) -> Result<&str, Stop> {
        let heading = format!(".entry {name}");
        memmem::find_iter(self.text.as_bytes(), &heading)
            .map(|start| self.text[start + heading.len()..].trim_start())
            .find(|rest| rest.starts_with('('))
            .ok_or_else(|| Stop::NoKernel(name.to_owned()))
    }

    /// The declaration of a variable outside any kernel.
    pub(crate) fn variable(&self, name: &str) -> Option<Variable<'_>> {
        memmem::find_iter(self.text.as_bytes(), name).find_map(|found| {
            let line = &self.text[self.text[..found].rfind('\n').map_or(0, |newline| newline + 1)..];
            let declaration = line.trim_start().starts_with('.').then(|| line.split(';').next())??;
            syntax::variable(declaration).filter(|variable| variable.name == name)
        })
    }
}
