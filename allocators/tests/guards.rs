//! Each access runs in a child process, which is this test binary again.
#![allow(unsafe_code)]

use std::os::fd::AsFd;
use std::process::Command;

use padgate_allocators::fault::{self, Record};
use padgate_allocators::{Arena, HostPages};

const SIZE: i64 = 1000;

/// Touches the byte at `offset` in a child. Gives the offset and direction of the fault, if there was one.
fn touch(test: &str, offset: i64, write: bool, freed: bool) -> Option<(i64, bool)> {
    let wanted = format!("{offset} {write} {freed}");
    if let Ok(asked) = std::env::var("PADGATE_TOUCH") {
        let [offset, write, freed] = asked.split(' ').collect::<Vec<_>>()[..] else { panic!("bad request") };
        fault::record_to(std::io::stderr().as_fd().try_clone_to_owned().unwrap()).unwrap();
        let mut arena = Arena::new(HostPages::default());
        let start = arena.allocate(SIZE as u64).unwrap().bytes.start;
        eprintln!("{start}");
        if freed == "true" {
            arena.free(start).unwrap();
            arena.allocate(SIZE as u64).unwrap();
        }
        let byte = start.wrapping_add_signed(offset.parse().unwrap()) as *mut u8;
        // SAFETY: the byte lies in the buffer's reservation, so the access is valid or ends the process.
        unsafe { if write == "true" { byte.write_volatile(1) } else { _ = byte.read_volatile() } };
        std::process::exit(0);
    }
    let mut child = Command::new(std::env::current_exe().unwrap());
    let output = child.args(["--exact", test, "--nocapture"]).env("PADGATE_TOUCH", wanted).output().unwrap();
    let text = String::from_utf8(output.stderr).unwrap();
    let start: u64 = text.lines().next().unwrap().parse().unwrap();
    let record = text.lines().find_map(Record::parse);
    assert_eq!(output.status.code(), Some(if record.is_some() { fault::EXIT_CODE } else { 0 }));
    record.map(|record| (record.address.wrapping_sub(start) as i64, record.write))
}

#[test]
fn the_last_byte_is_readable_and_the_next_faults() {
    let test = "the_last_byte_is_readable_and_the_next_faults";
    assert_eq!(touch(test, SIZE - 1, false, false), None);
    assert_eq!(touch(test, SIZE, false, false), Some((SIZE, false)));
    assert_eq!(touch(test, SIZE, true, false), Some((SIZE, true)));
}

#[test]
fn guards_are_gigabytes_wide_on_both_sides() {
    for offset in [-4096, -9 << 30, 9 << 30] {
        assert_eq!(touch("guards_are_gigabytes_wide_on_both_sides", offset, false, false), Some((offset, false)));
    }
}

#[test]
fn a_freed_buffer_stays_inaccessible() {
    assert_eq!(touch("a_freed_buffer_stays_inaccessible", 0, false, true), Some((0, false)));
}

#[test]
fn slices_stay_inside_live_buffers() {
    let mut arena = Arena::new(HostPages::default());
    let start = arena.allocate(16).unwrap().bytes.start;
    assert_eq!(arena.bytes_mut(start, 16).map(|bytes| bytes.len()), Some(16));
    assert!(arena.bytes_mut(start + 1, 16).is_none() && arena.bytes_mut(start - 1, 1).is_none());
    arena.free(start).unwrap();
    assert!(arena.bytes_mut(start, 1).is_none() && arena.free(start).is_err());
}
