//! `padgate sweep`

mod measure;

mod space;
mod summary;

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use clap::Args;
use padgate_cases::text::grouped;
use padgate_cases::{Case, Routing};
use padgate_results::{Buffer, Exit, Kind};
use summary::Row;

use crate::coverage::Coverage;
use crate::dispatch::survey::{self, Configured};
use crate::dispatch::tally::{Count, Tally, TallyRequest};
use crate::dispatch::walk::{Position, Space};
use crate::gate::Gate;
use crate::options::{Destination, Target};
use crate::output;
use crate::rules::Rules;
use crate::session::Session;
use crate::supervisor::Worker;
use crate::worker::protocol::{Reply, Request};

#[derive(Args)]
pub struct Options {
    #[command(flatten)]
    target: Target,
    /// A padding rule by name, all, or a file of rules. Repeatable [default: as-built]
    #[arg(long = "variant", value_name = "V")]
    variants: Vec<String>,
    /// Seeds the inputs of the runs that measure and confirm
    #[arg(long, value_name = "N", default_value_t = 1)]
    seed: u64,
    #[command(flatten)]
    destination: Destination,
    #[command(flatten)]
    ranges: space::Ranges,
}

/// What all the spaces add up to.
#[derive(Default)]
struct Total {
    tally: Tally,
    kernels: Vec<Coverage>,
    /// Why parts of the sweep were not done.
    doubts: Vec<String>,
    /// The time that workers spent on dry dispatch, added up.
    dispatching: Duration,
}

impl Total {
    fn merge(mut self, other: Self) -> Self {
        self.tally.merge(other.tally);
        self.kernels.extend(other.kernels);
        self.doubts.extend(other.doubts);
        Self { dispatching: self.dispatching + other.dispatching, ..self }
    }
}

pub fn command(options: &Options) -> Result<Exit> {
    let (ops, rules) = (options.ranges.ops()?, Rules::new(&options.variants, &[])?);
    let session = Session::open(&options.target)?;
    session.require_mmq()?;
    let spaces = options.ranges.spaces(&session, &ops)?;
    let kinds = spaces.iter().flat_map(|space| space.ms.iter().map(|&m| (space.weight_type.as_str(), m)));
    let configured = Configured::learn(&session, kinds.filter(|_| rules.need_configured_tiles()))?;
    let folder = session.folder(&options.destination, None)?.map(|(folder, _)| folder);
    output::print(session.heading())?;
    if !session.is_emulated() {
        output::print(
            "This faults the GPU on purpose: about twice for each kernel that it measures, and for each short \
             variant.\n",
        )?;
    }

    let gate = Gate {
        session: &session,
        rules: &rules,
        configured: &configured,
        seed: options.seed,
        routing: Routing::Worst,
        reps: 1,
        folder: folder.as_ref(),
    };
    let progress = output::progress(spaces.len(), "types");
    let totals = session.in_parallel(&spaces, |worker, space| {
        progress.set_message(space.weight_type.clone());
        sweep(&gate, worker, space).inspect(|_| progress.inc(1))
    })?;
    drop(progress);
    let Total { tally, mut kernels, mut doubts, dispatching } = totals.into_iter().fold(Total::default(), Total::merge);

    kernels.sort();

    let pairs: Vec<_> =
        (0..rules.variants.len()).flat_map(|variant| Buffer::ALL.map(|buffer| (variant, buffer))).collect();
    let rows = session.in_parallel(&pairs, |worker, &(variant, buffer)| {
        let count = &tally.counts[variant][buffer as usize];
        Ok((confirm(&Gate { rules: &rules.only(variant), ..gate }, worker, buffer, count)?, count))
    })?;
    output::print(summary::text(&rows))?;
    let rows: Vec<_> = rows.into_iter().map(|(row, _)| row).collect();
    if let Some(folder) = &folder {
        folder.write_table("sweep.tsv", &rows)?;
        folder.write_table("kernels.tsv", &kernels)?;
    }

    doubts.extend(kernels.iter().filter(|kernel| !kernel.is_covered()).map(Coverage::complaint));
    doubts.extend((tally.compared == 0).then(|| "no shape was compared".to_owned()));
    doubts.iter().try_for_each(|doubt| output::print(format_args!("not swept: {doubt}")))?;
    let Tally { compared, rerouted, unmeasured, .. } = tally;
    let shapes = compared + rerouted + unmeasured;
    let rate = shapes as f64 / dispatching.as_secs_f64().max(1e-9);
    output::print(format_args!(
        "{} shapes: {} on MMQ, {} rerouted, {} not measured. {} kernels were measured; \
         each worker dispatched {} shapes a second",
        grouped(shapes),
        grouped(compared),
        grouped(rerouted),
        grouped(unmeasured),
        grouped(
            kernels.iter().filter(|kernel| kernel.is_covered()).map(Coverage::kernel).collect::<BTreeSet<_>>().len()
                as u64
        ),
        grouped(rate as u64),
    ))?;
    let is_confirmed = |row: &Row| !row.case.is_empty();
    // A reach beyond the formulas casts doubt on the counts, but a fault is a fault.
    let (exit, conclusion) = if rows.iter().any(is_confirmed) {
        (Exit::Failed, "short")
    } else if !doubts.is_empty() || rows.iter().any(|row| row.short > 0) {
        (Exit::Inconclusive, "inconclusive")
    } else {
        (Exit::Passed, "none short")
    };
    output::print(format_args!("sweep: {conclusion}")).map(|()| exit)
}

/// Tallies one type and `k`, and measures each pattern when it is first met.
fn sweep(gate: &Gate, worker: &mut Worker, space: &Space) -> Result<Total> {
    let (mut total, session) = (Total::default(), gate.session);
    let catalogue = survey::catalogue(session, worker, &space.weight_type, space.k).unwrap_or_default();
    let shapes = space.ops.len() as u64 * space.ns.iter().map(|range| range.end() - range.start() + 1).sum::<u64>();
    let mut models = Vec::new();
    total.tally.counts.resize(gate.rules.variants.len(), Default::default());
    for &m in &space.ms {
        let mut next = Some(Position::default());
        while let Some(start) = next.take() {
            let (variants, configured) =
                (gate.rules.variants.clone(), gate.configured.of(&space.weight_type, m).to_vec());
            let ceilings = total.tally.counts.iter().map(|counts| counts.each_ref().map(Count::ceiling)).collect();
            let request = TallyRequest {
                ceilings,
                space: Space { ms: vec![m], ..space.clone() },
                start,
                variants,
                configured,
                models: models.clone(),
            };
            let began = Instant::now();
            let (tally, unknown) = match worker.ask(&Request::Tally(request), session.dispatch_timeout(shapes), drop) {
                Ok(Reply::Tally(tally, unknown)) => (tally, unknown.map(|boxed| *boxed)),
                Ok(_) => bail!("a worker gave the wrong reply"),
                Err(ending) => {
                    total.doubts.push(format!("{} with m={m}, k={}: {}", space.weight_type, space.k, ending.reason()));
                    break;
                }
            };
            total.tally.merge(tally);
            total.dispatching += began.elapsed();
            if let Some((position, met)) = unknown {
                let entry = catalogue
                    .iter()
                    .filter(|entry| entry.pattern == met.pattern)
                    .chain([&met])
                    .min_by_key(|entry| entry.rank());
                let entry = entry.unwrap_or(&met);
                let model = measure::model(gate, worker, entry)?;
                total.kernels.push(Coverage::new(&entry.pattern.used, &entry.shape, model.clone().err()));
                models.push((entry.pattern.clone(), model.ok()));
                next = Some(position);
            }
        }
    }
    Ok(total)
}

/// Gates the smallest short shapes with one variant, until one faults on `buffer`.
fn confirm(gate: &Gate, worker: &mut Worker, buffer: Buffer, count: &Count) -> Result<Row> {
    let Count { shapes, short, worst_bytes, .. } = *count;
    let (types, ranges) =
        (Vec::from_iter(count.types.iter().cloned()).join(","), summary::ranges(count, usize::MAX).join("; "));
    let row = Row {
        variant: gate.rules.variants[0].name.clone(),
        buffer,
        shapes,
        short,
        worst_bytes,
        types,
        ranges,
        ..Row::default()
    };
    for shape in &count.candidates {
        let case = Case { name: None, shape: shape.clone() };
        let findings = gate.findings(&case, &gate.run(worker, &case)?);
        let mut faults =
            findings.into_iter().filter(|finding| finding.kind == Kind::Fault && !finding.variant.is_empty());
        if let Some(fault) = faults.find(|fault| fault.buffer == buffer.name()) {
            return Ok(Row { case: fault.case, reproduce: fault.reproduce, ..row });
        }
    }
    Ok(row)
}
