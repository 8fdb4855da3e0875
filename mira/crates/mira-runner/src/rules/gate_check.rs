//! Evaluates a gate rule on the cases of one eval on one target, as they are added.

use serde::{Deserialize, Serialize};

use super::collector::{Measure, Row};
use super::gate_rule::{Aggregation, ClassificationFigure, Comparator, Figure, GateRule, Quantity};
use mira_protocol::classification::ConfusionMatrix;
use mira_protocol::listing::EvalInfo;
use mira_protocol::text::pluralize;
use mira_protocol::verdict::{Counts, Verdict};

/// Whether a gate rule holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum GateStatus {
    /// The rule holds.
    Passed,
    /// The rule does not hold.
    Failed,
    /// The figure was not reported, or missing results could change the status.
    Inconclusive,
    /// The rule does not apply to this run.
    Skipped,
}

/// The result of one gate rule on one eval and target.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct GateResult {
    /// The eval's name.
    pub eval: String,
    /// The target's label.
    pub target: String,
    /// The rule.
    pub rule: GateRule,
    /// Whether the rule holds.
    pub status: GateStatus,
    /// The figure or its change, if it is defined.
    pub value: Option<f64>,
    /// The figure in words, or the reason why there is none.
    pub detail: String,
}

/// The verdict of a case, and its bounds given the trials that have no result.
#[derive(Clone, Copy, Debug)]
pub(crate) struct CaseVerdicts {
    pub observed: Verdict,
    /// The verdict if every outage had been a failure.
    pub worst: Verdict,
    /// The verdict if every judge that did not run had passed the case.
    pub best: Verdict,
}

impl CaseVerdicts {
    pub fn from_trials(trials: &[Row], min_passing_trials: Option<usize>) -> Self {
        let compute_verdict = |get_verdict: fn(&Row) -> Verdict| match trials.iter().any(|row| row.binding_failure) {
            true => Verdict::Fail,
            false => trials.iter().map(get_verdict).collect::<Counts>().case_verdict(min_passing_trials),
        };
        let observed = compute_verdict(|row| row.verdict);
        let is_awaiting_judge = observed == Verdict::Na && trials.iter().any(|row| row.awaiting_judge);
        Self {
            observed,
            worst: compute_verdict(|row| if row.outage { Verdict::Fail } else { row.verdict }),
            best: if is_awaiting_judge { Verdict::Pass } else { observed },
        }
    }
}

/// A gate rule and the data that its figure is computed from.
#[derive(Clone, Debug)]
pub(crate) struct GateCheck {
    pub rule: GateRule,
    eval: String,
    target: String,
    /// The listed name of the scorer that the rule names, if it names one.
    scorer: Option<String>,
    /// The observed, worst and best verdicts of the selected cases.
    cases: [Counts; 3],
    values: Vec<f64>,
    /// Number of trials that should have a value and do not.
    missing_count: usize,
    /// Number of trials whose subject ended without an error.
    completed_count: usize,
    matrix: ConfusionMatrix,
}

impl GateCheck {
    pub fn new(rule: GateRule, eval: &EvalInfo, target: &str) -> Self {
        let scorer = rule.get_name().and_then(|name| find_scorer(eval.scorers.iter().map(String::as_str), name));
        Self {
            scorer: scorer.map(str::to_owned),
            rule,
            eval: eval.name.clone(),
            target: target.to_owned(),
            cases: Default::default(),
            values: Vec::new(),
            missing_count: 0,
            completed_count: 0,
            matrix: ConfusionMatrix::default(),
        }
    }

    pub fn add_case(&mut self, verdicts: CaseVerdicts, trials: &[Row]) {
        if !self.rule.selects_sample(&trials[0].tags) {
            return;
        }
        let verdicts = [verdicts.observed, verdicts.worst, verdicts.best];
        self.cases.iter_mut().zip(verdicts).for_each(|(counts, verdict)| counts.add(verdict));
        for row in trials.iter().filter(|row| row.verdict != Verdict::Skip) {
            self.completed_count += usize::from(!row.outage && !row.subject_failed);
            match &self.rule.figure {
                Figure::PassRate => {}
                Figure::Classification(_) => match &row.classification {
                    Some(classification) => self.matrix.add(classification),
                    None => self.missing_count += usize::from(row.outage || row.subject_failed),
                },
                Figure::Aggregate(_, quantity) => {
                    let (value, is_expected) = self.read_quantity(quantity, row);
                    self.missing_count += usize::from(value.is_none() && is_expected);
                    self.values.extend(value);
                }
            }
        }
    }

    /// Returns the value of `quantity` in `row`, and whether the trial is expected to have one.
    fn read_quantity(&self, quantity: &Quantity, row: &Row) -> (Option<f64>, bool) {
        let find_value = || row.measures.iter().find(|measure| self.is_named(measure)).map(|measure| measure.value);
        let is_unscored = row.outage || row.scorer_unavailable;
        match quantity {
            Quantity::Score => ((row.verdict != Verdict::Na).then_some(row.aggregate), is_unscored),
            Quantity::Named(_) if self.scorer.is_some() && row.subject_failed => (Some(0.0), true),
            Quantity::Named(_) if self.scorer.is_some() => (find_value(), is_unscored),
            // An outage has no latency, cost or metric. The cell's own outage rule accounts for it.
            _ if row.outage => (None, false),
            Quantity::Named(_) => (find_value(), true),
            Quantity::LatencyMs => (Some(row.duration_ms as f64), true),
            Quantity::CostUsd => (row.get_known_cost(), true),
            Quantity::Tokens => ((!row.unobserved.tokens).then_some(row.tokens as f64), true),
        }
    }

    fn is_named(&self, measure: &Measure) -> bool {
        let names = [self.rule.get_name(), self.scorer.as_deref()];
        measure.pass.is_some() == self.scorer.is_some() && names.contains(&Some(&*measure.name))
    }

    /// Returns whether the rule sets a minimum for the failed `score` of `row`, and so replaces its pass flag.
    fn replaces_score(&self, row: &Row, score: &Measure) -> bool {
        let is_misclassified = || row.classification.iter().any(|one| one.predicted.as_ref() != Some(&one.expected));
        match &self.rule.figure {
            Figure::PassRate | Figure::Aggregate(Aggregation::Max, _) => false,
            Figure::Aggregate(_, quantity) => *quantity == Quantity::Score || self.is_named(score),
            Figure::Classification(_) => is_misclassified() && iter_failed_scores(row).count() == 1,
        }
    }

    /// Returns whether the rule names something other than a scorer, which no trial has reported.
    pub fn has_unreported_name(&self) -> bool {
        self.rule.get_name().is_some() && self.scorer.is_none() && self.values.is_empty()
    }

    /// Returns the number of trials whose subject ended without an error.
    pub fn count_completed_trials(&self) -> usize {
        self.completed_count
    }

    /// Returns the figure over the trials that have a value.
    fn compute_value(&self) -> Option<f64> {
        match &self.rule.figure {
            Figure::PassRate => self.cases[0].pass_rate(),
            Figure::Aggregate(_, Quantity::Tokens) if self.values.iter().all(|tokens| *tokens == 0.0) => None,
            Figure::Aggregate(aggregation, _) => aggregate_values(*aggregation, self.values.clone()),
            Figure::Classification(figure) => match figure {
                ClassificationFigure::Accuracy => self.matrix.accuracy(),
                ClassificationFigure::MacroF1 => self.matrix.macro_f1(),
                ClassificationFigure::Precision(class) => self.matrix.classes().get(class)?.precision(),
                ClassificationFigure::Recall(class) => self.matrix.classes().get(class)?.recall(),
                ClassificationFigure::F1(class) => Some(self.matrix.classes().get(class)?.f1()),
            },
        }
    }

    /// Returns whether the rule would hold whatever the missing values were.
    fn holds_in_worst_case(&self) -> bool {
        let accepts = |value: Option<f64>| value.is_some_and(|value| self.rule.accepts_value(value));
        match &self.rule.figure {
            Figure::PassRate => self.cases.iter().all(|counts| accepts(counts.pass_rate())),
            _ if self.missing_count == 0 => true,
            Figure::Aggregate(aggregation, quantity) if *quantity == Quantity::Score || self.scorer.is_some() => {
                let worst_scores = std::iter::repeat_n(f64::from(!self.rule.is_lower_bound()), self.missing_count);
                accepts(aggregate_values(*aggregation, self.values.iter().copied().chain(worst_scores).collect()))
            }
            _ => false,
        }
    }

    /// Evaluates a rule that does not compare with a baseline.
    pub fn evaluate(&self) -> GateResult {
        let [observed, _, best] = self.cases;
        if observed.total() == observed.skipped {
            return self.skip("no case that it applies to ran");
        }
        let Some(value) = self.compute_value() else {
            return self.build_result(GateStatus::Inconclusive, None, self.describe_missing_figure());
        };
        let could_hold = self.rule.figure == Figure::PassRate
            && best.pass_rate().is_some_and(|best_rate| self.rule.accepts_value(best_rate));
        let detail = format!("the value is {}", format_number(value));
        match self.rule.accepts_value(value) {
            true if self.holds_in_worst_case() => self.build_result(GateStatus::Passed, Some(value), detail),
            false if !could_hold => self.build_result(GateStatus::Failed, Some(value), detail),
            _ => {
                let missing = match self.rule.figure {
                    Figure::PassRate => "outages or missing judges could change it".to_owned(),
                    _ => format!("{} did not report one", pluralize(self.missing_count, "trial")),
                };
                self.build_result(GateStatus::Inconclusive, Some(value), format!("{detail}, but {missing}"))
            }
        }
    }

    /// Evaluates a `change(…)` rule. `baseline` contains the same cases as `self`.
    #[cfg(feature = "host")]
    pub fn evaluate_change(&self, baseline: &Self) -> GateResult {
        let values = baseline.compute_value().zip(self.compute_value());
        let Some((before, after)) = values else {
            let detail = if self.compute_value().is_some() { "the baseline has no such figure" } else { "" };
            let detail = if detail.is_empty() { self.describe_missing_figure() } else { detail.to_owned() };
            return self.build_result(GateStatus::Inconclusive, None, detail);
        };
        let is_relative = self.rule.change == Some(super::gate_rule::ChangeKind::Relative);
        let change = if is_relative && after != before { (after - before) / before.abs() } else { after - before };
        let formatted_change = match is_relative {
            true if change.is_infinite() => "from zero".to_owned(),
            true => format!("{:+.1}%", change * 100.0),
            false => format!("{}{}", if change < 0.0 { "" } else { "+" }, format_number(change)),
        };
        let detail = format!("{} → {} ({formatted_change})", format_number(before), format_number(after));
        let (value, missing_count) =
            (change.is_finite().then_some(change), self.missing_count + baseline.missing_count);
        match (self.rule.accepts_value(change), missing_count) {
            (false, _) => self.build_result(GateStatus::Failed, value, detail),
            (true, 0) => self.build_result(GateStatus::Passed, value, detail),
            (true, _) => {
                let detail = format!("{detail}, but {} did not report a value", pluralize(missing_count, "trial"));
                self.build_result(GateStatus::Inconclusive, value, detail)
            }
        }
    }

    fn describe_missing_figure(&self) -> String {
        let classes: Vec<_> = self.matrix.classes().keys().map(String::as_str).collect();
        match &classes[..] {
            [] if self.cases[0].total() == 0 => "no case that it applies to has a result".to_owned(),
            [] => "no trial reported this figure".to_owned(),
            _ => format!("the figure is undefined for that class; the classes are {}", classes.join(", ")),
        }
    }

    /// Returns a result that leaves the rule unevaluated for `reason`.
    pub fn skip(&self, reason: &str) -> GateResult {
        self.build_result(GateStatus::Skipped, None, reason.to_owned())
    }

    pub fn build_result(&self, status: GateStatus, value: Option<f64>, detail: String) -> GateResult {
        let (eval, target, rule) = (self.eval.clone(), self.target.clone(), self.rule.clone());
        GateResult { eval, target, rule, status, value, detail }
    }
}

/// Returns whether `checks` take over the failure of a case, so that it does not fail its cell by itself.
///
/// A minimum pass rate takes over any failure. A minimum for a scorer takes over the failures of that scorer.
pub(crate) fn tolerates_failure(checks: &[GateCheck], trials: &[Row], outages_fail: bool) -> bool {
    let checks = checks.iter().filter(|check| check.rule.can_tolerate_failures());
    let checks = checks.filter(|check| check.rule.selects_sample(&trials[0].tags));
    let is_replaced = |row: &Row| {
        let mut failed_scores = iter_failed_scores(row);
        !(row.subject_failed || (outages_fail && row.outage))
            && failed_scores.all(|score| checks.clone().any(|check| check.replaces_score(row, score)))
    };
    checks.clone().any(|check| check.rule.figure == Figure::PassRate)
        || (checks.clone().next().is_some() && trials.iter().all(is_replaced))
}

fn iter_failed_scores(row: &Row) -> impl Iterator<Item = &Measure> {
    row.measures.iter().filter(|measure| measure.pass == Some(false) && !measure.advisory)
}

/// Returns the one of `scorers` that is `name`, or else the only one that is `name` followed by arguments.
pub fn find_scorer<'a>(scorers: impl Iterator<Item = &'a str> + Clone, name: &str) -> Option<&'a str> {
    let has_arguments = |scorer: &&str| scorer.strip_prefix(name).is_some_and(|rest| rest.starts_with(['(', '[']));
    let mut candidates = scorers.clone().filter(has_arguments);
    let only_candidate = candidates.next().filter(|first| candidates.all(|other| other == *first));
    scorers.into_iter().find(|scorer| *scorer == name).or(only_candidate)
}

fn aggregate_values(aggregation: Aggregation, mut values: Vec<f64>) -> Option<f64> {
    // Sorting also makes a sum independent of the order in which trials finished.
    values.sort_unstable_by(f64::total_cmp);
    let (min, max) = (*values.first()?, *values.last()?);
    Some(match aggregation {
        Aggregation::Mean => values.iter().sum::<f64>() / values.len() as f64,
        Aggregation::Sum => values.iter().sum(),
        Aggregation::Min => min,
        Aggregation::Max => max,
        Aggregation::Percentile(percent) => super::trials::get_percentile(&values, percent),
    })
}

/// Formats `value` with four significant digits, or as an integer if it has more digits before the decimal point.
pub fn format_number(value: f64) -> String {
    let decimal_count = if value == 0.0 { 0.0 } else { (3.0 - value.abs().log10().floor()).clamp(0.0, 9.0) };
    let text = format!("{value:.*}", decimal_count as usize);
    if text.contains('.') { text.trim_end_matches('0').trim_end_matches('.').to_owned() } else { text }
}

impl GateRule {
    /// Returns the name of the scorer or metric that the rule is about, if it is about one.
    pub(crate) fn get_name(&self) -> Option<&str> {
        if let Figure::Aggregate(_, Quantity::Named(name)) = &self.figure { Some(name) } else { None }
    }

    fn is_lower_bound(&self) -> bool {
        matches!(self.comparator, Comparator::AtLeast | Comparator::Above)
    }

    /// Returns whether the rule is a minimum that may take over the failures of cases.
    pub(crate) fn can_tolerate_failures(&self) -> bool {
        self.is_lower_bound() && !self.needs_baseline()
    }

    /// Returns the threshold if the rule is `pass_rate >= THRESHOLD` on all samples.
    pub(crate) fn get_min_pass_rate(&self) -> Option<f64> {
        let is_minimum = self.comparator == Comparator::AtLeast && !self.needs_baseline();
        (self.figure == Figure::PassRate && is_minimum && self.tags.is_empty()).then_some(self.threshold)
    }
}

impl GateStatus {
    /// Returns `passed`, `failed`, `inconclusive` or `skipped`.
    pub fn label(self) -> &'static str {
        match self {
            Self::Passed => "passed",
            Self::Failed => "failed",
            Self::Inconclusive => "inconclusive",
            Self::Skipped => "skipped",
        }
    }
}

impl std::fmt::Display for GateResult {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let predicate = if self.status == GateStatus::Failed { "does not hold" } else { "is undecided" };
        write!(formatter, "the gate `{}` {predicate}: {}", self.rule, self.detail)
    }
}
