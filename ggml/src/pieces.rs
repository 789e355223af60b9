//! The bytes that a graph's input tensors hold, made a piece at a time.

use padgate_cases::Inputs;

use crate::graph::{Input, Operands};

/// What lies between the values of a view. It is small and finite in every type, and shows if it is cleared.
const GAP: u8 = 0x11;
/// A view of a larger tensor leaves the gaps alone, so that they take no memory.
const MAX_IMAGE_BYTES: u64 = 64 << 20;

pub struct Pieces<'a> {
    pub operands: &'a Operands,
    pub picks: &'a [u32],
    /// A dry dispatch has only picks.
    pub inputs: Option<&'a Inputs>,
}

/// Takes whole rows of an input, from some first row on.
type Place<'a> = &'a mut dyn FnMut(&Input, u64, &[u8]);

impl Pieces<'_> {
    /// Visits each piece of each tensor that is `wanted`, with its offset there.
    pub fn visit(&self, wanted: impl Fn(&Input) -> bool, mut visit: impl FnMut(&Input, u64, &[u8])) {
        let Operands { weights, activations, picks } = self.operands;
        let mut tensor = |input: &Input, rows: &dyn Fn(Place)| {
            if wanted(input) {
                visit_tensor(input, rows, &mut visit);
            }
        };
        picks.iter().for_each(|input| tensor(input, &|place| place(input, 0, bytemuck::cast_slice(self.picks))));
        let Some(inputs) = self.inputs else { return };
        for (set, input) in (0..).zip(weights) {
            tensor(input, &|place| {
                for (first, bytes) in inputs.weights(set, self.picks) {
                    place(input, u64::from(first) * input.storage.sizes[1], &bytes);
                }
                if input.shares_base_with(activations) {
                    place(activations, 0, inputs.activation_bytes());
                }
            });
        }
        if !weights[0].shares_base_with(activations) {
            tensor(activations, &|place| place(activations, 0, inputs.activation_bytes()));
        }
    }
}

fn visit_tensor(tensor: &Input, rows: &dyn Fn(Place), visit: &mut impl FnMut(&Input, u64, &[u8])) {
    let has_image = tensor.storage.is_view() && tensor.storage.base_bytes <= MAX_IMAGE_BYTES;
    let mut image = has_image.then(|| vec![GAP; tensor.storage.base_bytes as usize]);
    rows(&mut |input, first_row, bytes| {
        for (offset, bytes) in input.storage.stretches(first_row, bytes) {
            match &mut image {
                Some(image) => image[offset as usize..][..bytes.len()].copy_from_slice(bytes),
                None => visit(tensor, offset, bytes),
            }
        }
    });
    image.into_iter().for_each(|image| visit(tensor, 0, &image));
}
