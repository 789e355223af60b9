//! Results from any number of hosts, as one table.

mod gather;
mod html;
mod text;

use std::collections::HashMap;
use std::sync::Arc;

pub use gather::gather;
use padgate_cases::BUILT_IN;
use strum::{Display, EnumString, VariantNames};

use crate::{Buffer, Counted, DeviceRecord, Kind, Summary, Verdict, Waivers};

#[derive(Clone, Copy, Default, PartialEq, Eq, Display, EnumString, VariantNames)]
#[strum(serialize_all = "lowercase", ascii_case_insensitive)]
pub enum Format {
    #[default]
    Table,
    Markdown,
    Tsv,
    Html,
}

/// What a row is about. Two cases or variants that share only a name get a row each.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Key {
    pub case: String,
    pub shape: String,
    pub variant: String,
    pub rule: String,
    pub buffer: Buffer,
    pub launch: u32,
}

#[derive(Clone)]
struct Cell {
    verdict: Verdict,
    failure: Option<Kind>,
    /// Data, padding and reach, where all are known.
    bytes: Option<[i64; 3]>,
    route: Arc<str>,
    reason: Arc<str>,
}

/// One build on one host's device, or on all those that ran the partitions of a plan.
pub struct Column {
    pub label: String,
    pub version: String,
    /// The hashes of its libraries. An imported file's is empty.
    pub build: String,
    /// The hosts and the device, and whether that is emulated.
    pub place: String,
    /// `None` for an imported file.
    pub device: Option<DeviceRecord>,
    /// Each fault that no verdict speaks of, after its case.
    pub strays: Vec<(String, String)>,
    title: String,
    cells: HashMap<usize, Cell>,
}

#[derive(Default)]
pub struct Report {
    pub rows: Vec<Key>,
    /// Those of one build are adjacent.
    pub columns: Vec<Column>,
}

impl Column {
    pub fn verdict(&self, row: usize) -> Option<Verdict> {
        self.cells.get(&row).map(|cell| cell.verdict)
    }

    fn counted<'a>(&'a self, key: &'a Key, cell: &'a Cell) -> Counted<'a> {
        let (Key { case, variant, buffer, .. }, device) = (key, self.device.as_ref().map_or("", |device| &device.name));
        Counted {
            case,
            variant,
            buffer: *buffer,
            device,
            route: &cell.route,
            verdict: cell.verdict,
            failure: cell.failure,
        }
    }
}

impl Report {
    /// As for one gate over all the runs.
    pub fn summary(&self, waivers: &Waivers, strict: bool) -> Summary {
        let verdicts = self
            .columns
            .iter()
            .flat_map(|column| column.cells.iter().map(|(&row, cell)| column.counted(&self.rows[row], cell)));
        Summary::new(verdicts, self.columns.iter().map(|column| column.strays.len()).sum(), waivers, strict)
    }

    /// Whether one build passes this row in one column and fails it in another.
    fn is_disputed(&self, row: usize) -> bool {
        let has = |columns: &[Column], verdict| columns.iter().any(|column| column.verdict(row) == Some(verdict));
        self.columns
            .chunk_by(|a, b| a.build == b.build)
            .any(|columns| has(columns, Verdict::Pass) && has(columns, Verdict::Fail))
    }

    /// The lines that go with the table: disputes, faults that have no row, and the summary.
    pub fn notes(&self, summary: &Summary) -> Vec<String> {
        let disputed = (0..self.rows.len()).filter(|&row| self.is_disputed(row)).count();
        let strays = self.columns.iter().flat_map(|column| {
            column.strays.iter().map(|(case, what)| format!("fail  {case} on {}: {what}", column.title))
        });
        let disputes = (disputed > 0).then(|| format!("hosts disagree on {disputed} of {} rows", self.rows.len()));
        let built_in = self.columns.iter().filter(|column| column.version.starts_with(BUILT_IN)).count();
        let warning = (built_in > 0).then(|| {
            format!("{built_in} of {} columns test {BUILT_IN}, and say nothing of llama.cpp", self.columns.len())
        });
        let lines = strays.chain(disputes).chain(warning).map(|line| crate::escape::line(&line).into_owned());
        lines.chain(summary.to_string().lines().map(str::to_owned)).collect()
    }

    /// TSV is the table alone. The other formats end in the notes.
    pub fn render(&self, format: Format, waivers: &Waivers, summary: &Summary) -> String {
        match format {
            Format::Html => html::page(self, waivers, summary),
            _ => text::table(self, format, waivers, summary),
        }
    }
}
