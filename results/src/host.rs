//! `host.json`: what was tested, where and how.

use std::collections::BTreeMap;

use padgate_cases::Routing;
use serde::{Deserialize, Serialize};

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

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct DeviceRecord {
    /// As `--device` takes it.
    pub name: String,
    pub emulated: bool,
    pub uuid: Option<String>,
    pub model: String,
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
}
