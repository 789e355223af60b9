//! Gives each variable that a kernel names an address in its space.

use std::collections::HashMap;
use std::ops::Range;

use crate::syntax::{self, Entry, MAX_VARIABLE_BYTES, Operand, Variable};
use crate::{Module, Region, Stop};

/// A `.global` or `.const` variable. Kernels can only read it.
pub struct Table {
    storage: Box<[u8]>,
    bytes: Range<usize>,
}

impl Table {
    fn new(variable: &Variable) -> Option<Self> {
        let mut storage = vec![0u8; (variable.bytes + variable.alignment) as usize].into_boxed_slice();
        let start = storage.as_ptr().align_offset(variable.alignment as usize);
        let bytes = start..start + variable.bytes as usize;
        let mut elements = storage[bytes.clone()].chunks_exact_mut(variable.element_bytes as usize);
        let values = variable.initialiser.unwrap_or_default().split([',', '{', '}']).map(str::trim);
        for value in values.filter(|value| !value.is_empty()) {
            let bits = match syntax::literal(value)? {
                Operand::Integer(value) => value as u64,
                Operand::F32(bits) => bits.into(),
                Operand::F64(bits) => bits,
                _ => return None,
            };
            elements.next()?.copy_from_slice(&bits.to_le_bytes()[..variable.element_bytes as usize]);
        }
        Some(Self { storage, bytes })
    }

    pub fn region(&self) -> Region {
        let Range { start, end } = self.storage[self.bytes.clone()].as_ptr_range();
        start.expose_provenance() as u64..end.addr() as u64
    }
}

/// The memory that a kernel's variables take.
#[derive(Default)]
pub struct Layout {
    pub parameters: Vec<Range<usize>>,
    /// Dynamic shared memory starts here.
    pub static_shared_bytes: u32,
    pub local_bytes: u32,
    pub tables: Vec<Table>,
}

/// A variable's state space and its address there.
pub type Symbols<'a> = HashMap<&'a str, (&'a str, u64)>;

fn append(size: &mut u32, alignment: u32, bytes: u32) -> Result<u64, Stop> {
    let start = size.next_multiple_of(alignment);
    *size = start + bytes;
    if *size > MAX_VARIABLE_BYTES {
        Err(Stop::Unsupported("a kernel with over 16 MiB of variables"))
    } else {
        Ok(start.into())
    }
}

/// A name that cannot be placed is left out, so that only an instruction that uses it is unknown.
pub fn place<'a>(entry: &Entry<'a>, module: &'a Module) -> Result<(Layout, Symbols<'a>), Stop> {
    let (mut layout, mut symbols, mut parameter_bytes) = (Layout::default(), Symbols::new(), 0);
    for parameter in &entry.parameters {
        let start = append(&mut parameter_bytes, parameter.alignment, parameter.bytes)?;
        layout.parameters.push(start as usize..parameter_bytes as usize);
        symbols.insert(parameter.name, (parameter.space, start));
    }
    let mut outer = Vec::new();
    for operand in entry.statements.iter().flat_map(|statement| &statement.operands) {
        operand.leaves(&mut |leaf| match *leaf {
            Operand::Symbol(name, _) if !name.starts_with('%') && !entry.labels.contains_key(name) => outer.push(name),
            _ => {}
        });
    }
    outer.sort_unstable();
    outer.dedup();
    outer.retain(|name| !symbols.contains_key(name) && entry.variables.iter().all(|inner| inner.name != *name));
    let outer: Vec<_> = outer.into_iter().filter_map(|name| module.variable(name)).collect();

    let (dynamic, sized): (Vec<_>, Vec<_>) = entry.variables.iter().chain(&outer).partition(|v| v.external);
    for variable in sized {
        let address = match variable.space {
            "shared" => append(&mut layout.static_shared_bytes, variable.alignment, variable.bytes)?,
            "local" => append(&mut layout.local_bytes, variable.alignment, variable.bytes)?,
            "global" | "const" => {
                let Some(table) = Table::new(variable) else { continue };
                let address = table.region().start;
                layout.tables.push(table);
                address
            }
            _ => continue,
        };
        symbols.insert(variable.name, (variable.space, address));
    }
    let alignment = dynamic.iter().map(|variable| variable.alignment.max(16)).max().unwrap_or(1);
    let start = append(&mut layout.static_shared_bytes, alignment, 0)?;
    symbols.extend(dynamic.iter().filter(|v| v.space == "shared").map(|v| (v.name, (v.space, start))));
    Ok((layout, symbols))
}
