//! `padgate report` and `padgate register`

use std::path::PathBuf;

use anyhow::{Result, bail, ensure};
use clap::Args;
use padgate_results::report::{Format, gather};
use padgate_results::{Exit, Roles, register};

use crate::options::{Judging, choice};
use crate::{output, rules};

#[derive(Args)]
pub struct Options {
    /// Result folders, folders that hold them, or seven-column files to import
    #[arg(value_name = "PATH", required = true)]
    paths: Vec<PathBuf>,
    /// table, markdown, tsv or html
    #[arg(long, value_name = "F", default_value_t, value_parser = choice::<Format>)]
    format: Format,
    /// The variant of an imported file that gets verdicts
    #[arg(long, value_name = "NAME")]
    subject: Option<String>,
    /// The variant of an imported file that is the control, for one buffer or both. Repeatable
    #[arg(long = "control", value_name = "[BUFFER=]NAME", requires = "subject")]
    controls: Vec<String>,
    #[command(flatten)]
    judging: Judging,
}

#[derive(Args)]
pub struct RegisterOptions {
    /// The carried patches
    file: PathBuf,
    /// Result folders, or folders that hold them
    #[arg(value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// tsv or markdown
    #[arg(long, value_name = "F", default_value_t = Format::Tsv, value_parser = choice::<Format>)]
    format: Format,
}

pub fn command(options: &Options) -> Result<Exit> {
    let controls = rules::controls_by_buffer(&options.controls)?.map(|name| name.map(str::to_owned));
    let (roles, waivers) = (Roles { subject: options.subject.clone(), controls }, options.judging.waivers()?);
    let report = gather(&options.paths, &roles)?;
    ensure!(!report.columns.is_empty(), "there is no gate's result folder in {}", options.paths[0].display());
    let summary = report.summary(&waivers, options.judging.strict);
    let text = report.render(options.format, &waivers, &summary);
    output::print(text.strip_suffix('\n').unwrap_or(&text))?;
    if options.format == Format::Tsv {
        report.notes(&summary).iter().for_each(output::note);
    }
    Ok(summary.exit)
}

pub fn register_command(options: &RegisterOptions) -> Result<Exit> {
    if !matches!(options.format, Format::Tsv | Format::Markdown) {
        bail!("the register is written as tsv or markdown, not {}", options.format);
    }
    let items = register::read(&options.file)?;
    let (text, exit) =
        register::write(&items, &gather(&options.paths, &Roles::default())?, options.format == Format::Markdown);
    output::print(text.strip_suffix('\n').unwrap_or(&text)).map(|()| exit)
}
