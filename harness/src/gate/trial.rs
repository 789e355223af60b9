//! The runs of each MMQ launch of a case after its probe: the search for each reach, the controls and the variants.

use std::collections::{BTreeMap, HashMap};

use anyhow::Result;
use padgate_cases::{Case, Layout, Shape};
use padgate_devices::{Guards, Mode, Owner, Size};
use padgate_results::{self as results, Buffer, Outcome, Role, Run, UNKNOWN_BUFFER};

use super::opening::{self, Opened};
use super::runner::{Halt, Runner};
use super::{Gate, Measurement, fault};
use crate::probe::{FILLS, Probe, ample_bytes};
use crate::search;
use crate::supervisor::Worker;

/// Of each buffer; `None` is ample.
type Padding = [Option<i64>; 2];

fn only(buffer: Buffer, padding: i64) -> Padding {
    Buffer::ALL.map(|own| (own == buffer).then_some(padding))
}

pub fn run(gate: &Gate, worker: &mut Worker, case: &Case) -> Result<Vec<Run>> {
    let mut runner = Runner::new(gate, worker, case);
    let each_launch = |runner: &mut Runner| {
        (1..=runner.launches).try_for_each(|launch| {
            runner.launch = launch;
            Trial::begin(runner)?.complete()
        })
    };
    match opening::route(&mut runner).and_then(|()| each_launch(&mut runner)) {
        Ok(()) | Err(Halt::Recorded) => Ok(runner.runs),
        Err(Halt::Fatal(error)) => Err(error),
    }
}

/// On the emulator the trace gives the reaches. A GPU needs the search.
pub fn measure(gate: &Gate, worker: &mut Worker, case: &Case) -> Result<Measurement> {
    let mut runner = Runner::new(gate, worker, case);
    let measured = opening::route(&mut runner).and_then(|()| {
        let mut trial = Trial::begin(&mut runner)?;
        let traced = Buffer::ALL.map(|buffer| trial.probe.traced_reach(buffer, trial.layouts[buffer as usize][0]));
        let reaches = if gate.session.is_emulated() { traced } else { trial.find_reaches()? };
        Ok((trial.probe, reaches))
    });
    match measured {
        Ok(measured) => Ok(Ok(measured)),
        Err(Halt::Recorded) => Ok(Err(runner.runs.pop().unwrap_or_default().detail)),
        Err(Halt::Fatal(error)) => Err(error),
    }
}

struct Trial<'a, 'b> {
    runner: &'a mut Runner<'b>,
    /// The sizes of the launch's matmul.
    shape: Shape,
    probe: Probe,
    /// Each variant's padding of each buffer.
    variants: Vec<[i64; 2]>,
    /// The padding that `--control` gives each buffer.
    controls: Padding,
    /// The size of each scratch buffer that no rule pads. One that faults becomes ample, so that the rest can be
    /// judged.
    sizes: Vec<Size>,
    least_clean: HashMap<(Buffer, Layout), i64>,
    /// For each buffer, the layouts with the one that reaches furthest first.
    layouts: [Vec<Layout>; 2],
    /// For each buffer, how many repetitions of its control have run.
    control_reps: [u32; 2],
    /// Whether the next run has to show that the data ends in the same place under the second fill.
    measures: bool,
}

impl<'a, 'b> Trial<'a, 'b> {
    fn begin(runner: &'a mut Runner<'b>) -> Result<Self, Halt> {
        let Opened { probe, variants, controls } = opening::probe(runner)?;
        let (shape, routing) =
            (runner.case.shape.of_launch(runner.launch.into(), runner.launches.into()), runner.gate.routing);
        let layouts = routing.layouts(&shape);
        let layouts = Buffer::ALL.map(|buffer| {
            let mut layouts = layouts.to_vec();
            layouts.sort_by_key(|&layout| std::cmp::Reverse(probe.traced_reach(buffer, layout)));
            layouts
        });
        let size = |scratch| if probe.padded.contains(&scratch) { Size::Ample } else { Size::Asked };
        let sizes = (0..probe.first_run().scratch.len()).map(size).collect();
        Ok(Self {
            measures: probe.lacks_second_fill(),
            runner,
            shape,
            probe,
            variants,
            controls,
            sizes,
            least_clean: HashMap::new(),
            layouts,
            control_reps: [0; 2],
        })
    }

    fn complete(&mut self) -> Result<(), Halt> {
        let reaches = self.find_reaches()?;
        for buffer in Buffer::ALL {
            reaches[buffer as usize].map_or(Ok(()), |reach| self.run_controls(buffer, reach))?;
        }
        self.run_variants(reaches)?;
        if self.is_last() && !self.runner.gate.session.is_emulated() { self.run_stock() } else { Ok(()) }
    }

    fn is_last(&self) -> bool {
        self.runner.launch == self.runner.launches
    }

    fn find_reaches(&mut self) -> Result<Padding, Halt> {
        let (Gate { seed, routing, session, .. }, shape) = (*self.runner.gate, &self.shape.clone());
        let buffers = Buffer::of(shape);
        let guesses = Buffer::ALL.map(|buffer| self.probe.guesses(buffer, shape, routing, seed));
        // This shows that the other scratch buffers hold at the size asked for. Where a fault comes with its address,
        // the same runs can try both guesses.
        let tried = Buffer::ALL
            .map(|buffer| (session.is_emulated() && buffers.contains(&buffer)).then(|| guesses[buffer as usize][0]));
        for &layout in routing.layouts(shape) {
            self.guarded(layout, tried, |_, _| {})?;
        }
        let mut reaches = [None; 2];
        for &buffer in buffers {
            let ample = buffer.round_down(ample_bytes(shape) as i64);
            let reach =
                search::reach(&guesses[buffer as usize], buffer.step(), ample, |padding| self.holds(buffer, padding))?;
            reaches[buffer as usize] = Some(reach);
        }
        Ok(reaches)
    }

    /// Runs with guards, and records the run once `label` has said what it was for. Gives whether it was clean.
    fn guarded(&mut self, layout: Layout, padding: Padding, label: impl Fn(&mut Self, &mut Run)) -> Result<bool, Halt> {
        let mut sizes = self.sizes.clone();
        for (named, padding) in self.probe.buffers.iter().zip(padding) {
            let Some(named) = named else { continue };
            sizes[named.scratch] =
                padding.map_or(Size::Ample, |padding| Size::Exactly((named.data_bytes + padding) as u64));
        }
        let guards = Guards {
            sizes: (0..).map(Owner::Scratch).zip(sizes.clone()).collect(),

            first_blocks: self.probe.faulting_blocks(layout, padding),
            ..self.runner.guards(FILLS[usize::from(self.measures)], self.measures)
        };
        let mut attempt = self.runner.attempt(layout, Mode::Guarded(guards));
        [attempt.row.src1_pad_bytes, attempt.row.ids_dst_pad_bytes] = padding;
        attempt.row.mode = results::Mode::padding(padding);
        let (seen, probed) = (&attempt.observation, self.probe.first_run());
        if !seen.follows(probed) || (attempt.row.outcome == Outcome::Clean && !probed.follows(seen)) {
            attempt.row.set_outcome(Outcome::NotRun, "the subject's buffers or kernels differ from those of the probe");
        } else if attempt.row.outcome == Outcome::Clean
            && std::mem::take(&mut self.measures)
            && !self.probe.holds_data_of(seen)
        {
            attempt
                .row
                .set_outcome(Outcome::NotRun, "the data goes further under the second fill than under the first");
        }
        let behind = if attempt.row.outcome == Outcome::Fault {
            fault::attribute(&mut attempt, Some(&self.probe))
        } else {
            None
        };

        let mut row = attempt.row;
        let is_unknown = row.fault_buffer == UNKNOWN_BUFFER;
        if row.is_stray_fault() && !(is_unknown && padding != [None; 2]) {
            self.runner.record(row)?;
            match behind {
                Some(scratch) if sizes[scratch] == Size::Asked => self.sizes[scratch] = Size::Ample,
                None if is_unknown && sizes.contains(&Size::Asked) => self.sizes.fill(Size::Ample),
                _ => return Err(Halt::Recorded),
            }
            return self.guarded(layout, padding, label);
        }
        label(self, &mut row);
        let clean = self.runner.record(row)? == Outcome::Clean;
        for (buffer, padding) in Buffer::ALL.into_iter().zip(padding) {
            if let Some(padding) = padding.filter(|_| clean) {
                let least = self.least_clean.entry((buffer, layout)).or_insert(padding);
                *least = padding.min(*least);
            }
        }
        Ok(clean)
    }

    fn is_known_clean(&self, buffer: Buffer, layout: Layout, padding: i64) -> bool {
        self.least_clean.get(&(buffer, layout)).is_some_and(|&least| least <= padding)
    }

    /// Whether `padding` is clean in every layout.
    fn holds(&mut self, buffer: Buffer, padding: i64) -> Result<bool, Halt> {
        let (index, layouts) = (buffer as usize, self.layouts[buffer as usize].clone());
        // If this faults, it is one step short of the reach, and so the control's first repetition.
        let is_control = self.controls[index].is_none()
            && layouts.iter().all(|&layout| self.is_known_clean(buffer, layout, padding + buffer.step()));
        let label = |trial: &mut Self, row: &mut Run| {
            if is_control && row.outcome == Outcome::Fault {
                trial.label_control(buffer, row);
            }
        };
        for (position, layout) in layouts.into_iter().enumerate() {
            if !self.is_known_clean(buffer, layout, padding) && !self.guarded(layout, only(buffer, padding), label)? {
                self.layouts[index].swap(0, position);
                return Ok(false);
            }
        }
        Ok(true)
    }

    fn label_control(&mut self, buffer: Buffer, row: &mut Run) {
        self.control_reps[buffer as usize] += 1;
        let named = self.runner.gate.rules.controls[buffer as usize].as_ref();
        row.variant = named.map_or("control", |variant| &variant.name).to_owned();
        (row.role, row.rep) = (Role::Control, self.control_reps[buffer as usize]);
    }

    fn run_controls(&mut self, buffer: Buffer, reach: i64) -> Result<(), Halt> {
        let (Gate { seed, routing, reps, .. }, index) = (*self.runner.gate, buffer as usize);
        let has_own = reach > 0 || results::may_cut_data(&self.shape, routing, seed, self.probe.tile.width as u64);
        let Some(padding) = self.controls[index].or(has_own.then_some(reach - buffer.step())) else { return Ok(()) };
        while self.control_reps[index] < reps {
            self.guarded(self.layouts[index][0], only(buffer, padding), |trial, row| trial.label_control(buffer, row))?;
        }
        Ok(())
    }

    /// Runs each padding that is short, and the least that holds, whose clean runs serve every greater one.
    fn run_variants(&mut self, reaches: [Option<i64>; 2]) -> Result<(), Halt> {
        let Gate { rules, reps, .. } = *self.runner.gate;
        let (mut short, mut holding) = (BTreeMap::new(), BTreeMap::<_, Padding>::new());
        for (buffer, reach) in Buffer::ALL.into_iter().zip(reaches) {
            let Some(reach) = reach else { continue };
            let paddings = self.variants.iter().map(|padding| padding[buffer as usize]).zip(0..);
            for (padding, variant) in paddings.clone().filter(|&(padding, _)| padding < reach) {
                short.entry((buffer, padding)).or_insert(variant);
            }
            if let Some((padding, variant)) = paddings.filter(|&(padding, _)| padding >= reach).min() {
                holding.entry(variant).or_default()[buffer as usize] = Some(padding);
            }
        }
        let holding =
            holding.into_iter().flat_map(|(variant, padding)| (1..=reps).map(move |rep| (variant, padding, rep)));
        let short = short.into_iter().map(|((buffer, padding), variant)| (variant, only(buffer, padding), 1));
        let mut runs = holding.chain(short).peekable();
        while let Some((variant, padding, rep)) = runs.next() {
            let ends_case = u8::from(runs.peek().is_none() && self.is_last() && self.runner.gate.session.is_emulated());
            let (name, layout): (&String, _) =
                (&rules.variants[variant as usize].name, self.layouts[usize::from(padding[0].is_none())][0]);
            self.guarded(layout, padding, |_, row| {
                (row.variant, row.role, row.rep, row.ends_case) = (name.clone(), Role::Subject, rep, ends_case)
            })?;
        }
        Ok(())
    }

    /// What an ordinary test would have said.
    fn run_stock(&mut self) -> Result<(), Halt> {
        let mut attempt = self.runner.attempt(self.layouts[0][0], Mode::Stock);
        (attempt.row.variant, attempt.row.role, attempt.row.mode) =
            ("as-built".to_owned(), Role::Subject, results::Mode::Stock);
        if attempt.row.outcome == Outcome::Fault {
            fault::attribute(&mut attempt, None);
            attempt.row.detail += ", with the subject's own pool";
        }
        self.runner.record(Run { ends_case: 1, ..attempt.row }).map(drop)
    }
}
