//! The pass criteria of a run.

use serde::{Deserialize, Serialize};

use super::early_stop::EarlyStop;
use super::exit::Exit;
use super::gate_rule::{GateRule, ScopedGate};
use super::plan::{Plan, Problem};
use mira_protocol::RunResult;
use mira_protocol::is_default;
use mira_protocol::listing::EvalInfo;
use mira_protocol::verdict::Verdict;

/// Run-level pass criteria, applied on top of each eval's own.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Gates {
    /// Overrides each eval's `min_pass_rate`.
    #[serde(skip_serializing_if = "is_default")]
    pub min_pass_rate: Option<f64>,
    /// Overrides each eval's `min_passing_trials`.
    #[serde(skip_serializing_if = "is_default")]
    pub min_passing_trials: Option<usize>,
    /// The id or directory of an earlier run whose failures are accepted.
    #[serde(skip_serializing_if = "is_default")]
    pub baseline: Option<String>,
    /// Maximum number of cases that may regress from the baseline. Replaces the significance test.
    #[serde(skip_serializing_if = "is_default")]
    pub max_regressions: Option<usize>,
    /// Whether any skipped or N/A trial makes the run inconclusive.
    #[serde(skip_serializing_if = "is_default")]
    pub strict: bool,
    /// Whether the run covers only part of each eval, so rate gates and the outage rule are deferred to the full run.
    #[serde(skip_serializing_if = "is_default")]
    pub rates_deferred: bool,
    /// Whether a run that scores nothing is inconclusive even without another gate, as under `--record` or `--replay`.
    #[serde(skip_serializing_if = "is_default")]
    pub requires_evidence: bool,
    /// The rules given with `--gate`.
    #[serde(skip_serializing_if = "is_default")]
    pub rules: Vec<GateRule>,
    /// The rules of `mira.toml`.
    #[serde(skip_serializing_if = "is_default")]
    pub configured: Vec<ScopedGate>,
    /// What `--early-stop` decided, set when the run ends.
    #[serde(skip_serializing_if = "is_default")]
    pub early_stop: Option<EarlyStop>,
}

impl Gates {
    /// Returns the minimum fraction of the cases of `eval` that must pass.
    pub fn resolve_min_pass_rate(&self, eval: &EvalInfo) -> Option<f64> {
        self.min_pass_rate.or(eval.min_pass_rate)
    }

    /// Returns the minimum number of passing trials per case of `eval`.
    pub fn resolve_min_passing_trials(&self, eval: &EvalInfo) -> Option<usize> {
        self.min_passing_trials.or(eval.min_passing_trials)
    }

    /// Returns whether `trial` fails the run regardless of all other results.
    pub(crate) fn is_run_failure(&self, eval: &EvalInfo, trial: &RunResult) -> bool {
        let decides_case = self.resolve_min_passing_trials(eval).is_none();
        let is_tolerant = || {
            self.resolve_min_pass_rate(eval).is_some()
                || self.baseline.is_some()
                || self.collect_rules(eval, &trial.target).iter().any(GateRule::can_tolerate_failures)
        };
        let case_decides = || !is_tolerant() || trial.must_pass();
        trial.verdict() == Verdict::Fail && ((decides_case && case_decides()) || trial.has_binding_failure())
    }

    /// Returns whether the user asked for a verdict, so that a run that scores nothing is inconclusive.
    pub(super) fn demands_evidence(&self) -> bool {
        // A checkout without API keys has the rules of `mira.toml` too, and still succeeds.
        Self { configured: Vec::new(), ..self.clone() } != Self::default() && !self.rates_deferred
    }

    /// Returns whether a gate on `eval` tolerates some failures, and therefore needs scored cases to decide.
    pub(super) fn has_gate_on(&self, eval: &EvalInfo) -> bool {
        self.resolve_min_pass_rate(eval).is_some()
            || self.resolve_min_passing_trials(eval).is_some()
            || self.baseline.is_some()
            || eval.targets.iter().any(|target| self.has_fixed_rule(eval, &target.label))
    }

    /// Returns the number of planned trials that early stopping made unnecessary.
    pub fn count_saved_trials(&self) -> usize {
        self.early_stop.as_ref().map_or(0, EarlyStop::count_saved_trials)
    }
}

impl Plan {
    /// Removes the evals that cannot satisfy `gates`, and skips the gated targets on which no trial could pass.
    pub fn apply_gates(&mut self, gates: &Gates) {
        self.reject_unsatisfiable_gates(gates);
        for eval in self.evals.iter_mut().map(|eval| &mut eval.info).filter(|eval| gates.has_gate_on(eval)) {
            for target in eval.targets.iter_mut().filter(|target| target.available && target.unscored) {
                let reason = "its gate needs a judge that cannot run; set the judge's API key, or record its calls";
                (target.available, target.skip_reason) = (false, Some(reason.to_owned()));
            }
        }
    }

    /// Replaces the cases of each eval that requires more passing trials than it runs with a problem.
    pub(crate) fn reject_unsatisfiable_gates(&mut self, gates: &Gates) {
        for (index, eval) in self.evals.iter().map(|eval| &eval.info).enumerate() {
            let Some(required) = gates.resolve_min_passing_trials(eval).filter(|required| *required > eval.trials)
            else {
                continue;
            };
            if self.cases.extract_if(.., |case| case.eval == index).count() > 0 {
                let message = format!(
                    "it needs {required} passing trials and would run {}; \
                     raise `trials` or lower `min_passing_trials`, on the eval or with the flags",
                    eval.trials
                );
                self.problems.push(Problem { name: eval.name.clone(), message, exit: Exit::Usage });
            }
        }
    }
}
