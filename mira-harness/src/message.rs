//! Formats messages for tests that did not pass: enough detail to fix most failures, and a command that shows the rest.

use mira::protocol::EvalInfo;
use mira::rules::{Cell, Problem, Row};
use mira::{Counts, RunResult, Verdict, metadata_display};
use mira_protocol::text::{pluralize, quote_shell_word, sanitize_line, sanitize_text, truncate_text};

const MAX_TEXT_LENGTH: usize = 2_000;
/// Larger than `MAX_TEXT_LENGTH` because a reason may contain a snapshot diff.
const MAX_REASON_LENGTH: usize = 8_000;
const MAX_LINE_LENGTH: usize = 240;
/// Maximum number of trials shown in full for a case.
const MAX_DETAILED_TRIALS: usize = 3;
/// Maximum number of non-passing cases that a gate stores per category and lists in its message.
const MAX_LISTED_FAILURES: usize = 50;

pub struct FailureFormatter {
    /// The run id or path to pass to `cargo mira show`.
    pub run: String,
}

/// Formatted details of a trial or case that did not pass.
pub struct FailureDetails {
    key: String,
    trial: usize,
    verdict: Verdict,
    /// Whether the failure fails its gate regardless of the pass rate.
    binding: bool,
    snapshot_only: bool,
    /// The first cause, on one line.
    cause: String,
    details: String,
    command: String,
}

impl FailureFormatter {
    pub fn format_cannot_run(&self, eval: &EvalInfo, problem: &Problem) -> String {
        // The error message of an eval that failed to load already contains its source location.
        let location = if eval.error.is_some() { String::new() } else { format_location(eval) };
        sanitize_text(&format!("{} cannot run{location}: {}", problem.name, problem.message)).into_owned()
    }

    pub fn describe_trial(&self, result: &RunResult, row: &Row) -> FailureDetails {
        let (key, causes) = (result.case_key(), result.causes());
        let mut details = String::new();
        for turn in &result.input {
            details += &format_field("input:", turn, MAX_TEXT_LENGTH);
        }
        if let Some(expected) = &result.expected {
            details += &format_field("expected:", &metadata_display(expected), MAX_TEXT_LENGTH);
        }
        let response = &result.transcript.final_response;
        if !response.is_empty() || (result.transcript.succeeded() && !result.skipped) {
            details +=
                &format_field("response:", if response.is_empty() { "(empty)" } else { response }, MAX_TEXT_LENGTH);
        }
        let label = match row.verdict {
            Verdict::Na => "n/a:",
            Verdict::Skip => "skipped:",
            _ => "failed:",
        };
        details.extend(causes.iter().map(|cause| format_field(label, cause, MAX_REASON_LENGTH)));
        let first_line = causes.first().and_then(|cause| cause.lines().next()).unwrap_or_default();
        FailureDetails {
            trial: row.trial,
            verdict: row.verdict,
            binding: row.must_pass || row.binding_failure,
            snapshot_only: row.binding_failure
                && (result.transcript.succeeded() || result.allow_errors)
                && result.scores.iter().all(|score| score.binding || !score.failed()),
            cause: sanitize_line(&truncate_text(first_line, MAX_LINE_LENGTH)).into_owned(),
            details,
            command: format!(
                "{} show {} {}{}",
                mira_protocol::command_name::get_command_name(),
                self.run,
                if key.starts_with('-') { "-- " } else { "" },
                quote_shell_word(&key)
            ),
            key: sanitize_line(&key).into_owned(),
        }
    }
}

impl FailureDetails {
    /// Merges the details of a case's `trials`, those that match `verdict` first. Returns `None` if the case passed.
    pub fn from_case_trials(eval: &EvalInfo, verdict: Verdict, rows: &[Row], mut trials: Vec<Self>) -> Option<Self> {
        if verdict == Verdict::Pass || rows.len() == 1 {
            return trials.pop().filter(|_| verdict != Verdict::Pass);
        }
        trials.sort_by_key(|trial| (trial.verdict != verdict, !trial.binding, trial.trial));
        let counts: Counts = rows.iter().map(|row| row.verdict).collect();
        let mut details = format!("  {} of {} passed", counts.passed, pluralize(rows.len(), "trial"));
        details.extend((counts.na > 0).then(|| format!(" ({} n/a)", counts.na)));
        details.extend(eval.min_passing_trials.map(|required| format!("; {required} required")));
        details.push('\n');
        details.extend(
            trials.iter().take(MAX_DETAILED_TRIALS).map(|trial| format!("  trial #{}\n{}", trial.trial, trial.details)),
        );
        trials.into_iter().next().map(|first| Self { verdict, details, ..first })
    }

    pub fn is_failure(&self) -> bool {
        self.verdict == Verdict::Fail
    }

    pub fn is_snapshot_only(&self) -> bool {
        self.snapshot_only
    }

    /// Returns the reason shown when the test is ignored.
    pub fn format_ignore_reason(&self) -> String {
        if self.verdict == Verdict::Na { format!("n/a: {}", self.cause) } else { self.cause.clone() }
    }

    pub fn format_failure(&self, eval: &EvalInfo) -> String {
        format!("{} failed{}\n{}", self.key, format_location(eval), self.format_body())
    }

    pub fn format_inconclusive(&self, eval: &EvalInfo, reason: &str) -> String {
        format!("{} is inconclusive{}: {reason}\n{}", self.key, format_location(eval), self.format_body())
    }

    fn format_body(&self) -> String {
        format!("{}  {:<9} {}", self.details, "more:", self.command)
    }
}

/// The first non-passing cases of a gate, by category: binding, other failures, and the rest.
#[derive(Default)]
pub struct GateFailures([Vec<FailureDetails>; 3]);

impl GateFailures {
    pub fn extend(&mut self, failure: Option<FailureDetails>) {
        let Some(failure) = failure else { return };
        let category = &mut self.0[if failure.binding { 0 } else { 1 + usize::from(failure.verdict != Verdict::Fail) }];
        if category.len() < MAX_LISTED_FAILURES {
            category.push(failure);
        }
    }

    pub fn first(&self) -> Option<&FailureDetails> {
        self.0.iter().flatten().next()
    }

    pub fn format_gate_message(&self, eval: &EvalInfo, cell: &Cell, status: &str, reason: &str) -> String {
        let mut message = format!(
            "{}@{} {status}{}: {reason}\n",
            sanitize_line(&cell.eval),
            sanitize_line(&cell.target),
            format_location(eval)
        );
        let listed: Vec<_> = self.0.iter().flatten().take(MAX_LISTED_FAILURES).collect();
        message.extend(
            listed
                .iter()
                .map(|failure| format!("  [{}] {}: {}\n", failure.verdict.label(), failure.key, failure.cause)),
        );
        let unlisted = cell.cases.total() - cell.cases.passed - listed.len();
        message.extend((unlisted > 0).then(|| format!("  … and {unlisted} more\n")));
        message.extend(self.first().map(|first| format!("\n{}\n{}", first.key, first.format_body())));
        message
    }
}

/// Formats the eval's source location as ` at file:line`, which terminals and editors turn into a link.
fn format_location(eval: &EvalInfo) -> String {
    eval.origin.as_ref().map(|origin| format!(" at {}:{}", origin.file, origin.line)).unwrap_or_default()
}

fn format_field(label: &str, text: &str, limit: usize) -> String {
    format!("  {label:<9} {}\n", sanitize_text(truncate_text(text, limit).trim_end()).replace('\n', "\n            "))
}
