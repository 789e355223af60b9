//! The [`Rig`], through which a subject allocates, copies and launches, and the devices behind it.

mod device;
mod emulated;
mod event;
mod flaw;
mod gpu;
mod guards;
mod kernel;
mod ledger;
mod name;
mod profile;
mod rig;

pub use device::{DeviceOptions, Error, Properties, Room};
pub use event::{Event, Furthest, Overrun};
pub use flaw::{Flaw, FlawKind, SHARED};
pub use gpu::{HIP_RUNTIME, NO_SUCH_GPU, Vendor, compile_hip, fault_in_log, lock_path, survey};
pub use guards::{Guards, Memory, Owner, Poison, Size, Watch};
pub use kernel::{Arguments, DEFAULT_SHARED_BYTES, Kernel, Launch, Signature};
pub use name::DeviceName;
pub use padgate_emulator::Module;
pub use profile::Profile;
pub use rig::{Mode, Rig, Setup};
