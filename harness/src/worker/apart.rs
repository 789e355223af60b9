//! Makes a run that is expected to fault in a copy of the worker, so that the subject need not be loaded again.
#![allow(unsafe_code)]

use std::panic::{AssertUnwindSafe, catch_unwind};

use anyhow::Result;
use nix::sys::prctl;
use nix::sys::signal::{Signal, raise};
use nix::sys::wait::{WaitStatus, waitpid};
use nix::unistd::{ForkResult, fork};
use padgate_allocators::fault;

/// Does `work` in a child, and returns once that has finished or faulted. If it dies in another way, so does this
/// process. `work` must not wait for any thread that exists already, since the child has none of them.
pub fn apart(work: impl FnOnce()) -> Result<()> {
    // SAFETY: between requests the only other threads are idle ones of rayon's pool, which hold no lock that `work`
    // takes. glibc keeps its own locks usable across a fork.
    let ForkResult::Parent { child } = unsafe { fork() }? else {
        let is_done = prctl::set_pdeathsig(Signal::SIGKILL).is_ok() && catch_unwind(AssertUnwindSafe(work)).is_ok();
        // SAFETY: it ends the process, and skips the exit handlers that the child shares with its parent.
        unsafe { nix::libc::_exit(if is_done { 0 } else { 101 }) }
    };
    match waitpid(child, None)? {
        WaitStatus::Exited(_, 0 | fault::EXIT_CODE) => Ok(()),
        WaitStatus::Exited(_, code) => std::process::exit(code),
        WaitStatus::Signaled(_, signal, _) => raise(signal).map(|()| std::process::abort())?,
        _ => std::process::abort(),
    }
}
