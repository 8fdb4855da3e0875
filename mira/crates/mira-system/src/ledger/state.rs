//! The entries of the spend ledger, the totals that they add up to, and the rule that admits a call under a cap.

use std::collections::HashMap;

use serde::{Deserialize, Serialize};

use mira_protocol::limits::COST_TOLERANCE_USD;

/// The most that is reserved for a call or a metered trial only because its cost is not yet known, in US dollars.
pub const MAX_SPECULATIVE_RESERVATION_USD: f64 = 25.0;
/// Each observed cost divides the speculative reservation by this factor, so concurrency grows by it.
const RAMP_UP_FACTOR: f64 = 4.0;
/// A call is expected to cost at most this multiple of the largest cost so far.
const COST_GROWTH_FACTOR: f64 = 2.0;

/// Returns the amount to reserve for work of which only `observed_count` costs are known.
pub fn compute_speculative_reservation(remaining_usd: f64, observed_count: u32) -> f64 {
    remaining_usd / RAMP_UP_FACTOR.powf(observed_count.into())
}

/// One line of the ledger. All amounts are in US dollars.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "event", rename_all = "snake_case")]
pub(super) enum LedgerEntry {
    /// A call is about to be sent.
    Reserve(Reservation),
    /// The call with the id `call` has ended.
    Settle {
        call: String,
        #[serde(flatten)]
        charge: Charge,
    },
    /// An attempt reused a journalled call, which was paid for earlier.
    Reuse { trial: String, cost_usd: f64 },
    /// An attempt has ended. `reported_usd` is its cost according to its result.
    EndAttempt { trial: String, reported_usd: f64, is_final: bool },
    /// The run is resumed. `saved_spend_usd` is the total of its saved results.
    Resume { saved_spend_usd: f64 },
}

/// A call that is in flight.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Reservation {
    pub call: String,
    /// The id of the ledger handle that made the call.
    pub owner: String,
    pub trial: String,
    pub model: String,
    /// The amount withheld from the cap while the call is in flight.
    pub reserved_usd: f64,
    /// The amount charged if the call never completes.
    pub estimate_usd: f64,
}

/// What a finished call cost.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "charge", rename_all = "snake_case")]
pub enum Charge {
    /// The provider answered.
    Billed {
        /// The cost in US dollars.
        cost_usd: f64,
    },
    /// The call was interrupted. It is charged this amount or the reservation's estimate, whichever is more.
    Estimated {
        /// The cost of what was sent and received, in US dollars.
        cost_usd: f64,
    },
    /// The call has no known cost.
    Unknown {
        /// The label of the call's target.
        target: String,
    },
    /// The provider did not process the call.
    Free,
}

/// A call for which budget is requested.
#[derive(Clone, Debug, Default)]
pub struct PlannedCall {
    /// The trial's name.
    pub trial: String,
    /// Identifies the calls whose costs are comparable with this one's.
    pub model: String,
    /// The estimated cost of the request's input, in US dollars.
    pub input_cost_usd: f64,
    /// The estimated cost if the reply uses its whole output limit, in US dollars.
    pub max_cost_usd: f64,
}

/// The reason why the cap allows no further spend.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum CapError {
    /// The spend has reached the cap.
    #[error("the run reached its cost cap of ${0}")]
    Exhausted(f64),
    /// A call of the target with this label has no known cost.
    #[error("the run's cost cap cannot be enforced, because a call of `{0}` has no known price")]
    UnknownCost(String),
}

/// The costs of a set of comparable calls or trials.
#[derive(Clone, Copy, Debug, Default)]
pub struct CostStatistics {
    /// The number of costs.
    pub count: u32,
    /// The largest cost, in US dollars.
    pub max_usd: f64,
    sum_usd: f64,
}

impl CostStatistics {
    /// Adds one cost.
    pub fn add_cost(&mut self, cost_usd: f64) {
        self.count = self.count.saturating_add(1);
        self.max_usd = self.max_usd.max(cost_usd);
        self.sum_usd += cost_usd;
    }

    /// Returns the mean cost in US dollars, or 0 if there are none.
    pub fn compute_mean(&self) -> f64 {
        self.sum_usd / f64::from(self.count.max(1))
    }
}

/// The spend of a trial that has no final result yet.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct OpenTrial {
    /// The spend of all its attempts.
    pub spent_usd: f64,
    /// The cost of the current attempt's calls, including reused ones.
    metered_usd: f64,
}

/// The totals of a ledger.
#[derive(Debug, Default)]
pub struct LedgerState {
    spent_usd: f64,
    pub(super) reservations: HashMap<String, Reservation>,
    pub(super) trials: HashMap<String, OpenTrial>,
    models: HashMap<String, CostStatistics>,
    unpriced_target: Option<String>,
}

impl LedgerState {
    /// Returns the spend so far in US dollars, excluding the calls in flight.
    pub fn get_spent_usd(&self) -> f64 {
        self.spent_usd
    }

    /// Returns the spend so far in US dollars, with an estimate for each call in flight.
    pub fn estimate_total_usd(&self) -> f64 {
        self.reservations.values().fold(self.spent_usd, |total, reservation| total + reservation.estimate_usd)
    }

    /// Returns the spend of the unfinished `trial` in US dollars, or `None` if it has incurred none.
    pub fn get_trial_spend(&self, trial: &str) -> Option<f64> {
        self.trials.get(trial).map(|trial| trial.spent_usd)
    }

    /// Returns the US dollars left under `cap_usd`, or the reason why nothing more may be spent.
    pub fn check_cap(&self, cap_usd: f64) -> Result<f64, CapError> {
        match &self.unpriced_target {
            Some(target) => Err(CapError::UnknownCost(target.clone())),
            None if self.spent_usd > 0.0 && self.spent_usd + COST_TOLERANCE_USD >= cap_usd => {
                Err(CapError::Exhausted(cap_usd))
            }
            None => Ok(cap_usd - self.spent_usd),
        }
    }

    /// Returns the amount to reserve for `call`, or `None` if it must wait for the calls in flight.
    ///
    /// A call that does not fit is still admitted when it is the only one, so the cap is exceeded by one call at most.
    pub(super) fn compute_reservation(&self, call: &PlannedCall, cap_usd: f64) -> Result<Option<f64>, CapError> {
        let remaining_usd = self.check_cap(cap_usd)?;
        let statistics = self.models.get(&call.model);
        let largest_usd = || self.models.values().fold(0.0, |largest, model| model.max_usd.max(largest));
        let observed_usd = statistics.map_or_else(largest_usd, |statistics| statistics.max_usd);
        let required_usd = call.max_cost_usd.max(COST_GROWTH_FACTOR * observed_usd);
        let reserved_usd: f64 = self.reservations.values().map(|reservation| reservation.reserved_usd).sum();
        if !self.reservations.is_empty() && reserved_usd + required_usd + COST_TOLERANCE_USD >= remaining_usd {
            return Ok(None);
        }
        let speculative_usd = compute_speculative_reservation(remaining_usd, statistics.map_or(0, |model| model.count));
        Ok(Some(required_usd.max(speculative_usd.min(MAX_SPECULATIVE_RESERVATION_USD))))
    }

    /// Returns the amount to charge for `call` if it never completes.
    pub(super) fn estimate_cost(&self, call: &PlannedCall) -> f64 {
        self.models.get(&call.model).map_or(call.input_cost_usd, CostStatistics::compute_mean)
    }

    pub(super) fn apply_entry(&mut self, entry: LedgerEntry) {
        match entry {
            LedgerEntry::Reserve(reservation) => _ = self.reservations.insert(reservation.call.clone(), reservation),
            LedgerEntry::Settle { call, charge } => {
                if let Some(reservation) = self.reservations.remove(&call) {
                    self.apply_charge(reservation, charge);
                }
            }
            LedgerEntry::Reuse { trial, cost_usd } => self.trials.entry(trial).or_default().metered_usd += cost_usd,
            LedgerEntry::EndAttempt { trial, reported_usd, is_final } => {
                let spent_usd = self.compute_spend_after_attempt(&trial, reported_usd);
                self.spent_usd += spent_usd - self.trials.remove(&trial).unwrap_or_default().spent_usd;
                self.trials.extend((!is_final).then_some((trial, OpenTrial { spent_usd, metered_usd: 0.0 })));
            }
            LedgerEntry::Resume { saved_spend_usd } => {
                self.trials.values_mut().for_each(|trial| trial.metered_usd = 0.0);
                self.spent_usd = self.spent_usd.max(saved_spend_usd);
                self.unpriced_target = None;
            }
        }
    }

    /// Returns the total spend of `trial`, adding the part of `reported_usd` that did not pass through the endpoint.
    pub(super) fn compute_spend_after_attempt(&self, trial: &str, reported_usd: f64) -> f64 {
        let OpenTrial { spent_usd, metered_usd } = self.trials.get(trial).copied().unwrap_or_default();
        let unmetered_usd = reported_usd - metered_usd;
        if unmetered_usd > COST_TOLERANCE_USD { spent_usd + unmetered_usd } else { spent_usd }
    }

    fn apply_charge(&mut self, reservation: Reservation, charge: Charge) {
        let cost_usd = match charge {
            Charge::Billed { cost_usd } => {
                self.models.entry(reservation.model).or_default().add_cost(cost_usd);
                cost_usd
            }
            Charge::Estimated { cost_usd } => cost_usd.max(reservation.estimate_usd),
            Charge::Unknown { target } => {
                self.unpriced_target.get_or_insert(target);
                return;
            }
            Charge::Free => return,
        };
        let trial = self.trials.entry(reservation.trial).or_default();
        trial.spent_usd += cost_usd;
        trial.metered_usd += cost_usd;
        self.spent_usd += cost_usd;
    }
}
