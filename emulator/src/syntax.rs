//! Reads one kernel's text into statements.

use std::collections::HashMap;

use crate::Stop;

/// Variables, and a kernel's total in each space, may be no larger.
pub const MAX_VARIABLE_BYTES: u32 = 1 << 24;

#[derive(Clone, Debug, PartialEq)]
pub enum Operand<'a> {
    /// An index into [`Entry::wide_registers`].
    Register(usize),
    /// A label, variable or special register, plus an offset.
    Symbol(&'a str, i64),
    Integer(i64),
    F32(u32),
    F64(u64),
    /// `[base+offset]`
    Address(Box<Operand<'a>>, i64),
    /// `{a, b}`
    Vector(Vec<Operand<'a>>),
    /// `a|b`
    Pair(Vec<Operand<'a>>),
    /// `!p`
    Not(Box<Operand<'a>>),
    /// `_`
    Sink,
    /// Text that is none of these. No instruction accepts it.
    Other,
}

impl<'a> Operand<'a> {
    /// Visits the operand's registers, symbols and literals.
    pub fn leaves(&self, visit: &mut impl FnMut(&Operand<'a>)) {
        match self {
            Self::Address(inner, _) | Self::Not(inner) => inner.leaves(visit),
            Self::Vector(parts) | Self::Pair(parts) => parts.iter().for_each(|part| part.leaves(visit)),
            leaf => visit(leaf),
        }
    }

    pub fn registers(&mut self, visit: &mut impl FnMut(&mut usize)) {
        match self {
            Self::Register(index) => visit(index),
            Self::Address(inner, _) | Self::Not(inner) => inner.registers(visit),
            Self::Vector(parts) | Self::Pair(parts) => parts.iter_mut().for_each(|part| part.registers(visit)),
            _ => {}
        }
    }
}

pub struct Statement<'a> {
    pub guard: Option<Operand<'a>>,
    /// The opcode with its modifiers, such as `ld.global.u32`.
    pub mnemonic: &'a str,
    pub operands: Vec<Operand<'a>>,
}

impl<'a> Statement<'a> {
    pub fn opcode(&self) -> &'a str {
        self.mnemonic.split('.').next().unwrap_or_default()
    }
}

pub struct Variable<'a> {
    pub name: &'a str,
    pub space: &'a str,
    pub external: bool,
    pub alignment: u32,
    pub element_bytes: u32,
    pub bytes: u32,
    pub initialiser: Option<&'a str>,
}

#[derive(Default)]
pub struct Entry<'a> {
    pub parameters: Vec<Variable<'a>>,
    pub variables: Vec<Variable<'a>>,
    /// From `.maxntid` or `.reqntid`.
    pub max_threads: Option<u32>,
    pub statements: Vec<Statement<'a>>,
    /// The index of the statement after each label.
    pub labels: HashMap<&'a str, usize>,
    /// For each register that is used, whether it has 64 bits.
    pub wide_registers: Vec<bool>,
}

/// The registers of one pair of braces.
#[derive(Default)]
struct Scope<'a> {
    /// A name, or the prefix and count of `%r<9>`, and whether it is wide.
    declared: Vec<(&'a str, Option<i64>, bool)>,
    used: HashMap<&'a str, usize>,
}

struct Reader<'a> {
    entry: Entry<'a>,
    scopes: Vec<Scope<'a>>,
}

/// Reads a kernel from the bracket that opens its parameter list.
pub fn entry(text: &str) -> Result<Entry<'_>, Stop> {
    let (parameters, rest) = text[1..].split_once(')').ok_or_else(|| unreadable(text))?;
    let (directives, body) = rest.split_once('{').ok_or_else(|| unreadable(rest))?;
    let parameters = parameters.split(',').filter(|declaration| !declaration.trim().is_empty());
    let parameters = parameters.map(|text| variable(text).ok_or_else(|| unreadable(text))).collect::<Result<_, _>>()?;
    let entry = Entry { parameters, max_threads: max_threads(directives), ..Entry::default() };
    let mut reader = Reader { entry, scopes: vec![Scope::default()] };
    let mut rest = body;
    while !reader.scopes.is_empty() {
        rest = reader.item(rest.trim_start()).ok_or_else(|| unreadable(rest))?;
    }
    Ok(reader.entry)
}

/// From the directives between a kernel's parameters and its body.
pub fn max_threads(directives: &str) -> Option<u32> {
    directives.split('.').find_map(|directive| {
        let sizes = directive.strip_prefix("maxntid").or_else(|| directive.strip_prefix("reqntid"))?;
        sizes.split(',').try_fold(1u32, |product, size| product.checked_mul(size.trim().parse().ok()?))
    })
}

fn unreadable(text: &str) -> Stop {
    Stop::Syntax(text.trim_start().lines().next().unwrap_or_default().chars().take(80).collect())
}

/// Splits `text` after its leading run of the characters that names are made of.
fn word(text: &str) -> (&str, &str) {
    let is_part = |byte: u8| byte.is_ascii_alphanumeric() || b"_$%.".contains(&byte);
    text.split_at(text.bytes().position(|byte| !is_part(byte)).unwrap_or(text.len()))
}

impl<'a> Reader<'a> {
    /// Reads one comment, brace, label, directive or instruction, and gives the text after it.
    fn item(&mut self, text: &'a str) -> Option<&'a str> {
        let (first, after) = word(text);
        if text.starts_with("//") || first == ".loc" {
            return Some(text.split_once('\n')?.1);
        } else if text.starts_with("/*") {
            return Some(text.split_once("*/")?.1);
        } else if let Some(rest) = text.strip_prefix('{') {
            self.scopes.push(Scope::default());
            return Some(rest);
        } else if let Some(rest) = text.strip_prefix('}') {
            self.scopes.pop();
            return Some(rest);
        } else if let Some(rest) = after.strip_prefix(':').filter(|rest| !rest.starts_with(':')) {
            // A label that inner scopes repeat would send a branch to the wrong one.
            let repeated = self.entry.labels.insert(first, self.entry.statements.len()).is_some();
            return (!repeated).then_some(rest);
        }
        let (statement, rest) = text.split_once(';')?;
        match first {
            ".pragma" => {}
            _ if first.starts_with(".reg") => self.declare(statement[4..].trim_start())?,
            _ if first.starts_with('.') => self.entry.variables.extend(variable(statement)),
            _ => self.instruction(statement)?,
        }
        Some(rest)
    }

    fn declare(&mut self, text: &'a str) -> Option<()> {
        let (kind, names) = word(text);
        // The names of vector and 128-bit registers stay unknown, and so do the instructions that use them.
        if kind.starts_with(".v") || kind.ends_with("128") {
            return Some(());
        }
        for name in names.split(',').map(str::trim) {
            let (name, count) = match name.strip_suffix('>').and_then(|name| name.split_once('<')) {
                Some((prefix, count)) => (prefix, Some(integer(count)?)),
                None => (name, None),
            };
            self.scopes.last_mut()?.declared.push((name, count, kind.ends_with("64")));
        }
        Some(())
    }

    fn instruction(&mut self, text: &'a str) -> Option<()> {
        let (guard, text) = match text.strip_prefix('@') {
            Some(guarded) => guarded.split_once(char::is_whitespace).map(|(p, rest)| (Some(self.part(p)), rest))?,
            None => (None, text),
        };
        let text = text.trim();
        let (mnemonic, mut rest) = text.split_at(text.find([' ', '\t', '\n', '{', '[']).unwrap_or(text.len()));
        let mut operands = Vec::new();
        while !rest.trim().is_empty() {
            let skip = if rest.trim_start().starts_with('{') { rest.find('}')? } else { 0 };
            let end = rest[skip..].find(',').map_or(rest.len(), |comma| skip + comma);
            operands.push(self.operand(rest[..end].trim()));
            rest = rest.get(end + 1..).unwrap_or_default();
        }
        self.entry.statements.push(Statement { guard, mnemonic, operands });
        Some(())
    }

    fn operand(&mut self, text: &'a str) -> Operand<'a> {
        if let Some(inner) = text.strip_prefix('{').and_then(|text| text.strip_suffix('}')) {
            Operand::Vector(inner.split(',').map(|part| self.part(part)).collect())
        } else if let Some(inner) = text.strip_prefix('[').and_then(|text| text.strip_suffix(']')) {
            with_offset(inner).map_or(Operand::Other, |(base, offset)| Operand::Address(self.part(base).into(), offset))
        } else if text.contains('|') {
            Operand::Pair(text.split('|').map(|part| self.part(part)).collect())
        } else {
            self.part(text)
        }
    }

    fn part(&mut self, text: &'a str) -> Operand<'a> {
        match text.trim().strip_prefix('!') {
            Some(predicate) => Operand::Not(self.leaf(predicate).unwrap_or(Operand::Other).into()),
            None => self.leaf(text.trim()).unwrap_or(Operand::Other),
        }
    }

    fn leaf(&mut self, text: &'a str) -> Option<Operand<'a>> {
        if text.starts_with(|first: char| first.is_ascii_digit() || first == '-') {
            return literal(text);
        } else if text == "_" {
            return Some(Operand::Sink);
        } else if let Some(register) = self.register(text) {
            return Some(Operand::Register(register));
        }
        let (name, offset) = with_offset(text)?;
        (!name.is_empty() && word(name).1.is_empty()).then_some(Operand::Symbol(name, offset))
    }

    fn register(&mut self, name: &'a str) -> Option<usize> {
        for scope in self.scopes.iter_mut().rev() {
            if let Some(&index) = scope.used.get(name) {
                return Some(index);
            }
            let declares = |&&(prefix, count, _): &&(&str, Option<i64>, bool)| match count {
                Some(count) => name.strip_prefix(prefix).and_then(|n| n.parse().ok()).is_some_and(|n: i64| n < count),
                None => name == prefix,
            };
            if let Some(&(_, _, wide)) = scope.declared.iter().find(declares) {
                let index = self.entry.wide_registers.len();
                self.entry.wide_registers.push(wide);
                scope.used.insert(name, index);
                return Some(index);
            }
        }
        None
    }
}

fn with_offset(text: &str) -> Option<(&str, i64)> {
    match text.split_once('+') {
        Some((base, offset)) => Some((base.trim(), integer(offset)?)),
        None => Some((text.trim(), 0)),
    }
}

pub fn literal(text: &str) -> Option<Operand<'static>> {
    match text.get(..2) {
        Some("0f" | "0F") => u32::from_str_radix(&text[2..], 16).ok().map(Operand::F32),
        Some("0d" | "0D") => u64::from_str_radix(&text[2..], 16).ok().map(Operand::F64),
        _ => integer(text).map(Operand::Integer),
    }
}

fn integer(text: &str) -> Option<i64> {
    let text = text.trim().trim_end_matches('U');
    let (negative, digits) = text.strip_prefix('-').map_or((false, text), |digits| (true, digits));
    let magnitude = match digits.as_bytes() {
        [b'0', b'x' | b'X', ..] => u64::from_str_radix(&digits[2..], 16),
        [b'0', b'b' | b'B', ..] => u64::from_str_radix(&digits[2..], 2),
        [b'0', _, ..] => u64::from_str_radix(digits, 8),
        _ => digits.parse(),
    };
    magnitude.ok().map(|magnitude| if negative { magnitude.wrapping_neg() } else { magnitude } as i64)
}

/// Reads a declaration such as `.global .align 4 .b8 table[16] = {1, 2}`.
pub fn variable(text: &str) -> Option<Variable<'_>> {
    let (head, initialiser) = text.split_once('=').map_or((text, None), |(head, values)| (head, Some(values)));
    let (head, dimensions) = head.split_at(head.find('[').unwrap_or(head.len()));
    let mut words = head.split_whitespace();
    let name = words.next_back()?;
    let (mut space, mut element_bytes, mut alignment, mut external, mut pointer) = (None, None, None, false, false);
    while let Some(word) = words.next().filter(|_| !pointer) {
        match word.strip_prefix('.')? {
            "extern" => external = true,
            "visible" | "weak" => {}
            // What follows describes the memory that a parameter points to.
            word if word.starts_with("ptr") => pointer = true,
            "align" => alignment = Some(words.next()?.parse().ok().filter(|bytes: &u32| bytes.is_power_of_two())?),
            word @ ("global" | "const" | "shared" | "local" | "param") => space = Some(word),
            word => element_bytes = Some(crate::decoder::Type::named(word)?.bits / 8),
        }
    }
    let element_bytes = element_bytes.filter(|&bytes| bytes > 0)?;
    let bytes = dimensions.split('[').skip(1).try_fold(element_bytes, |bytes, count| {
        let count = count.trim().strip_suffix(']')?;
        bytes.checked_mul(if count.is_empty() { 0 } else { count.parse().ok()? })
    })?;
    let alignment = alignment.unwrap_or(element_bytes);
    (bytes.max(alignment) <= MAX_VARIABLE_BYTES).then_some(Variable {
        name,
        space: space?,
        external,
        alignment,
        element_bytes,
        bytes,
        initialiser,
    })
}
