//! The evaluated result of a run: its ordered trials, cases, matrix and totals.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::baseline::BaselineResult;
use super::cell::Cell;
use super::collector::{ResultCollector, Row};
use super::early_stop::EarlyStop;
use super::exit::Exit;
use super::gate_scope::check_rule_names;
use super::gates::Gates;
use super::plan::Problem;
use mira_protocol::is_default;
use mira_protocol::listing::{EvalInfo, TargetInfo};
use mira_protocol::text::pluralize;
use mira_protocol::verdict::{Counts, Verdict};

/// The totals of a run, counted in trials.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct RunSummary {
    /// Number of trials that passed or failed.
    pub scored: usize,
    /// Number of passed trials.
    pub passed: usize,
    /// Number of failed trials.
    pub failed: usize,
    /// Number of N/A trials.
    pub na: usize,
    /// Number of skipped trials.
    pub skipped: usize,
    /// Sum of input and output tokens.
    pub total_tokens: u64,
    /// The subjects' total cost, including the recorded cost of replayed calls.
    pub total_cost_usd: f64,
    /// Total number of tool calls.
    pub total_tool_calls: usize,
    /// Sum of the subjects' durations.
    pub total_duration_ms: u64,
    /// The judges' total cost.
    #[serde(skip_serializing_if = "is_default")]
    pub judge_cost_usd: f64,
    /// The amount that this run spent: all attempts, judges and superseded results, excluding replayed and carried-over results.
    #[serde(skip_serializing_if = "is_default")]
    pub spend_usd: f64,
    /// Number of trials with a model call whose price is unknown.
    #[serde(skip_serializing_if = "is_default")]
    pub cost_unknown: usize,
    /// Number of model replies that were cut off, blocked or discarded, by stop reason.
    #[serde(skip_serializing_if = "is_default")]
    pub incomplete_replies: BTreeMap<String, u64>,
    /// Number of trials replayed from recordings.
    #[serde(skip_serializing_if = "is_default")]
    pub replayed: usize,
    /// Number of trials reused from an earlier run.
    #[serde(skip_serializing_if = "is_default")]
    pub carried_over: usize,
}

impl RunSummary {
    fn from_rows(rows: &[Row], superseded_spend_usd: f64, ledger_spend_usd: f64) -> Self {
        let counts: Counts = rows.iter().map(|row| row.verdict).collect();
        let Counts { passed, failed, na, skipped } = counts;
        let mut summary = Self { scored: counts.scored(), passed, failed, na, skipped, ..Self::default() };
        summary.spend_usd = superseded_spend_usd;
        for row in rows {
            summary.total_tokens = summary.total_tokens.saturating_add(row.tokens);
            summary.total_cost_usd += row.cost_usd;
            summary.total_tool_calls = summary.total_tool_calls.saturating_add(row.tool_calls);
            summary.total_duration_ms = summary.total_duration_ms.saturating_add(row.duration_ms);
            summary.judge_cost_usd += row.judge_cost_usd;
            summary.spend_usd += row.spend_usd;
            summary.cost_unknown += usize::from(row.cost_unknown);
            for (reason, count) in &row.incomplete_replies {
                let total = summary.incomplete_replies.entry(reason.to_string()).or_default();
                *total = total.saturating_add(*count);
            }
            summary.replayed += usize::from(row.replayed);
            summary.carried_over += usize::from(row.carried_over);
        }
        if ledger_spend_usd > summary.spend_usd + mira_protocol::limits::COST_TOLERANCE_USD {
            summary.spend_usd = ledger_spend_usd;
        }
        summary
    }

    /// Formats the incomplete replies, if there are any: `3 incomplete replies (2 max_tokens, 1 refused)`.
    pub fn format_incomplete_replies(&self) -> Option<String> {
        let total = self.incomplete_replies.values().copied().reduce(u64::saturating_add)?;
        let counts: Vec<_> =
            self.incomplete_replies.iter().map(|(reason, count)| format!("{count} {reason}")).collect();
        Some(format!("{total} incomplete {} ({})", if total == 1 { "reply" } else { "replies" }, counts.join(", ")))
    }
}

/// Formats the summary line: `6 passed / 7 scored (1 failed, 1 n/a, 4 skipped)`.
impl std::fmt::Display for RunSummary {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let Self { passed, scored, failed, na, skipped, .. } = self;
        write!(formatter, "{passed} passed / {scored} scored ({failed} failed, {na} n/a, {skipped} skipped)")
    }
}

/// A case and its verdict.
#[derive(Clone, Debug)]
pub struct CaseOutcome {
    /// The case's trials, as indexes into [`Outcome::rows`].
    pub rows: Range<usize>,
    /// The case's verdict.
    pub verdict: Verdict,
}

/// The evaluated result of a run. Reports read their verdicts from it and never compute their own.
#[derive(Clone, Debug, Default)]
pub struct Outcome {
    /// The evals in order, without their samples.
    pub evals: Vec<EvalInfo>,
    /// The trials, sorted by eval, sample, target, axis values and trial number.
    pub rows: Vec<Row>,
    /// The cases, in the same order.
    pub cases: Vec<CaseOutcome>,
    /// The matrix, by eval and target.
    pub cells: Vec<Cell>,
    /// The totals.
    pub summary: RunSummary,
    /// The `--group-by` key.
    pub group_by: Option<String>,
    /// Problems that prevented parts of the run from producing results.
    pub problems: Vec<Problem>,
    /// The result of the baseline gate, if there is one.
    pub baseline: Option<BaselineResult>,
    gates: Gates,
}

impl ResultCollector {
    /// Sorts the rows and evaluates them under `gates`. The result is independent of insertion order.
    pub fn into_outcome(self, gates: &Gates, problems: Vec<Problem>) -> Outcome {
        let Self { mut evals, mut rows, group_by, superseded_spend_usd, ledger_spend_usd, .. } = self;
        add_unlisted_evals(&mut evals, &rows);
        let mut cells = Vec::new();
        let mut cell_indexes = HashMap::new();
        for (index, eval) in evals.iter().enumerate() {
            for target in &eval.targets {
                cell_indexes.insert((eval.name.as_str(), target.label.as_str()), (index, cells.len()));
                cells.push(Cell::new(eval, &target.label, gates));
            }
        }
        let get_indexes = |row: &Row| cell_indexes[&(&*row.eval, &*row.target)];

        rows.sort_by_cached_key(|row| {
            let (eval, cell) = get_indexes(row);
            let axes = evals[eval].axes.iter();
            let values =
                axes.map(|axis| axis.values.iter().position(|value| Some(value) == row.params.get(&axis.name)));
            (eval, row.position, row.sample.clone(), cell, values.collect::<Box<[_]>>(), row.params.clone(), row.trial)
        });

        let (mut cases, mut start) = (Vec::new(), 0);
        for trials in rows.chunk_by(Row::is_same_case) {
            let verdict = cells[get_indexes(&trials[0]).1].add_case(cases.len(), trials);
            cases.push(CaseOutcome { rows: start..start + trials.len(), verdict });
            start += trials.len();
        }
        cells.retain(|cell| !cell.case_indexes.is_empty());
        Outcome {
            summary: RunSummary::from_rows(&rows, superseded_spend_usd, ledger_spend_usd),
            evals,
            rows,
            cases,
            cells,
            group_by,
            problems,
            baseline: None,
            gates: gates.clone(),
        }
    }
}

/// Appends the evals and targets that occur only in `rows`, sorted by name. Runs saved by other tools list no evals.
fn add_unlisted_evals(evals: &mut Vec<EvalInfo>, rows: &[Row]) {
    let listed = evals.iter().flat_map(|eval| eval.targets.iter().map(|target| (&*eval.name, &*target.label)));
    let listed: HashSet<_> = listed.collect();
    let unlisted = rows.iter().filter(|row| !listed.contains(&(&*row.eval, &*row.target)));
    let unlisted: BTreeSet<_> = unlisted.map(|row| (&*row.eval, &*row.target)).collect();
    for (name, label) in unlisted {
        let index = evals.iter().rposition(|eval| eval.name == name).unwrap_or_else(|| {
            evals.push(EvalInfo { name: name.to_owned(), ..EvalInfo::default() });
            evals.len() - 1
        });
        evals[index].targets.push(TargetInfo { label: label.to_owned(), available: true, ..TargetInfo::default() });
    }
}

impl Outcome {
    /// Creates the outcome of a run that `problem` prevented from starting.
    pub fn from_problem(problem: Problem) -> Self {
        Self { problems: vec![problem], ..Self::default() }
    }

    /// Returns what `--early-stop` decided, if the run used it.
    pub fn get_early_stop(&self) -> Option<&EarlyStop> {
        self.gates.early_stop.as_ref()
    }

    /// Returns the trials of `case`.
    pub fn get_trials(&self, case: &CaseOutcome) -> &[Row] {
        &self.rows[case.rows.clone()]
    }

    /// Returns the verdict counts of the trials for each value of the `--group-by` key.
    #[cfg(feature = "host")]
    pub fn count_by_group(&self) -> BTreeMap<&str, Counts> {
        let mut groups = BTreeMap::<_, Counts>::new();
        for (group, row) in self.rows.iter().filter_map(|row| Some((row.group.as_deref()?, row))) {
            groups.entry(group).or_default().add(row.verdict);
        }
        groups
    }

    /// Returns every reason for a nonzero exit status, each with its status.
    pub fn collect_problems(&self) -> Vec<Problem> {
        let mut all_problems = self.problems.clone();
        for cell in &self.cells {
            for (exit, message) in
                [(Exit::Failed, cell.get_failure_reason()), (Exit::Inconclusive, cell.get_inconclusive_reason())]
            {
                let name = || format!("{}@{}", cell.eval, cell.target);
                all_problems.extend(message.map(|message| Problem { name: name(), message, exit }));
            }
        }
        for cells in
            self.cells.chunk_by(|one, next| one.eval == next.eval).filter(|cells| cells.iter().any(Cell::has_rules))
        {
            let eval = self.evals.iter().find(|eval| eval.name == cells[0].eval).filter(|_| !self.gates.rates_deferred);
            let error = eval.and_then(|eval| check_rule_names(eval, cells.iter(), 1).err());
            let is_new = |problem: &Problem| self.problems.iter().all(|other| other.message != problem.message);
            all_problems.extend(error.map(|error| Problem::for_run(error, Exit::Usage)).filter(is_new));
        }
        all_problems.extend(self.baseline.iter().flat_map(|baseline| baseline.objections.clone()));
        let RunSummary { na, skipped, .. } = self.summary;
        // A known failure is N/A in the pass rate, but it is a result.
        let known_failure_count = self.rows.iter().filter(|row| row.known_failure).count();
        let na = na - known_failure_count;
        if self.gates.strict && na + skipped > 0 {
            let message = format!("{} gave no result ({na} n/a, {skipped} skipped)", pluralize(na + skipped, "trial"));
            all_problems.push(Problem { name: "--strict".to_owned(), message, exit: Exit::Inconclusive });
        }
        if all_problems.is_empty() && self.summary.scored + known_failure_count == 0 && self.gates.demands_evidence() {
            let message = format!(
                "nothing was scored ({na} n/a, {skipped} skipped), and a gate, --record or --replay needs a result"
            );
            all_problems.push(Problem::for_run(message, Exit::Inconclusive));
        }
        all_problems
    }

    /// Returns the outcome that the run would have, before any baseline gate, if every outage had been a failure.
    #[cfg(feature = "host")]
    pub fn with_outages_as_failures(&self) -> Self {
        let mut collector = ResultCollector::new(self.evals.clone(), None);
        collector.rows = self.rows.clone();
        for row in collector.rows.iter_mut().filter(|row| row.outage) {
            (row.verdict, row.outage, row.awaiting_judge, row.aggregate) = (Verdict::Fail, false, false, 0.0);
        }
        collector.into_outcome(&self.gates, Vec::new())
    }

    /// Returns the run's exit status.
    pub fn exit_status(&self) -> Exit {
        self.collect_problems().iter().map(|problem| problem.exit).max().unwrap_or_default()
    }
}
