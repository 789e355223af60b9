//! The GPUs that the emulator can pose as.

use std::sync::LazyLock;

use serde::Deserialize;

/// What a subject's host code sees of an emulated GPU.
#[derive(Debug, Deserialize)]
pub struct Profile {
    /// 80 for sm_80.
    pub architecture: u32,
    pub sms: u32,
    /// The most shared memory that a block can opt in to.
    pub shared_bytes: u32,
    /// A product with these figures.
    pub like: String,
}

static PROFILES: LazyLock<Vec<Profile>> = LazyLock::new(|| {
    let mut table = csv::ReaderBuilder::new().delimiter(b'\t').from_reader(&include_bytes!("../profiles.tsv")[..]);
    table.deserialize().collect::<Result<_, _>>().expect("profiles.tsv is valid")
});

impl Profile {
    /// Every profile, oldest first.
    pub fn all() -> &'static [Self] {
        &PROFILES
    }

    pub fn of(architecture: u32) -> Option<&'static Self> {
        Self::all().iter().find(|profile| profile.architecture == architecture)
    }
}
