//! The statistics of a run in a terminal: intervals, repeated trials, scores, cost and latency, and the baseline.

use std::io::{self, Write};

use super::{BOLD, MAX_DETAILED_ENTRIES, format_rate, write_heading, write_table};
use mira_protocol::text::{pluralize, sanitize_line, truncate_text};
use mira_runner::rules::{BaselineResult, Outcome};
use mira_runner::stats::formatting::{format_dollars, format_duration, format_interval, format_percent};
use mira_runner::stats::{Percentiles, Statistics, SummaryStatistics};

/// Writes the statistics below the matrix. If `detail` is false, score means and per-trial percentiles are omitted.
pub(super) fn write_statistics(outcome: &Outcome, detail: bool, out: &mut dyn Write) -> io::Result<()> {
    let Statistics { cells, targets, groups, .. } = Statistics::from_outcome(outcome);
    let several_evals = cells.len() > targets.len();
    let totals = targets.iter().filter(|_| several_evals);
    let rates = cells.iter().chain(totals).filter(|stats| stats.pass_rate.is_some());
    write_section(out, "pass rate (95% interval)", rates.map(format_rate_row))?;
    if let Some(key) = &outcome.group_by {
        write_section(out, &format!("by {} (passed/scored)", sanitize_line(key)), groups.iter().map(format_rate_row))?;
    }
    write_section(out, "trials", cells.iter().filter_map(format_repeats_row))?;
    if detail {
        write_section(out, "scores and metrics (mean ± σ)", cells.iter().flat_map(format_mean_rows))?;
        write_section(out, "per trial (p50 / p95 / max)", targets.iter().filter_map(format_percentile_row))?;
    }
    Ok(())
}

/// Writes the baseline gate's result. The cases that scored lower are listed only if the gate did not pass.
pub(super) fn write_baseline(baseline: &BaselineResult, out: &mut dyn Write) -> io::Result<()> {
    let BaselineResult { sentence, paired, regressions, fixes, regressed, .. } = baseline;
    write_heading(out, "baseline")?;
    writeln!(out, "  {BOLD}{}{BOLD:#}", sanitize_line(sentence))?;
    if baseline.has_unaccepted_regressions() {
        regressed.iter().try_for_each(|key| writeln!(out, "  regressed: {}", sanitize_line(key)))?;
        if *regressions > regressed.len() {
            writeln!(out, "  … and {} more", regressions - regressed.len())?;
        }
        writeln!(out, "  {} regressed, {fixes} fixed", pluralize(*regressions, "case"))?;
    } else if *paired > 0 {
        writeln!(out, "  {} scored lower and {fixes} higher", pluralize(*regressions, "case"))?;
    }
    Ok(())
}

fn write_section(out: &mut dyn Write, title: &str, lines: impl Iterator<Item = Vec<String>>) -> io::Result<()> {
    let lines: Vec<_> = lines.collect();
    if lines.is_empty() { Ok(()) } else { write_heading(out, title).and_then(|()| write_table(out, lines)) }
}

fn format_row_name(stats: &SummaryStatistics) -> String {
    let every_eval = if stats.eval.is_none() && stats.target.is_some() { "all evals on " } else { "" };
    format!("{every_eval}{}", sanitize_line(&stats.format_name()))
}

fn format_rate_row(stats: &SummaryStatistics) -> Vec<String> {
    let rates = stats.pass_rate.map(|rate| [format_percent(rate.value), format!("({})", format_interval(&rate))]);
    [format_row_name(stats), format_rate(&stats.counts)].into_iter().chain(rates.unwrap_or_default()).collect()
}

fn format_repeats_row(stats: &SummaryStatistics) -> Option<Vec<String>> {
    let (min_k, max_k) = (stats.repeats.first()?, stats.repeats.last().filter(|max_k| max_k.k > 1)?);
    let coverage_note =
        (max_k.cases < min_k.cases).then(|| format!("({} of {} cases have {})", max_k.cases, min_k.cases, max_k.k));
    Some(vec![
        format_row_name(stats),
        format!("pass@1 {}", format_percent(min_k.pass_at_k)),
        format!("pass@{} {}", max_k.k, format_percent(max_k.pass_at_k)),
        format!("pass^{} {}", max_k.k, format_percent(max_k.pass_hat_k)),
        format!("σ {:.3}", stats.score?.std_dev),
        coverage_note.unwrap_or_default(),
    ])
}

/// Omits scorers if every scorer's mean equals the pass rate, as with one binary scorer or a perfect run.
fn format_mean_rows(stats: &SummaryStatistics) -> impl Iterator<Item = Vec<String>> {
    let rate = stats.pass_rate.map_or(0.0, |rate| rate.value);
    let differs_from_pass_rate = stats.scorers.values().any(|scorer| (scorer.mean - rate).abs() > 1e-9);
    let means =
        stats.scorers.iter().filter(move |_| differs_from_pass_rate).chain(&stats.metrics).take(MAX_DETAILED_ENTRIES);
    means.enumerate().map(|(index, (measure, mean))| {
        let cell = if index == 0 { format_row_name(stats) } else { String::new() };
        vec![
            cell,
            sanitize_line(&truncate_text(measure, 60)).into_owned(),
            format!("{:.3} ± {:.3}", mean.mean, mean.std_dev),
        ]
    })
}

fn format_percentile_row(stats: &SummaryStatistics) -> Option<Vec<String>> {
    let format_percentiles = |label: &str, spread: Option<Percentiles>, unit: fn(f64) -> String| {
        let Percentiles { p50, p95, max, .. } = spread.filter(|spread| spread.max > 0.0)?;
        Some(format!("{label} {} / {} / {}", unit(p50), unit(p95), unit(max)))
    };
    let unknown = (stats.cost_unknown > 0).then(|| format!("({} of unknown cost)", stats.cost_unknown));
    let entries = [
        format_percentiles("latency", stats.latency_ms, format_duration),
        format_percentiles("cost", stats.cost_usd, format_dollars),
        unknown,
    ];
    let target = sanitize_line(&stats.format_name()).into_owned();
    entries
        .iter()
        .any(Option::is_some)
        .then(|| [target].into_iter().chain(entries.map(Option::unwrap_or_default)).collect())
}
