//! The host code of the planted kernels. One runs after the built-in matmul, as part of the op.

use std::sync::Arc;

use padgate_cases::{Shape, UNWRITTEN};
use padgate_devices::{Error, Kernel, Launch, Module, Rig, Signature};
use serde::{Deserialize, Serialize};
use strum::{Display, VariantArray};

use crate::host::Tensors;
use crate::{PLANTED_PTX, PLANTED_SOURCE};

const SCRATCH_BYTES: u64 = 64;
/// This is also in the source.
const SHARED_BYTES: u64 = 61;
const HUGE_BYTES: u64 = (1 << 31) + 128;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, Display, VariantArray)]
#[strum(serialize_all = "kebab-case")]
pub enum Plant {
    ReadPastScratch,
    ReadPastWeights,
    WritePastDst,
    ReadBeforeWeights,
    NarrowOffset,
    SharedPast,
    Misaligned,
    WideBlock,
    TallGrid,
    UseAfterFree,
    RaceInBlock,
    RaceInWarp,
    MissedBarrier,
    UnsetScratch,
    UnsetShared,
    ChangeInput,
    SkipLast,
    SplitBySms,
    DropRepeat,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Planted {
    pub plant: Plant,
    /// Or else its correct twin.
    pub faulty: bool,
}

impl Planted {
    pub(crate) fn run(self, rig: &Rig, shape: &Shape, tensors: &Tensors) -> Result<(), Error> {
        let (Self { plant, faulty }, Tensors { weights, weight_bytes, picks, dst, .. }) = (self, *tensors);
        let dst_bytes = 4 * shape.columns() * shape.m;
        let (sink, scratch) = (rig.allocate_scratch(SCRATCH_BYTES)?, rig.allocate_scratch(SCRATCH_BYTES)?);
        // Moves the result to a buffer of its own, and leaves this byte in its place.
        let moved = |left: u8| {
            let (copy, mut bytes) = (rig.allocate_scratch(dst_bytes)?, vec![0; dst_bytes as usize]);
            rig.read(dst, &mut bytes)?;
            rig.write(copy, &bytes).and_then(|()| rig.fill(dst, dst_bytes, left)).map(|()| copy)
        };
        let (mut grid, mut threads, extra) = ([1; 3], 1, u32::from(faulty));
        match plant {
            Plant::WideBlock => threads = 1024 + extra,
            Plant::TallGrid => grid[1] = 65535 + extra,
            Plant::UseAfterFree if faulty => rig.free_scratch(scratch)?,
            Plant::RaceInBlock | Plant::RaceInWarp | Plant::MissedBarrier => threads = 64,
            Plant::SplitBySms => grid[0] = rig.properties().sms,
            _ => {}
        }
        let (name, buffer, size) = match plant {
            Plant::ReadPastScratch => ("read_past", scratch, SCRATCH_BYTES),
            Plant::ReadPastWeights => ("read_past", weights, weight_bytes),
            Plant::WritePastDst => ("write_past", dst, dst_bytes),
            Plant::ReadBeforeWeights => ("read_before", weights, weight_bytes),
            Plant::NarrowOffset => ("narrow_offset", rig.allocate_tensor("huge", HUGE_BYTES)?, HUGE_BYTES),
            Plant::SharedPast => ("shared_past", scratch, SHARED_BYTES),
            Plant::Misaligned => ("misaligned", weights, weight_bytes),
            Plant::WideBlock | Plant::TallGrid | Plant::UseAfterFree => ("read_last", scratch, SCRATCH_BYTES),
            Plant::RaceInBlock => ("race_in_block", scratch, SCRATCH_BYTES),
            Plant::RaceInWarp => ("race_in_warp", scratch, SCRATCH_BYTES),
            Plant::MissedBarrier => ("missed_barrier", scratch, SCRATCH_BYTES),
            Plant::UnsetScratch => ("unset_scratch", scratch, SCRATCH_BYTES),
            Plant::UnsetShared => ("unset_shared", scratch, SCRATCH_BYTES),
            Plant::ChangeInput => ("change_input", weights, weight_bytes),
            Plant::SkipLast => ("skip_last", moved(UNWRITTEN)?, dst_bytes),
            Plant::SplitBySms => ("split_by_sms", moved(0)?, dst_bytes),
            Plant::DropRepeat => ("drop_repeat", picks, shape.m),
        };
        let kernel = Kernel::new(
            Signature::parse(&format!("_Z{}{name}ILb{extra}EEvPVhyPhPf", name.len())),
            || Ok(Arc::new(Module::new(PLANTED_PTX.to_owned()))),
            Some(Box::new(|| PLANTED_SOURCE.to_owned())),
        );
        let (block, arguments) = ([threads, 1, 1], &[buffer, size, sink, dst][..]);
        rig.launch(&Launch { kernel: &kernel, grid, block, shared_bytes: 0, arguments: &arguments, forward: None })
    }
}
