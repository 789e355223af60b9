//! Says which buffer a fault belongs to.

use padgate_cases::text::grouped;
use padgate_results::{Buffer, Mode, UNKNOWN_BUFFER};

use crate::attempt::Attempt;
use crate::probe::Probe;

/// Names the buffer in the row of a run that faulted. Gives its number if the fault was just behind a scratch buffer.
pub fn attribute(attempt: &mut Attempt, probe: Option<&Probe>) -> Option<usize> {
    let Attempt { row, observation, address, .. } = attempt;
    let name = |scratch: usize| {
        probe.and_then(|probe| probe.buffer_at(scratch)).map_or(format!("scratch.{scratch}"), |b| b.to_string())
    };
    let (buffer, place, behind) = match *address {
        Some(address) => {
            match observation.scratch.iter().position(|scratch| scratch.buffer.reserved.contains(&address)) {
                Some(scratch) if observation.scratch[scratch].buffer.guards(address) => {
                    (name(scratch), format!("behind {}", name(scratch)), Some(scratch))
                }
                Some(scratch) if address < observation.scratch[scratch].buffer.mapped.start => {
                    (format!("before.{}", name(scratch)), format!("in front of {}", name(scratch)), None)
                }
                Some(scratch) => {
                    (format!("freed.{}", name(scratch)), format!("in {}, which was freed", name(scratch)), None)
                }
                None => ("tensor".to_owned(), "far outside a tensor".to_owned(), None),
            }
        }
        // With no address, it is the one buffer whose guard is closer than in a run that was clean.
        None => match row.mode {
            Mode::GuardSrc1 => (Buffer::Src1.to_string(), "behind src1".to_owned(), None),
            Mode::GuardIdsDst => (Buffer::IdsDst.to_string(), "behind ids_dst".to_owned(), None),
            Mode::Guard | Mode::Stock => {
                (UNKNOWN_BUFFER.to_owned(), "at an address that the GPU does not give".to_owned(), None)
            }
        },
    };
    row.detail = format!("{} faulted {place}", row.kernel);
    row.fault_buffer = buffer;

    // The fault cut this run short. The probe's shows how far the same launch goes.
    let (probe, scratch) = (probe?, behind?);
    let traced =
        probe.run_in(row.layout).and_then(|run| run.launches.get(observation.launches.len() - 1)?.furthest_in(scratch));
    if let Some(furthest) = traced {
        let named = probe.buffer_at(scratch).and_then(|buffer| probe.buffers[buffer as usize]);
        let end = named.map_or(observation.scratch[scratch].asked as i64, |named| named.data_bytes);
        (row.bytes_past, row.block, row.thread) =
            (Some(furthest.end as i64 - end), Some(furthest.block), Some(furthest.thread));
        if named.is_none() {
            row.detail +=
                &format!(", and goes {} bytes past the {} asked for", grouped(furthest.end as i64 - end), grouped(end));
        }
    }
    Some(scratch)
}
