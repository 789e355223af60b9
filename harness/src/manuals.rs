//! The manual pages and shell completions of a release.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result};
use clap_complete::Shell;

const COMPLETIONS: [(Shell, &str); 3] = [
    (Shell::Bash, "bash-completion/completions"),
    (Shell::Fish, "fish/vendor_completions.d"),
    (Shell::Zsh, "zsh/site-functions"),
];

/// Writes each where a system looks for it under a `share` folder.
pub fn write(mut command: clap::Command, share: &Path) -> Result<()> {
    let folder = |name: &str| {
        let path = share.join(name);
        fs::create_dir_all(&path).with_context(|| format!("cannot make {}", path.display())).map(|()| path)
    };
    for (shell, place) in COMPLETIONS {
        clap_complete::generate_to(shell, &mut command, "padgate", folder(place)?)?;
    }
    Ok(clap_mangen::generate_to(command, folder("man/man1")?)?)
}
