//! The terminal report of a history: each series with its changes and recent runs, or the flaky cases.

use std::io::{self, Write};

use mira_protocol::text::{pluralize, quote_shell_word, sanitize_line};
use mira_runner::rules::Verdict;
use mira_runner::stats::Finding;

use super::{DIM, get_verdict_style, write_heading, write_table};
use crate::history::{FlakyCase, History, Point, Series, format_sparkline};

/// Number of recent runs listed per series, in addition to the runs next to a change.
const RECENT_RUN_COUNT: usize = 10;
const MAX_SPARKLINE_LENGTH: usize = 72;

/// Writes `history` with ANSI colour codes. Without `with_runs`, the table of each series' runs is omitted.
pub fn render_history_terminal(history: &History, with_runs: bool, out: &mut dyn Write) -> io::Result<()> {
    if history.series.is_empty() {
        return write_flaky_cases(history, out);
    }
    history.series.iter().try_for_each(|series| write_series(history, series, with_runs, out))?;
    if history.flaky.is_empty() {
        return Ok(());
    }
    writeln!(
        out,
        "\n{}; `{command} history --flaky` lists them",
        pluralize(history.flaky.len(), "flaky case"),
        command = mira_protocol::command_name::get_command_name()
    )
}

fn write_series(history: &History, series: &Series, with_runs: bool, out: &mut dyn Write) -> io::Result<()> {
    let Series { points, changes, .. } = series;
    write_heading(out, &format!("{}, {}", sanitize_line(&series.format_name()), pluralize(points.len(), "run")))?;
    writeln!(out, "  {}", format_sparkline(points, MAX_SPARKLINE_LENGTH))?;
    for change in changes {
        let style = get_verdict_style(if change.finding == Finding::Worse { Verdict::Fail } else { Verdict::Pass });
        writeln!(out, "  {style}{}{style:#}", sanitize_line(&series.format_change(change, &history.runs)))?;
        let [before, after] = [&change.previous_run_id, &change.run_id].map(|run_id| quote_shell_word(run_id));
        writeln!(out, "    {DIM}{} compare {before} {after}{DIM:#}", mira_protocol::command_name::get_command_name())?;
    }
    if changes.is_empty() {
        writeln!(out, "  no significant change")?;
    }
    if !with_runs {
        return Ok(());
    }
    let find_change = |index: usize| changes.iter().find(|change| change.point == index);
    let is_listed = |index: &usize| {
        index + RECENT_RUN_COUNT >= points.len() || find_change(*index).or(find_change(index + 1)).is_some()
    };
    let format_row = |index: usize| {
        let (point, run) = (&points[index], &history.runs[points[index].run]);
        let note = find_change(index).map(|change| change.finding.label());
        let note = note.or(point.scorers_changed.then_some("scorers changed")).unwrap_or_default();
        [run.run_id.clone(), run.format_checkout()]
            .into_iter()
            .chain(point.format_cells())
            .chain([note.to_owned()])
            .collect()
    };
    let header = ["run", "checkout"].into_iter().chain(Point::COLUMNS).chain([""]).map(str::to_owned).collect();
    let rows: Vec<_> = [header].into_iter().chain((0..points.len()).filter(is_listed).map(format_row)).collect();
    let omitted_count = points.len() + 1 - rows.len();
    writeln!(out)?;
    write_table(out, rows)?;
    if omitted_count > 0 {
        writeln!(out, "  {DIM}{} not listed; --format json lists all{DIM:#}", pluralize(omitted_count, "earlier run"))?;
    }
    Ok(())
}

fn write_flaky_cases(history: &History, out: &mut dyn Write) -> io::Result<()> {
    let run_count = pluralize(history.runs.len(), "run");
    if history.flaky.is_empty() {
        return writeln!(out, "no case both passed and failed on unchanged code in {run_count}");
    }
    write_heading(out, &format!("{} in {run_count}", pluralize(history.flaky.len(), "flaky case")))?;
    let format_row = |case: &FlakyCase| {
        let counts = [case.passed, case.failed, case.code_versions].map(|count| count.to_string());
        let last_failure = history.runs[case.last_failed_run].run_id.clone();
        [case.case_key.clone()].into_iter().chain(counts).chain([last_failure]).collect()
    };
    let header = ["case", "trials passed", "failed", "code versions", "last failed in"].map(str::to_owned).to_vec();
    write_table(out, [header].into_iter().chain(history.flaky.iter().map(format_row)).collect())
}
