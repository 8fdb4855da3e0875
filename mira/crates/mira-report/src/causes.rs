//! Failure descriptions for runs and cases, shared by all report formats.

use std::io;

use mira_protocol::secrets::mask;
use mira_protocol::text::{sanitize_line, truncate_text};
use mira_runner::rules::{CaseOutcome, Problem};
use mira_runner::rules::{Exit, Verdict};
use mira_runner::store::SavedRun;

const MAX_SUMMARY_LENGTH: usize = 200;
/// The note on a run whose `meta.mixed` is set.
pub(super) const MIXED_RUN_NOTE: &str =
    "This run was resumed with --allow-changes, so its transcripts come from more than one version of the code.";

/// Returns a short label for `exit`.
pub(super) fn get_exit_label(exit: Exit) -> &'static str {
    match exit {
        Exit::Success => "passed",
        Exit::Failed => "failed",
        Exit::Inconclusive => "inconclusive",
        Exit::NothingSelected => "nothing selected",
        Exit::Usage | Exit::Broken => "error",
        Exit::Interrupted => "interrupted",
    }
}

/// Returns the run's problems, except those that only count the failed cases of a cell without a gate.
pub(super) fn collect_run_level_problems(run: &SavedRun) -> Vec<Problem> {
    let ungated =
        run.outcome.cells.iter().filter(|cell| cell.min_pass_rate.is_none() && !cell.has_baseline && !cell.has_rules());
    let counts: std::collections::HashSet<_> = ungated
        .filter_map(|cell| Some((format!("{}@{}", cell.eval, cell.target), cell.get_failure_reason()?)))
        .collect();
    let mut problems = run.outcome.collect_problems();
    problems.retain(|problem| !counts.contains(&(problem.name.clone(), problem.message.clone())));
    problems
}

/// Returns the causes of a case's non-passing trials, failures first, with trial numbers if there are several trials.
pub(super) fn collect_case_causes(run: &SavedRun, case: &CaseOutcome) -> io::Result<Vec<String>> {
    let trials = run.outcome.get_trials(case);
    let mut rows: Vec<_> = trials.iter().filter(|row| row.verdict != Verdict::Pass).collect();
    rows.sort_by_key(|row| row.verdict != Verdict::Fail);
    if case.verdict == Verdict::Skip {
        return Ok(run.read_result(rows[0])?.causes());
    }
    let mut causes = Vec::new();
    for row in rows {
        let number = if trials.len() > 1 { format!("#{}: ", row.trial) } else { String::new() };
        causes.extend(run.read_result(row)?.causes().iter().map(|cause| format!("{number}{cause}")));
    }
    if causes.is_empty() && case.verdict != Verdict::Pass {
        causes.push("too few of its trials were scored".to_owned());
    }
    Ok(causes)
}

/// Truncates `cause` to about `max_length` characters. A short last line is kept, since it names the next step.
pub(super) fn truncate_cause(cause: &str, max_length: usize) -> String {
    let cause = mask(cause);
    match cause.trim_end().rsplit_once('\n') {
        Some((head, last_line)) if last_line.len() <= MAX_SUMMARY_LENGTH => {
            format!("{}\n{last_line}", truncate_text(head, max_length))
        }
        _ => truncate_text(cause.trim_end(), max_length),
    }
}

/// Returns the first cause, truncated and on one line.
pub(super) fn summarize_causes(causes: &[String]) -> String {
    let first = truncate_text(causes.first().map_or("", String::as_str), MAX_SUMMARY_LENGTH);
    sanitize_line(&first.split_whitespace().collect::<Vec<_>>().join(" ")).into_owned()
}
