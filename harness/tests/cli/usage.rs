use tempfile::TempDir;

use crate::common::{SMALL, gate, padgate, write};

#[test]
fn bad_input_exits_2_and_quotes_the_cause() {
    for (arguments, cause) in [
        (format!("--case {}", SMALL.replace("q4_0", "q4_9")), "unknown type 'q4_9'"),
        (format!("--case {}", SMALL.replace("n_used=4", "n_used=17")), "n_used=17 is above n_mats=16"),
        (format!("--case {}", SMALL.replace("k=512", "k=500")), "k=500 is not a multiple of 32"),
        (format!("--case {}", SMALL.replace("n=16,k", "n=99999999,k")), "n=99999999 is outside the limit"),
        ("--variant padded-tyle".to_owned(), "did you mean 'padded-tile'"),
        ("--control dst=short-ids".to_owned(), "no buffer 'dst'"),
        ("--control all".to_owned(), "a control is one variant"),
        ("--suite smok".to_owned(), "did you mean 'smoke'"),
        ("--device tpu:0".to_owned(), "no device is named 'tpu:0'"),
        ("--ggml /nowhere".to_owned(), "/nowhere"),
    ] {
        let refused = gate(&arguments).exits(2, cause);
        assert_eq!(refused.folder.path().read_dir().unwrap().count(), 0);
    }
}

#[test]
fn a_folder_with_no_usable_backend_is_refused() {
    let folder = TempDir::new().unwrap();
    gate(&format!("--ggml {}", folder.path().display())).exits(2, "holds no libggml-cuda.so");
    write(&folder, "libggml-cuda.so.0", "not a library");
    gate(&format!("--ggml {}", folder.path().display())).exits(2, "libggml-cuda.so.0 is damaged");
}

#[test]
fn a_folder_that_holds_something_else_is_left_alone() {
    let folder = TempDir::new().unwrap();
    let notes = write(&folder, "runs.tsv", "mine");
    let output = padgate().args(["gate", "--case", SMALL, "--out"]).arg(folder.path()).output().unwrap();
    assert_eq!((output.status.code(), std::fs::read(notes).unwrap()), (Some(2), b"mine".to_vec()));
    assert_eq!(folder.path().read_dir().unwrap().count(), 1);
}
