//! Finds races on shared memory.
//!
//! Accesses are logged from one barrier of the block to the next, and searched only if one of them changed a byte. A
//! write that changes nothing can lose only to a later one, so two writes of one value are no race. Of a warp's
//! instructions only `bar.warp.sync` orders accesses; PTX promises no order for `shfl`, `vote` or `ldmatrix`.

use crate::lanes::{LANES, Words, each, members};
use crate::stop::{Step, Stop};
use crate::{Deed, Party, Site};

const MAX_ENTRIES: usize = 1 << 20;
const NOBODY: u32 = u32::MAX;

/// One access by the lanes of a warp.
struct Entry {
    offsets: Words,
    size: u32,
    lanes: u32,
    /// The lanes whose write changed a byte.
    changing: u32,
    /// Its thread is the warp's first.
    party: Party,
    /// How many barriers of its warp came before it.
    syncs: usize,
}

/// One lane's access: the number of its entry times 32, plus the lane. Lower ones ran first.
type Id = u32;

pub struct History {
    entries: Vec<Entry>,
    /// For each warp, the members of each of its own barriers.
    syncs: [Vec<u32>; LANES],
    /// Who makes the accesses that are logged next.
    party: Party,
    /// For each byte, 1 if the block has written it. On a GPU the first write changes it, whatever it holds here.
    written: Vec<u8>,
    /// For each granule of memory, the nearest access in the sweep so far that changed it.
    changers: Vec<Id>,
}

impl History {
    pub fn new(shared_bytes: usize) -> Self {
        let party = Party { thread: 0, deed: Deed::Read, site: Site::default() };
        Self {
            entries: Vec::new(),
            syncs: Default::default(),
            party,
            written: vec![0; shared_bytes],
            changers: Vec::new(),
        }
    }

    pub fn begin_block(&mut self) {
        self.written.fill(0);
    }

    /// Notes a write of `N` bytes, and gives whether it is the first to any of them.
    #[inline(always)]
    pub fn is_first_write<const N: usize>(&mut self, offset: usize) -> bool {
        let bytes = self.written[offset..].first_chunk_mut::<N>();
        bytes.is_some_and(|bytes| std::mem::replace(bytes, [1; N]) != [1; N])
    }

    #[inline(always)]
    pub fn begin(&mut self, party: Party) -> Step {
        self.party = party;
        if self.entries.len() < MAX_ENTRIES {
            return Ok(());
        }
        Err(Stop::Unsupported("a race check of over a million shared accesses between two barriers").into())
    }

    /// Logs accesses that are `skip` past these offsets.
    #[inline(never)]
    pub fn log(&mut self, offsets: &Words, skip: u32, size: u32, lanes: u32, changing: u32) {
        let changing = if self.party.deed == Deed::Atomic { lanes } else { changing };
        let offsets = each(|lane| offsets[lane] + skip);
        self.entries.push(Entry {
            offsets,
            size,
            lanes,
            changing,
            party: self.party,
            syncs: self.syncs[self.party.thread as usize / LANES].len(),
        });
    }

    /// A warp barrier, with each lane's member mask.
    pub fn sync(&mut self, first_thread: u32, masks: &Words, active: u32) {
        let mut left = active;
        while let Some(lane) = members(left).next() {
            self.syncs[first_thread as usize / LANES].push(masks[lane]);
            left &= !(masks[lane] | 1 << lane);
        }
    }

    /// At a barrier of the block: the first race since the last, with the byte that it is on.
    pub fn settle(&mut self) -> Option<(u32, [Party; 2])> {
        let granule = self.entries.iter().filter(|entry| entry.changing != 0).map(|entry| entry.size).min();
        let race = granule.and_then(|size| self.sweep::<true>(size).or_else(|| self.sweep::<false>(size)));
        let race = race.map(|(offset, ids)| (offset, ids.map(|id| self.party_of(id))));
        self.entries.clear();
        self.syncs.iter_mut().for_each(Vec::clear);
        race
    }

    /// Forwards, holds each read and change against the change before it. Backwards, holds each access that changes
    /// nothing against the change after it.
    fn sweep<const FORWARDS: bool>(&mut self, granule: u32) -> Option<(u32, [Id; 2])> {
        let (shift, mut changers) = (granule.trailing_zeros(), std::mem::take(&mut self.changers));
        changers.clear();
        changers.resize((self.written.len() >> shift) + 1, NOBODY);
        let first =
            self.entries.iter().position(|own| if FORWARDS { own.changing } else { own.lanes & !own.changing } != 0)?;
        let end =
            if FORWARDS { self.entries.len() } else { self.entries.iter().rposition(|own| own.changing != 0)? + 1 };
        for step in first..end {
            let number = if FORWARDS { step } else { end - 1 - (step - first) };
            let entry = &self.entries[number];
            let held = match (FORWARDS, entry.party.deed) {
                (true, Deed::Read) => entry.lanes,
                (true, _) => entry.changing,
                (false, _) => entry.lanes & !entry.changing,
            };
            for part in 0..(entry.size >> shift).max(1) {
                for lane in (0..LANES).map(|lane| if FORWARDS { lane } else { LANES - 1 - lane }) {
                    let (own, place) = ((number * LANES + lane) as Id, (entry.offsets[lane] >> shift) + part);
                    let Some(changer) = changers.get_mut(place as usize) else { continue };
                    if *changer != NOBODY && held >> lane & 1 == 1 {
                        let pair = if FORWARDS { [*changer, own] } else { [own, *changer] };
                        if !(self.is_ordered(pair) || FORWARDS && self.is_harmless(pair, place << shift)) {
                            return Some((entry.offsets[lane].max(place << shift), pair));
                        }
                    }
                    if entry.changing >> lane & 1 == 1 {
                        *changer = own;
                    }
                }
            }
        }
        self.changers = changers;
        None
    }

    #[inline(always)]
    fn entry_of(&self, id: Id) -> (&Entry, u32) {
        (&self.entries[id as usize / LANES], id % LANES as u32)
    }

    fn party_of(&self, id: Id) -> Party {
        let (entry, lane) = self.entry_of(id);
        Party { thread: entry.party.thread + lane, ..entry.party }
    }

    /// Whether one thread makes both accesses, or a chain of warp barriers leads from the first to the second.
    #[inline(always)]
    fn is_ordered(&self, [earlier, later]: [Id; 2]) -> bool {
        let ((first, from), (second, to)) = (self.entry_of(earlier), self.entry_of(later));
        let mut informed = 1 << from;
        let informs = |&group: &u32| {
            informed |= if group & informed != 0 { group } else { 0 };
            informed >> to & 1 == 1
        };
        first.party.thread == second.party.thread
            && (from == to
                || self.syncs[first.party.thread as usize / LANES][first.syncs..second.syncs].iter().any(informs))
    }

    /// Whether both are atomic, or the later is a read that is ordered after another write of the same value.
    #[cold]
    fn is_harmless(&self, [earlier, later]: [Id; 2], offset: u32) -> bool {
        let repeats = |id: Id| {
            let (entry, lane) = self.entry_of(id);
            let covers = offset.wrapping_sub(entry.offsets[lane as usize]) < entry.size;
            covers && entry.party.deed == Deed::Write && entry.lanes >> lane & 1 == 1 && self.is_ordered([id, later])
        };
        match [earlier, later].map(|id| self.party_of(id).deed) {
            [Deed::Atomic, Deed::Atomic] => true,
            [_, Deed::Read] => (earlier + 1..later).rev().any(repeats),
            _ => false,
        }
    }
}
