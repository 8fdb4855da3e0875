//! The pairs of trials that a pairwise judge compares, and the statistics of its verdicts.

use std::collections::BTreeMap;

use serde::Serialize;

use super::difference::{Difference, Finding, PairedSample};
use super::pairing::{ComparisonSide, Pairing};
use crate::rules::Row;
use mira_protocol::pairwise::{PairwiseVerdict, Preference};
use mira_protocol::verdict::Verdict;

/// Returns the trials of `a` and `b` that have the same sample content and trial number, unless either was skipped.
pub fn pair_trials<'a>(a: ComparisonSide<'a>, b: ComparisonSide<'a>) -> Vec<[&'a Row; 2]> {
    let Pairing { paired, unscored, .. } = Pairing::from_sides(a, b);
    let trials = paired.into_iter().chain(unscored).flat_map(|pair| {
        let by_number: BTreeMap<_, _> = a.get_trials(pair.a).iter().map(|row| (row.trial, row)).collect();
        b.get_trials(pair.b).iter().filter_map(move |row| Some([*by_number.get(&row.trial)?, row]))
    });
    trials.filter(|rows| rows.iter().all(|row| row.verdict != Verdict::Skip)).collect()
}

/// The totals of a pairwise judge's verdicts, for side B.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct PairwiseSummary {
    /// The conclusion at the 5% significance level.
    pub finding: Finding,
    /// Number of pairs in which B was chosen in both orders.
    pub wins: usize,
    /// Number of pairs that were judged a tie, or differently in the two orders.
    pub ties: usize,
    /// Number of pairs in which A was chosen in both orders.
    pub losses: usize,
    /// Number of pairs with the same choice in both orders.
    pub orders_agree: usize,
    /// The fraction of pairs that B won, with a tie as half a win.
    pub win_rate: f64,
    /// Lower bound of the 95% confidence interval of `win_rate`, clustered by sample.
    pub low: f64,
    /// Upper bound of that interval.
    pub high: f64,
    /// Exact two-sided p-value for a win rate of 50%.
    pub p_value: f64,
}

impl PairwiseSummary {
    /// Summarizes `verdicts`, each with side B's trial. Returns `None` if there are none.
    pub fn compute<'a>(verdicts: impl IntoIterator<Item = (&'a Row, &'a PairwiseVerdict)>) -> Option<Self> {
        let mut samples: BTreeMap<_, PairedSample> = BTreeMap::new();
        let (mut wins, mut losses, mut orders_agree) = (0, 0, 0);
        for (row, verdict) in verdicts {
            let [is_loss, is_win] = [Preference::A, Preference::B].map(|side| verdict.get_winner() == side);
            samples.entry((&row.eval, &row.sample)).or_default().add_case(&[is_loss], &[is_win]);
            wins += usize::from(is_win);
            losses += usize::from(is_loss);
            orders_agree += usize::from(verdict.is_consistent());
        }
        let samples: Vec<_> = samples.into_values().collect();
        // The difference is (wins - losses) / pairs, which ranges from -1 to 1.
        let Difference { finding, cases, value, low, high, p_value, .. } =
            (!samples.is_empty()).then(|| Difference::from_samples(&samples))?;
        let [win_rate, low, high] = [value, low, high].map(|difference| (1.0 + difference) / 2.0);
        Some(Self { finding, wins, ties: cases - wins - losses, losses, orders_agree, win_rate, low, high, p_value })
    }

    /// Returns the number of judged pairs.
    pub fn count_pairs(&self) -> usize {
        self.wins + self.ties + self.losses
    }
}
