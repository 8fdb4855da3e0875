//! The terminal report: the cases, the matrix, the summary line and the problems.

mod comparison;
mod history;
mod statistics;

use std::collections::BTreeMap;
use std::io::{self, Write};

use anstyle::{AnsiColor, Style};

pub use self::comparison::{render_comparison_terminal, render_experiment_terminal};
pub use self::history::render_history_terminal;
use super::causes::truncate_cause;
use super::shared_causes::{MAX_LISTED_KEYS, generalize_commands, group_by_cause};
use super::table::format_table;
use crate::sections::{Section, build_run_sections};
use mira_protocol::text::{pluralize, sanitize_line, sanitize_text, truncate_text};
use mira_protocol::{RunResult, Score};
use mira_runner::rules::{Counts, Exit, Verdict};
use mira_runner::rules::{Outcome, Problem, Row};
use mira_runner::stats::formatting::format_dollars;
use mira_runner::store::SavedRun;

/// Maximum number of trials shown in detail. If a run has more, only failed and N/A trials are shown.
const MAX_DETAILED_ENTRIES: usize = 50;
const MAX_REASON_LENGTH: usize = 1_200;

const DIM: Style = Style::new().dimmed();
const BOLD: Style = Style::new().bold();

/// Writes the report of `run` with ANSI colour codes, which the caller strips if colour is disabled.
pub fn render_terminal(run: &SavedRun, with_cases: bool, out: &mut dyn Write) -> io::Result<()> {
    let outcome = &run.outcome;
    if with_cases && !outcome.rows.is_empty() {
        write_cases(run, out)?;
    }
    if !outcome.cells.is_empty() {
        write_matrix(outcome, out)?;
    }
    statistics::write_statistics(outcome, with_cases, out)?;
    write_sections(&build_run_sections(outcome), out)?;
    if let Some(baseline) = &outcome.baseline {
        statistics::write_baseline(baseline, out)?;
    }
    writeln!(out, "\n{BOLD}{}{BOLD:#}", outcome.summary)?;
    write_cost(outcome, out)?;
    write_skipped_targets(run, out)?;
    if run.meta.mixed {
        writeln!(out, "{}", super::causes::MIXED_RUN_NOTE)?;
    }
    write_problems(&outcome.collect_problems(), out)
}

fn write_problems(problems: &[Problem], out: &mut dyn Write) -> io::Result<()> {
    for problem in problems {
        let (label, verdict) = match problem.exit {
            Exit::Failed => ("failed", Verdict::Fail),
            Exit::Inconclusive => ("inconclusive", Verdict::Na),
            Exit::Interrupted => ("stopped", Verdict::Na),
            _ => ("error", Verdict::Fail),
        };
        let style = get_verdict_style(verdict);
        writeln!(
            out,
            "{style}{label}:{style:#} {}: {}",
            sanitize_line(&problem.name),
            indent_text(&problem.message, 2)
        )?;
    }
    Ok(())
}

fn write_cases(run: &SavedRun, out: &mut dyn Write) -> io::Result<()> {
    let mut rows: Vec<&Row> = run.outcome.rows.iter().collect();
    if rows.len() > MAX_DETAILED_ENTRIES {
        rows.retain(|row| matches!(row.verdict, Verdict::Fail | Verdict::Na));
        rows.sort_by_key(|row| row.verdict != Verdict::Fail);
    }
    if !rows.is_empty() {
        write_heading(out, "cases")?;
    }
    let groups = group_by_cause(run, &rows, std::slice::from_ref)?;
    for group in groups.iter().take(MAX_DETAILED_ENTRIES) {
        match group[..] {
            [row] => write_trial(&run.read_result(row)?, out)?,
            _ => write_shared_cause(run, group, out)?,
        }
    }
    let omitted_count: usize = groups.iter().skip(MAX_DETAILED_ENTRIES).map(Vec::len).sum();
    if omitted_count > 0 {
        writeln!(out, "  … and {omitted_count} more that did not pass")?;
    }
    Ok(())
}

/// Writes the count and the first keys of `rows`, and then their common cause.
fn write_shared_cause(run: &SavedRun, rows: &[&Row], out: &mut dyn Write) -> io::Result<()> {
    let (style, label) = (get_verdict_style(rows[0].verdict), rows[0].verdict.label());
    for row in &rows[..MAX_LISTED_KEYS] {
        writeln!(out, "  {style}[{label}]{style:#} {}", sanitize_line(&row.key()))?;
    }
    writeln!(
        out,
        "         … and {} more; these {} trials have the same cause:",
        rows.len() - MAX_LISTED_KEYS,
        rows.len()
    )?;
    for cause in run.read_result(rows[0])?.causes() {
        writeln!(out, "         {style}!{style:#} {}", indent_text(&generalize_commands(&cause, rows[0]), 11))?;
    }
    Ok(())
}

fn write_trial(result: &RunResult, out: &mut dyn Write) -> io::Result<()> {
    let (verdict, transcript) = (result.verdict(), &result.transcript);
    let style = get_verdict_style(verdict);
    write!(out, "  {style}[{}]{style:#} {}", verdict.label(), sanitize_line(&result.key()))?;
    match verdict {
        Verdict::Skip => return writeln!(out),
        Verdict::Na if result.is_known_failure() => writeln!(out, " (known failure)")?,
        Verdict::Na => writeln!(out)?,
        Verdict::Fail if result.is_unexpected_pass() => writeln!(out, " ({})", result.causes().concat())?,
        Verdict::Pass | Verdict::Fail => writeln!(out, " ({:.0}%)", result.aggregate * 100.0)?,
    }
    let parts = [
        (transcript.usage.total_tokens() > 0)
            .then(|| format!("{} tok", format_thousands(transcript.usage.total_tokens()))),
        (transcript.usage.cost_usd > 0.0).then(|| format_dollars(transcript.usage.cost_usd)),
        transcript.cost_unknown.then(|| "cost unknown".to_owned()),
        (transcript.timing.duration_ms > 0).then(|| format!("{}ms", format_thousands(transcript.timing.duration_ms))),
        (transcript.tool_calls_count > 0).then(|| pluralize(transcript.tool_calls_count, "tool call")),
        (result.retries > 0).then(|| format!("{} attempts", result.retries + 1)),
        transcript.replayed.then(|| "replayed".to_owned()),
        result.carried_over.is_some().then(|| "carried over".to_owned()),
    ];
    let parts: Vec<_> = parts.into_iter().flatten().collect();
    if !parts.is_empty() {
        writeln!(out, "         {DIM}· {}{DIM:#}", parts.join(" · "))?;
    }
    if let Some(error) = &transcript.error {
        writeln!(out, "         {style}!{style:#} {}", indent_text(error, 11))?;
    }
    result.scores.iter().try_for_each(|score| write_score(score, out))
}

fn write_score(score: &Score, out: &mut dyn Write) -> io::Result<()> {
    let (mark, style) = match (score.na, score.pass) {
        (true, _) => ("–", DIM),
        (false, true) => ("✓", get_verdict_style(Verdict::Pass)),
        (false, false) => ("✗", get_verdict_style(Verdict::Fail)),
    };
    writeln!(
        out,
        "         {style}{mark}{style:#} {} — {}",
        sanitize_line(&truncate_text(&score.scorer, 120)),
        indent_text(&score.reason, 11)
    )
}

fn write_matrix(outcome: &Outcome, out: &mut dyn Write) -> io::Result<()> {
    let mut targets: Vec<&str> = Vec::new();
    for cell in &outcome.cells {
        if !targets.contains(&cell.target.as_str()) {
            targets.push(&cell.target);
        }
    }
    let mut lines = vec![["eval"].iter().chain(&targets).map(|name| sanitize_line(name).into_owned()).collect()];
    for cells in outcome.cells.chunk_by(|a, b| a.eval == b.eval) {
        let entry = |target: &&str| {
            cells.iter().find(|cell| cell.target == *target).map_or(String::new(), |cell| format_rate(&cell.trials))
        };
        lines.push([sanitize_line(&cells[0].eval).into_owned()].into_iter().chain(targets.iter().map(entry)).collect());
    }
    write_heading(out, "matrix (passed/scored)")?;
    write_table(out, lines)
}

/// Formats `passed/scored`, followed by the N/A and skipped counts that the rate excludes.
fn format_rate(counts: &Counts) -> String {
    let rate = if counts.scored() == 0 { "—".to_owned() } else { format!("{}/{}", counts.passed, counts.scored()) };
    let excluded = [(counts.na, "n/a"), (counts.skipped, "skipped")].into_iter().filter(|(number, _)| *number > 0);
    let excluded: Vec<_> = excluded.map(|(number, label)| format!("{number} {label}")).collect();
    if excluded.is_empty() { rate } else { format!("{rate} ({})", excluded.join(", ")) }
}

fn write_cost(outcome: &Outcome, out: &mut dyn Write) -> io::Result<()> {
    let summary = &outcome.summary;
    let parts = [
        Some(format!("{} spent", format_dollars(summary.spend_usd))),
        (summary.judge_cost_usd > 0.0).then(|| format!("{} on judges", format_dollars(summary.judge_cost_usd))),
        (summary.cost_unknown > 0).then(|| format!("{} of unknown cost", pluralize(summary.cost_unknown, "trial"))),
        (summary.total_tokens > 0).then(|| format!("{} tokens", format_thousands(summary.total_tokens))),
        (summary.replayed > 0).then(|| format!("{} replayed", summary.replayed)),
        (summary.carried_over > 0).then(|| format!("{} carried over", summary.carried_over)),
    ];
    writeln!(out, "{DIM}{}{DIM:#}", parts.into_iter().flatten().collect::<Vec<_>>().join(" · "))
}

/// Writes a line for each skipped target, with its skip reason.
fn write_skipped_targets(run: &SavedRun, out: &mut dyn Write) -> io::Result<()> {
    let outcome = &run.outcome;
    let mut skipped: BTreeMap<(&str, String), usize> = BTreeMap::new();
    for cell in outcome.cells.iter().filter(|cell| cell.trials.skipped > 0) {
        let targets = outcome.evals.iter().filter(|eval| eval.name == cell.eval).flat_map(|eval| &eval.targets);
        let reason = targets.filter(|target| target.label == cell.target).find_map(|target| target.skip_reason.clone());
        // A trial on an available target has its own reason, such as a tool call that has no recording.
        let read_trial_reason = || {
            let mut rows = outcome.rows.iter().filter(|row| row.verdict == Verdict::Skip);
            let row = rows.find(|row| *row.eval == *cell.eval && *row.target == *cell.target)?;
            run.read_result(row).ok()?.skip_reason
        };
        let reason = reason.or_else(read_trial_reason).unwrap_or_else(|| "the target is unavailable".to_owned());
        *skipped.entry((&cell.target, reason)).or_default() += cell.trials.skipped;
    }
    for ((target, reason), trials) in skipped {
        writeln!(
            out,
            "skipped {} on {}: {}",
            pluralize(trials, "trial"),
            sanitize_line(target),
            sanitize_line(&reason)
        )?;
    }
    Ok(())
}

pub(crate) fn write_sections(sections: &[Section], out: &mut dyn Write) -> io::Result<()> {
    for Section { title, note, header, rows } in sections {
        write_heading(out, &title.to_lowercase())?;
        note.iter().try_for_each(|note| writeln!(out, "  {}", sanitize_line(note)))?;
        let header = (!header.is_empty()).then(|| header.iter().map(|name| (*name).to_owned()).collect());
        let rows = rows.iter().map(|row| row.iter().map(|cell| sanitize_line(cell).into_owned()).collect());
        write_table(out, header.into_iter().chain(rows).collect())?;
    }
    Ok(())
}

fn write_heading(out: &mut dyn Write, title: &str) -> io::Result<()> {
    writeln!(out, "\n{BOLD}── {title} ──{BOLD:#}")
}

fn write_table(out: &mut dyn Write, lines: Vec<Vec<String>>) -> io::Result<()> {
    format_table(lines, 3).iter().try_for_each(|line| writeln!(out, "  {line}"))
}

pub(super) fn get_verdict_style(verdict: Verdict) -> Style {
    match verdict {
        Verdict::Pass => AnsiColor::Green.on_default().bold(),
        Verdict::Fail => AnsiColor::Red.on_default().bold(),
        Verdict::Na => AnsiColor::Yellow.on_default().bold(),
        Verdict::Skip => DIM,
    }
}

fn indent_text(text: &str, columns: usize) -> String {
    sanitize_text(&truncate_cause(text, MAX_REASON_LENGTH)).replace('\n', &format!("\n{:columns$}", ""))
}

fn format_thousands(number: u64) -> String {
    if number < 1_000 {
        number.to_string()
    } else {
        format!("{},{:03}", format_thousands(number / 1_000), number % 1_000)
    }
}
