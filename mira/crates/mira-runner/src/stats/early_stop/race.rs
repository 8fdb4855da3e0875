//! Early stopping of an experiment: the treatments run the same samples in rounds, and those that lose are dropped.

use serde::Serialize;

use super::super::{Comparison, ComparisonSide, Finding};
use crate::rules::Outcome;

const FIRST_ROUND_SAMPLES: usize = 16;
const MIN_ROUND_SAMPLES: usize = 8;
/// A round adds the samples so far divided by this, so a large dataset needs few rounds.
const ROUND_GROWTH_DIVISOR: usize = 5;

/// A treatment that ended because another one is significantly better.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct DroppedTreatment {
    /// The treatment's name.
    pub name: String,
    /// The name of the treatment that is better.
    pub worse_than: String,
    /// Number of samples that both had run.
    pub samples: usize,
}

/// The state of an experiment with early stopping.
#[derive(Debug)]
pub struct TreatmentRace {
    treatment_count: usize,
    sample_count: usize,
    /// The treatments that have lost, in that order.
    pub dropped: Vec<DroppedTreatment>,
}

impl TreatmentRace {
    /// Creates the race at its first round.
    pub fn new(treatment_count: usize) -> Self {
        Self { treatment_count, sample_count: FIRST_ROUND_SAMPLES, dropped: Vec::new() }
    }

    /// Returns the number of samples that `treatment` has to have run by the end of the current round.
    pub fn get_sample_count(&self, treatment: &str) -> usize {
        self.dropped
            .iter()
            .find(|dropped| dropped.name == treatment)
            .map_or(self.sample_count, |dropped| dropped.samples)
    }

    /// Returns whether `treatment` has lost.
    pub fn is_dropped(&self, treatment: &str) -> bool {
        self.dropped.iter().any(|dropped| dropped.name == treatment)
    }

    /// Drops the losers among `runs`, the name and outcome of each treatment. Returns whether there is another round.
    pub fn finish_round(&mut self, runs: &[(&str, &Outcome)]) -> bool {
        let is_stopped = |outcome: &Outcome| outcome.get_early_stop().is_some_and(|stop| !stop.stopped.is_empty());
        let mut remaining: Vec<_> = runs.iter().filter(|(name, _)| !self.is_dropped(name)).collect();
        if !remaining.iter().any(|(_, outcome)| is_stopped(outcome)) {
            return false;
        }
        for [a, b] in (0..remaining.len()).flat_map(|b| (0..b).map(move |a| [a, b])) {
            let [a, b] = [a, b].map(|index| ComparisonSide::from_outcome(remaining[index].0, remaining[index].1));
            let Ok(comparison) = Comparison::compute_adjusted(self.treatment_count - 1, a, b) else { continue };
            let (loser, winner) = match comparison.overall.difference.finding {
                Finding::Better => (a.name, b.name),
                Finding::Worse => (b.name, a.name),
                Finding::Undecided => continue,
            };
            if !self.is_dropped(loser) {
                let (name, worse_than) = (loser.to_owned(), winner.to_owned());
                self.dropped.push(DroppedTreatment { name, worse_than, samples: self.sample_count });
            }
        }
        remaining.retain(|(name, _)| !self.is_dropped(name));
        if remaining.len() > 1 {
            self.sample_count += MIN_ROUND_SAMPLES.max(self.sample_count / ROUND_GROWTH_DIVISOR);
        }
        remaining.len() > 1
    }
}
