//! One worker at a time on each GPU, whichever padgate process or user started it.

use std::fs::{File, OpenOptions, Permissions, TryLockError};
use std::io;
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::time::Duration;

use nix::fcntl::OFlag;

use crate::Error;

pub const POLL: Duration = Duration::from_millis(100);

/// It is not under `TMPDIR`, which schedulers set for each job.
pub fn lock_path(uuid: &str) -> PathBuf {
    format!("/tmp/padgate-{uuid}.lock").into()
}

fn open(path: &Path) -> io::Result<File> {
    match File::create_new(path) {
        Ok(file) => file.set_permissions(Permissions::from_mode(0o444)).map(|()| file),
        Err(_) => OpenOptions::new().read(true).custom_flags((OFlag::O_NOFOLLOW | OFlag::O_NONBLOCK).bits()).open(path),
    }
}

/// Waits for the GPU, calling `waiting` meanwhile. The turn lasts until the file is closed or the process dies.
pub fn take(uuid: &str, mut waiting: impl FnMut()) -> Result<File, Error> {
    let path = lock_path(uuid);
    let failed = |cause| Error::Other(format!("cannot lock {}: {cause}", path.display()));
    let file = open(&path).map_err(failed)?;
    loop {
        match file.try_lock() {
            Ok(()) => return Ok(file),
            Err(TryLockError::WouldBlock) => waiting(),
            Err(TryLockError::Error(cause)) => return Err(failed(cause)),
        }
        std::thread::sleep(POLL);
    }
}
