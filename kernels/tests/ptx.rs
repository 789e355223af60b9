use padgate_kernels::{PTX, SOURCE};
use sha2::{Digest, Sha256};

#[test]
fn the_ptx_was_made_from_this_source() {
    let hash: String = Sha256::digest(SOURCE).iter().map(|byte| format!("{byte:02x}")).collect();
    assert!(PTX.lines().next().unwrap().ends_with(&hash), "mmq.cu has changed; run scripts/ptx");
}
