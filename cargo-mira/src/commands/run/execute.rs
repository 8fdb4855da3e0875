//! `--execute-only`: has the driver run the subjects, and prints the totals.

use std::path::Path;

use mira::Exit;
use mira::store::{ArtifactDirectory, RunMeta};
use mira_protocol::text::{pluralize, quote_shell_word};
use mira_runner::driver::ExecutionSummary;

use super::RunArgs;
use crate::error::Result;
use crate::run_context::RunContext;
use crate::run_spec::PlannedRun;
use crate::{console, output};

/// Runs the subjects and saves artifacts in `directory`.
pub fn execute_subjects(args: &RunArgs, directory: &Path, context: &RunContext) -> Result<Exit> {
    let spec = args.build_spec(context, &RunMeta::default(), None)?;
    let PlannedRun { session, driver, meta, .. } = spec.plan_run(&spec.build_launches()?)?;
    let (run, marker) = driver.prepare_execution(meta, ArtifactDirectory::new(directory))?;
    let kept_count = run.plan().trial_count() - run.count_pending_trials();
    let summary = ExecutionSummary::from_run(session.run_trials(run), &marker)?;

    output::write_to_stream(anstream::stdout(), |out| {
        let ExecutionSummary { error_count, outage_count, skipped_count, spend_usd, .. } = summary;
        let executed = pluralize(summary.executed_count, "trial");
        let kept = if kept_count == 0 { String::new() } else { format!(" · {kept_count} kept from before") };
        writeln!(
            out,
            "{executed} executed ({error_count} ended in an error, {outage_count} in an outage), {skipped_count} skipped"
        )?;
        writeln!(out, "${spend_usd:.4} spent{kept}")
    })?;
    summary.problems.iter().for_each(console::print_error);
    console::print_note(match summary.is_complete {
        true => format!("\nnext: cargo mira score --artifacts {}", quote_shell_word(&directory.to_string_lossy())),
        false => "\nto resume, repeat the command; it keeps the finished trials".to_owned(),
    });
    Ok(summary.problems.iter().map(|problem| problem.exit).max().unwrap_or_default())
}
