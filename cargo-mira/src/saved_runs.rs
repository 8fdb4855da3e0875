//! Resolves `RUN` arguments to saved runs, and formats saved runs as arguments.

use std::cmp::Reverse;
use std::path::{Path, PathBuf};

use mira::store::{Derivation, RunDirectory, RunMeta, StoreError, TEST_RUNS_DIRECTORY};
use mira_protocol::text::{find_similar_names, quote_shell_word};

use crate::error::{CommandError, Result};
use crate::project::Project;

pub const LATEST: &str = "latest";

#[derive(Debug, thiserror::Error)]
enum RunLookupError {
    #[error("{}", format_no_runs_message(.0))]
    NoRuns(PathBuf),
    #[error("cannot find the run `{run}`: {}", format_no_runs_message(results))]
    NoRunsForName { run: String, results: PathBuf },
    #[error("there is no earlier whole run in {} that can serve as a baseline; name a run by its id", .0.display())]
    NoEligibleRun(PathBuf),
    #[error(
        "the branch `{branch}` has no complete run of all its cases that passed its baseline gate and suits this \
         command; make one, or name a run by its id, such as {newest}"
    )]
    NoRunOfBranch { branch: String, newest: String },
    #[error("`{prefix}` begins several ids, such as {first} and {second}; type more of it")]
    AmbiguousPrefix { prefix: String, first: String, second: String },
    #[error("no run in {} has the id or the branch `{run}`; {hint}", results.display())]
    NotFound { run: String, results: PathBuf, hint: String },
}

impl CommandError for RunLookupError {}

/// Whether a search also includes the runs saved by `cargo test`.
#[derive(Clone, Copy, PartialEq)]
pub enum RunSearchScope {
    Results,
    ResultsAndTests,
}

/// The directory, relative to the project root, of the runs saved by pytest and `node --test`.
pub const SDK_TEST_RUNS_DIRECTORY: &str = ".mira/runs";

/// A run directory, and the result of reading its `meta.json`.
pub type ListedRun = (RunDirectory, std::result::Result<RunMeta, StoreError>);

/// Resolves `run` as, in order: a directory, a run id, `latest`, a branch (its newest run, preferably
/// without uncommitted changes), or a unique id prefix.
pub fn find_run(project: &Project, run: &str, scope: RunSearchScope) -> Result<RunDirectory> {
    find_eligible_run(project, run, scope, |_| true)
}

/// Like [`find_run`], but `latest` and branch names match only the runs for which `eligible` returns `true`.
pub fn find_eligible_run(
    project: &Project,
    run: &str,
    scope: RunSearchScope,
    eligible: impl Fn(&RunMeta) -> bool,
) -> Result<RunDirectory> {
    let directory = RunDirectory::new(run);
    if !run.is_empty() && directory.exists() {
        return Ok(directory);
    }
    let results = project.results_dir()?;
    let by_id = |runs: &[RunDirectory]| runs.iter().find(|directory| get_run_id(directory) == run).cloned();
    let mut runs = RunDirectory::list_runs(&results);
    if scope == RunSearchScope::ResultsAndTests && by_id(&runs).is_none() {
        runs.extend(RunDirectory::list_runs(&project.root()?.join(SDK_TEST_RUNS_DIRECTORY)));
        runs.extend(
            project
                .target_dir()
                .into_iter()
                .flat_map(|target| RunDirectory::list_runs(&target.join(TEST_RUNS_DIRECTORY))),
        );
    }
    if let Some(directory) = by_id(&runs) {
        return Ok(directory);
    }
    if runs.is_empty() {
        let error = match run {
            LATEST => RunLookupError::NoRuns(results),
            _ => RunLookupError::NoRunsForName { run: run.to_owned(), results },
        };
        return Err(error.into());
    }
    let runs = load_newest_first(runs);
    if run == LATEST {
        let latest = runs.into_iter().find(|(_, meta)| meta.as_ref().map_or(true, &eligible));
        return Ok(latest.ok_or(RunLookupError::NoEligibleRun(results))?.0);
    }
    let readable = || runs.iter().filter_map(|(directory, meta)| Some((directory, meta.as_ref().ok()?)));
    let of_branch = || readable().filter(|(_, meta)| get_branch(meta) == Some(run));
    let candidates = of_branch().filter(|(_, meta)| can_represent_branch(meta) && eligible(meta));
    if let Some((directory, _)) = candidates.min_by_key(|(_, meta)| meta.is_dirty()) {
        return Ok(directory.clone());
    }
    if let Some((newest, _)) = of_branch().next() {
        return Err(
            RunLookupError::NoRunOfBranch { branch: run.to_owned(), newest: get_run_id(newest).to_owned() }.into()
        );
    }
    let matches_prefix = |(directory, meta): &&ListedRun| {
        !run.is_empty()
            && (get_run_id(directory).starts_with(run) || meta.as_ref().is_ok_and(|meta| meta.run_id == run))
    };
    match &runs.iter().filter(matches_prefix).collect::<Vec<_>>()[..] {
        [(only, _)] => Ok(only.clone()),
        [(first, _), (second, _), ..] => {
            let [first, second] = [first, second].map(|directory| get_run_id(directory).to_owned());
            Err(RunLookupError::AmbiguousPrefix { prefix: run.to_owned(), first, second }.into())
        }
        [] => {
            let names = runs
                .iter()
                .map(|(directory, _)| get_run_id(directory))
                .chain(readable().filter_map(|(_, meta)| get_branch(meta)));
            let suggestion = find_similar_names(run, names.chain([LATEST]))
                .first()
                .map(|suggestion| format!("did you mean `{suggestion}`?"));
            let hint = suggestion.unwrap_or_else(|| "`cargo mira runs` lists them".to_owned());
            Err(RunLookupError::NotFound { run: run.to_owned(), results, hint }.into())
        }
    }
}

/// Reads each `meta.json` and sorts newest first. Unreadable runs are ordered by id, so `latest` does not skip them.
pub fn load_newest_first(runs: Vec<RunDirectory>) -> Vec<ListedRun> {
    let mut runs: Vec<_> = runs
        .into_iter()
        .map(|directory| (directory.read_meta(), directory))
        .map(|(meta, directory)| (directory, meta))
        .collect();
    runs.sort_by_cached_key(|(directory, meta)| {
        let started =
            meta.as_ref().map_or_else(|_| parse_start_time_ms(get_run_id(directory)).unwrap_or(0), RunMeta::started_ms);
        Reverse((started, get_run_id(directory).to_owned()))
    });
    runs
}

/// Returns the last Unix millisecond of the second encoded in `id`, such as `20270104T192931Z-1d75`.
fn parse_start_time_ms(id: &str) -> Option<u64> {
    let [year, month, day, hour, minute, second] = [0..4, 4..6, 6..8, 9..11, 11..13, 13..15].map(|part| id.get(part));
    let time = humantime::parse_rfc3339(&format!("{}-{}-{}T{}:{}:{}Z", year?, month?, day?, hour?, minute?, second?));
    Some(time.ok()?.duration_since(std::time::UNIX_EPOCH).ok()?.as_secs() * 1_000 + 999)
}

/// Returns whether a branch name can resolve to this run: it must be complete, unfiltered, unlabeled, from one
/// version of the code, and not have failed its baseline gate.
fn can_represent_branch(meta: &RunMeta) -> bool {
    let covers_selection = match meta.derived {
        None => true,
        Some(Derivation::Failed(_)) => false,
        Some(_) => meta.selection_known,
    };
    let is_unfiltered = meta.partition.is_none() && meta.label.is_none() && !meta.selection.has_filters();
    // For example, every case is skipped on a machine with no API keys.
    let has_no_scores = meta.summary.as_ref().is_some_and(|summary| summary.scored == 0);
    let is_accepted = !meta.mixed && !meta.has_failed_baseline();
    covers_selection && is_unfiltered && is_accepted && !has_no_scores && meta.is_complete() && meta.problems.is_empty()
}

pub fn get_branch(meta: &RunMeta) -> Option<&str> {
    meta.environment.as_ref()?.git.as_ref()?.branch.as_deref()
}

pub fn get_run_id(directory: &RunDirectory) -> &str {
    directory.path().file_name().and_then(|name| name.to_str()).unwrap_or_default()
}

pub fn format_no_runs_message(results: &Path) -> String {
    format!("there is no saved run in {}; make one with `cargo mira`", results.display())
}

/// Returns the shell argument for this run: its id if that resolves from the current directory, or else its path.
pub fn format_run_argument(project: &Project, directory: &RunDirectory) -> String {
    let in_results = || project.results_dir().is_ok_and(|results| directory.path().parent() == Some(&results));
    if project.manifest_flag.is_none() && in_results() {
        quote_shell_word(get_run_id(directory))
    } else {
        quote_shell_word(&format_path(project, directory.path()))
    }
}

/// Formats `path` relative to the current directory if it is inside it, and unchanged otherwise.
pub fn format_path(project: &Project, path: &Path) -> String {
    path.strip_prefix(project.current_dir()).unwrap_or(path).display().to_string()
}
