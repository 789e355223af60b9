//! The script for one host, where it needs no build.

use std::process::Command;

use tempfile::TempDir;

use crate::common::Finished;

#[test]
fn the_script_stops_with_doctors_code_and_leaves_nothing() {
    for (arguments, cause) in [(&[][..], "usage"), (&["nowhere"], "cannot read --ggml nowhere")] {
        let (mut script, folder) =
            (Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/../scripts/gate")), TempDir::new().unwrap());
        let output =
            script.args(arguments).env("PADGATE", env!("CARGO_BIN_EXE_padgate")).current_dir(&folder).output().unwrap();
        assert_eq!(Finished::new(output, folder).exits(2, cause).folder.path().read_dir().unwrap().count(), 0);
    }
}
