//! Markdown reports of runs, comparisons and experiments, for pull-request comments.

mod comment;
mod history;

use std::io::{self, Write};

use self::comment::{CommentBuilder, escape_markdown, format_code_span};
pub use self::history::write_history_markdown;
use super::causes::{collect_case_causes, collect_run_level_problems, get_exit_label};
use super::shared_causes::{MAX_LISTED_KEYS, generalize_commands, group_by_cause};
use super::{ComparedRuns, Experiment};
use crate::compared_runs::DifferingCases;
use crate::sections::{Section, build_comparison_sections, build_run_sections};
use mira_runner::rules::{CaseOutcome, Problem};
use mira_runner::rules::{Counts, Verdict};
use mira_runner::stats::formatting::{
    format_dollars, format_duration, format_interval, format_metric_change, format_p_value, format_percent,
    format_points, format_points_interval,
};
use mira_runner::stats::{CasePair, Contrast, Statistics, SummaryStatistics};
use mira_runner::store::SavedRun;

/// Writes the verdict, the matrix and the failures of `run`, in at most 65,536 characters.
pub fn write_markdown(run: &SavedRun, out: &mut dyn Write) -> io::Result<()> {
    let (outcome, mut comment) = (&run.outcome, CommentBuilder::default());
    let (statistics, summary) = (Statistics::from_outcome(outcome), &outcome.summary);
    let unknown = if summary.cost_unknown > 0 { ", plus calls of unknown cost" } else { "" };
    comment.add_paragraph(&format!("## Mira: {}", get_exit_label(outcome.exit_status())));
    comment.add_paragraph(&format!(
        "**{summary}** · {} spent{unknown} · {}",
        format_dollars(summary.spend_usd),
        format_code_span(&run.meta.run_id)
    ));
    if run.meta.mixed {
        comment.add_paragraph(super::causes::MIXED_RUN_NOTE);
    }

    if let Some(baseline) = &outcome.baseline {
        comment.add_paragraph(&escape_markdown(&baseline.sentence));
        comment.add_list(
            0.2,
            "Regressed most",
            if baseline.has_unaccepted_regressions() { &baseline.regressed } else { &[] },
            |key| format_code_span(key),
            |_| Ok(Vec::new()),
        )?;
    }
    add_sections(&mut comment, &build_run_sections(outcome))?;
    let get_messages = |problem: &Problem| Ok(vec![problem.message.clone()]);
    comment.add_list(
        0.2,
        "Problems",
        &collect_run_level_problems(run),
        |problem| format_code_span(&problem.name),
        get_messages,
    )?;
    for (first_column, stats) in [("eval@target", &statistics.cells), ("group", &statistics.groups)] {
        if !stats.is_empty() {
            let header = [first_column, "passed", "rate", "95% interval", "n/a", "skipped", "mean cost", "median time"];
            comment.add_table(&header, stats.iter().map(format_statistics_row).collect())?;
        }
    }

    let key = |case: &&CaseOutcome| format_code_span(&outcome.rows[case.rows.start].case_key());
    let format_keys = |cases: &Vec<&CaseOutcome>| match &cases[..] {
        [case] => key(case),
        _ => {
            let keys: Vec<_> = cases[..MAX_LISTED_KEYS].iter().map(key).collect();
            format!("**{} cases with the same cause:** {}, …", cases.len(), keys.join(", "))
        }
    };
    let collect_causes = |cases: &Vec<&CaseOutcome>| {
        let (causes, row) = (collect_case_causes(run, cases[0])?, &outcome.rows[cases[0].rows.start]);
        Ok(if cases.len() == 1 { causes } else { causes.iter().map(|cause| generalize_commands(cause, row)).collect() })
    };
    for (fraction, title, verdict) in [(0.85, "Failed", Verdict::Fail), (0.8, "N/A", Verdict::Na)] {
        let cases: Vec<_> = outcome.cases.iter().filter(|case| case.verdict == verdict).collect();
        let groups = group_by_cause(run, &cases, |case| outcome.get_trials(case))?;
        comment.add_grouped_list(fraction, title, &groups, Vec::len, format_keys, collect_causes)?;
    }
    let skipped: Vec<_> = outcome.cells.iter().filter(|cell| cell.cases.skipped == cell.cases.total()).collect();
    comment.add_list(
        1.0,
        "Skipped",
        &skipped,
        |cell| format_code_span(&format!("{}@{}", cell.eval, cell.target)),
        |cell| collect_case_causes(run, &outcome.cases[cell.case_indexes[0]]),
    )?;
    comment.write_to(out)
}

/// Writes the finding, a row for each eval and target, and regressed and fixed cases, in at most 65,536 characters.
pub fn write_comparison_markdown(compared: &ComparedRuns, out: &mut dyn Write) -> io::Result<()> {
    let (comparison, mut comment) = (&compared.comparison, CommentBuilder::default());
    comment.add_paragraph(&format!("## Mira: {}", comparison.overall.difference.finding.label()));
    comment.add_paragraph(&escape_markdown(&comparison.sentence));
    comment.add_paragraph(&format!(
        "A is {} and B is {}.",
        format_code_span(&comparison.a),
        format_code_span(&comparison.b)
    ));
    for (first_column, contrasts) in [("eval", &comparison.cells), ("group", &comparison.groups)] {
        if !contrasts.is_empty() {
            let header =
                [first_column, "cases", "A", "B", "points", "95% interval", "finding", "mean cost", "mean time"];
            comment.add_table(&header, contrasts.iter().map(format_contrast_row).collect())?;
        }
    }

    add_sections(&mut comment, &build_comparison_sections(comparison))?;

    let (pairing, a, b) = (&comparison.pairing, compared.a, compared.b);
    let key = |run: &SavedRun, case: usize| {
        format_code_span(&run.outcome.rows[run.outcome.cases[case].rows.start].case_key())
    };
    let fraction = |run: &SavedRun, case: usize| {
        let counts: Counts = run.outcome.get_trials(&run.outcome.cases[case]).iter().map(|row| row.verdict).collect();
        format!("{}/{}", counts.passed, counts.scored())
    };
    let format_change =
        |pair: &CasePair| format!("{} {} → {}", key(b, pair.b), fraction(a, pair.a), fraction(b, pair.b));
    let DifferingCases { regressed, fixed, improved, lower, higher } = compared.classify_differences();
    if !pairing.insignificant.is_empty() {
        comment.add_paragraph(&format!(
            "Cases that differ without a significant change: {} lower and {} higher.",
            lower.len(),
            higher.len()
        ));
    }
    comment.add_list(0.6, "Regressed", &regressed, format_change, |pair| {
        collect_case_causes(b, &b.outcome.cases[pair.b])
    })?;
    comment.add_list(0.5, "Fixed", &fixed, format_change, |_| Ok(Vec::new()))?;
    comment.add_list(0.5, "Improved", &improved, format_change, |_| Ok(Vec::new()))?;
    for (title, pairs) in
        [("Changed, so not compared", &pairing.changed), ("Not scored on both sides", &pairing.unscored)]
    {
        comment.add_list(0.3, title, pairs, |pair| key(b, pair.b), |_| Ok(Vec::new()))?;
    }
    for (title, run, cases) in [("Only in A", a, &pairing.only_a), ("Only in B", b, &pairing.only_b)] {
        comment.add_list(0.5, title, cases, |case| key(run, *case), |_| Ok(Vec::new()))?;
    }
    comment.write_to(out)
}

/// Writes which treatments are better, and a table that compares each with the baseline.
pub fn write_experiment_markdown(experiment: &Experiment, out: &mut dyn Write) -> io::Result<()> {
    let mut comment = CommentBuilder::default();
    comment.add_paragraph("## Mira: experiment");
    comment.add_paragraph(&escape_markdown(&experiment.format_conclusion()));
    comment.add_paragraph(&format!("A is {}.", format_code_span(experiment.baseline)));
    let rows = experiment.comparisons.iter().flat_map(|ComparedRuns { comparison, .. }| {
        let cells = comparison.cells.iter().filter(|_| comparison.cells.len() > 1);
        [&comparison.overall].into_iter().chain(cells).chain(&comparison.groups).map(|contrast| {
            let mut row = format_contrast_row(contrast);
            row[0] = format!("{} {}", format_code_span(&comparison.b), row[0]);
            row
        })
    });
    let header = ["treatment", "cases", "A", "B", "points", "95% interval", "finding", "mean cost", "mean time"];
    comment.add_table(&header, rows.collect())?;
    let get_messages = |problem: &Problem| Ok(vec![problem.message.clone()]);
    comment.add_list(
        0.5,
        "Problems",
        &experiment.collect_problems(),
        |problem| format_code_span(&problem.name),
        get_messages,
    )?;
    comment.write_to(out)
}

/// Writes a comment that consists of `sections`.
pub(crate) fn write_sections(title: &str, sections: &[Section], out: &mut dyn Write) -> io::Result<()> {
    let mut comment = CommentBuilder::default();
    comment.add_paragraph(&format!("## Mira: {title}"));
    add_sections(&mut comment, sections)?;
    comment.write_to(out)
}

fn add_sections(comment: &mut CommentBuilder, sections: &[Section]) -> io::Result<()> {
    for Section { title, note, header, rows } in sections {
        comment.add_paragraph(&format!("### {title}"));
        note.iter().for_each(|note| comment.add_paragraph(&escape_markdown(note)));
        if !rows.is_empty() {
            // `add_table` escapes pipes itself.
            let escape_cell = |cell: &String| escape_markdown(cell).replace("\\|", "|");
            comment.add_table(header, rows.iter().map(|row| row.iter().map(escape_cell).collect()).collect())?;
        }
    }
    Ok(())
}

fn format_statistics_row(stats: &SummaryStatistics) -> Vec<String> {
    let (counts, or_dash) = (&stats.counts, |value: Option<String>| value.unwrap_or_else(|| "—".to_owned()));
    vec![
        format_code_span(&stats.format_name()),
        format!("{}/{}", counts.passed, counts.scored()),
        or_dash(stats.pass_rate.map(|rate| format_percent(rate.value))),
        or_dash(stats.pass_rate.as_ref().map(format_interval)),
        counts.na.to_string(),
        counts.skipped.to_string(),
        if stats.cost_unknown > 0 {
            "unknown".to_owned()
        } else {
            or_dash(stats.cost_usd.map(|cost| format_dollars(cost.mean)))
        },
        or_dash(stats.latency_ms.map(|latency| format_duration(latency.p50))),
    ]
}

fn format_contrast_row(contrast: &Contrast) -> Vec<String> {
    let difference = &contrast.difference;
    vec![
        format_code_span(&contrast.format_name()),
        difference.cases.to_string(),
        format_percent(difference.rate_a),
        format_percent(difference.rate_b),
        format_points(difference.value),
        format_points_interval(difference),
        format!("{} ({})", difference.finding.label(), format_p_value(difference.p_adjusted)),
        contrast.cost_usd.map_or_else(|| "unknown".to_owned(), |cost| format_metric_change(cost, format_dollars)),
        format_metric_change(contrast.latency_ms, format_duration),
    ]
}
