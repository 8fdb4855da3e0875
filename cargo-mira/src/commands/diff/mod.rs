//! `cargo mira diff`: how behaviour differs between the recordings at a git ref and those in the working tree.

mod git;
mod report;

use std::path::Path;

use mira::Exit;
use mira_proxy::recording::{Behaviour, Recording};
use mira_proxy::recording_files::RecordingError;

use self::report::DiffReport;
use crate::error::{CommandError, Result};
use crate::output;

#[derive(Debug, clap::Args)]
pub struct DiffArgs {
    /// The commit, branch or tag to compare the working tree with
    #[arg(default_value = "HEAD")]
    git_ref: String,
    /// The output format; `md` is for a pull request comment
    #[arg(long, default_value = "text")]
    format: DiffFormat,
}

#[derive(Clone, Copy, Debug, clap::ValueEnum)]
enum DiffFormat {
    Text,
    #[value(alias = "markdown")]
    Md,
}

impl CommandError for RecordingError {}

pub fn run(args: DiffArgs) -> Result<Exit> {
    let describe_file = |path: &str, text: Option<String>| -> Result<Option<Behaviour>, RecordingError> {
        text.map(|text| Ok(Recording::parse(Path::new(path), &text)?.describe_behaviour())).transpose()
    };
    let mut changes = Vec::new();
    git::visit_changed_recordings(&args.git_ref, |path, old, new| {
        changes.push((describe_file(&format!("{}:{path}", args.git_ref), old)?, describe_file(path, new)?));
        Ok(())
    })?;
    let report = DiffReport::new(&args.git_ref, changes);
    output::write_to_stream(anstream::stdout(), |out| match args.format {
        DiffFormat::Text => report.write_text(out),
        DiffFormat::Md => report.write_markdown(out),
    })?;
    Ok(Exit::Success)
}
