//! Seeded weights and activations.
//!
//! Quantising every weight would take longer than the run. Instead the subject quantises a small palette of blocks,
//! and each expert is its own random sequence of them, made only when it is used.

use std::collections::{BTreeSet, HashMap};
use std::sync::{Arc, Mutex, PoisonError};

use rand_chacha::ChaCha8Rng;
use rand_chacha::rand_core::{Rng, SeedableRng};

use crate::routing::SKIPPED;
use crate::{Codec, Shape};

/// A block's place in the palette is one byte.
const PALETTE_BLOCKS: usize = 256;
/// A piece of weights takes no more experts once it is this large. One large copy is quicker than many small ones.
const PIECE_BYTES: usize = 16 << 20;

#[derive(Clone, Copy)]
pub(crate) enum Stream {
    Picks,
    Palette,
    Activations,
    /// A set of weights, and one of its matrices.
    Expert(u32, u32),
}

pub(crate) struct Random(ChaCha8Rng);

impl Random {
    pub fn new(seed: u64, stream: Stream) -> Self {
        let mut generator = ChaCha8Rng::seed_from_u64(seed);
        generator.set_stream(match stream {
            Stream::Picks => 0,
            Stream::Palette => 1,
            Stream::Activations => 2,
            Stream::Expert(set, expert) => 3 + (u64::from(set) << 32 | u64::from(expert)),
        });
        Self(generator)
    }

    pub fn below(&mut self, bound: usize) -> usize {
        ((u64::from(self.0.next_u32()) * bound as u64) >> 32) as usize
    }

    /// Uniform between -1 and 1.
    fn signed_unit(&mut self) -> f32 {
        self.0.next_u32() as i32 as f32 / -(i32::MIN as f32)
    }
}

pub struct Inputs {
    pub(crate) shape: Shape,
    seed: u64,
    palette: Vec<u8>,
    dequantised: Vec<f32>,
    activations: Vec<f32>,
    /// The activations in their own type, if that is not `f32`.
    encoded: Option<Vec<u8>>,
    /// Pieces of weights that are small enough to keep for the next run, by set, first expert and count.
    kept: Mutex<HashMap<[u32; 3], Arc<Vec<u8>>>>,
}

impl Inputs {
    /// The blocks that all weights of one type and seed are made of.
    pub fn palette(seed: u64, codec: &dyn Codec) -> Vec<u8> {
        let mut random = Random::new(seed, Stream::Palette);
        // Amplitudes differ, so that a scale taken from the wrong block or sub-block shows.
        let mut amplitude = 1.0;
        let noise = (0..PALETTE_BLOCKS * codec.weight_type().block_values as usize).map(|index| {
            if index % 16 == 0 {
                amplitude = 0.625 + 0.375 * random.signed_unit();
            }
            amplitude * random.signed_unit()
        });
        codec.blocks(&noise.collect::<Vec<_>>())
    }

    /// `type_b` is the codec of the activations, if they are not `f32`.
    pub fn new(shape: &Shape, seed: u64, codec: &dyn Codec, type_b: Option<&dyn Codec>, palette: Vec<u8>) -> Self {
        let (mut random, rows) =
            (Random::new(seed, Stream::Activations), shape.columns() / shape.n_used() * shape.activations_per_token());
        let exact: Vec<_> = (0..rows * shape.k).map(|_| random.signed_unit()).collect();
        let encoded = type_b.map(|codec| codec.blocks(&exact));
        let activations = type_b.zip(encoded.as_ref()).map_or(exact, |(codec, blocks)| codec.dequantise(blocks));
        Self {
            shape: shape.clone(),
            seed,
            dequantised: codec.dequantise(&palette),
            palette,
            activations,
            encoded,
            kept: Mutex::default(),
        }
    }

    /// The activations as the op takes them.
    pub fn activation_bytes(&self) -> &[u8] {
        self.encoded.as_deref().unwrap_or(bytemuck::cast_slice(&self.activations))
    }

    /// `k` values for each row of activations of each token.
    pub fn activations(&self) -> &[f32] {
        &self.activations
    }

    /// The quantised `m` × `k` weights, in one set, of the experts that `picks` names. Adjacent ones come together,
    /// after the number of the first.
    pub fn weights(&self, set: u32, picks: &[u32]) -> impl Iterator<Item = (u32, Arc<Vec<u8>>)> {
        let experts = BTreeSet::from_iter(picks.iter().copied().filter(|&pick| pick != SKIPPED));
        let expert_bytes = self.blocks_in(self.shape.m * self.shape.k) * (self.palette.len() / PALETTE_BLOCKS);
        let (is_small, mut experts) = (experts.len() * expert_bytes <= PIECE_BYTES, experts.into_iter().peekable());
        std::iter::from_fn(move || {
            let (first, mut count) = (experts.next()?, 1);
            while (count as usize) * expert_bytes < PIECE_BYTES && experts.next_if_eq(&(first + count)).is_some() {
                count += 1;
            }
            let make = || {
                let blocks = Vec::from_iter((first..first + count).map(|expert| self.blocks_of(set, expert)));
                Arc::new(compose(&self.palette, &blocks.concat()))
            };
            let mut kept = self.kept.lock().unwrap_or_else(PoisonError::into_inner);
            Some((first, if is_small { kept.entry([set, first, count]).or_insert_with(make).clone() } else { make() }))
        })
    }

    pub(crate) fn blocks_in(&self, values: u64) -> usize {
        values as usize * PALETTE_BLOCKS / self.dequantised.len()
    }

    pub(crate) fn blocks_of(&self, set: u32, expert: u32) -> Vec<u8> {
        let mut blocks = vec![0; self.blocks_in(self.shape.m * self.shape.k)];
        Random::new(self.seed, Stream::Expert(set, expert)).0.fill_bytes(&mut blocks);
        blocks
    }

    pub(crate) fn values_of(&self, blocks: &[u8]) -> Vec<f32> {
        compose(&self.dequantised, blocks)
    }
}

fn compose<T: Copy>(palette: &[T], blocks: &[u8]) -> Vec<T> {
    let size = palette.len() / PALETTE_BLOCKS;
    let mut whole = Vec::with_capacity(blocks.len() * size);
    for &block in blocks {
        whole.extend_from_slice(&palette[usize::from(block) * size..][..size]);
    }
    whole
}
