//! Comparison of two runs, targets or axis values: overall, per cell and per group.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;
use statrs::statistics::Statistics as _;

use super::difference::{Difference, Finding, PairedSample};
use super::formatting;
use super::measure_change::{MeasureChange, compute_measure_changes};
use super::pairing::{CasePair, ComparisonSide, Pairing, is_deterministic};
use super::shared_scorers::{UnsharedScorers, exclude_scorers};
use crate::rules::Row;
use crate::rules::trials::scored;
use crate::rules::{Exit, Verdict};

/// The comparison of side B with side A.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Comparison {
    /// A one-sentence summary of the result.
    pub sentence: String,
    /// The name of side A.
    pub a: String,
    /// The name of side B.
    pub b: String,
    /// The contrast over all paired cases.
    pub overall: Contrast,
    /// One contrast per eval and target that has paired cases.
    pub cells: Vec<Contrast>,
    /// One contrast per value of B's `--group-by` key.
    pub groups: Vec<Contrast>,
    /// The classification of every case.
    #[serde(flatten)]
    pub pairing: Pairing,
}

/// The difference between B and A on a subset of the paired cases.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Contrast {
    /// The eval name, if this describes a cell.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub eval: Option<String>,
    /// The target label, if this describes a cell and the two sides are not targets.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub target: Option<String>,
    /// The `--group-by` value, if this describes a group.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub group: Option<String>,
    /// The change in the pass rate.
    #[serde(flatten)]
    pub difference: Difference,
    /// Mean cost per trial; `None` if any trial's cost is unknown.
    pub cost_usd: Option<MetricChange>,
    /// Mean duration per trial.
    pub latency_ms: MetricChange,
    /// The paired change of each scorer and metric, and of cost, latency and tokens.
    pub measures: Vec<MeasureChange>,
}

/// The value of a metric on both sides of a comparison.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct MetricChange {
    /// The value in A.
    pub a: f64,
    /// The value in B.
    pub b: f64,
}

/// The reason why no case could be paired. Each variant contains the names of both sides.
#[derive(Clone, Debug, thiserror::Error)]
pub enum ComparisonError {
    /// The sides have no case key in common.
    #[error("{0} and {1} have no case in common; compare runs of the same evals, samples, targets and axes")]
    Disjoint(String, String),
    /// The content of every common sample has changed.
    #[error("{0} and {1} have no case in common, since every sample's content changed; run both on the same dataset")]
    Changed(String, String),
    /// The common cases were skipped or N/A on at least one side.
    #[error(
        "{0} and {1} have no case in common that both scored; check that they share a scorer, and why cases were skipped or N/A"
    )]
    Unscored(String, String),
}

impl ComparisonError {
    /// Returns the exit status: inconclusive for unscored cases, and a usage error for mismatched sides.
    pub fn exit_status(&self) -> Exit {
        if matches!(self, Self::Unscored(..)) { Exit::Inconclusive } else { Exit::Usage }
    }
}

impl Comparison {
    /// Pairs the cases of `a` and `b` and compares their per-case pass rates.
    pub fn compute(a: ComparisonSide<'_>, b: ComparisonSide<'_>) -> Result<Self, ComparisonError> {
        Self::compute_adjusted(1, a, b)
    }

    /// Like [`Self::compute`], but corrects the p-values for `treatment_count` comparisons against the same `a`.
    pub fn compute_adjusted(
        treatment_count: usize,
        a: ComparisonSide<'_>,
        b: ComparisonSide<'_>,
    ) -> Result<Self, ComparisonError> {
        let unshared_scorers = UnsharedScorers::from_evals(&a.outcome.evals, &b.outcome.evals);
        let outcome_a = exclude_scorers(a.outcome, &unshared_scorers.only_a);
        let outcome_b = exclude_scorers(b.outcome, &unshared_scorers.only_b);
        let (a, b) = (ComparisonSide { outcome: &outcome_a, ..a }, ComparisonSide { outcome: &outcome_b, ..b });
        let mut pairing = Pairing { unshared_scorers, ..Pairing::from_sides(a, b) };
        let (name_a, name_b) = (a.name.to_owned(), b.name.to_owned());
        if pairing.paired.is_empty() {
            return Err(match (&pairing.unscored[..], &pairing.changed[..]) {
                ([], []) => ComparisonError::Disjoint(name_a, name_b),
                ([], _) => ComparisonError::Changed(name_a, name_b),
                _ => ComparisonError::Unscored(name_a, name_b),
            });
        }
        let (mut by_cell, mut by_group) = (BTreeMap::<_, Vec<_>>::new(), BTreeMap::<_, Vec<_>>::new());
        for pair in &pairing.paired {
            let row = &b.get_trials(pair.b)[0];
            by_cell.entry((&*row.eval, b.get_target(row))).or_default().push(*pair);
            if let Some(group) = row.group.as_deref() {
                by_group.entry(group).or_default().push(*pair);
            }
        }
        let mut by_cell: Vec<_> = by_cell.into_iter().collect();
        by_cell.sort_by_key(|(_, pairs)| pairs[0].b);

        let contrast = |pairs: &[CasePair]| Contrast::from_pairs(a, b, pairs);
        let cell = |((eval, target), pairs): ((&str, Option<&str>), Vec<_>)| Contrast {
            eval: Some(eval.to_owned()),
            target: target.map(str::to_owned),
            ..contrast(&pairs)
        };
        let group = |(group, pairs): (&str, Vec<_>)| Contrast { group: Some(group.to_owned()), ..contrast(&pairs) };
        let mut cells: Vec<_> = by_cell.into_iter().map(cell).collect();
        let mut overall = match &cells[..] {
            [only] => Contrast { eval: None, target: None, ..only.clone() },
            _ => contrast(&pairing.paired),
        };
        let mut groups: Vec<_> = by_group.into_iter().map(group).collect();
        // Groups partition the same cases again. They form a separate family, so grouping changes no other finding.
        Difference::adjust_family_p_values(
            treatment_count,
            groups.iter_mut().map(|group| &mut group.difference).collect(),
        );
        Difference::adjust_p_values(
            treatment_count,
            &mut overall.difference,
            cells.iter_mut().map(|cell| &mut cell.difference),
        );

        adjust_measure_p_values(treatment_count, groups.iter_mut());
        if cells.len() > 1 {
            adjust_measure_p_values(treatment_count, cells.iter_mut().chain([&mut overall]));
        } else {
            [&mut cells[0], &mut overall].into_iter().for_each(|one| adjust_measure_p_values(treatment_count, [one]));
        }
        pairing.insignificant = find_insignificant_changes([a, b], &pairing, &overall, &cells);

        let sentence = formatting::format_comparison_summary(&name_a, &name_b, &overall.difference, &cells)
            + &formatting::format_significant_measures(&overall, &cells)
            + &pairing.unshared_scorers.format_sentence(&name_a, &name_b);
        Ok(Self { sentence, a: name_a, b: name_b, overall, cells, groups, pairing })
    }
}

fn adjust_measure_p_values<'a>(treatment_count: usize, family: impl IntoIterator<Item = &'a mut Contrast>) {
    let changes = family.into_iter().flat_map(|contrast| &mut contrast.measures);
    MeasureChange::adjust_p_values(treatment_count, changes.collect());
}

fn find_insignificant_changes(
    [a, b]: [ComparisonSide<'_>; 2],
    pairing: &Pairing,
    overall: &Contrast,
    cells: &[Contrast],
) -> BTreeSet<usize> {
    let findings: BTreeMap<_, _> =
        cells.iter().map(|cell| ((cell.eval.as_deref(), cell.target.as_deref()), cell.difference.finding)).collect();
    let is_significant = |pair: &CasePair, finding| {
        let row = &b.get_trials(pair.b)[0];
        [overall.difference.finding, findings[&(Some(&*row.eval), b.get_target(row))]].contains(&finding)
            || (is_deterministic(a.outcome, pair.a) && is_deterministic(b.outcome, pair.b))
    };
    let regressed = pairing.regressed.iter().filter(|pair| !is_significant(pair, Finding::Worse));
    let fixed = pairing.fixed.iter().filter(|pair| !is_significant(pair, Finding::Better));
    regressed.chain(fixed).map(|pair| pair.b).collect()
}

impl Contrast {
    /// `pairs` must be in B's order, in which the cases of a sample are contiguous.
    fn from_pairs<'a>(a: ComparisonSide<'a>, b: ComparisonSide<'a>, pairs: &[CasePair]) -> Self {
        let passes = |trials| scored(trials).map(|row| row.verdict == Verdict::Pass).collect::<Vec<_>>();
        let sample = |cases: &[CasePair]| {
            let mut sample = PairedSample::default();
            cases.iter().for_each(|pair| sample.add_case(&passes(a.get_trials(pair.a)), &passes(b.get_trials(pair.b))));
            sample
        };
        let same_sample =
            |one: &CasePair, next: &CasePair| b.get_trials(one.b)[0].is_same_sample(&b.get_trials(next.b)[0]);
        let samples: Vec<_> = pairs.chunk_by(same_sample).map(sample).collect();

        let stopped_early = a.has_stopped_early(pairs.iter().map(|pair| pair.a))
            || b.has_stopped_early(pairs.iter().map(|pair| pair.b));
        let get_trials = |pair: &CasePair| [a.get_trials(pair.a), b.get_trials(pair.b)];
        let rows_a = || pairs.iter().flat_map(|pair| scored(a.get_trials(pair.a)));
        let rows_b = || pairs.iter().flat_map(|pair| scored(b.get_trials(pair.b)));
        let compute_change = |get_metric: fn(&Row) -> f64| MetricChange {
            a: rows_a().map(get_metric).mean(),
            b: rows_b().map(get_metric).mean(),
        };
        Self {
            eval: None,
            target: None,
            group: None,
            difference: if stopped_early {
                Difference::from_stopped_samples(&samples)
            } else {
                Difference::from_samples(&samples)
            },
            measures: compute_measure_changes(
                pairs.chunk_by(same_sample).map(|cases| cases.iter().map(get_trials)),
                stopped_early,
            ),
            cost_usd: rows_a()
                .chain(rows_b())
                .all(|row| row.get_known_cost().is_some())
                .then(|| compute_change(|row| row.cost_usd)),
            latency_ms: compute_change(|row| row.duration_ms as f64),
        }
    }

    /// Returns `eval@target`, the eval name, the group value, or `overall`.
    pub fn format_name(&self) -> String {
        formatting::format_name(self.eval.as_deref(), self.target.as_deref(), self.group.as_deref())
    }
}
