//! Asks the subject which types, kernels and tiles it has.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Result, anyhow, bail, ensure};
use padgate_cases::{Experts, Layout, Shape};
use padgate_devices::{DeviceName, DeviceOptions, Mode, Profile, Setup, Vendor};
use padgate_variants::Tile;

use super::catalogue::Entry;
use super::walk::{KernelUse, Space};
use crate::observation::Observation;
use crate::session::Session;
use crate::supervisor::{Ending, Worker};
use crate::worker::protocol::{Assignment, Reply, Request, RunRequest};

/// The least `k` with which a kernel reads all of `src1`.
pub const K: u64 = 512;
/// An `m` that fills its tiles of rows, and one that needs the kernel with a bounds check.
pub const MS: [u64; 2] = [128, 100];
const MAX_N: u64 = 1024;
const UNLIMITED_SHARED_BYTES: u32 = 1 << 30;
/// Few enough that tiles are wide, with one expert for the spilled row and one left empty.
const FEW_EXPERTS: Experts = Experts { n_mats: 3, n_used: 1, broadcast: false };

/// Every tile that the subject has, by type and by whether `m` is a multiple of 128.
#[derive(Default)]
pub struct Configured(BTreeMap<(String, bool), Vec<Tile>>);

fn kind(weight_type: &str, m: u64) -> (String, bool) {
    (weight_type.to_owned(), m.is_multiple_of(128))
}

fn dispatch(session: &Session, worker: &mut Worker, shape: Shape, mode: Mode) -> (Observation, Result<Reply, Ending>) {
    let (mut seen, timeout, setup) =
        (Observation::default(), session.timeout(&shape, false), Setup { mode, host_threads: 1 });
    let request =
        Request::Run(RunRequest { shape, seed: 0, layout: Layout::Packed, setup, palette: None, keep_result: false });
    let ended = worker.ask(&request, timeout, |event| seen.add(event));
    (seen, ended)
}

/// Whether a batch of this type goes to MMQ, dense or routed.
fn is_mmq(session: &Session, worker: &mut Worker, weight_type: &str) -> Result<bool> {
    for experts in [None, Some(FEW_EXPERTS)] {
        let shape =
            Shape { weight_type: weight_type.to_owned(), experts, m: MS[0], n: 32, k: K, form: Default::default() };
        match dispatch(session, worker, shape, Mode::Dry) {
            (seen, _) if seen.matmul().is_some() => return Ok(true),
            // ggml refuses some types by aborting.
            (_, Ok(_) | Err(Ending::Aborted(_))) => {}
            (_, Err(Ending::Stopped(reason))) if reason == padgate_cases::REFUSED => {}
            (_, Err(ending)) => bail!("cannot tell whether {weight_type} goes to MMQ: {}", ending.reason()),
        }
    }
    Ok(false)
}

pub fn mmq_types(session: &Session) -> Result<Vec<String>> {
    let quantised = session
        .description
        .types
        .iter()
        .filter(|known| known.has_codec && known.block_values > 1 && K.is_multiple_of(known.block_values));
    let names: Vec<_> = quantised.map(|known| known.name.clone()).collect();
    let found = session.in_parallel(&names, |worker, name| Ok(is_mmq(session, worker, name)?.then(|| name.clone())))?;
    ensure!(found.iter().any(Option::is_some), "the subject runs no type on MMQ");
    Ok(found.into_iter().flatten().collect())
}

fn ask_catalogue(session: &Session, worker: &mut Worker, space: Space) -> Result<Vec<Entry>> {
    let weight_type = space.weight_type.clone();
    match worker.ask(&Request::Catalogue(space), session.dispatch_timeout(0), drop) {
        Ok(Reply::Catalogue(entries)) => Ok(entries),
        Ok(_) => bail!("a worker gave the wrong reply"),
        Err(ending) => Err(anyhow!("cannot list the kernels of {weight_type}: {}", ending.reason())),
    }
}

/// The cheapest cases of each pattern of one type. Tiles that divide evenly among the SMs need no fix-up, so the search
/// also has as many tiles of rows, and as many experts, as there are SMs.
pub fn catalogue(session: &Session, worker: &mut Worker, weight_type: &str, k: u64) -> Result<Vec<Entry>> {
    let sms = u64::from(session.description.properties.sms);
    let space = |ms, ops| Space { weight_type: weight_type.to_owned(), ms, k, ops, ns: vec![1..=MAX_N] };
    let ms = [0, sms - 1].into_iter().flat_map(|more| MS.map(|m| m + 128 * more)).collect();
    let broadcast = Experts { n_mats: 4, n_used: 2, broadcast: true };
    let mut entries = ask_catalogue(session, worker, space(ms, vec![None, Some(FEW_EXPERTS), Some(broadcast)]))?;
    entries.extend(ask_catalogue(
        session,
        worker,
        space(MS.into(), vec![Some(Experts { n_mats: sms.max(3), ..FEW_EXPERTS })]),
    )?);
    Ok(entries)
}

/// `--suite tiles`: the cheapest case that gives evidence for each MMQ kernel that the subject can launch.
pub fn tiles(session: &Session) -> Result<BTreeMap<KernelUse, Shape>> {
    let catalogues = session.in_parallel(&mmq_types(session)?, |worker, name| catalogue(session, worker, name, K))?;
    let mut entries = catalogues.concat();
    // Of two for one kernel, the later stays.
    entries.sort_by_key(|entry| std::cmp::Reverse(entry.rank()));
    Ok(entries.into_iter().map(|entry| (entry.pattern.used, entry.shape)).collect())
}

impl Configured {
    /// Learns the tiles for each type and `m`. A type that is not on MMQ has none.
    pub fn learn<'a>(session: &Session, wanted: impl Iterator<Item = (&'a str, u64)>) -> Result<Self> {
        let kinds = Vec::from_iter(wanted.map(|(weight_type, m)| kind(weight_type, m)).collect::<BTreeSet<_>>());
        let learn =
            |worker: &mut Worker, kind: &(String, bool)| Ok((kind.clone(), configured_tiles(session, worker, kind)?));
        let architecture = session.description.properties.architecture;
        // Dry dispatch needs no code, so the emulator can pose as any NVIDIA GPU that it has a profile of.
        let learnt: Vec<_> =
            if matches!(session.device(), DeviceName::Gpu(Vendor::Hip, _)) || Profile::of(architecture).is_none() {
                session.in_parallel(&kinds, learn)?
            } else {
                let options = DeviceOptions {
                    shared_bytes: Some(UNLIMITED_SHARED_BYTES),
                    ..DeviceName::Emulated(architecture).into()
                };
                let mut worker = Worker::new(&Assignment { options, ..session.assignment.clone() });
                kinds.iter().map(|kind| learn(&mut worker, kind)).collect::<Result<_>>()?
            };
        Ok(Self(learnt.into_iter().collect()))
    }

    pub fn of(&self, weight_type: &str, m: u64) -> &[Tile] {
        self.0.get(&kind(weight_type, m)).map_or(&[], Vec::as_slice)
    }
}

/// The tiles that launch, and those of the kernels beside them in the PTX that are not stubs.
fn configured_tiles(
    session: &Session,
    worker: &mut Worker,
    (weight_type, is_even): &(String, bool),
) -> Result<Vec<Tile>> {
    if !is_mmq(session, worker, weight_type)? {
        return Ok(Vec::new());
    }
    let (ms, ops) = (vec![MS[usize::from(!is_even)]], vec![None, Some(FEW_EXPERTS)]);
    let entries =
        ask_catalogue(session, worker, Space { weight_type: weight_type.clone(), ms, k: K, ops, ns: vec![1..=MAX_N] })?;
    let mut tiles: BTreeMap<_, _> =
        entries.iter().map(|entry| (entry.pattern.tile.width, entry.pattern.tile)).collect();
    if let Some(entry) = entries.first() {
        let (seen, ended) = dispatch(session, worker, entry.shape.clone(), Mode::Inventory);
        ended.map_err(|ending| anyhow!("cannot list the tiles of {weight_type}: {}", ending.reason()))?;
        for tile in seen.matmul().into_iter().flat_map(|matmul| matmul.sibling_tiles()) {
            tiles.entry(tile.width).or_insert(tile);
        }
    }
    Ok(tiles.into_values().collect())
}
