//! The [`Rig`], through which a subject allocates, copies and launches, and the devices behind it.

mod device;
mod emulated;
mod event;
mod gpu;
mod guards;
mod kernel;
mod name;
mod profile;
mod rig;

pub use device::{DeviceOptions, Error, Properties, Room};
pub use event::{Event, Furthest, Overrun};
pub use gpu::{HIP_RUNTIME, NO_SUCH_GPU, Vendor, compile_hip, fault_in_log, lock_path, survey};
pub use guards::{Guards, Owner, Size};
pub use kernel::{Arguments, Kernel, Launch, Signature};
pub use name::DeviceName;
pub use padgate_emulator::Module;
pub use profile::Profile;
pub use rig::{Mode, Rig, Setup};
