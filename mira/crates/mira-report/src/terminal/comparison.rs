//! Terminal reports of comparisons and experiments: the conclusion, the regressed cases, then the statistics.

use std::io::{self, Write};

use super::{
    BOLD, MAX_DETAILED_ENTRIES, format_rate, get_verdict_style, write_heading, write_problems, write_sections,
    write_table,
};
use crate::compared_runs::DifferingCases;
use crate::sections::build_comparison_sections;
use crate::{ComparedRuns, Experiment};
use mira_protocol::text::sanitize_line;
use mira_runner::rules::Row;
use mira_runner::rules::Verdict;
use mira_runner::stats::formatting::{
    format_dollars, format_p_value, format_percent, format_points, format_points_interval, format_unsigned_points,
};
use mira_runner::stats::{CasePair, Comparison, Contrast, Finding};
use mira_runner::store::SavedRun;

/// Maximum length of the case lists other than regressions.
const MAX_SECONDARY_CASES: usize = 10;

/// Writes the comparison with ANSI colour codes, which the caller strips if colour is disabled.
pub fn render_comparison_terminal(
    compared: &ComparedRuns<'_>,
    with_cases: bool,
    out: &mut dyn Write,
) -> io::Result<()> {
    let Comparison { sentence, a, b, overall, cells, groups, pairing } = &compared.comparison;
    let emphasis = match overall.difference.finding {
        Finding::Better => get_verdict_style(Verdict::Pass),
        Finding::Worse => get_verdict_style(Verdict::Fail),
        Finding::Undecided => BOLD,
    };
    writeln!(out, "{emphasis}{}{emphasis:#}", sanitize_line(sentence))?;

    let (a, b) = (sanitize_line(a), sanitize_line(b));
    let key = |trials: &[Row]| sanitize_line(&trials[0].case_key()).into_owned();
    let format_pair = |pair: &CasePair| {
        let [before, after] = [compared.trials_a(pair.a), compared.trials_b(pair.b)]
            .map(|trials| format_rate(&trials.iter().map(|row| row.verdict).collect()));
        vec![key(compared.trials_b(pair.b)), format!("{before} → {after}")]
    };
    let (regression_limit, secondary_limit) =
        if with_cases { (MAX_DETAILED_ENTRIES, MAX_SECONDARY_CASES) } else { (0, 0) };
    let DifferingCases { regressed, fixed, improved, lower, higher } = compared.classify_differences();
    write_case_list(out, "regressed", regression_limit, regressed.iter().map(format_pair))?;
    write_case_list(out, "fixed", secondary_limit, fixed.iter().map(format_pair))?;
    write_case_list(out, "improved", secondary_limit, improved.iter().map(format_pair))?;
    let list_limit = secondary_limit / 2;
    write_case_list(out, "lower, not significantly", list_limit, lower.iter().map(format_pair))?;
    write_case_list(out, "higher, not significantly", list_limit, higher.iter().map(format_pair))?;
    write_case_list(
        out,
        "not paired, since the sample changed",
        secondary_limit,
        pairing.changed.iter().map(format_pair),
    )?;
    write_case_list(
        out,
        "not paired, since a side has no result",
        secondary_limit,
        pairing.unscored.iter().map(format_pair),
    )?;
    write_case_list(
        out,
        &format!("only in {a}"),
        secondary_limit,
        pairing.only_a.iter().map(|case| vec![key(compared.trials_a(*case))]),
    )?;
    write_case_list(
        out,
        &format!("only in {b}"),
        secondary_limit,
        pairing.only_b.iter().map(|case| vec![key(compared.trials_b(*case))]),
    )?;

    let rows: Vec<_> = cells.iter().chain((cells.len() > 1).then_some(overall)).collect();
    write_heading(out, &format!("{a} → {b}"))?;
    write_differences(out, &rows)?;
    if let Some(key) = compared.b.outcome.group_by.as_ref().filter(|_| !groups.is_empty()) {
        write_heading(out, &format!("by {}", sanitize_line(key)))?;
        write_differences(out, &groups.iter().collect::<Vec<_>>())?;
    }
    write_sections(&build_comparison_sections(&compared.comparison), out)
}

/// Writes which treatments are better, each treatment's totals, and each comparison.
pub fn render_experiment_terminal(
    experiment: &Experiment<'_>,
    with_cases: bool,
    out: &mut dyn Write,
) -> io::Result<()> {
    writeln!(out, "{BOLD}{}{BOLD:#}", sanitize_line(&experiment.format_conclusion()))?;
    write_heading(out, "treatments")?;
    let line = |run: &SavedRun| {
        let (name, summary) = (sanitize_line(Experiment::get_treatment_name(run)).into_owned(), &run.outcome.summary);
        vec![name, run.meta.run_id.clone(), summary.to_string(), format!("{} spent", format_dollars(summary.spend_usd))]
    };
    write_table(out, experiment.runs.iter().map(line).collect())?;
    for compared in &experiment.comparisons {
        writeln!(out)?;
        render_comparison_terminal(compared, with_cases, out)?;
    }
    writeln!(out)?;
    write_problems(&experiment.collect_problems(), out)
}

fn write_case_list(
    out: &mut dyn Write,
    title: &str,
    limit: usize,
    lines: impl ExactSizeIterator<Item = Vec<String>>,
) -> io::Result<()> {
    let total = lines.len();
    if total == 0 || limit == 0 {
        return Ok(());
    }
    write_heading(out, &format!("{title} ({total})"))?;
    write_table(out, lines.take(limit).collect())?;
    if total > limit { writeln!(out, "  … and {} more; --format json lists all", total - limit) } else { Ok(()) }
}

fn write_differences(out: &mut dyn Write, contrasts: &[&Contrast]) -> io::Result<()> {
    let line = |contrast: &&Contrast| {
        let difference = &contrast.difference;
        let finding = match (difference.finding, difference.detectable) {
            (Finding::Undecided, Some(change)) => format!("undecided (can show ±{})", format_unsigned_points(change)),
            (Finding::Undecided, None) => "undecided (too few samples)".to_owned(),
            (finding, _) => finding.label().to_owned(),
        };
        vec![
            sanitize_line(&contrast.format_name()).into_owned(),
            difference.cases.to_string(),
            format!("{} → {}", format_percent(difference.rate_a), format_percent(difference.rate_b)),
            format!("{} ({})", format_points(difference.value), format_points_interval(difference)),
            format_p_value(difference.p_adjusted),
            finding,
        ]
    };
    let test = if contrasts[0].difference.comparisons > 1 { "corrected" } else { "" };
    let header = ["", "cases", "pass rate", "points (95% interval)", test, ""].map(str::to_owned).to_vec();
    write_table(out, [header].into_iter().chain(contrasts.iter().map(line)).collect())
}
