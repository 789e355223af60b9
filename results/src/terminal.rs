//! Tables and findings for a terminal.

use std::fmt;

use comfy_table::{CellAlignment, Table, presets};
use padgate_cases::text::grouped;

use crate::{Finding, Judgement};

/// A table with no rules. The columns in `numbers` are set to the right.
pub fn table(header: &[&str], numbers: std::ops::Range<usize>, rows: impl IntoIterator<Item = Vec<String>>) -> String {
    let mut table = Table::new();
    table.load_style(presets::NOTHING).set_header(header).add_rows(rows);
    for (index, column) in table.column_iter_mut().enumerate() {
        column.set_padding((0, 2));
        column.set_cell_alignment(if numbers.contains(&index) { CellAlignment::Right } else { CellAlignment::Left });
    }
    table.trim_fmt()
}

pub fn verdicts(judgements: &[Judgement]) -> String {
    let row = |j: &Judgement| {
        let names = [
            j.case.clone(),
            j.variant.clone(),
            j.label.clone(),
            format!("{}{}", j.verdict, if j.waived.is_empty() { "" } else { " (waived)" }),
        ];
        let numbers = [j.data_bytes, j.pad_bytes, j.reach_bytes, j.control_pad_bytes, j.tile.map(i64::from)];
        let numbers = numbers.map(|number| number.map_or("-".to_owned(), grouped));
        names
            .into_iter()
            .chain(numbers)
            .chain([if j.waived.is_empty() { j.reason.clone() } else { format!("{}. Waived: {}", j.reason, j.waived) }])
            .collect()
    };
    let header = ["case", "variant", "buffer", "verdict", "data", "padding", "reach", "control", "tile", "reason"];
    table(&header, 4..9, judgements.iter().map(row))
}

impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let title: Vec<_> = [&self.case, &self.variant, &self.buffer]
            .map(String::as_str)
            .into_iter()
            .filter(|part| !part.is_empty())
            .collect();
        writeln!(f, "fail  {}\n  {}\n  {}\n  repeat: {}", title.join("  "), self.what, self.evidence, self.reproduce)?;
        if !self.shrunk.is_empty() {
            writeln!(f, "  shrunk: {}\n  as test-backend-ops prints it: {}", self.shrunk_reproduce, self.shrunk)?;
        }
        Ok(())
    }
}
