//! The one further run that looks for races and for uninitialised memory.
//!
//! Memory that nothing set is a finding only if the result depends on it. So the run fills all of it with NaN, and has
//! to give the same bits as before. If it does not, runs with NaN in one buffer each show where it came from.

use padgate_cases::{Case, Form, Layout, Shape};
use padgate_devices::{FlawKind, Guards, Memory, Mode, Poison, SHARED, Size, Watch};
use padgate_results::{Finding, Kind, Outcome, UNKNOWN_BUFFER};

use super::check::Check;
use super::trial::{Checked, Trial};
use crate::attempt::Attempt;
use crate::probe;

impl Trial<'_> {
    fn with_races(&self) -> Guards {
        let guards = self.guards(Size::Ample);
        Guards { watch: Watch { races: self.checks.has(Check::Race), ..guards.watch }, ..guards }
    }

    pub fn check_races(&mut self, layout: Layout) -> Checked {
        if !self.checks.has(Check::Race) {
            return Ok(());
        }
        let run = self.attempt(layout, Mode::Guarded(self.with_races()))?;
        run.digest.map(drop).ok_or(format!("{} faulted during the race check", run.row.kernel))
    }

    /// This checks for races too. `plain` is a run of the case that went to its end.
    pub fn check_uninit(&mut self, layout: Layout, plain: &Attempt) -> Checked {
        let case = self.in_compute_buffer(layout, plain);
        let everywhere = Guards { poison: Poison::Everywhere, ..self.with_races() };
        let poisoned = self.poisoned(&case, layout, everywhere.clone())?;
        self.add_flaws(&poisoned, |kind| matches!(kind, FlawKind::Race | FlawKind::InputChanged));
        if poisoned.digest == plain.digest {
            return Ok(());
        }
        let control = self.poisoned(&case, layout, self.guards(Size::Ample))?;
        self.add_wrong_result(&control);
        if control.digest.is_none() {
            return Err(format!("{} did not run to its end with the weights in a compute buffer", control.row.kernel));
        }
        // Where runs differ of themselves, as with atomic sums, only a wrong result shows anything.
        let repeats =
            control.digest == plain.digest && self.poisoned(&case, layout, everywhere)?.digest == poisoned.digest;
        let differs =
            |run: &Attempt| if repeats { run.digest != control.digest } else { run.row.outcome != control.row.outcome };
        if !differs(&poisoned) {
            return Ok(());
        }
        let on_chip = self.bench.session.is_emulated().then_some(Memory::OnChip);
        let mut is_placed = false;
        for memory in control.observation.owners().map(Memory::Buffer).chain(on_chip) {
            let run =
                self.poisoned(&case, layout, Guards { poison: Poison::Only(memory), ..self.guards(Size::Ample) })?;
            if differs(&run) {
                is_placed = true;
                self.add_uninitialised(
                    &run,
                    match memory {
                        Memory::Buffer(owner) => probe::buffer_name(&case.shape, &control.observation, owner),
                        Memory::OnChip => SHARED.to_owned(),
                    },
                );
            }
        }
        if !is_placed {
            self.add_uninitialised(&poisoned, UNKNOWN_BUFFER.to_owned());
        }
        Ok(())
    }

    /// The case with its weights in a compute buffer, if the subject then runs the same kernels.
    fn in_compute_buffer(&mut self, layout: Layout, plain: &Attempt) -> Case {
        let form = Form { compute: true, ..self.case.shape.form.clone() };
        let twin = Case { name: None, shape: Shape { form, ..self.case.shape.clone() } };
        let is_alike = twin.shape.check().is_ok() && self.bench.session.lack(&twin.shape).is_none() && {
            let Attempt { row, observation, .. } = self.bench.attempt(self.worker, &twin, layout, Mode::Dry, false);
            row.outcome == Outcome::Clean
                && observation.follows(&plain.observation)
                && plain.observation.follows(&observation)
        };
        if is_alike { twin } else { self.case.clone() }
    }

    /// A run that poison may send astray, which is no reason to give up the case.
    fn poisoned(&mut self, case: &Case, layout: Layout, guards: Guards) -> Checked<Attempt> {
        let run = self.bench.attempt(self.worker, case, layout, Mode::Guarded(guards), false);
        let goes_on = |kind| matches!(kind, FlawKind::Race | FlawKind::Barrier | FlawKind::InputChanged);
        let went_astray = run.observation.flaws.iter().any(|(_, flaw)| !goes_on(flaw.kind));
        if run.row.outcome == Outcome::NotRun && !went_astray { Err(run.row.detail) } else { Ok(run) }
    }

    fn add_uninitialised(&mut self, Attempt { row, .. }: &Attempt, buffer: String) {
        let effect = match row.outcome {
            Outcome::Clean => "the result changes".to_owned(),
            Outcome::Fault => format!("{} faults", row.kernel),
            _ => row.detail.clone(),
        };
        let what = format!("the op uses bytes of {buffer} that nothing set: when they are NaN, {effect}");
        self.add(Finding { kind: Kind::Uninitialised, buffer, kernel: row.kernel.clone(), what, ..Finding::default() });
    }
}
