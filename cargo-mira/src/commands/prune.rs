//! `cargo mira prune`: deletes older saved runs, except those that serve as baselines.

use std::collections::{BTreeSet, HashMap};
use std::fs;
use std::io::{self, IsTerminal};
use std::path::PathBuf;

use mira::Exit;
use mira::protocol::Mode;
use mira::report::format_table;
use mira::store::{RunDirectory, RunMeta};
use mira_protocol::text::pluralize;
use mira_runner::stats::format_dollars;

use crate::baseline::is_eligible_baseline;
use crate::error::{CommandError, Result};
use crate::project::Project;
use crate::saved_runs::{self, ListedRun, RunSearchScope};
use crate::{console, output};

#[derive(Debug, clap::Args)]
pub struct PruneArgs {
    /// Number of newest runs to keep, in addition to each branch's baseline
    #[arg(long, value_name = "N")]
    keep: usize,
    /// List the runs without deleting them
    #[arg(long)]
    dry_run: bool,
    /// Do not ask for confirmation on a terminal
    #[arg(short, long)]
    yes: bool,
}

#[derive(Debug, thiserror::Error)]
#[error("cannot delete {}: {cause}; check the directory's permissions", path.display())]
struct DeleteError {
    path: PathBuf,
    cause: io::Error,
}

impl CommandError for DeleteError {
    fn exit_code(&self) -> Exit {
        Exit::Broken
    }
}

pub fn run(args: PruneArgs) -> Result<Exit> {
    let project = Project::find(None)?;
    let runs = saved_runs::load_newest_first(RunDirectory::list_runs(&project.results_dir()?));
    let (newest_runs, older_runs) = runs.split_at(args.keep.min(runs.len()));
    let protected = find_protected_runs(&project, &runs, newest_runs);
    let get_reason = |directory| protected.get(saved_runs::get_run_id(directory));
    let format_row = |(directory, meta): &ListedRun| {
        let meta = meta.as_ref().ok();
        let spend =
            meta.and_then(|meta| meta.summary.as_ref()).map(|summary| format_dollars(summary.spend_usd) + " spent");
        let reason = protected.get(saved_runs::get_run_id(directory));
        let branch = meta.and_then(saved_runs::get_branch).unwrap_or_default();
        let action = if reason.is_some() { "keep" } else { "delete" };
        let cells = [action, saved_runs::get_run_id(directory), branch].map(str::to_owned);
        cells.into_iter().chain([spend.unwrap_or_default(), reason.cloned().unwrap_or_default()])
    };
    output::write_to_stream(anstream::stdout(), |out| {
        format_table(older_runs.iter().map(format_row), 2).iter().try_for_each(|line| writeln!(out, "{line}"))
    })?;

    let directories = older_runs.iter().map(|(directory, _)| directory);
    let deletable: Vec<_> = directories.filter(|directory| get_reason(directory).is_none()).collect();
    let deletable_count = pluralize(deletable.len(), "run");
    if args.dry_run {
        console::print_note(format!("would delete {deletable_count}"));
    } else if deletable.is_empty() || args.yes || confirm_deletion(&deletable_count) {
        deletable.iter().try_for_each(|directory| delete_run(directory))?;
        console::print_note(format!("deleted {deletable_count}, kept {}", runs.len() - deletable.len()));
    } else {
        console::print_note("deleted nothing");
    }
    Ok(Exit::Success)
}

/// Returns the reason why each protected run must be kept, by run id.
fn find_protected_runs(project: &Project, runs: &[ListedRun], newest_runs: &[ListedRun]) -> HashMap<String, String> {
    let mut reasons = HashMap::new();
    for (directory, meta) in runs {
        let reason =
            meta.is_err().then_some("meta.json is unreadable").or(directory.is_live().then_some("in progress"));
        reasons.extend(reason.map(|reason| (saved_runs::get_run_id(directory).to_owned(), reason.to_owned())));
    }
    let metas = || runs.iter().filter_map(|(_, meta)| meta.as_ref().ok());
    for branch in metas().filter_map(saved_runs::get_branch).collect::<BTreeSet<_>>() {
        // A live run and a replay can have different baselines.
        for mode in [Mode::Live, Mode::Replay] {
            let is_eligible = |meta: &RunMeta| is_eligible_baseline(meta, mode);
            if let Ok(baseline) = saved_runs::find_eligible_run(project, branch, RunSearchScope::Results, is_eligible) {
                reasons
                    .insert(saved_runs::get_run_id(&baseline).to_owned(), format!("baseline of the branch {branch}"));
            }
        }
    }
    // `--resume` loads the baseline of a run again.
    let resumable_runs =
        newest_runs.iter().filter_map(|(_, meta)| meta.as_ref().ok()).filter(|meta| !meta.is_complete());
    for meta in resumable_runs {
        if let Some(baseline_id) = &meta.gates.baseline {
            reasons
                .entry(baseline_id.clone())
                .or_insert_with(|| format!("baseline of the incomplete run {}", meta.run_id));
        }
    }
    reasons
}

/// Asks the user, if stdin is a terminal.
fn confirm_deletion(run_count: &str) -> bool {
    if !io::stdin().is_terminal() {
        return true;
    }
    console::print_note(format!("delete {run_count} and all transcripts in them? [y/N]"));
    io::stdin().lines().next().and_then(Result::ok).is_some_and(|answer| matches!(answer.trim(), "y" | "Y" | "yes"))
}

/// Holds the run's lock, so that the run cannot be resumed while it is being deleted.
fn delete_run(directory: &RunDirectory) -> Result<()> {
    let locked = directory.clone().acquire_lock()?;
    Ok(fs::remove_dir_all(locked.path()).map_err(|cause| DeleteError { path: locked.path().to_owned(), cause })?)
}
