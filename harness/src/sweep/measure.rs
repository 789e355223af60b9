//! Turns one measured run into a model of all the shapes with its pattern.

use anyhow::Result;
use padgate_cases::Case;
use padgate_cases::text::grouped;
use padgate_results::Buffer;

use crate::dispatch::catalogue::Entry;
use crate::dispatch::tally::{BufferModel, Model};
use crate::gate::Gate;
use crate::supervisor::Worker;

/// The inner error says why the formulas cannot be trusted for this pattern.
pub fn model(gate: &Gate, worker: &mut Worker, Entry { pattern, shape }: &Entry) -> Result<Result<Model, String>> {
    let (probe, reaches) = match gate.measure(worker, &Case { name: None, shape: shape.clone() })? {
        Ok(measured) => measured,
        Err(reason) => return Ok(Err(reason)),
    };
    let mut model = Model::default();
    for buffer in Buffer::ALL {
        let (Some(named), Some(reach)) = (probe.buffers[buffer as usize], reaches[buffer as usize]) else { continue };
        let (columns, scratch) = (shape.columns() as i64, named.scratch);
        if named.data_bytes % columns != 0 {
            return Ok(Err(format!("the data of {buffer} is not the same size for each column")));
        }
        let mut own = BufferModel {
            scratch,
            bytes_per_column: named.data_bytes / columns,
            loads_whole_tiles: true,
            fix_up_reads_past: false,
        };
        let whole_tiles = own.reach(buffer, shape, pattern.tile);
        own.loads_whole_tiles = reach > 0 || whole_tiles == 0;
        own.fix_up_reads_past = buffer == Buffer::IdsDst && pattern.used.fix_up && reach > whole_tiles;
        let predicted = own.reach(buffer, shape, pattern.tile);
        if reach > predicted {
            return Ok(Err(format!(
                "it reaches {} bytes into {buffer}, further than the {} predicted",
                grouped(reach),
                grouped(predicted)
            )));
        }
        model[buffer as usize] = Some(own);
    }
    Ok(Ok(model))
}
