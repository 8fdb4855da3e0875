//! Hints printed after a run: its location and suggested follow-up commands.

use mira::store::{Derivation, SavedRun};
use mira::{Exit, Verdict};
use mira_protocol::command_name::{CARGO_COMMAND, get_command_name};
use mira_protocol::recording_status::RecordingOutcome;
use mira_protocol::text::{pluralize, quote_shell_word};
use mira_proxy::recording_files::RECORDINGS_DIRECTORY;

use crate::project::Project;
use crate::saved_runs;

/// Formats the location of `run` and the suggested next command.
pub fn format_next_steps(project: &Project, run: &SavedRun) -> String {
    let summary = &run.outcome.summary;
    let mut lines = format!("\n{}", format_run_location(project, run));
    if run.meta.mode.is_recording() {
        lines += &format_recording_summary(run);
    }
    // There is no transcript to inspect, and the report already says what to fix.
    if summary.scored + summary.na == 0 {
        return lines;
    }
    let name = saved_runs::format_run_argument(project, &run.directory);
    let has_objections = run.outcome.baseline.as_ref().is_some_and(|result| !result.objections.is_empty());
    let baseline = run.meta.gates.baseline.as_deref().filter(|_| has_objections);
    let next = match (baseline, run.outcome.rows.iter().find(|row| row.verdict == Verdict::Fail).map(|row| row.key())) {
        (Some(baseline), _) => format!("compare {} {name}", quote_shell_word(baseline)),
        (_, Some(key)) if key.starts_with('-') => format!("show -- {name} {}", quote_shell_word(&key)),
        (_, Some(key)) => format!("show {name} {}", quote_shell_word(&key)),
        (None, None) => format!("view {name}"),
    };
    format!("{lines}\nnext: cargo mira {next}")
}

/// Formats how many recordings `run` wrote, and why it wrote no others.
fn format_recording_summary(run: &SavedRun) -> String {
    let count_trials = |outcome| run.outcome.rows.iter().filter(|row| row.recording == Some(outcome)).count();
    let (project, test_runner) =
        if get_command_name() == CARGO_COMMAND { ("package", "`cargo test`") } else { ("project", "your test runner") };
    let descriptions = [
        (
            RecordingOutcome::Saved,
            format!("recorded in the {project}'s {RECORDINGS_DIRECTORY}/; commit them, and {test_runner} replays them"),
        ),
        (RecordingOutcome::Unchanged, "replayed completely, so no file changed".to_owned()),
        (RecordingOutcome::NotSaved, "not recorded, because of an outage or an error".to_owned()),
        (
            RecordingOutcome::Bypassed,
            "made no model call through Mira, so the subject bypassed the endpoint; give `cx.endpoint()` to its client"
                .to_owned(),
        ),
    ];
    let lines = descriptions.into_iter().map(|(outcome, description)| (count_trials(outcome), description));
    lines
        .filter(|(count, _)| *count > 0)
        .map(|(count, text)| format!("\n{}: {text}", pluralize(count, "trial")))
        .collect()
}

/// Formats the location of `run`, and the command to resume it if it is incomplete.
pub fn format_run_location(project: &Project, run: &SavedRun) -> String {
    let resume = format_resume_command(project, run, &saved_runs::format_run_argument(project, &run.directory));
    let resume = resume.map(|command| format!("\nto resume: cargo mira {command}"));
    let partition_info = run.meta.partition.as_ref().map(|partition_info| {
        format!(
            " as partition {}; `cargo mira merge RUN…` joins them all and applies the gates",
            partition_info.partition
        )
    });
    let display_path = saved_runs::format_path(project, run.directory.path());
    format!("saved to {display_path}{}{}", partition_info.unwrap_or_default(), resume.unwrap_or_default())
}

/// Formats the command to resume `run`, if it is resumable. Includes `--max-cost` if the cap is used up.
fn format_resume_command(project: &Project, run: &SavedRun, name: &str) -> Option<String> {
    let SavedRun { meta, outcome, .. } = run;
    let is_resumable = match meta.is_complete() {
        true => outcome.rows.iter().any(|row| row.outage) || outcome.exit_status() == Exit::Interrupted,
        false => matches!(meta.derived, None | Some(Derivation::Failed(_))),
    };
    let manifest = project
        .manifest_flag
        .as_ref()
        .map(|path| format!(" --manifest-path {}", quote_shell_word(&path.to_string_lossy())));
    let budget = meta
        .limits
        .max_cost
        .filter(|usd| outcome.summary.spend_usd + mira_protocol::limits::COST_TOLERANCE_USD >= *usd)
        .map(|usd| format!(" --max-cost {usd}"));
    is_resumable.then(|| format!("run --resume {name}{}{}", manifest.unwrap_or_default(), budget.unwrap_or_default()))
}
