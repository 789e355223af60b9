//! Keeps users' text as text, wherever it is shown.

use std::borrow::Cow;

/// On one line of a terminal. Control characters are spelt out, as `\t`.
pub fn line(text: &str) -> Cow<'_, str> {
    if !text.contains(char::is_control) {
        return text.into();
    }
    text.chars().map(|c| if c.is_control() { c.escape_default().to_string() } else { c.into() }).collect()
}

/// In a spreadsheet, which would take a cell that starts with one of these for a formula.
pub fn cell(text: &str) -> String {
    format!("{}{}", if text.trim_start().starts_with(['=', '+', '-', '@']) { "'" } else { "" }, line(text))
}

pub fn markdown(text: &str) -> String {
    let characters: Vec<_> = line(text).chars().collect();
    let is_word = |index: usize| characters.get(index).is_some_and(|c| c.is_alphanumeric());
    let escaped = |(index, &character): (usize, &char)| match character {
        '<' => "&lt;".to_owned(),
        '&' => "&amp;".to_owned(),
        // Inside a word it means nothing, and names are full of it.
        '_' if is_word(index.wrapping_sub(1)) && is_word(index + 1) => "_".to_owned(),
        '\\' | '|' | '`' | '*' | '_' | '[' | ']' | '~' | '$' => format!("\\{character}"),
        other => other.into(),
    };
    characters.iter().enumerate().map(escaped).collect()
}

/// In an element, or in an attribute in double quotes.
pub fn html(text: &str) -> String {
    html_escape::encode_double_quoted_attribute(&line(text)).into_owned()
}

/// A Markdown table of text.
pub fn markdown_table<'a>(header: &'a [String], rows: impl Iterator<Item = Vec<String>> + 'a) -> String {
    let row =
        |cells: &[String]| format!("| {} |\n", Vec::from_iter(cells.iter().map(|cell| markdown(cell))).join(" | "));
    [row(header), format!("{}|\n", "|---".repeat(header.len()))]
        .into_iter()
        .chain(rows.map(|cells| row(&cells)))
        .collect()
}

/// A tab-separated table of text, which is safe to open in a spreadsheet.
pub fn tsv_table(header: &[String], rows: impl Iterator<Item = Vec<String>>) -> String {
    let cells =
        std::iter::once(header.to_vec()).chain(rows).map(|row| Vec::from_iter(row.iter().map(|text| cell(text))));
    String::from_utf8(crate::tsv::text(cells, false).unwrap_or_default()).unwrap_or_default()
}
