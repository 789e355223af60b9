//! Flaws in how a block's threads wait for each other. They do not stop a launch.

use crate::Site;

/// What a launch looks out for, and what it starts from.
#[derive(Clone, Copy, Debug, Default)]
pub struct Scrutiny {
    pub races: bool,
    pub barriers: bool,
    /// The byte that each block's shared and local memory start full of.
    pub fill: u8,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Deed {
    Read,
    Write,
    Atomic,
    /// It waits at a barrier.
    Wait,
    /// It runs the kernel's last stretch without that barrier.
    Finish,
}

/// One thread's part in a hazard.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Party {
    pub thread: u32,
    pub deed: Deed,
    pub site: Site,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Hazard {
    pub block: u64,
    /// The byte of shared memory that a race is on. `None` for a barrier that not all threads reach.
    pub offset: Option<u32>,
    pub parties: [Party; 2],
}
