//! The runs that begin a case: the dry dispatch, and the probe of each MMQ launch.

use anyhow::{Result, anyhow};
use padgate_devices::Mode;
use padgate_results::{MMQ, Outcome, Paddings, Run};

use super::runner::{Halt, Runner};
use super::{Gate, fault};
use crate::attempt::Attempt;
use crate::observation::POOL_NOT_TAKEN;
use crate::probe::{FILLS, Probe};
use crate::rules;

pub struct Opened {
    pub probe: Probe,
    /// Each variant's padding of each buffer.
    pub variants: Vec<[i64; 2]>,
    /// The padding that `--control` gives each buffer.
    pub controls: [Option<i64>; 2],
}

/// Fills in what a row that begins a case says of the plan.
fn opening(runner: &Runner, row: Run) -> Run {
    let variants = Paddings(runner.gate.rules.variants.iter().map(|variant| (variant.name.clone(), None)).collect());
    Run { shape: runner.case.shape.to_string(), reps: Some(runner.gate.reps), variants, ..row }
}

/// Counts the case's MMQ launches. A case that has none goes no further.
pub fn route(runner: &mut Runner) -> Result<(), Halt> {
    let (Gate { session, seed, routing, .. }, shape) = (*runner.gate, &runner.case.shape);
    let layouts = routing.layouts(shape);
    let lack = session.lack(shape).map(|lack| (Outcome::Rerouted, lack));
    if let Some((outcome, reason)) = lack.or_else(|| Some((Outcome::NotRun, session.refusal(shape)?))) {
        let mut row =
            Run { case: runner.case.to_string(), variant: "probe".to_owned(), rep: 1, seed, routing, ..Run::default() };
        row.set_outcome(outcome, reason);
        return runner.record(opening(runner, row)).map(drop);
    }
    let Attempt { mut row, observation, .. } = runner.attempt(layouts[0], Mode::Dry);
    match observation.route() {
        _ if observation.evades_pool() => return Err(anyhow!(POOL_NOT_TAKEN).into()),
        Some(MMQ) => {}
        Some(route) => row.set_outcome(Outcome::Rerouted, format_args!("routed to {route}, not MMQ")),
        None if row.outcome == Outcome::Clean => {
            row.route = "other".to_owned();
            row.set_outcome(Outcome::Rerouted, "routed to a library or to kernels that are not MMQ");
        }
        None => {}
    }
    if row.outcome != Outcome::Clean {
        runner.record(opening(runner, row))?;
        return Err(Halt::Recorded);
    }

    runner.unfilled = observation.partial_sums().collect();
    let launches = observation.launches.iter().filter(|launch| launch.is_matmul()).count();
    runner.launches =
        launches.try_into().map_err(|_| anyhow!("case {} has over {} MMQ launches", runner.case, u8::MAX))?;
    Ok(())
}

/// Probes the runner's launch, and works out each rule's padding for it.
pub fn probe(runner: &mut Runner) -> Result<Opened, Halt> {
    let Gate { rules, routing, .. } = *runner.gate;
    let shape = &runner.case.shape.of_launch(runner.launch.into(), runner.launches.into());
    let layouts = routing.layouts(shape);
    let (mut row, mut runs) = (Run::default(), Vec::new());
    for (rep, (&layout, fill)) in (1..).zip(layouts.iter().zip(FILLS)) {
        let mut attempt = runner.attempt(layout, Mode::Guarded(runner.guards(fill, true)));
        if attempt.row.outcome == Outcome::Fault {
            fault::attribute(&mut attempt, None);
            attempt.row.detail += ", even with ample padding";
        }
        row = Run { rep, route: MMQ.to_owned(), ..opening(runner, attempt.row) };
        // The last row waits for what the probe works out.
        if (runs.len() + 1 < layouts.len() || row.outcome != Outcome::Clean)
            && runner.record(row.clone())? != Outcome::Clean
        {
            return Err(Halt::Recorded);
        }
        runs.push((layout, attempt.observation));
    }
    let probe = match Probe::new(shape, runner.launch, runs) {
        Ok(probe) => probe,
        Err(doubt) => {
            row.set_outcome(Outcome::NotRun, doubt);
            return runner.record(row).and(Err(Halt::Recorded));
        }
    };

    let configured = runner.gate.configured.of(&shape.weight_type, shape.m);
    if rules.need_configured_tiles() && !configured.iter().any(|tile| tile.width == probe.tile.width) {
        row.set_outcome(Outcome::NotRun, "cannot work out Jmax: the tile that ran is not among those that were learnt");
        return runner.record(row).and(Err(Halt::Recorded));
    }
    let facts =
        rules::facts(shape, probe.tile, configured, probe.buffers.map(|named| named.map_or(0, |named| named.built)));
    let padding = |variant| rules::padding(variant, &facts).map_err(|cause| anyhow!("case {}: {cause}", runner.case));
    let variants = rules.variants.iter().map(padding).collect::<Result<Vec<_>>>()?;
    let mut controls = [None; 2];
    for (index, control) in rules.controls.iter().enumerate() {
        controls[index] = control.as_ref().map(padding).transpose()?.map(|padding| padding[index]);
    }
    row.variants.0.iter_mut().zip(&variants).for_each(|((_, own), padding)| *own = Some(*padding));
    (row.tile, row.threads) = (Some(probe.tile.width as u32), Some(probe.tile.threads as u32));
    [row.src1_data_bytes, row.ids_dst_data_bytes] = probe.buffers.map(|named| Some(named?.data_bytes));
    runner.record(row)?;

    Ok(Opened { probe, variants, controls })
}
