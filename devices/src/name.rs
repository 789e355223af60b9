//! Devices as users name them.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::Profile;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum DeviceName {
    /// The emulator, as the GPU with this architecture.
    Emulated(u32),
}

impl DeviceName {
    pub fn is_emulated(self) -> bool {
        matches!(self, Self::Emulated(_))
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
            _ => None,
        };
        known.ok_or_else(|| {
            let emulated: Vec<_> = Profile::all().iter().map(|p| Self::Emulated(p.architecture).to_string()).collect();
            format!("no device is named '{text}'; the devices are {}", emulated.join(", "))
        })
    }
}

impl fmt::Display for DeviceName {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Emulated(architecture) => write!(f, "emu:sm_{architecture}"),
        }
    }
}
