//! Faults and wrong results, each with its evidence and a command that repeats it.

use padgate_cases::Layout;
use padgate_cases::text::grouped;
use serde::Serialize;
use strum::{Display, EnumString};

use crate::evidence::Evidence;
use crate::{Buffer, Mode, Outcome, Run};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Display, EnumString)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case", ascii_case_insensitive)]
pub enum Kind {
    #[default]
    Fault,
    WrongResult,
    /// An access between a buffer and its guard, where alignment leaves room.
    Slack,
    /// An access outside every buffer, guard and table.
    BadAccess,
    UseAfterFree,
    SharedBounds,
    Misaligned,
    LaunchLimit,
    Race,
    Barrier,
    Uninitialised,
    InputChanged,
    Unwritten,
}

/// A row of `findings.tsv`.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Finding {
    pub case: String,
    pub kind: Kind,
    pub buffer: String,
    pub access: String,
    pub bytes_past: Option<i64>,
    pub kernel: String,
    pub reproduce: String,
    /// Empty if every variant has it.
    pub variant: String,
    pub what: String,
    pub evidence: String,
    /// With `--shrink`, a small case that has the same finding, as test-backend-ops prints it and as a command.
    pub shrunk: String,
    pub shrunk_reproduce: String,
}

impl Finding {
    /// The kernel's name with no template arguments.
    pub fn family(&self) -> &str {
        self.kernel.split('<').next().unwrap_or_default()
    }

    /// Whether two findings of one case say the same, but for how far an access goes.
    pub fn is_like(&self, other: &Self) -> bool {
        let [own, others] = [self, other].map(|finding| {
            let kind = if finding.kind == Kind::Slack { Kind::Fault } else { finding.kind };
            let kernel = if matches!(kind, Kind::WrongResult | Kind::Unwritten) { "" } else { &finding.kernel };
            (kind, &finding.buffer, kernel, finding.bytes_past.is_some_and(i64::is_negative))
        });
        own == others
    }
}

/// The findings in one case's runs. `repeat` gives the command for the case, with a variant if it matters.
pub fn findings(runs: &[Run], device: &str, repeat: &dyn Fn(Option<&str>) -> String) -> Vec<Finding> {
    let launches: Vec<_> = Evidence::of_launches(runs).collect();
    let Some(first) = launches.first() else { return Vec::new() };
    let finding = |run: &Run, kind, buffer: &str, variant: Option<&str>| Finding {
        case: run.case.clone(),
        kind,
        buffer: buffer.to_owned(),
        access: run.access.clone(),
        bytes_past: run.bytes_past,
        kernel: run.kernel.clone(),
        reproduce: repeat(variant),
        variant: variant.unwrap_or_default().to_owned(),
        what: run.detail.clone(),
        evidence: circumstances(launches.get(usize::from(run.launch.max(1)) - 1).unwrap_or(first), run, device),
        ..Finding::default()
    };
    let mut found = Vec::from_iter(
        first.with_outcome(Outcome::WrongResult).map(|run| finding(run, Kind::WrongResult, "dst", None)),
    );
    for run in stray_faults(runs) {
        let variant = (run.mode != Mode::Stock && run.role == crate::Role::Subject).then_some(run.variant.as_str());
        found.push(finding(run, Kind::Fault, &run.fault_buffer, variant));
    }
    for (evidence, (variant, padding)) in
        launches.iter().flat_map(|own| own.plan.variants.0.iter().map(move |variant| (own, variant)))
    {
        for &buffer in Buffer::of(&evidence.shape) {
            let Some(padding) = padding.map(|padding| padding[buffer as usize]) else { continue };
            let Some(run) = evidence.refutation(buffer, padding) else { continue };
            let mut short = finding(run, Kind::Fault, &buffer.label(evidence.launch), Some(variant));
            short.bytes_past = run.bytes_past.or(evidence.reach(buffer));
            short.what = shortfall(evidence, run, buffer, variant, padding);
            found.push(short);
        }
    }
    found
}

fn shortfall(evidence: &Evidence, run: &Run, buffer: Buffer, variant: &str, padding: i64) -> String {
    let verb = match run.access.as_str() {
        "read" => "read",
        "write" => "wrote",
        _ => "went",
    };
    let distance = run.bytes_past.map(|bytes| format!(" {} bytes", grouped(bytes))).unwrap_or_default();
    let data = grouped(evidence.plan.data_bytes(buffer).unwrap_or_default());
    let padder = if variant == "as-built" { "the build" } else { variant };
    let needed = evidence.reach(buffer).map(|reach| format!(" and needs {}", grouped(reach))).unwrap_or_default();
    format!("{} {verb}{distance} past the {data} bytes of data; {padder} pads {}{needed}", run.kernel, grouped(padding))
}

fn circumstances(evidence: &Evidence, run: &Run, device: &str) -> String {
    let place = run.block.zip(run.thread).map(|(block, thread)| format!("block {block}, thread {thread}, "));
    let tile = evidence.plan.tile.map(|tile| {
        let holder =
            if run.layout == Layout::Dense { "the last tile holds" } else { "the last expert with rows holds" };
        format!(
            "; {holder} {} of {tile} tile columns",
            run.layout.last_tile_columns(&evidence.shape, run.seed, tile.into())
        )
    });
    format!("{}on {device}{}", place.unwrap_or_default(), tile.unwrap_or_default())
}

/// The first fault on each buffer that no rule padded.
pub fn stray_faults(runs: &[Run]) -> impl Iterator<Item = &Run> {
    let mut buffers = std::collections::HashSet::new();
    runs.iter().filter(move |run| run.is_stray_fault() && buffers.insert(&run.fault_buffer))
}
