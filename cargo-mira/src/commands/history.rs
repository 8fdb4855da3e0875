//! `cargo mira history`: the pass rate, cost and latency of each eval and target over the saved runs.

use std::io::{self, Write};
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};

use mira::Exit;
use mira::report::{self, History};
use mira::store::RunDirectory;

use crate::cli::Verbosity;
use crate::error::{CommandError, Result};
use crate::output::{ReportDestination, ReportFormat};
use crate::project::Project;
use crate::{console, saved_runs};

#[derive(Debug, clap::Args)]
#[command(mut_arg("format", |arg| arg.hide_possible_values(true).help("Write json, md or html to --out, or to stdout by default")))]
pub struct HistoryArgs {
    /// Only the evals and targets whose `eval@target` contains this string
    filter: Option<String>,
    /// List the cases that both pass and fail on unchanged code
    #[arg(long)]
    flaky: bool,
    /// Only the runs of this git branch
    #[arg(long, value_name = "NAME")]
    branch: Option<String>,
    /// Only the newest N runs
    #[arg(long, value_name = "N")]
    limit: Option<NonZeroUsize>,
    #[command(flatten)]
    destination: ReportDestination,
}

#[derive(Debug, thiserror::Error)]
enum HistoryError {
    #[error("`history` writes json, md or html; pass one of them to --format")]
    UnsupportedFormat,
    #[error("there is no complete run in {}; make one with `cargo mira`", .0.display())]
    NoRuns(PathBuf),
    #[error("--branch: no complete run has the branch `{0}`; `cargo mira runs` lists the runs")]
    UnknownBranch(String),
    #[error("no run scored an `eval@target` that contains `{0}`; `cargo mira runs` lists the runs")]
    NoMatch(String),
    #[error("no selected run scored a trial; `cargo mira report` shows why the latest one did not")]
    NoScores,
}

impl CommandError for HistoryError {
    fn exit_code(&self) -> Exit {
        if matches!(self, Self::NoMatch(_) | Self::NoScores) { Exit::NothingSelected } else { Exit::Usage }
    }
}

/// Reports the history. The exit code is 0 regardless of the changes found.
pub fn run(args: HistoryArgs, verbosity: Verbosity) -> Result<Exit> {
    if !matches!(args.destination.get_format(), None | Some(ReportFormat::Json | ReportFormat::Md | ReportFormat::Html))
    {
        return Err(HistoryError::UnsupportedFormat.into());
    }
    let project = Project::find(None)?;
    let mut history = load_history(&project.results_dir()?, &args)?;
    if args.flaky {
        history.retain_only_flaky_cases();
    }
    let output_directory = args.destination.get_output_file().and_then(Path::parent).unwrap_or(Path::new(""));
    let output_directory = project.current_dir().join(output_directory);
    let write_report = |format, out: &mut dyn Write| -> io::Result<()> {
        match format {
            ReportFormat::Md => report::write_history_markdown(&history, out),
            ReportFormat::Html => {
                let base = dunce::canonicalize(&output_directory)?;
                report::write_history_html(
                    &history,
                    |page| pathdiff::diff_paths(dunce::canonicalize(page).ok()?, &base),
                    out,
                )
            }
            _ => report::write_history_json(&history, out),
        }
    };
    args.destination
        .write_outputs(|out| report::render_history_terminal(&history, !verbosity.quiet, out), write_report)?;
    Ok(Exit::Success)
}

/// Loads the selected runs. An unreadable run is reported, and the others are still loaded.
fn load_history(results: &Path, args: &HistoryArgs) -> Result<History, HistoryError> {
    let listed_runs = saved_runs::load_newest_first(RunDirectory::list_runs(results)).into_iter();
    let readable_runs =
        listed_runs.filter_map(|(directory, meta)| Some((directory, meta.inspect_err(console::print_error).ok()?)));
    let mut runs: Vec<_> = readable_runs.filter(|(_, meta)| History::accepts_run(meta)).collect();
    if runs.is_empty() {
        return Err(HistoryError::NoRuns(results.to_owned()));
    }
    if let Some(branch) = &args.branch {
        runs.retain(|(_, meta)| saved_runs::get_branch(meta) == Some(branch));
        if runs.is_empty() {
            return Err(HistoryError::UnknownBranch(branch.clone()));
        }
    }
    runs.truncate(args.limit.map_or(usize::MAX, usize::from));
    runs.reverse();
    let history = History::load(&runs, args.filter.as_deref().unwrap_or_default());
    history.errors.iter().for_each(console::print_error);
    match &args.filter {
        _ if !history.is_empty() => Ok(history),
        Some(filter) => Err(HistoryError::NoMatch(filter.clone())),
        None => Err(HistoryError::NoScores),
    }
}
