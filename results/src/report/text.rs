//! A report as a terminal's table, Markdown or TSV.

use super::{Column, Format, Key, Report};
use crate::{Summary, Verdict, Waivers, escape, terminal};

pub fn table(report: &Report, format: Format, waivers: &Waivers, summary: &Summary) -> String {
    let is_bare = format == Format::Tsv;
    let titles = report.columns.iter().map(|column| column.title.as_str());
    let header: Vec<_> = ["case", "variant", "buffer"]
        .into_iter()
        .chain(titles)
        .chain((!is_bare).then_some("note"))
        .map(str::to_owned)
        .collect();
    let rows = report.rows.iter().enumerate().map(|(row, key @ Key { case, variant, buffer, .. })| {
        let verdict = |column: &Column| match column.cells.get(&row) {
            Some(cell) if !is_bare && waivers.reason(&column.counted(key, cell)).is_some() => {
                format!("{} (waived)", cell.verdict)
            }
            Some(cell) => cell.verdict.to_string(),
            None => String::new(),
        };
        let names = [case.clone(), variant.clone(), buffer.label(key.launch)];
        names
            .into_iter()
            .chain(report.columns.iter().map(verdict))
            .chain((!is_bare).then(|| note(report, row)))
            .collect::<Vec<_>>()
    });
    let notes = || report.notes(summary).into_iter();
    match format {
        Format::Tsv => escape::tsv_table(&header, rows),
        Format::Markdown => {
            let list: String = notes().map(|note| format!("- {}\n", escape::markdown(note.trim()))).collect();
            format!("{}\n{list}", escape::markdown_table(&header, rows))
        }
        _ => {
            let plain = |cells: &[String]| Vec::from_iter(cells.iter().map(|cell| escape::line(cell).into_owned()));
            let table = terminal::table(
                &Vec::from_iter(plain(&header).iter().map(String::as_str)),
                0..0,
                rows.map(|row| plain(&row)),
            );
            format!("{table}\n\n{}\n", Vec::from_iter(notes()).join("\n"))
        }
    }
}

/// Whether hosts disagree, and the first few different reasons for what did not pass.
fn note(report: &Report, row: usize) -> String {
    const SHOWN_REASONS: usize = 3;
    let mut parts = Vec::from_iter(report.is_disputed(row).then_some("hosts disagree"));
    for cell in
        report.columns.iter().filter_map(|column| column.cells.get(&row)).filter(|cell| cell.verdict != Verdict::Pass)
    {
        if parts.len() < SHOWN_REASONS && !parts.contains(&&*cell.reason) {
            parts.push(&cell.reason);
        }
    }
    parts.join(". ")
}
