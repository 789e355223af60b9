//! Which carried patches can be retired.

use std::collections::BTreeSet;
use std::path::Path;

use padgate_cases::Case;
use padgate_cases::text::{self, excerpt, items};
use serde::Deserialize;
use strum::Display;

use crate::report::{Column, Key, Report};
use crate::waivers::canonical_case;
use crate::{Buffer, DeviceRecord, Error, Exit, Verdict, escape, tsv};

const MAX_FILE_BYTES: u64 = 1 << 20;
const MAX_DEMANDS: usize = 100_000;

#[derive(Default, Deserialize)]
#[serde(default)]
struct Row {
    name: String,
    link: String,
    label: String,
    cases: String,
    buffers: String,
    devices: String,
    variant: String,
}

/// A carried patch, and what must pass without it.
pub struct Item {
    row: Row,
    /// Each case as results name it, and its shape if padgate knows that.
    cases: Vec<(String, Option<String>)>,
    buffers: Vec<Buffer>,
    devices: Vec<String>,
}

#[derive(Clone, Copy, PartialEq, Eq, Display)]
#[strum(serialize_all = "lowercase")]
enum Status {
    Retire,
    Carry,
    Unproven,
}

/// Whether a device meets a demand. `None` if the demand names no device.
fn meets(demand: &str, device: &DeviceRecord) -> Option<bool> {
    let (kind, which) =
        demand.split_once(':').unwrap_or(if demand.starts_with("sm_") { ("cuda", demand) } else { (demand, "") });
    let is_hardware = !device.emulated && device.name.split(':').next() == Some(kind);
    let squashed = |text: &str| text.to_lowercase().replace([' ', '_', '-'], "");
    Some(match (kind, which.strip_prefix("sm_").and_then(|number| number.trim_end_matches('a').parse::<u32>().ok())) {
        ("emu", Some(architecture)) => device.name == format!("emu:sm_{architecture}"),
        ("cuda", Some(architecture)) => is_hardware && device.architecture == architecture,
        ("cuda" | "hip", None) if which.parse::<u8>().is_ok() => is_hardware && device.name == demand,
        ("cuda" | "hip", None) => is_hardware && squashed(&device.model).contains(&squashed(which)),
        _ => return None,
    })
}

pub fn read(path: &Path) -> Result<Vec<Item>, Error> {
    let mut all = Vec::new();
    tsv::read(
        path,
        &text::read(path, MAX_FILE_BYTES)?,
        &["name", "link", "label", "cases", "buffers", "devices"],
        |mut row: Row| {
            let case =
                |text| Ok((canonical_case(text)?, text.parse::<Case>().ok().map(|known| known.shape.to_string())));
            let buffer = |text: &str| {
                text.parse().map_err(|_| format!("no buffer is named '{}'; known: src1, ids_dst", excerpt(text)))
            };
            let device = |text: &str| match meets(&text.to_lowercase(), &DeviceRecord::default()) {
                Some(_) => Ok(text.to_lowercase()),
                None => Err(format!(
                    "'{}' names no device; write it like emu:sm_75, cuda:sm_120, hip:8060S or hip",
                    excerpt(text)
                )),
            };
            let cases = items(&row.cases).map(case).collect::<Result<Vec<_>, String>>()?;
            let buffers = items(&row.buffers).map(buffer).collect::<Result<Vec<_>, _>>()?;
            let devices = items(&row.devices).map(device).collect::<Result<Vec<_>, _>>()?;
            let demands = cases.len() * buffers.len() * devices.len();
            if row.name.is_empty() || row.label.is_empty() || demands == 0 {
                return Err("a patch needs a name, a label, and at least one case, buffer and device".to_owned());
            } else if demands > MAX_DEMANDS {
                return Err(format!("its cases, buffers and devices multiply to over the limit of {MAX_DEMANDS}"));
            } else if row.variant.is_empty() {
                "as-built".clone_into(&mut row.variant);
            }
            all.push(Item { row, cases, buffers, devices });
            Ok(())
        },
    )?;
    if all.is_empty() { Err(Error(format!("{} holds no patch", path.display()))) } else { Ok(all) }
}

impl Item {
    fn is_about(&self, key: &Key, (name, shape): &(String, Option<String>)) -> bool {
        let is_case =
            shape.as_ref().map_or(key.case.eq_ignore_ascii_case(name), |shape| key.shape.eq_ignore_ascii_case(shape));
        // A file of rules can borrow a shipped name, and then says nothing of the build.
        let is_variant = key.variant.eq_ignore_ascii_case(&self.row.variant)
            && (key.variant != "as-built" || key.rule.starts_with("built_src1_bytes; built_ids"));
        is_case && is_variant && self.buffers.contains(&key.buffer)
    }

    /// The status, the evidence, and what is missing.
    fn judge(&self, report: &Report) -> (Status, Vec<String>, Vec<String>) {
        let columns =
            report.columns.iter().filter(|column| column.label.to_lowercase() == self.row.label.to_lowercase());
        let columns: Vec<_> = columns.filter_map(|column| Some((column, column.device.as_ref()?))).collect();
        let rows = |case| report.rows.iter().enumerate().filter(move |(_, key)| self.is_about(key, case));
        let demands = self.cases.iter().flat_map(|case| {
            self.buffers.iter().map(move |&buffer| {
                (&case.0, buffer, Vec::from_iter(rows(case).filter(|(_, key)| key.buffer == buffer)))
            })
        });
        let demands: Vec<_> = demands.collect();

        let mut failures = Vec::new();
        for (column, _) in &columns {
            let fails =
                |rows: &[(usize, &Key)]| rows.iter().any(|(row, _)| column.verdict(*row) == Some(Verdict::Fail));
            failures.extend(
                demands
                    .iter()
                    .filter(|(.., rows)| fails(rows))
                    .map(|(case, buffer, _)| format!("{case} {buffer} fails on {}", column.place)),
            );
            let is_own = |case: &str| demands.iter().flat_map(|(.., rows)| rows).any(|(_, key)| key.case == case);
            failures.extend(
                column
                    .strays
                    .iter()
                    .filter(|(case, _)| is_own(case))
                    .map(|(case, what)| format!("{case}: {what} on {}", column.place)),
            );
        }

        let (mut evidence, mut missing) = (Vec::new(), Vec::new());
        let labels = BTreeSet::from_iter(report.columns.iter().map(|column| column.label.as_str()));
        if columns.is_empty() && !labels.is_empty() {
            evidence.push(format!("none has this label; {}", text::alternatives(&self.row.label, labels)));
        }
        for demand in &self.devices {
            let fitting =
                || columns.iter().filter(|(_, device)| meets(demand, device) == Some(true)).map(|(column, _)| *column);
            // One build has to pass them all; two that share a label cannot make up for each other.
            let lacks = |build: &str| {
                // Those of the first MMQ launch that has no pass, or else of the first.
                let verdicts = |rows: &[(usize, &Key)]| -> Vec<_> {
                    let of_launch = |launch: u32| -> Vec<_> {
                        let (own, rows) = (
                            fitting().filter(|column| column.build == build),
                            rows.iter().filter(|(_, key)| key.launch == launch),
                        );
                        own.flat_map(|column: &Column| rows.clone().filter_map(|(row, _)| column.verdict(*row)))
                            .collect()
                    };
                    let mut launches = (1..).map(of_launch).take_while(|own| !own.is_empty());
                    launches.find(|own| !own.contains(&Verdict::Pass)).unwrap_or_else(|| of_launch(1))
                };
                let exists = |buffer, rows: &[(usize, &Key)]| {
                    buffer == Buffer::Src1 || !rows.iter().any(|(_, key)| !key.shape.contains("n_mats="))
                };
                let real: Vec<_> = demands.iter().filter(|(_, buffer, rows)| exists(*buffer, rows)).collect();
                let unmet = real
                    .iter()
                    .map(|(case, buffer, rows)| (case, buffer, verdicts(rows)))
                    .filter(|(.., own)| !own.contains(&Verdict::Pass));
                let state = |own: &[Verdict]| own.first().map_or("no result".to_owned(), Verdict::to_string);
                let none = real.is_empty().then(|| format!("a case that has these buffers, on {demand}"));
                Vec::from_iter(
                    unmet
                        .map(|(case, buffer, own)| format!("{case} {buffer} on {demand}: {}", state(&own)))
                        .chain(none),
                )
            };
            match fitting().map(|column| (lacks(&column.build), column)).min_by_key(|(lacks, _)| lacks.len()) {
                Some((lacks, column)) if lacks.is_empty() => {
                    evidence.push(format!("all pass on {}, with {}", column.place, column.version))
                }
                Some((lacks, _)) => missing.extend(lacks),
                None => missing.push(format!("results labelled {} on {demand}", self.row.label)),
            }
        }
        match (failures.is_empty(), missing.is_empty()) {
            (false, _) => (Status::Carry, failures, missing),
            (true, true) => (Status::Retire, evidence, missing),
            (true, false) => (Status::Unproven, evidence, missing),
        }
    }
}

/// The register as TSV or Markdown, and its exit code.
pub fn write(items: &[Item], report: &Report, as_markdown: bool) -> (String, Exit) {
    let judged: Vec<_> = items.iter().map(|item| (&item.row, item.judge(report))).collect();
    let has = |wanted| judged.iter().any(|(_, (status, ..))| *status == wanted);
    let exit = [(Status::Carry, Exit::Failed), (Status::Unproven, Exit::Inconclusive)]
        .into_iter()
        .find(|(status, _)| has(*status));
    let header = ["name", "status", "link", "label", "evidence", "missing"].map(str::to_owned);
    let rows = judged.iter().map(|(row, (status, evidence, missing))| {
        vec![
            row.name.clone(),
            status.to_string(),
            row.link.clone(),
            row.label.clone(),
            evidence.join("; "),
            missing.join("; "),
        ]
    });
    let text = if as_markdown { escape::markdown_table(&header, rows) } else { escape::tsv_table(&header, rows) };
    (text, exit.map_or(Exit::Passed, |(_, exit)| exit))
}
