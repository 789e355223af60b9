//! Lists of cases: the shipped ones, and users' files.

use std::path::Path;
use std::sync::LazyLock;

use crate::parse::Parameters;
use crate::text::{self, PLAIN_NAME_RULE, alternatives, excerpt, grouped, is_plain_name};
use crate::{Case, Error, refuse};

pub const MAX_CASES: usize = 100_000;
/// The suite that only a subject can list.
pub const TILES: &str = "tiles";
const MAX_FILE_BYTES: u64 = 16 << 20;
/// The suite with offsets past 32 bits.
pub const HUGE: &str = "huge";
const SHIPPED: [(&str, &str); 3] = [
    ("smoke", include_str!("../suites/smoke.tsv")),
    ("published", include_str!("../suites/published.tsv")),
    (HUGE, include_str!("../suites/huge.txt")),
];
/// The columns of a table that describe a case, and the parameter that each gives. Any others are ignored.
const COLUMNS: [(&str, &str); 7] =
    [("type", "type_a"), ("n_mats", "n_mats"), ("n_used", "n_used"), ("b", "b"), ("m", "m"), ("n", "n"), ("k", "k")];

pub(crate) fn named_cases() -> &'static [Case] {
    static NAMED: LazyLock<Vec<Case>> = LazyLock::new(|| {
        SHIPPED.iter().flat_map(|(name, text)| parse(name, text).expect("shipped suites are valid")).collect()
    });
    &NAMED
}

/// The cases of a shipped suite, or of a file.
pub fn suite(name: &str) -> Result<Vec<Case>, Error> {
    match SHIPPED.iter().find(|(known, _)| known.eq_ignore_ascii_case(name)) {
        Some((name, text)) => parse(name, text),
        None if Path::new(name).exists() || name.contains(['/', '.']) => {
            parse(name, &text::read(name.as_ref(), MAX_FILE_BYTES)?)
        }
        None => refuse!(
            "no suite or file is named '{}'; {}",
            excerpt(name),
            alternatives(name, SHIPPED.map(|suite| suite.0).into_iter().chain([TILES]))
        ),
    }
}

/// Each line is a case, unless the first is a table's header.
fn parse(source: &str, text: &str) -> Result<Vec<Case>, Error> {
    let text = text.replace("\r\n", "\n");
    let lines = (1..).zip(text.split(['\n', '\r']));
    let mut lines = lines.filter(|(_, line)| !line.trim().is_empty() && !line.trim_start().starts_with('#')).peekable();
    let is_header = |(_, line): &(usize, &str)| cells(line).any(|cell| cell.eq_ignore_ascii_case("op"));
    let header: Option<Vec<_>> = lines.next_if(is_header).map(|(_, line)| cells(line).map(str::to_lowercase).collect());
    let mut cases = Vec::new();
    for (number, line) in lines {
        let case = header.as_ref().map_or_else(|| line.parse(), |header| row(header, line));
        cases.push(case.map_err(|cause| Error(format!("{source}, line {number}: {cause}")))?);
        if cases.len() > MAX_CASES {
            refuse!("{source} is over the limit of {} cases", grouped(MAX_CASES as u64));
        }
    }
    if cases.is_empty() { refuse!("{source} holds no case") } else { Ok(cases) }
}

fn cells(line: &str) -> impl Iterator<Item = &str> {
    line.split('\t').map(|cell| cell.trim().trim_matches('"'))
}

fn row(header: &[String], line: &str) -> Result<Case, Error> {
    if cells(line).skip(header.len()).any(|cell| !cell.is_empty()) {
        refuse!("the row has more cells than the header");
    }
    if let Some(twice) = COLUMNS.iter().find(|(column, _)| header.iter().filter(|name| name == column).count() > 1) {
        refuse!("the header has the column '{}' twice", twice.0);
    }
    let cell = |column: &str| header.iter().zip(cells(line)).find(|(name, cell)| *name == column && !cell.is_empty());
    let parameters =
        COLUMNS.iter().filter_map(|(column, name)| Some((name.to_string(), text::whole(cell(column)?.1).to_owned())));
    let shape = Parameters(parameters.collect()).into_shape(cell("op").map_or("", |(_, op)| op))?;
    match cell("case").map(|(_, name)| name) {
        Some(name) if !is_plain_name(name) => refuse!("'{}' cannot name a case: {PLAIN_NAME_RULE}", excerpt(name)),
        name => Ok(Case { name: name.map(str::to_owned), shape }),
    }
}
