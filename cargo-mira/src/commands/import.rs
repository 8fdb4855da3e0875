//! `cargo mira import`: converts traces to a dataset whose samples keep their transcripts.

use std::path::PathBuf;

use mira::Exit;
use mira::report::{ImportError, ImportSummary, Importer};
use mira_protocol::text::pluralize;

use crate::error::{CommandError, Result};
use crate::{console, output};

#[derive(Debug, clap::Args)]
pub struct ImportArgs {
    /// Files of OpenTelemetry traces in OTLP JSON, or of ATIF trajectories
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
    /// The JSON Lines dataset to create, or `-` for stdout
    #[arg(long, value_name = "DATASET")]
    out: PathBuf,
}

#[derive(Debug, thiserror::Error)]
#[error("no trace could be imported, so no dataset was written")]
struct NothingImportedError;

impl CommandError for NothingImportedError {}

impl CommandError for ImportError {
    fn exit_code(&self) -> Exit {
        if matches!(self, Self::Spool(_)) { Exit::Broken } else { Exit::Usage }
    }
}

pub fn run(ImportArgs { files, out }: ImportArgs) -> Result<Exit> {
    let (mut importer, mut summary) = (Importer::new()?, ImportSummary::default());
    files.iter().try_for_each(|path| importer.add_file(path))?;
    output::write_new_dataset(&out, |out| {
        summary = importer.write_dataset(out)?;
        Ok(summary.sample_count)
    })?;
    for (reason, count) in &summary.skipped_counts {
        console::print_note(format!("skipped {} {reason}", pluralize(*count, "trace")));
    }
    if summary.sample_count == 0 {
        return Err(NothingImportedError.into());
    }
    console::print_note(format!("imported {} to {}", pluralize(summary.sample_count, "sample"), out.display()));
    Ok(Exit::Success)
}
