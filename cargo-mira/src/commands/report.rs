//! `cargo mira report`: renders the report of a saved run.

use mira::Exit;
use mira::store::SavedRun;

use crate::cli::Verbosity;
use crate::error::{CommandError, Result};
use crate::output::OutputArgs;
use crate::project::Project;
use crate::saved_runs::{self, LATEST, RunSearchScope};

#[derive(Debug, clap::Args)]
pub struct ReportArgs {
    /// A run id or id prefix, a directory, a git branch, or `latest`
    #[arg(default_value = LATEST)]
    run: String,
    /// Only cases whose key contains this string
    filter: Option<String>,
    #[command(flatten)]
    output: OutputArgs,
}

#[derive(Debug, thiserror::Error)]
#[error("no case of the run {run_id} matches `{filter}`")]
struct NoMatchError {
    run_id: String,
    filter: String,
}

impl CommandError for NoMatchError {
    fn exit_code(&self) -> Exit {
        Exit::NothingSelected
    }
}

/// Renders the report. The exit code is 0 regardless of the run's verdict.
pub fn run(args: ReportArgs, verbosity: Verbosity) -> Result<Exit> {
    let directory = saved_runs::find_run(&Project::find(None)?, &args.run, RunSearchScope::ResultsAndTests)?;
    let mut meta = directory.read_meta()?;
    meta.group_by = args.output.group_by.clone().or(meta.group_by);
    let run = SavedRun::read(directory, meta, args.filter.as_deref())?;
    if let Some(filter) = args.filter.filter(|_| run.outcome.rows.is_empty()) {
        return Err(NoMatchError { run_id: run.meta.run_id, filter }.into());
    }
    args.output.write_run_report(&run, verbosity)?;
    Ok(Exit::Success)
}
