//! The buffers of one run, and what has been done to them.

use std::ops::Range;

use padgate_allocators::Buffer;
use padgate_emulator::{Access, Scrutiny};

use crate::device::{Device, Emulation, Trace};
use crate::guards::{ALIGNMENT, aligned};
use crate::{Error, Event, Flaw, FlawKind, Furthest, Guards, Launch, Memory, Mode, Overrun, Owner, Setup};

/// A buffer of a run that is not dry.
struct Live {
    owner: Owner,
    asked: u64,
    bytes: Range<u64>,
    /// Since the op began, by the emulator or through the Rig.
    written: bool,
}

pub(crate) struct Ledger {
    pub device: Box<dyn Device>,
    pub setup: Setup,
    pub report: Box<dyn FnMut(Event) + Send>,
    /// The addresses of each scratch buffer, and the name of each tensor, freed ones included.
    pub scratch: Vec<Range<u64>>,
    pub tensors: Vec<String>,
    live: Vec<Live>,
    launches: usize,
    /// The memory that all the scratch buffers of a dry dispatch overlap in.
    slab: Range<u64>,
}

impl Ledger {
    pub fn new(device: Box<dyn Device>, report: Box<dyn FnMut(Event) + Send>) -> Self {
        let setup = Setup { mode: Mode::Dry, host_threads: 1 };
        Self {
            device,
            setup,
            report,
            scratch: Vec::new(),
            tensors: Vec::new(),
            live: Vec::new(),
            launches: 0,
            slab: 0..0,
        }
    }

    pub fn begin(&mut self, setup: Setup) -> Result<(), Error> {
        (self.setup, self.slab) = (setup, 0..0);
        (self.scratch, self.tensors, self.live, self.launches) = Default::default();
        self.device.clear()?;
        self.device.wait_for_room(&mut self.report)
    }

    /// The guards, if the run reports overruns.
    fn checked(&self) -> Option<&Guards> {
        self.setup.mode.guards().filter(|guards| guards.check)
    }

    fn holding(&self, address: u64) -> Option<&Live> {
        self.live.iter().find(|live| live.bytes.contains(&address))
    }

    /// With no guards to place, the buffer gets `slack`.
    pub fn allocate(&mut self, owner: Owner, asked: u64, slack: u64) -> Result<Buffer, Error> {
        let (guards, granularity) =
            (self.setup.mode.guards(), self.device.properties().granularity.unwrap_or(ALIGNMENT));
        let size = guards.map_or(aligned(asked.saturating_add(slack)), |guards| guards.size(owner, asked, granularity));
        let buffer = self.device.allocate(size)?;
        // A tensor's own bytes are left alone, since most of the weights may never be touched.
        let kept = if matches!(owner, Owner::Tensor(_)) { asked } else { 0 };
        if let Some(guards) = guards.filter(|guards| guards.fills(owner)) {
            let end = if guards.check || guards.measure { size } else { size.min(asked) };
            self.device.fill(buffer.bytes.start + kept, end - kept, guards.fill_of(owner))?;
        }
        self.live.push(Live { owner, asked, bytes: buffer.bytes.clone(), written: false });
        Ok(buffer)
    }

    /// A scratch buffer for a dry dispatch: real memory, in case the host code copies to it, at an address of its own.
    pub fn overlapping(&mut self, asked: u64) -> Result<Buffer, Error> {
        let offset = self.scratch.len() as u64 * ALIGNMENT;
        let needed = aligned(asked.saturating_add(offset + 1));
        if needed > self.slab.end - self.slab.start {
            self.slab = self.device.allocate(needed.checked_next_power_of_two().unwrap_or(needed))?.bytes;
        }
        let bytes = self.slab.start + offset..self.slab.start + offset + asked;
        Ok(Buffer { mapped: bytes.clone(), reserved: bytes.clone(), bytes })
    }

    pub fn free(&mut self, start: u64) -> Result<(), Error> {
        let found = self.live.iter().position(|live| live.bytes.start == start).map(|index| self.live.remove(index));
        if let Some((Live { owner, asked, bytes, .. }, guards)) = found.zip(self.setup.mode.guards()) {
            let fill = guards.fill_of(owner);
            // The bytes from `offset` on, up to the last that differs from the fill.
            let mut changed = |offset: u64| {
                let mut contents = vec![0; bytes.end.saturating_sub(start + offset) as usize];
                if !contents.is_empty() {
                    self.device.read(start + offset, &mut contents)?;
                }
                Ok::<_, Error>((length_without(&contents, fill), contents))
            };
            if let (Owner::Scratch(scratch), true) = (owner, guards.measure && guards.fills(owner)) {
                let (written, contents) = changed(0)?;
                let permutation = is_permutation(&contents[..written.next_multiple_of(4).min(contents.len())]);
                (self.report)(Event::Measured { scratch, written: written as u64, permutation });
            }
            if guards.check
                && let (written @ 1.., _) = changed(asked)?
            {
                (self.report)(Event::Overrun(Overrun { owner, bytes: written as i64, write: true, place: None }));
            }
        }
        self.device.free(start)
    }

    pub fn leave_unset(&mut self, address: u64, bytes: u64) -> Result<(), Error> {
        let Some((guards, live)) = self.checked().zip(self.holding(address)).filter(|_| bytes > 0) else {
            return Ok(());
        };
        let fill = guards.poison_in(Memory::Buffer(live.owner)).unwrap_or(0);
        self.device.fill(address, bytes, fill)
    }

    /// The device, for a write to this address.
    pub fn writing(&mut self, address: u64) -> &mut dyn Device {
        self.live.iter_mut().for_each(|live| live.written |= live.bytes.contains(&address));
        &mut *self.device
    }

    pub fn forget_writes(&mut self) {
        self.live.iter_mut().for_each(|live| live.written = false);
    }

    pub fn was_written(&self, address: u64) -> bool {
        self.holding(address).is_none_or(|live| live.written)
    }

    pub fn compare(&mut self, address: u64, before: &[u8]) -> Result<(), Error> {
        let mut after = vec![0; before.len()];
        self.device.read(address, &mut after)?;
        if after == before {
            return Ok(());
        }
        let index = after.iter().zip(before).take_while(|(after, before)| after == before).count();
        let Some(Live { owner: Owner::Tensor(tensor), bytes, .. }) = self.holding(address) else {
            return Err(Error::Copy { address, bytes: before.len() as u64 });
        };
        let (name, offset) = (self.tensors[*tensor].clone(), address - bytes.start + index as u64);
        let what =
            format!("the op changed byte {offset} of {name} from {:#04x} to {:#04x}", before[index], after[index]);
        (self.report)(Event::Flaw(Flaw { buffer: Some(name), ..Flaw::new(FlawKind::InputChanged, what) }.into()));
        Ok(())
    }

    pub fn launch(&mut self, launch: &Launch) -> Result<(), Error> {
        let scrutiny = self.setup.mode.guards().map_or(Scrutiny::default(), |guards| Scrutiny {
            races: guards.watch.races,
            barriers: guards.watch.barriers,
            fill: guards.poison_in(Memory::OnChip).unwrap_or(0),
        });
        let first_block = self.setup.mode.guards().and_then(|guards| guards.first_blocks.get(self.launches).copied());
        self.launches += 1;
        let emulation =
            Emulation { host_threads: self.setup.host_threads, scrutiny, first_block: first_block.unwrap_or(0) };
        let trace = self.device.launch(launch, emulation);
        if let Err(Error::Stopped { flaw: Some(flaw), .. }) = &trace {
            (self.report)(Event::Flaw(flaw.clone()));
        }
        trace.map(|trace| self.report_trace(trace))
    }

    fn report_trace(&mut self, Trace { warp_instructions, touched, flaws }: Trace) {
        let (mut all, is_checked) = (Vec::new(), self.checked().is_some());
        for (start, [nearest, furthest], written) in touched {
            let Some(live) = self.live.iter_mut().find(|live| live.bytes.start == start) else { continue };
            live.written |= written;
            if let (Owner::Scratch(scratch), Some(end)) = (live.owner, furthest.edge.checked_sub(start)) {
                let Access { write, block, thread, .. } = furthest;
                all.push(Furthest { scratch, end, write, block, thread });
            }
            let outside = [
                (nearest, (nearest.edge as i64 - start as i64).min(0)),
                (furthest, (furthest.edge as i64 - (start + live.asked) as i64).max(0)),
            ];
            for (Access { write, block, thread, .. }, bytes) in outside {
                if is_checked && bytes != 0 {
                    (self.report)(Event::Overrun(Overrun {
                        owner: live.owner,
                        bytes,
                        write,
                        place: Some((block, thread)),
                    }));
                }
            }
        }
        flaws.into_iter().for_each(|flaw| (self.report)(Event::Flaw(flaw.into())));
        (self.report)(Event::Launched { warp_instructions, furthest: all });
    }
}

/// The length of `bytes` less the run of `fill` that ends it.
fn length_without(bytes: &[u8], fill: u8) -> usize {
    let whole = bytes.as_rchunks::<64>().1.iter().rev().take_while(|&&chunk| chunk == [fill; 64]).count();
    bytes[..bytes.len() - 64 * whole].iter().rposition(|&byte| byte != fill).map_or(0, |last| last + 1)
}

fn is_permutation(bytes: &[u8]) -> bool {
    let entries = bytes.as_chunks().0;
    let mut seen = vec![false; entries.len()];
    let mut is_new = |entry: u32| seen.get_mut(entry as usize).is_some_and(|seen| !std::mem::replace(seen, true));
    !entries.is_empty() && entries.iter().all(|&entry| is_new(u32::from_le_bytes(entry)))
}
