//! Padding rules as data, and their evaluator.

mod expression;
mod facts;
mod file;

pub use facts::{BLOCK_BYTES, Facts, Tile};
pub use file::{parse, shipped};

use expression::Expression;
use serde::{Deserialize, Serialize};

/// No rule may pad more than this.
pub const MAX_PADDING: i64 = 1 << 30;

/// Bad input. The text names the cause.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct Error(pub String);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(into = "[String; 2]", try_from = "[String; 2]")]
pub struct Variant {
    pub name: String,

    /// Both expressions as written, which tell one rule from another.
    pub rule: String,
    src1_bytes: Expression,
    ids_dst_entries: Expression,
}

impl From<Variant> for [String; 2] {
    fn from(variant: Variant) -> Self {
        [variant.name, variant.rule]
    }
}

impl TryFrom<[String; 2]> for Variant {
    type Error = String;

    fn try_from([name, rule]: [String; 2]) -> Result<Self, String> {
        let (src1_bytes, ids_dst_entries) = rule.split_once(';').ok_or("a rule has two expressions")?;
        Self::new(&name, src1_bytes, ids_dst_entries)
    }
}

impl Variant {
    fn new(name: &str, src1_bytes: &str, ids_dst_entries: &str) -> Result<Self, String> {
        let parse = |key: &str, text| Expression::parse(text).map_err(|cause| format!("{key}: {cause}"));
        Ok(Self {
            name: name.to_owned(),
            rule: format!("{}; {}", src1_bytes.trim(), ids_dst_entries.trim()),
            src1_bytes: parse("src1_bytes", src1_bytes.trim())?,
            ids_dst_entries: parse("ids_dst_entries", ids_dst_entries.trim())?,
        })
    }

    /// The padding of `src1` and of `ids_dst` in bytes, not yet rounded to their steps.
    #[inline]
    pub fn padding(&self, facts: &Facts) -> Result<[i64; 2], Error> {
        let bytes = [
            self.src1_bytes.evaluate(facts),
            self.ids_dst_entries.evaluate(facts).and_then(|count| count.checked_mul(4)),
        ];
        // A subject that asks for less than its data has a negative padding, and has to be seen to fault.
        let checked =
            |index: usize| bytes[index].filter(|bytes| (facts.built[index].min(0)..=MAX_PADDING).contains(bytes));
        match [checked(0), checked(1)] {
            [Some(src1), Some(ids_dst)] => Ok([src1, ids_dst]),
            [None, _] => Err(self.refuse("src1_bytes", bytes[0], facts)),
            _ => Err(self.refuse("ids_dst_entries", bytes[1], facts)),
        }
    }

    #[cold]
    fn refuse(&self, key: &str, bytes: Option<i64>, facts: &Facts) -> Error {
        let problem = match bytes {
            Some(bytes) => format!("gives {bytes} bytes, outside the limit of 0 to {MAX_PADDING}"),
            None => "overflows or divides by zero".to_owned(),
        };
        Error(format!("variant '{}': {key} {problem} with J = {}", self.name, facts.tile.width))
    }

    /// Whether the rule depends on [`Facts::configured`], which costs a search of the subject.
    pub fn needs_configured_tiles(&self) -> bool {
        self.src1_bytes.needs_configured_tiles() || self.ids_dst_entries.needs_configured_tiles()
    }
}
