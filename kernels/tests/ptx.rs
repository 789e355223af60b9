use padgate_kernels::{PLANTED_PTX, PLANTED_SOURCE, PTX, SOURCE};
use sha2::{Digest, Sha256};

#[test]
fn the_ptx_was_made_from_this_source() {
    for (source, ptx) in [(SOURCE, PTX), (PLANTED_SOURCE, PLANTED_PTX)] {
        let hash: String = Sha256::digest(source).iter().map(|byte| format!("{byte:02x}")).collect();
        assert!(ptx.lines().next().unwrap().ends_with(&hash), "a kernel's source has changed; run scripts/ptx");
    }
}
