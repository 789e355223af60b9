//! Puts guards around every buffer, and works out what went where.

use padgate_cases::Layout;
use padgate_cases::text::grouped;
use padgate_devices::{Guards, Mode, Overrun, Owner, Size};
use padgate_results::{Finding, Kind, Outcome, UNKNOWN_BUFFER};

use super::check::Check;
use super::trial::{Checked, Trial};
use crate::attempt::Attempt;
use crate::observation::Observation;
use crate::{probe, search};

impl Trial<'_> {
    /// Gives a run that went to its end.
    pub fn check_bounds(&mut self, layout: Layout) -> Checked<Attempt> {
        if !self.checks.has(Check::Bounds) {
            return self.amply(layout);
        }
        let whole = self.check_behind(layout)?;
        // The emulator's trace has seen the slack in front already.
        if !self.bench.session.is_emulated() {
            let front = self.guarded(layout, Size::Front)?;
            if front.row.outcome == Outcome::Fault && !self.has_fault() {
                self.unmeasured_fault(&front, "with each buffer at the guard in front of it");
            }
        }
        Ok(whole)
    }

    fn guarded(&mut self, layout: Layout, rest: Size) -> Checked<Attempt> {
        self.attempt(layout, Mode::Guarded(self.guards(rest)))
    }

    fn has_fault(&self) -> bool {
        self.findings.iter().any(|finding| finding.kind == Kind::Fault)
    }

    fn amply(&mut self, layout: Layout) -> Checked<Attempt> {
        let ample = self.guarded(layout, Size::Ample)?;
        if ample.row.outcome == Outcome::Fault {
            Err(self.unmeasured_fault(&ample, "even with ample padding"))
        } else {
            Ok(ample)
        }
    }

    fn check_behind(&mut self, layout: Layout) -> Checked<Attempt> {
        let tight = self.guarded(layout, Size::Tight)?;
        if tight.row.outcome != Outcome::Fault {
            self.add_overruns(&tight.observation);
            return Ok(tight);
        }
        // A fault cuts a run short. With room to spare, it shows how far each kernel goes, and the result.
        let ample = self.amply(layout)?;
        self.add_overruns(&ample.observation);
        for owner in ample.observation.owners().filter(|_| !self.bench.session.is_emulated()) {
            self.search(layout, owner, &ample.observation)?;
        }
        if !self.has_fault() {
            self.unmeasured_fault(&tight, "with every guard close, and with no one of them alone");
        }
        Ok(ample)
    }

    /// With no trace, finds how far one buffer is overrun by moving its guard alone.
    fn search(&mut self, layout: Layout, owner: Owner, ample: &Observation) -> Checked {
        let (step, asked, mut last_fault) = (owner.step(), ample.asked(owner), None);
        let (tight, limit) = (asked.next_multiple_of(step), self.ample_bytes() / step * step - step);
        let reach = search::reach(&[0], step as i64, limit as i64, |padding| {
            let sizes = vec![(owner, Size::Exactly(tight + padding as u64))];
            let run = self.attempt(layout, Mode::Guarded(Guards { sizes, ..self.guards(Size::Ample) }))?;
            let is_clean = run.row.outcome != Outcome::Fault;
            last_fault = if is_clean { last_fault.take() } else { Some(run.row) };
            Ok::<_, String>(is_clean)
        })?;
        if let Some(run) = last_fault {
            let (buffer, bytes) = (probe::buffer_name(&self.case.shape, ample, owner), (tight - asked) as i64 + reach);
            let what =
                format!("{} went up to {} bytes past the {} of {buffer}", run.kernel, grouped(bytes), grouped(asked));
            self.add(Finding {
                buffer,
                access: run.access,
                bytes_past: Some(bytes),
                kernel: run.kernel,
                what,
                ..Finding::default()
            });
        }
        Ok(())
    }

    fn add_overruns(&mut self, seen: &Observation) {
        let shape = &self.case.shape;
        let traced = |owner| seen.overruns.iter().any(|(_, overrun)| overrun.owner == owner && overrun.place.is_some());
        let overruns = seen.overruns.iter().filter(|(_, own)| own.place.is_some() || !traced(own.owner));
        for &(launch, Overrun { owner, bytes, write, place }) in overruns {
            let launch = place.and(seen.launches.get(launch));
            let kernel = launch.map_or("a kernel".to_owned(), |launch| launch.kernel(&shape.weight_type));
            let (buffer, asked) = (probe::buffer_name(shape, seen, owner), seen.asked(owner));
            let (verb, side) = (if write { "wrote" } else { "read" }, if bytes < 0 { "in front of" } else { "past" });
            let slack = asked.next_multiple_of(owner.step()) - asked;
            self.add(Finding {
                kind: if bytes > slack as i64 { Kind::Fault } else { Kind::Slack },
                what: format!(
                    "{kernel} {verb} {} bytes {side} the {} of {buffer}",
                    grouped(bytes.abs()),
                    grouped(asked)
                ),
                evidence: place.map(|(block, thread)| format!("block {block}, thread {thread}, ")).unwrap_or_default(),
                access: if write { "write" } else { "read" }.to_owned(),
                bytes_past: Some(bytes),
                buffer,
                kernel,
                ..Finding::default()
            });
        }
    }

    /// Gives what the finding says.
    fn unmeasured_fault(&mut self, Attempt { row, observation, address, .. }: &Attempt, circumstances: &str) -> String {
        let holder =
            |address| observation.owners().find(|&owner| observation.buffer(owner).reserved.contains(&address));
        let (mut kind, mut buffer, mut place) = (Kind::Fault, UNKNOWN_BUFFER.to_owned(), format!(", {circumstances}"));
        if let Some((owner, address)) = address.and_then(holder).zip(*address) {
            let own = observation.buffer(owner);
            if own.mapped.contains(&address) {
                (kind, place) = (Kind::UseAfterFree, ", which was freed".to_owned());
            }
            buffer = probe::buffer_name(&self.case.shape, observation, owner);
            place = format!(" at byte {} of {buffer}{place}", grouped(address as i64 - own.bytes.start as i64));
        }
        let (what, kernel) = (format!("{} faulted{place}", row.kernel), row.kernel.clone());
        self.add(Finding {
            kind,
            buffer,
            access: row.access.clone(),
            kernel,
            what: what.clone(),
            ..Finding::default()
        });
        what
    }
}
