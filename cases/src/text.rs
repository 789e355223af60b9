//! Users' text files, and the names that they type.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use crate::{Error, refuse};

/// Reads a UTF-8 file of at most `limit` bytes, less any byte-order mark.
pub fn read(path: &Path, limit: u64) -> Result<String, Error> {
    let mut bytes = Vec::new();
    if let Err(cause) = File::open(path).and_then(|file| file.take(limit + 1).read_to_end(&mut bytes)) {
        refuse!("cannot read {}: {cause}", path.display());
    } else if bytes.len() as u64 > limit {
        refuse!("{} is over the limit of {} bytes", path.display(), grouped(limit));
    }
    match String::from_utf8(bytes) {
        Ok(text) if !text.contains('\0') => Ok(text.trim_start_matches('\u{feff}').to_owned()),
        _ => refuse!("{} is not UTF-8 text; save it as UTF-8", path.display()),
    }
}

/// The end of a message about an unknown name: the closest known one if it is close, and all of them.
pub fn alternatives<'a>(unknown: &str, known: impl IntoIterator<Item = &'a str>) -> String {
    let (unknown, known) = (excerpt(unknown).to_lowercase(), Vec::from_iter(known));
    let distance = |name: &str| strsim::damerau_levenshtein(&unknown, &name.to_lowercase());
    match known.iter().min_by_key(|name| distance(name)).filter(|name| distance(name) <= name.len().div_ceil(4)) {
        Some(closest) => format!("did you mean '{closest}'? Known: {}", known.join(", ")),
        None => format!("known: {}", known.join(", ")),
    }
}

/// As much of users' text as belongs in a message, with control characters escaped.
pub fn excerpt(text: &str) -> String {
    let shown = text.chars().take(200).map(|c| if c.is_control() { c.escape_default().to_string() } else { c.into() });
    shown.chain(text.chars().nth(200).map(|_| "…".to_owned())).collect()
}

/// Whether `name` can stand unquoted in a table, a spreadsheet and a command.
pub fn is_plain_name(name: &str) -> bool {
    name.len() <= 64
        && name.starts_with(|first: char| first.is_ascii_alphanumeric())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || "._-".contains(c))
}

pub const PLAIN_NAME_RULE: &str =
    "a name is up to 64 letters, digits, '.', '_' or '-', and starts with a letter or digit";

/// `1,024`
pub fn grouped(number: impl Into<i128>) -> String {
    let mut digits = number.into().to_string();
    let first = usize::from(digits.starts_with('-'));
    (first + 1..digits.len()).rev().skip(2).step_by(3).for_each(|position| digits.insert(position, ','));
    digits
}

/// A whole number without the `.0` that data frames give it in a column with gaps.
pub fn whole(cell: &str) -> &str {
    cell.strip_suffix(".0").unwrap_or(cell)
}

/// Splits a list at spaces, commas and semicolons, outside the brackets of a case.
pub fn items(cell: &str) -> impl Iterator<Item = &str> {
    let mut depth = 0;
    let separator = move |character: char| {
        depth += i32::from(character == '(') - i32::from(character == ')');
        depth == 0 && (character.is_whitespace() || ",;".contains(character))
    };
    cell.split(separator).filter(|item| !item.is_empty())
}
