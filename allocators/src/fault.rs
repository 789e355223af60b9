//! Ends the process on a page fault, leaving one record of it.
//!
//! The handler only states the address. Whether that is a guard, and so a fault and not a crash, is for the reader of
//! the record to decide.
#![allow(unsafe_code)]

use std::ffi::{c_int, c_void};
use std::os::fd::{IntoRawFd, OwnedFd};
use std::sync::atomic::{AtomicBool, AtomicI32, Ordering};

use nix::sys::signal::{SaFlags, SigAction, SigHandler, SigSet, Signal, sigaction};

/// The exit code of a process that wrote a [`Record`].
pub const EXIT_CODE: i32 = 86;

const PREFIX: &str = "SIGSEGV ";
const TEMPLATE: [u8; 28] = *b"\nSIGSEGV r 0000000000000000\n";
/// The bit of an x86 page-fault code that marks a write.
const WRITE_BIT: i64 = 2;

static OUTPUT: AtomicI32 = AtomicI32::new(-1);
static CLAIMED: AtomicBool = AtomicBool::new(false);

/// An access that the processor refused.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Record {
    pub address: u64,
    pub write: bool,
}

impl Record {
    /// Reads a line that the handler wrote.
    pub fn parse(line: &str) -> Option<Self> {
        let (access, address) = line.trim_end().strip_prefix(PREFIX)?.split_once(' ')?;
        Some(Self { address: u64::from_str_radix(address, 16).ok()?, write: access == "w" })
    }

    fn encode(self) -> [u8; 28] {
        let mut line = TEMPLATE;
        line[9] = if self.write { b'w' } else { b'r' };
        for (place, digit) in line[11..27].iter_mut().rev().enumerate() {
            *digit = b"0123456789abcdef"[(self.address >> (4 * place)) as usize & 15];
        }
        line
    }
}

/// From now on, a page fault writes its [`Record`] to `output` as a line, and exits with [`EXIT_CODE`].
///
/// The handler runs on the alternate stack that Rust gives each thread.
pub fn record_to(output: OwnedFd) -> nix::Result<()> {
    OUTPUT.store(output.into_raw_fd(), Ordering::SeqCst);
    let action = SigAction::new(SigHandler::SigAction(handle), SaFlags::SA_ONSTACK, SigSet::all());
    // SAFETY: `handle` calls only functions that are safe in a signal handler.
    unsafe { sigaction(Signal::SIGSEGV, &action) }.map(drop)
}

extern "C" fn handle(signal: c_int, info: *mut libc::siginfo_t, context: *mut c_void) {
    // SAFETY: the kernel passes a valid `siginfo_t` and `ucontext_t`; `write`, `pause` and `_exit` are safe in a
    // signal handler.
    unsafe {
        if CLAIMED.swap(true, Ordering::SeqCst) {
            loop {
                libc::pause();
            }
        }
        // A signal that a process sent has no address.
        if (*info).si_code <= 0 {
            libc::_exit(128 + signal);
        }
        let code = (*context.cast::<libc::ucontext_t>()).uc_mcontext.gregs[libc::REG_ERR as usize];
        let line = Record { address: (*info).si_addr() as u64, write: code & WRITE_BIT != 0 }.encode();
        libc::write(OUTPUT.load(Ordering::SeqCst), line.as_ptr().cast(), line.len());
        libc::_exit(EXIT_CODE);
    }
}
