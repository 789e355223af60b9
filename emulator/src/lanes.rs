//! Values as the 32 lanes of a warp hold them.

pub const LANES: usize = 32;

/// The groups of four adjacent lanes, each of which is 128 bits of a vector.
pub const QUADS: usize = LANES / 4;

/// One 32-bit word for each lane.
pub type Words = [u32; LANES];

/// Builds an array lane by lane. Unlike `array::from_fn` it always inlines, so it takes on its caller's vector unit.
#[inline(always)]
pub fn each<T: Copy + Default>(mut lane: impl FnMut(usize) -> T) -> [T; LANES] {
    let mut values = [T::default(); LANES];
    for (index, value) in values.iter_mut().enumerate() {
        *value = lane(index);
    }
    values
}

/// The lanes whose bits are set, lowest first.
#[inline(always)]
pub fn members(mut bits: u32) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let lane = (bits != 0).then_some(bits.trailing_zeros() as usize % LANES);
        bits &= bits.wrapping_sub(1);
        lane
    })
}

/// Which literals can stand for a value.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Literals {
    Bits,
    F32,
    F64,
}

/// A type that an instruction computes with. A narrow one is extended when stored and truncated when read.
pub trait Value: Copy + 'static {
    /// Whether it takes two slots.
    const WIDE: bool = size_of::<Self>() == 8;
    const LITERALS: Literals = Literals::Bits;
    fn unpack(bits: u64) -> Self;
    fn pack(self) -> u64;
}

macro_rules! integer_values {
    ($($integer:ty),*) => {$(
        impl Value for $integer {
            #[inline(always)]
            fn unpack(bits: u64) -> Self {
                bits as Self
            }
            #[inline(always)]
            fn pack(self) -> u64 {
                self as u64
            }
        }
    )*};
}
integer_values!(u16, i16, u32, i32, u64, i64);

impl Value for bool {
    #[inline(always)]
    fn unpack(bits: u64) -> Self {
        bits as u32 != 0
    }
    #[inline(always)]
    fn pack(self) -> u64 {
        self.into()
    }
}

impl Value for f32 {
    const LITERALS: Literals = Literals::F32;
    #[inline(always)]
    fn unpack(bits: u64) -> Self {
        Self::from_bits(bits as u32)
    }
    #[inline(always)]
    fn pack(self) -> u64 {
        self.to_bits().into()
    }
}

impl Value for f64 {
    const LITERALS: Literals = Literals::F64;
    #[inline(always)]
    fn unpack(bits: u64) -> Self {
        Self::from_bits(bits)
    }
    #[inline(always)]
    fn pack(self) -> u64 {
        self.to_bits()
    }
}
