//! Devices as users name them.

use std::ffi::OsString;
use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::{Profile, Vendor};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum DeviceName {
    /// The emulator, as the GPU with this architecture.
    Emulated(u32),
    /// A GPU, numbered as the vendor numbers those that padgate can see.
    Gpu(Vendor, u32),
    /// ggml's CPU backend.
    Cpu,
}

impl DeviceName {
    pub fn is_emulated(self) -> bool {
        matches!(self, Self::Emulated(_))
    }

    pub fn is_gpu(self) -> bool {
        matches!(self, Self::Gpu(..))
    }

    /// The variables that a process needs before it opens the device.
    pub fn environment(self) -> Vec<(&'static str, OsString)> {
        match self {
            Self::Emulated(_) | Self::Cpu => Vec::new(),
            Self::Gpu(vendor, index) => vendor.environment(index),
        }
    }
}

impl FromStr for DeviceName {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let lower = text.trim().to_ascii_lowercase();
        let known = match lower.split_once(':') {
            Some(("emu", architecture)) => (architecture.strip_prefix("sm_"))
                .and_then(|number| Profile::of(number.trim_end_matches('a').parse().ok()?))
                .map(|profile| Self::Emulated(profile.architecture)),
            Some(("cuda", index)) => index.parse().ok().map(|index| Self::Gpu(Vendor::Cuda, index)),
            Some(("hip", index)) => index.parse().ok().map(|index| Self::Gpu(Vendor::Hip, index)),
            _ => (lower == "cpu").then_some(Self::Cpu),
        };
        known.ok_or_else(|| {
            let emulated: Vec<_> = Profile::all().iter().map(|p| Self::Emulated(p.architecture).to_string()).collect();
            format!("no device is named '{text}'; the devices are cuda:N, hip:N, cpu, {}", emulated.join(", "))
        })
    }
}

impl fmt::Display for DeviceName {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Emulated(architecture) => write!(f, "emu:sm_{architecture}"),
            Self::Cpu => f.write_str("cpu"),
            Self::Gpu(vendor, index) => write!(f, "{}:{index}", vendor.prefix()),
        }
    }
}
