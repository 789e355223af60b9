//! `host.json`: what was tested, where and how.

use std::collections::BTreeMap;
use std::fmt;
use std::path::Path;
use std::str::FromStr;

use padgate_cases::{Routing, text};
use serde::{Deserialize, Serialize};

use crate::Error;

const MAX_FILE_BYTES: u64 = 64 << 20;
/// Cases times variants.
const MAX_PLANNED: usize = 10_000_000;

/// The version of the result folder's format.
pub const FORMAT: u32 = 1;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Host {
    pub format: u32,
    pub host: String,
    pub device: DeviceRecord,
    pub driver: Option<String>,
    pub subject: SubjectRecord,
    /// The `GGML_*` variables that padgate inherited.
    pub environment: BTreeMap<String, String>,
    pub command: Vec<String>,
    pub padgate: String,
    /// `None` for a command that gives no verdicts.
    pub plan: Option<Plan>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct DeviceRecord {
    /// As `--device` takes it.
    pub name: String,
    pub emulated: bool,
    pub uuid: Option<String>,
    pub model: String,
    /// 80 for sm_80.
    pub architecture: u32,
    pub sms: u32,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SubjectRecord {
    pub label: String,
    pub version: String,
    pub libraries: Vec<LibraryRecord>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct LibraryRecord {
    pub name: String,
    pub sha256: String,
}

/// What a gate set out to run.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Plan {
    /// Each case as results name it, and its shape.
    pub cases: Vec<(String, String)>,
    /// Each variant's name, and its rule.
    pub variants: Vec<(String, String)>,
    /// For each buffer, the rule that `--control` gave.
    pub controls: [Option<String>; 2],
    pub seed: u64,
    pub routing: Routing,
    pub reps: u32,
    /// The share of the cases that this folder runs.
    pub partition: Option<Partition>,
}

/// Share `index` of `count`, from 1. Cases are dealt out in turn, so the split depends only on their order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct Partition {
    pub index: usize,
    pub count: usize,
}

impl Partition {
    /// The partition that holds the case with this number.
    pub fn holding(self, case: usize) -> Self {
        Self { index: case % self.count + 1, ..self }
    }
}

impl FromStr for Partition {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let numbers =
            text.split_once('/').and_then(|(index, count)| index.trim().parse().ok().zip(count.trim().parse().ok()));
        let partition =
            numbers.filter(|&(index, count)| (1..=count).contains(&index)).map(|(index, count)| Self { index, count });
        partition.ok_or("a partition is I/N, with I from 1 to N".to_owned())
    }
}

impl fmt::Display for Partition {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}/{}", self.index, self.count)
    }
}

impl From<Partition> for String {
    fn from(partition: Partition) -> Self {
        partition.to_string()
    }
}

impl TryFrom<String> for Partition {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

impl Host {
    pub(crate) fn read(path: &Path) -> Result<Self, Error> {
        #[derive(Deserialize)]
        struct Versioned {
            format: u32,
        }
        let (text, refuse) = (text::read(path, MAX_FILE_BYTES)?, |cause: &dyn fmt::Display| {
            Error(format!("{}: {cause}", path.display()))
        });
        let Versioned { format } = serde_json::from_str(&text).map_err(|cause| refuse(&cause))?;
        if format != FORMAT {
            return Err(refuse(&format_args!("it has format {format}, and this padgate reads format {FORMAT}")));
        }
        let host: Self = serde_json::from_str(&text).map_err(|cause| refuse(&cause))?;
        match &host.plan {
            Some(plan) if plan.cases.len() * plan.variants.len() > MAX_PLANNED => {
                Err(refuse(&format_args!("its plan is over the limit of {MAX_PLANNED} cases times variants")))
            }
            _ => Ok(host),
        }
    }

    /// Why the runs of `new` cannot be added to this one's, if they cannot.
    pub(crate) fn difference(&self, new: &Self) -> Option<&'static str> {
        let differences = [
            (self.plan.is_none() || new.plan.is_none(), "already, and only a gate can resume a gate"),
            (
                self.subject != new.subject || self.environment != new.environment,
                "of another subject, label or GGML_ environment",
            ),
            (self.device != new.device || self.driver != new.driver, "from another device or driver"),
            (self.plan != new.plan, "of another plan"),
        ];
        differences.into_iter().find_map(|(differs, how)| differs.then_some(how))
    }

    /// A folder's name that says host, device and label. Where the label is only a version, a hash tells builds apart.
    pub fn folder_name(&self) -> String {
        let SubjectRecord { label, version, libraries } = &self.subject;
        let hash = libraries
            .last()
            .filter(|_| label == version)
            .map(|library| String::from_iter(library.sha256.chars().take(8)));
        let partition = self
            .plan
            .as_ref()
            .and_then(|plan| plan.partition)
            .map(|Partition { index, count }| format!("{index}-of-{count}"));
        let plain = |text: &String| {
            let words = text.split(|c: char| !c.is_alphanumeric() && !"._".contains(c)).filter(|word| !word.is_empty());
            let words = Vec::from_iter(words).join("-");
            words[..words.floor_char_boundary(64)].trim_start_matches('.').to_owned()
        };
        Vec::from_iter([&self.host, &self.device.name, label].into_iter().chain(&hash).chain(&partition).map(plain))
            .join("_")
    }
}
