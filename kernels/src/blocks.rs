//! The weight types of the built-in kernels, and their decoders for the CPU reference.

use half::f16;
use padgate_cases::{Codec, WeightType};

pub struct Format {
    pub name: &'static str,
    /// Its number in the kernels' names.
    pub id: u32,
    block_values: usize,
    block_bytes: usize,
    /// Where a block's `f16` factors are, and a size for each that keeps its values near 1 and their mean near 0.
    factors: &'static [(usize, f32)],
    /// The value at an index of a block.
    value: fn(&[u8], usize) -> f32,
}

pub const FORMATS: [Format; 5] = [
    Format { name: "q4_0", id: 2, block_values: 32, block_bytes: 18, factors: &[(0, 1.0 / 8.0)], value: q4_0 },
    Format { name: "q8_0", id: 8, block_values: 32, block_bytes: 34, factors: &[(0, 1.0 / 128.0)], value: q8_0 },
    Format {
        name: "q2_K",
        id: 10,
        block_values: 256,
        block_bytes: 84,
        factors: &[(80, 0.03), (82, 0.045)],
        value: q2_k,
    },
    Format {
        name: "q4_K",
        id: 12,
        block_values: 256,
        block_bytes: 144,
        factors: &[(0, 0.002), (2, 0.015)],
        value: q4_k,
    },
    Format { name: "q6_K", id: 14, block_values: 256, block_bytes: 210, factors: &[(208, 1.0 / 4096.0)], value: q6_k },
];

fn half_at(block: &[u8], offset: usize) -> f32 {
    f16::from_le_bytes([block[offset], block[offset + 1]]).to_f32()
}

/// Field number `field` of a byte whose fields have `bits` bits.
fn field(byte: u8, bits: usize, field: usize) -> u8 {
    byte >> (bits * field) & ((1 << bits) - 1)
}

fn q4_0(block: &[u8], index: usize) -> f32 {
    (f32::from(field(block[2 + index % 16], 4, index / 16)) - 8.0) * half_at(block, 0)
}

fn q8_0(block: &[u8], index: usize) -> f32 {
    f32::from(block[2 + index] as i8) * half_at(block, 0)
}

fn q2_k(block: &[u8], index: usize) -> f32 {
    let quant = field(block[16 + index / 128 * 32 + index % 32], 2, index % 128 / 32);
    let [scale, offset] =
        [0, 1].map(|which| half_at(block, 80 + 2 * which) * f32::from(field(block[index / 16], 4, which)));
    scale * f32::from(quant) - offset
}

fn q4_k(block: &[u8], index: usize) -> f32 {
    let (quant, part) = (field(block[16 + index / 64 * 32 + index % 32], 4, index / 32 % 2), index / 32);
    // Each part has a 6-bit scale and offset. Those of the last four borrow the top bits of the first four's bytes.
    let [scale, offset] = [0, 1].map(|which| {
        let first = block[4 + 4 * which + part % 4];
        let six_bits = if part < 4 { first & 63 } else { first >> 6 << 4 | field(block[8 + part], 4, which) };
        half_at(block, 2 * which) * f32::from(six_bits)
    });
    scale * f32::from(quant) - offset
}

fn q6_k(block: &[u8], index: usize) -> f32 {
    let low = field(block[index / 128 * 64 + index % 64], 4, index % 128 / 64);
    let high = field(block[128 + index / 128 * 32 + index % 32], 2, index % 128 / 32);
    half_at(block, 208) * f32::from(block[192 + index / 16] as i8) * (f32::from(high << 4 | low) - 32.0)
}

impl Format {
    pub fn weight_type(&self) -> WeightType {
        WeightType {
            name: self.name.to_owned(),
            id: self.id,
            has_codec: true,
            block_values: self.block_values as u64,
            block_bytes: self.block_bytes as u64,
        }
    }
}

pub struct OwnCodec {
    format: &'static Format,
    weight_type: WeightType,
}

impl OwnCodec {
    pub fn new(format: &'static Format) -> Self {
        Self { format, weight_type: format.weight_type() }
    }
}

impl Codec for OwnCodec {
    fn weight_type(&self) -> &WeightType {
        &self.weight_type
    }

    /// Any bytes are valid quants, so this encodes nothing. It takes bytes from the noise and sets the factors.
    fn blocks(&self, noise: &[f32]) -> Vec<u8> {
        let block = |noise: &[f32]| {
            let bytes = noise.iter().flat_map(|value| [8, 0].map(|shift| (value.to_bits() >> shift) as u8));
            let mut block: Vec<_> = bytes.take(self.format.block_bytes).collect();
            for &(offset, size) in self.format.factors {
                block[offset..offset + 2].copy_from_slice(&f16::from_f32(size * (0.5 + noise[0].abs())).to_le_bytes());
            }
            block
        };
        noise.chunks_exact(self.format.block_values).flat_map(block).collect()
    }

    fn dequantise(&self, blocks: &[u8]) -> Vec<f32> {
        let Format { block_values, block_bytes, value, .. } = *self.format;
        blocks
            .chunks_exact(block_bytes)
            .flat_map(|block| (0..block_values).map(move |index| value(block, index)))
            .collect()
    }
}
