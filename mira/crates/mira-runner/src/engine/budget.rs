//! Accounts for the spend of each attempt, and admits trials under the run's cost cap by their expected cost.

use std::collections::HashMap;

use mira_protocol::RunResult;
use mira_protocol::limits::COST_TOLERANCE_USD;
use mira_system::ledger::{
    CapError, CostStatistics, Ledger, MAX_SPECULATIVE_RESERVATION_USD, compute_speculative_reservation,
};

use super::{Options, StopReason};
use crate::rules::{Case, Plan};

/// The engine's view of the run's spend.
pub(super) struct Budget<'a> {
    plan: &'a Plan,
    ledger: Ledger,
    cap_usd: Option<f64>,
    /// The costs of finished trials, by eval index and target index.
    costs_by_cell: HashMap<(usize, usize), CostStatistics>,
    /// The costs of finished trials, by target label.
    costs_by_target: HashMap<&'a str, CostStatistics>,
    /// The first target that reported a result of unknown cost under a cost limit.
    unpriced_target: Option<String>,
}

impl<'a> Budget<'a> {
    pub fn new(plan: &'a Plan, options: &Options) -> Self {
        let (costs_by_cell, costs_by_target) = Default::default();
        let (ledger, cap_usd) = (Ledger::new(options.journal_directory.clone()), options.max_cost_usd);
        Self { plan, ledger, cap_usd, costs_by_cell, costs_by_target, unpriced_target: None }
    }

    /// Returns the reason why no further trial may start, if there is one.
    pub fn find_stop_reason(&mut self) -> Option<StopReason> {
        if let Some(target) = &self.unpriced_target {
            return Some(StopReason::UnknownCost(target.clone()));
        }
        let cap_usd = self.cap_usd?;
        let state = self.ledger.read_state();
        match state.check_cap(cap_usd).err()? {
            CapError::UnknownCost(target) => Some(StopReason::UnknownCost(target)),
            CapError::Exhausted(budget) => Some(StopReason::BudgetExhausted { budget, spent: state.get_spent_usd() }),
        }
    }

    /// Returns the US dollars left after the `running` trials, given by case and name, have spent what they are
    /// expected to. Returns infinity if there is no cap or no running trial, because a single trial always may start.
    pub fn compute_uncommitted_usd<'n>(&mut self, running: impl ExactSizeIterator<Item = (Case, &'n str)>) -> f64 {
        let Some(cap_usd) = self.cap_usd.filter(|_| running.len() > 0) else { return f64::INFINITY };
        let running: Vec<_> = running.map(|(case, name)| (case, name, self.estimate_trial_cost(case))).collect();
        let state = self.ledger.read_state();
        let remaining_usd = cap_usd - state.get_spent_usd();
        let outstanding = running.into_iter().map(|(case, name, expected_usd)| {
            let observed = self.costs_by_target.get(self.plan.target(case).label.as_str());
            let speculative_usd = compute_speculative_reservation(remaining_usd, observed.map_or(0, |cost| cost.count));
            match state.get_trial_spend(name) {
                // The endpoint enforces the cap on this trial's calls, so less caution is needed.
                Some(spent_usd) => (expected_usd - spent_usd).max(speculative_usd.min(MAX_SPECULATIVE_RESERVATION_USD)),
                None => expected_usd.max(speculative_usd),
            }
        });
        remaining_usd - outstanding.sum::<f64>()
    }

    /// Returns whether a trial of `case` is expected to cost no more than `uncommitted_usd`.
    pub fn can_afford(&self, case: Case, uncommitted_usd: f64) -> bool {
        uncommitted_usd == f64::INFINITY
            || (uncommitted_usd > COST_TOLERANCE_USD
                && self.estimate_trial_cost(case) <= uncommitted_usd + COST_TOLERANCE_USD)
    }

    /// Adds the spend of an attempt of the trial `name`. If the attempt `is_final`, sets the fields of `result` that
    /// make [`RunResult::spend_usd`] the total of all attempts.
    pub fn record_attempt(&mut self, case: Case, name: &str, result: &mut RunResult, is_final: bool) {
        let reported_usd = result.spend_usd();
        let difference_usd = self.ledger.end_attempt(name, reported_usd, is_final) - reported_usd;
        if is_final && difference_usd.abs() > COST_TOLERANCE_USD {
            (result.retry_cost_usd, result.reused_cost_usd) = (difference_usd.max(0.0), (-difference_usd).max(0.0));
        }
        // The cost of an interrupted trial says little about that of a complete one.
        if self.cap_usd.is_some() && result.transcript.outage().is_none() && !result.skipped {
            self.costs_by_cell.entry((case.eval, case.target)).or_default().add_cost(reported_usd);
            self.costs_by_target.entry(&self.plan.target(case).label).or_default().add_cost(reported_usd);
        }
    }

    /// Notes if `result` has an unknown cost although the run has a cap, or the trial has a `trial_cost_limit`.
    pub fn check_cost_is_known(&mut self, case: Case, result: &RunResult, trial_cost_limit: Option<f64>) {
        if self.unpriced_target.is_some() {
            return;
        }
        let unpriced_judge = result.scores.iter().find_map(|score| score.unpriced.as_ref());
        let is_unpriced = result.transcript.cost_unknown && !result.transcript.replayed && !result.rescored;
        let unpriced_subject = is_unpriced.then_some(&self.plan.target(case).label);
        self.unpriced_target = match (self.cap_usd, trial_cost_limit) {
            (Some(_), _) => unpriced_judge.or(unpriced_subject).cloned(),
            (None, Some(_)) if unpriced_judge.is_none() => unpriced_subject.cloned(),
            _ => None,
        };
    }

    /// Returns the mean cost of the finished trials of the same eval and target, or else the largest comparable cost.
    fn estimate_trial_cost(&self, case: Case) -> f64 {
        if let Some(costs) = self.costs_by_cell.get(&(case.eval, case.target)) {
            return costs.compute_mean();
        }
        match self.costs_by_target.get(self.plan.target(case).label.as_str()) {
            Some(costs) => costs.max_usd,
            None => self.costs_by_target.values().fold(0.0, |largest, costs| costs.max_usd.max(largest)),
        }
    }
}
