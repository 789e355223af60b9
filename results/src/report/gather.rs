//! Reads result folders and imported files into a report, and works each verdict out again from the runs.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rayon::prelude::*;
use walkdir::WalkDir;

use super::{Cell, Column, Key, Report};
use crate::folder::{HOST, RUNS, read_runs};
use crate::{Buffer, Error, Host, Judgement, Plan, Roles, Verdict, imported, judge, stray_faults};

/// How far below a path result folders are looked for.
const MAX_DEPTH: usize = 4;

/// One folder or file, judged.
struct Source {
    /// `None` for an imported file.
    host: Option<Host>,
    path: PathBuf,
    judgements: Vec<Judgement>,
    strays: Vec<(String, String)>,
}

fn find(path: &Path, roles: &Roles) -> Result<Vec<PathBuf>, Error> {
    let is_folder = |path: &Path| path.join(HOST).is_file();
    if !path.metadata().map_err(|cause| Error(format!("cannot read {}: {cause}", path.display())))?.is_dir() {
        let own = path.parent().filter(|folder| path.ends_with(RUNS) && roles.subject.is_none() && is_folder(folder));
        return Ok(vec![own.map_or(path.to_owned(), |folder| folder.join("."))]);
    }
    let mut folders = Vec::new();
    for entry in WalkDir::new(path).max_depth(MAX_DEPTH).follow_links(true).sort_by_file_name() {
        let entry = entry.map_err(|cause| Error(cause.to_string()))?.into_path();
        if is_folder(&entry) {
            folders.push(entry);
        } else if entry.join(RUNS).exists() {
            return Err(Error(format!("{} has {RUNS} but no {HOST}", entry.display())));
        }
    }
    Ok(folders)
}

fn load(path: &Path, roles: &Roles) -> Result<Option<Source>, Error> {
    if !path.is_dir() {
        return Ok(Some(Source {
            host: None,
            path: path.to_owned(),
            judgements: imported::judge_file(path, roles)?,
            strays: Vec::new(),
        }));
    }
    let host = Host::read(&path.join(HOST))?;
    // A sweep's folder has no verdicts.
    let Some(plan) = &host.plan else { return Ok(None) };
    let cases = read_runs(path, plan)?;
    let strays =
        cases.iter().flat_map(|runs| stray_faults(runs)).map(|run| (run.case.clone(), run.detail.clone())).collect();
    let judgements = cases.iter().flat_map(|runs| judge(runs, "")).collect();
    Ok(Some(Source { host: Some(host), path: path.to_owned(), judgements, strays }))
}

/// What folders must share in order to share a column.
fn identity(source: &Source) -> String {
    let Some(Host { host, device, subject, plan: Some(plan), environment, .. }) = &source.host else {
        return format!("{:?}", source.path);
    };
    let place = match plan.partition {
        Some(partition) => {
            let kind = device.name.split(':').next();
            format!("{:?}", (kind, partition.count, Plan { partition: None, ..plan.clone() }))
        }
        None => format!("{:?}", (host, &device.name, &device.uuid)),
    };
    format!("{:?}", (subject, environment, device.emulated, &device.model, device.sms, place))
}

#[derive(Default)]
struct Builder {
    report: Report,
    rows: HashMap<Key, usize>,
    columns: HashMap<String, usize>,
    /// For each column, its hosts.
    hosts: Vec<BTreeSet<String>>,
    texts: HashSet<Arc<str>>,
}

impl Builder {
    fn shared(&mut self, text: &str) -> Arc<str> {
        self.texts.get(text).cloned().unwrap_or_else(|| {
            let text = Arc::<str>::from(text);
            self.texts.insert(text.clone());
            text
        })
    }

    fn row(&mut self, key: Key) -> usize {
        *self.rows.entry(key).or_insert_with_key(|key| {
            self.report.rows.push(key.clone());
            self.report.rows.len() - 1
        })
    }

    /// Where folders overlap, a failure is never hidden, and any result replaces the lack of one.
    fn put(&mut self, column: usize, row: usize, judgement: &Judgement) {
        let Judgement { verdict, failure, data_bytes, pad_bytes, reach_bytes, .. } = *judgement;
        let weight = |verdict| {
            [Verdict::NotRun, Verdict::NotApplicable, Verdict::NoEvidence, Verdict::Pass, Verdict::Fail]
                .iter()
                .position(|&own| own == verdict)
        };
        let bytes = data_bytes.zip(pad_bytes).zip(reach_bytes).map(|((data, padding), reach)| [data, padding, reach]);
        if self.report.columns[column].verdict(row).is_none_or(|old| weight(old) <= weight(verdict)) {
            let cell = Cell {
                verdict,
                failure,
                bytes,
                route: self.shared(&judgement.route),
                reason: self.shared(&judgement.reason),
            };
            self.report.columns[column].cells.insert(row, cell);
        }
    }

    fn add(&mut self, source: Source) {
        let next = self.columns.len();
        let column = *self.columns.entry(identity(&source)).or_insert(next);
        let Source { host, path, judgements, strays } = source;
        if column == next {
            let hashes =
                host.iter().flat_map(|host| host.subject.libraries.iter().rev()).map(|library| library.sha256.as_str());
            self.report.columns.push(Column {
                label: host.as_ref().map(|host| host.subject.label.clone()).unwrap_or_default(),
                version: host.as_ref().map(|host| host.subject.version.clone()).unwrap_or_default(),
                build: hashes.collect(),
                device: host.as_ref().map(|host| host.device.clone()),
                place: format!("{} (imported)", path.display()),
                title: String::new(),
                strays: Vec::new(),
                cells: HashMap::new(),
            });
            self.hosts.push(BTreeSet::new());
        }
        self.report.columns[column].strays.extend(strays);
        let Some(Host { host, plan: Some(plan), .. }) = host else {
            for judgement @ Judgement { case, variant, buffer, .. } in &judgements {
                let shape =
                    case.parse::<padgate_cases::Case>().map(|known| known.shape.to_string()).unwrap_or_default();
                let row = self.row(Key {
                    case: case.clone(),
                    shape,
                    variant: variant.clone(),
                    rule: String::new(),
                    buffer: *buffer,
                    launch: 1,
                });
                self.put(column, row, judgement);
            }
            return;
        };
        self.hosts[column].insert(host);
        let judged: HashMap<_, _> =
            judgements.iter().map(|own| ((&own.case, &own.variant, own.buffer, own.launch), own)).collect();
        for (index, (case, shape)) in plan.cases.iter().enumerate() {
            let has = |launch: &u32| {
                *launch == 1
                    || plan
                        .variants
                        .first()
                        .is_some_and(|(variant, _)| judged.contains_key(&(case, variant, Buffer::Src1, *launch)))
            };
            let pairs =
                (1..).take_while(has).flat_map(|launch| plan.variants.iter().map(move |variant| (launch, variant)));
            for ((launch, (variant, rule)), buffer) in pairs.flat_map(|pair| Buffer::ALL.map(|buffer| (pair, buffer))) {
                let row = self.row(Key {
                    case: case.clone(),
                    shape: shape.clone(),
                    variant: variant.clone(),
                    rule: rule.clone(),
                    buffer,
                    launch,
                });
                if let Some(judgement) = judged.get(&(case, variant, buffer, launch)) {
                    self.put(column, row, judgement);
                } else if self.report.columns[column].verdict(row).is_none() {
                    let partition =
                        plan.partition.map(|partition| format!(" of partition {}", partition.holding(index)));
                    let reason = format!("there is no run{}", partition.unwrap_or_default());
                    self.put(column, row, &Judgement { verdict: Verdict::NotRun, reason, ..Judgement::default() });
                }
            }
        }
    }

    fn finish(mut self) -> Report {
        let builds: HashSet<_> =
            self.report.columns.iter().map(|column| (column.label.clone(), column.build.clone())).collect();
        let mut titles = HashMap::<_, usize>::new();
        for (column, hosts) in self.report.columns.iter_mut().zip(self.hosts) {
            column.title = match &column.device {
                Some(device) => {
                    let kind = if device.emulated { "emulated" } else { &device.model };
                    column.place = format!("{} {} ({kind})", Vec::from_iter(hosts).join("+"), device.name);
                    let is_shared = builds.iter().filter(|(label, _)| *label == column.label).count() > 1;
                    let hash = if is_shared {
                        format!(" [{}]", String::from_iter(column.build.chars().take(8)))
                    } else {
                        String::new()
                    };
                    format!("{}{hash}: {}", column.label, column.place)
                }
                None => column.place.clone(),
            };
            let repeats = titles.entry(column.title.clone()).and_modify(|count| *count += 1).or_insert(1);
            if *repeats > 1 {
                column.title += &format!(" ({repeats})");
            }
        }
        let order: HashMap<_, _> =
            self.report.columns.iter().enumerate().rev().map(|(index, column)| (column.build.clone(), index)).collect();
        self.report.columns.sort_by_key(|column| order[&column.build]);
        self.report
    }
}

/// Each path is a result folder, a folder with such folders below it, or a file to import.
pub fn gather(paths: &[PathBuf], roles: &Roles) -> Result<Report, Error> {
    let mut found = paths.iter().map(|path| find(path, roles)).collect::<Result<Vec<_>, _>>()?.concat();
    let mut seen = HashSet::new();
    found.retain(|path| seen.insert(path.canonicalize().unwrap_or_else(|_| path.clone())));
    let mut builder = Builder::default();
    // A few at a time, so that memory follows the table and not the number of runs.
    for batch in found.chunks(2 * rayon::current_num_threads()) {
        let sources = batch.par_iter().map(|path| load(path, roles)).collect::<Result<Vec<_>, _>>()?;
        sources.into_iter().flatten().for_each(|source| builder.add(source));
    }
    Ok(builder.finish())
}
