//! Standard output holds results, and standard error notes and progress.

use std::fmt::Display;
use std::io::{self, ErrorKind, Write};

use anyhow::{Context, Result};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

/// A reader that has gone away, as `head` does, is no error.
pub fn print(text: impl Display) -> Result<()> {
    match writeln!(io::stdout().lock(), "{text}") {
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(()),
        other => other.context("cannot write to standard output"),
    }
}

pub fn note(text: impl Display) {
    let _ = writeln!(io::stderr(), "padgate: {text}");
}

/// A bar that shows only on a terminal, and clears itself.
pub fn progress(total: usize, unit: &'static str) -> ProgressBar {
    let style = ProgressStyle::with_template("{elapsed:>4} {bar:24} {pos}/{len} {prefix}  {wide_msg}");
    let bar = ProgressBar::new(total as u64).with_style(style.unwrap_or_else(|_| ProgressStyle::default_bar()));
    bar.with_prefix(unit).with_finish(ProgressFinish::AndClear)
}
