//! `cargo mira runs`: lists the saved runs, newest first.

use mira::Exit;
use mira::protocol::Mode;
use mira::report::format_table;
use mira::store::{Derivation, RunDirectory, RunMeta, SavedRun};
use mira_protocol::text::truncate_text;
use mira_runner::stats::format_dollars;

use crate::error::Result;
use crate::project::Project;
use crate::{console, output, saved_runs};

const HEADINGS: [&str; 9] = ["run", "passed", "failed", "n/a", "skipped", "spent", "checkout", "study", "notes"];
const MAX_CELL_LENGTH: usize = 200;

/// Prints the table of runs. An unreadable run is reported as an error, and the others are still listed.
pub fn run() -> Result<Exit> {
    let project = Project::find(None)?;
    let results = project.results_dir()?;
    let mut lines = vec![HEADINGS.map(str::to_owned)];
    for (directory, meta) in saved_runs::load_newest_first(RunDirectory::list_runs(&results)) {
        match meta.map_err(Into::into).and_then(|meta| format_row(directory, meta)) {
            Ok(line) => lines.push(line.map(|entry| truncate_text(&entry, MAX_CELL_LENGTH))),
            Err(error) => console::print_error(&error),
        }
    }
    if lines.len() == 1 {
        console::print_note(saved_runs::format_no_runs_message(&results));
        return Ok(Exit::Success);
    }
    output::write_to_stream(anstream::stdout(), |out| {
        format_table(lines, 2).iter().try_for_each(|line| writeln!(out, "{line}"))
    })?;
    Ok(Exit::Success)
}

fn format_row(directory: RunDirectory, meta: RunMeta) -> Result<[String; HEADINGS.len()]> {
    let (id, notes) = (saved_runs::get_run_id(&directory).to_owned(), format_notes(&directory, &meta));
    let git = meta.environment.as_ref().and_then(|environment| environment.git.as_ref());
    let checkout = git.map(|git| {
        let (branch, dirty) = (git.branch.as_deref().unwrap_or_default(), if git.dirty { "+" } else { "" });
        let at = if git.commit.is_empty() { "" } else { "@" };
        format!("{branch}{at}{:.7}{dirty}", git.commit)
    });
    let study = meta.study.clone();
    let summary = match meta.summary.clone() {
        Some(summary) => summary,
        None => SavedRun::read(directory, meta, None)?.outcome.summary,
    };
    Ok([
        id,
        format!("{}/{}", summary.passed, summary.scored),
        summary.failed.to_string(),
        summary.na.to_string(),
        summary.skipped.to_string(),
        format_dollars(summary.spend_usd),
        checkout.unwrap_or_default(),
        study,
        notes,
    ])
}

fn format_notes(directory: &RunDirectory, meta: &RunMeta) -> String {
    let state = (!meta.is_complete()).then(|| if directory.is_live() { "running" } else { "incomplete" });
    let derived = meta.derived.as_ref().map(|derived| match derived {
        Derivation::Scored(run) => format!("{run} scored again"),
        Derivation::Artifacts(directory) => format!("scored from {directory}"),
        Derivation::Merged(runs) => format!("merged from {}", runs.len()),
        Derivation::Failed(run) => format!("--failed {run}"),
    });
    let notes = [
        state.map(str::to_owned),
        (meta.mode == Mode::Replay).then(|| "replayed".to_owned()),
        meta.label.clone(),
        meta.partition.as_ref().map(|partition_info| format!("partition {}", partition_info.partition)),
        meta.selection.has_filters().then(|| "narrowed".to_owned()),
        derived,
    ];
    notes.into_iter().flatten().collect::<Vec<_>>().join(", ")
}
