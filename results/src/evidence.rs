//! What the runs of one MMQ launch of one case show, whatever the variant.

use padgate_cases::{Layout, Routing, Shape};

use crate::{Buffer, Mode, Outcome, Role, Run, UNKNOWN_BUFFER, may_cut_data};

pub struct Evidence<'a> {
    /// Those of this launch, and all of the case's.
    runs: Vec<&'a Run>,
    all: &'a [Run],
    pub launch: u32,
    /// Of the runs that list the variants, the last that has their paddings, or else the last.
    pub plan: &'a Run,
    pub shape: Shape,
}

impl<'a> Evidence<'a> {
    /// One for each MMQ launch of the case.
    pub fn of_launches(all: &'a [Run]) -> impl Iterator<Item = Self> {
        let launches = all.iter().map(|run| run.launches).fold(1, u8::max);
        (1..=launches).filter_map(move |launch| {
            let runs: Vec<_> = all.iter().filter(|run| run.launch.max(1) == launch).collect();
            // A launch that has no runs yet takes the names of the variants from the first run of all.
            let opening = all.iter().find(|run| !run.variants.0.is_empty() && run.tile.is_none());
            let plans = opening.into_iter().chain(runs.iter().copied().filter(|run| !run.variants.0.is_empty()));
            let plan = plans.max_by_key(|run| run.tile.is_some())?;
            let shape = plan.shape.parse::<Shape>().ok()?.of_launch(launch.into(), launches.into());
            Some(Self { runs, all, launch: launch.into(), plan, shape })
        })
    }

    pub fn find(&self, test: impl Fn(&Run) -> bool) -> Option<&'a Run> {
        self.runs.iter().copied().find(|run| test(run))
    }

    pub fn with_outcome(&self, outcome: Outcome) -> Option<&'a Run> {
        self.all.iter().find(|run| run.outcome == outcome)
    }

    /// The run that ended this launch's runs early, or kept them from starting. An earlier attempt's does not count.
    pub fn stopped(&self) -> Option<&'a Run> {
        self.runs.last().copied().or(self.all.last()).filter(|run| run.outcome == Outcome::NotRun)
    }

    pub fn is_worst(&self) -> bool {
        self.plan.routing == Routing::Worst || self.shape.experts.is_none()
    }

    fn clean_runs(&self, layout: Layout) -> impl Iterator<Item = &'a Run> {
        self.runs
            .iter()
            .copied()
            .filter(move |run| run.outcome == Outcome::Clean && run.layout == layout && run.mode != Mode::Stock)
    }

    /// The least padding that some clean run had, in every layout of the routing.
    pub fn least_clean(&self, buffer: Buffer) -> Option<i64> {
        let least = |&layout| self.clean_runs(layout).filter_map(|run| run.padding(buffer)).min();
        self.plan.routing.layouts(&self.shape).iter().map(least).try_fold(i64::MIN, |all, own| Some(all.max(own?)))
    }

    /// The padding with which `run` faulted on `buffer`, provided that its layout is clean with ample padding there.
    pub fn fault(&self, run: &Run, buffer: Buffer) -> Option<i64> {
        run.faulted_with(buffer).filter(|_| self.clean_runs(run.layout).any(|clean| clean.padding(buffer).is_none()))
    }

    /// The run that shows `padding` to be short: one that faulted with it, or with as little more as there is.
    pub fn refutation(&self, buffer: Buffer, padding: i64) -> Option<&'a Run> {
        let faults = self
            .runs
            .iter()
            .copied()
            .filter_map(|run| Some((self.fault(run, buffer).filter(|&own| own >= padding)?, run)));
        faults.min_by_key(|(own, run)| (*own, run.role != Role::Subject)).map(|(_, run)| run)
    }

    /// A run that padded both buffers by a variant, `buffer` by at least `padding`, and faulted on one or the other.
    pub fn joint_fault(&self, buffer: Buffer, padding: i64) -> Option<&'a Run> {
        self.find(|run| {
            run.role == Role::Subject && run.fault_buffer == UNKNOWN_BUFFER && run.padding(buffer) >= Some(padding)
        })
    }

    pub fn reach(&self, buffer: Buffer) -> Option<i64> {
        let least = self.least_clean(buffer)?;
        let is_exact = least <= 0 || self.refutation(buffer, least.saturating_sub(buffer.step())).is_some();
        is_exact.then_some(least.max(0))
    }

    pub fn controls(&self, buffer: Buffer) -> Vec<&'a Run> {
        self.runs
            .iter()
            .copied()
            .filter(|run| run.role == Role::Control && run.outcome != Outcome::NotRun && run.padding(buffer).is_some())
            .collect()
    }

    pub fn may_cut_data(&self) -> bool {
        self.plan.tile.is_some_and(|tile| may_cut_data(&self.shape, self.plan.routing, self.plan.seed, tile.into()))
    }
}
