//! Builds the statistics for a page's overview, which `overview.js` and `comparison.js` read.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use serde_json::{Value, json};

use crate::ComparedRuns;
use crate::causes::{MIXED_RUN_NOTE, collect_run_level_problems, get_exit_label};
use crate::compared_runs::DifferingCases;
use crate::sections::{Section, build_comparison_sections, build_run_sections};
use mira_runner::rules::{Cell, Counts, Outcome};
use mira_runner::stats::{Comparison, Statistics};
use mira_runner::store::SavedRun;

const MAX_SCORERS: usize = 10;
/// Maximum rows per table. Without it, grouping by an id would fill the page with statistics.
const MAX_ROWS: usize = 1_000;

pub(super) fn build_run_overview(run: &SavedRun, mut sections: Vec<Section>, is_running: bool) -> Value {
    sections.extend(build_run_sections(&run.outcome));
    let SavedRun { meta, outcome, .. } = run;
    let gate =
        |cell: &Cell| json!({"min_pass_rate": cell.min_pass_rate, "passed": cell.get_failure_reason().is_none()});
    let described = outcome.evals.iter().filter(|eval| !eval.description.is_empty());
    let (Statistics { overall, cells, targets, groups }, problems) =
        (Statistics::from_outcome(outcome), collect_run_level_problems(run));
    json!({
        "title": if meta.study.is_empty() { &meta.run_id } else { &meta.study },
        "conclusion": get_exit_label(outcome.exit_status()),
        "is_running": is_running,
        "planned_trials": meta.planned_trials,
        "mixed_note": meta.mixed.then_some(MIXED_RUN_NOTE),
        "cases": outcome.cases.iter().map(|case| case.verdict).collect::<Counts>(),
        "summary": outcome.summary,
        "problems": limit_rows(&problems),
        "baseline": outcome.baseline,
        "has_regressions": outcome.baseline.as_ref().is_some_and(|baseline| baseline.has_unaccepted_regressions()),
        "sections": sections,
        "statistics": {
            "overall": overall,
            "cells": limit_rows(&cells),
            "targets": limit_rows(&targets),
            "groups": limit_rows(&groups),
        },
        "omitted_rows": count_omitted_rows(&[problems.len(), cells.len(), groups.len()]),
        "gates": limit_rows(&outcome.cells).iter().map(gate).collect::<Value>(),
        "scorers": find_failing_scorers(outcome),
        "group_by": outcome.group_by,
        "run_id": meta.run_id,
        "started_unix": meta.started_unix,
        "environment": meta.environment,
        "descriptions": described.map(|eval| (&eval.name, &eval.description)).collect::<Vec<_>>(),
    })
}

pub(super) fn build_comparison_overview(compared: &ComparedRuns) -> Value {
    let Comparison { sentence, a, b, overall, cells, groups, .. } = &compared.comparison;
    let DifferingCases { regressed, fixed, improved, lower, higher } = compared.classify_differences();
    json!({
        "title": format!("{a} → {b}"),
        "conclusion": overall.difference.finding,
        "group_by": compared.b.outcome.group_by,
        "sections": build_comparison_sections(&compared.comparison),
        "comparison": {
            "a": a, "b": b, "sentence": sentence, "overall": overall,
            "regressed": regressed.len(), "fixed": fixed.len(), "improved": improved.len(),
            "insignificant": lower.len() + higher.len(),
            "cells": limit_rows(cells), "groups": limit_rows(groups),
        },
        "omitted_rows": count_omitted_rows(&[cells.len(), groups.len()]),
    })
}

fn limit_rows<T>(rows: &[T]) -> &[T] {
    &rows[..rows.len().min(MAX_ROWS)]
}

fn count_omitted_rows(tables: &[usize]) -> usize {
    tables.iter().map(|rows| rows.saturating_sub(MAX_ROWS)).sum()
}

/// Returns the name, failure count and scored count of the scorers that failed most often.
fn find_failing_scorers(outcome: &Outcome) -> Vec<(&str, usize, usize)> {
    let mut counts = BTreeMap::<&str, (usize, usize)>::new();
    for measure in outcome.rows.iter().flat_map(|row| &row.measures) {
        if let Some(pass) = measure.pass {
            let (failed, scored) = counts.entry(&measure.name).or_default();
            *failed += usize::from(!pass);
            *scored += 1;
        }
    }
    let mut failing: Vec<_> = counts.into_iter().map(|(name, (failed, scored))| (name, failed, scored)).collect();
    failing.retain(|(_, failed, _)| *failed > 0);
    failing.sort_by_key(|(_, failed, _)| Reverse(*failed));
    failing.truncate(MAX_SCORERS);
    failing
}
