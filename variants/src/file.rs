//! Variant files: TOML, with a table for each rule.

use toml::{Table, Value};

use crate::{Error, Variant};

const FORMAT: i64 = 1;
const MAX_VARIANTS: usize = 256;

/// The variants that come with padgate. The first is `as-built`.
pub fn shipped() -> Vec<Variant> {
    parse(include_str!("../shipped.toml")).expect("shipped.toml is valid")
}

pub fn parse(text: &str) -> Result<Vec<Variant>, Error> {
    let mut variants = Vec::new();
    for (name, value) in text.parse::<Table>().map_err(|cause| Error(cause.to_string().trim_end().to_owned()))? {
        let shown = name.escape_debug();
        match value {
            Value::Table(keys) => {
                variants.push(variant(&name, keys).map_err(|cause| Error(format!("variant '{shown}': {cause}")))?)
            }
            Value::Integer(FORMAT) if name.eq_ignore_ascii_case("format") => {}
            _ if name.eq_ignore_ascii_case("format") => {
                return Err(Error(format!("format = {value} is not {FORMAT}, the one that this padgate reads")));
            }
            _ => return Err(Error(format!("'{shown}' stands outside a variant; start each with [its-name]"))),
        }
    }
    match variants.len() {
        0 => Err(Error("it holds no variant".to_owned())),
        1..=MAX_VARIANTS => Ok(variants),
        _ => Err(Error(format!("it is over the limit of {MAX_VARIANTS} variants"))),
    }
}

fn variant(name: &str, keys: Table) -> Result<Variant, String> {
    let (mut about, mut src1_bytes, mut ids_dst_entries) = (None, None, None);
    for (key, value) in keys {
        let field = match key.to_lowercase().as_str() {
            "about" => &mut about,
            "src1_bytes" => &mut src1_bytes,
            "ids_dst_entries" => &mut ids_dst_entries,
            _ => {
                return Err(format!("unknown key '{}'; known: src1_bytes, ids_dst_entries, about", key.escape_debug()));
            }
        };
        let text = match value {
            Value::String(text) => text,
            Value::Integer(number @ 0..) => number.to_string(),
            other => return Err(format!("{key} = {other} is neither text nor a whole number from 0 up")),
        };
        if field.replace(text).is_some() {
            return Err(format!("{key} is given twice"));
        }
    }
    Variant::new(
        name,
        &src1_bytes.ok_or("src1_bytes is missing")?,
        &ids_dst_entries.ok_or("ids_dst_entries is missing")?,
    )
}
