//! Resolves which gate rules apply to an eval and a target, and detects rules that name nothing.

use std::collections::BTreeSet;

use super::cell::Cell;
use super::gate_check::GateCheck;
use super::gate_rule::{GateRule, ScopedGate};
use super::gates::Gates;
use super::plan::Plan;
use mira_protocol::listing::EvalInfo;
use mira_protocol::text::find_similar_names;

const BUILT_IN_NAMES: [&str; 4] = ["score", "latency_ms", "cost_usd", "tokens"];

/// A gate that cannot apply, and would otherwise be ignored.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[non_exhaustive]
#[expect(missing_docs, reason = "each message describes its fields")]
pub enum GateScopeError {
    #[error("the gate `{rule}` applies to nothing, because no {subject} matches; correct it, or remove the gate")]
    NothingSelected { rule: String, subject: &'static str },
    #[error(
        "the gate `{rule}` names `{name}`, which is neither a scorer of `{eval}` nor a metric that it reported; {hint}"
    )]
    UnknownName { rule: String, name: String, eval: String, hint: String },
}

impl Gates {
    /// Returns the rules of the eval, of `mira.toml` and of the flags that apply to `eval` on `target`.
    pub fn collect_rules(&self, eval: &EvalInfo, target: &str) -> Vec<GateRule> {
        // An eval with an invalid rule does not load, so it has no cases.
        let own_rules = eval.gates.iter().filter_map(|text| text.parse().ok());
        let configured = self.configured.iter().filter(|gate| gate.selects_eval(&eval.name));
        let configured = configured.filter(|gate| gate.selects_target(target)).map(|gate| gate.rule.clone());
        let mut rules = Vec::new();
        for rule in own_rules.chain(configured).chain(self.rules.iter().cloned()) {
            if !rules.contains(&rule) {
                rules.push(rule);
            }
        }
        rules
    }

    /// Returns whether a rule that needs no baseline applies to `eval` on `target`.
    pub fn has_fixed_rule(&self, eval: &EvalInfo, target: &str) -> bool {
        self.collect_rules(eval, target).iter().any(|rule| !rule.needs_baseline())
    }

    /// Returns an error if a gate's `evals`, `targets` or tags match nothing in `plan`.
    ///
    /// Unless `lists_every_study`, a gate of `mira.toml` may be meant for a study that did not start.
    pub fn check_scopes(&self, plan: &Plan, lists_every_study: bool) -> Result<(), GateScopeError> {
        let evals: Vec<_> = plan.evals.iter().map(|eval| &eval.info).collect();
        if evals.iter().any(|eval| eval.error.is_some()) {
            return Ok(());
        }
        for eval in &evals {
            let mut rules = eval.gates.iter().filter_map(|text| text.parse().ok());
            rules.try_for_each(|rule| check_tags(&rule, &[eval]))?;
        }
        self.rules.iter().try_for_each(|rule| check_tags(rule, &evals))?;
        self.configured.iter().try_for_each(|gate| check_configured_gate(gate, &evals, lists_every_study))
    }
}

fn check_configured_gate(gate: &ScopedGate, evals: &[&EvalInfo], is_complete: bool) -> Result<(), GateScopeError> {
    let evals: Vec<_> = evals.iter().copied().filter(|eval| gate.selects_eval(&eval.name)).collect();
    let to_error = |subject| Err(GateScopeError::NothingSelected { rule: gate.rule.to_string(), subject });
    if !is_complete && (evals.is_empty() || gate.evals.is_empty()) {
        Ok(())
    } else if evals.is_empty() && !gate.evals.is_empty() {
        to_error("eval")
    } else if !evals.iter().flat_map(|eval| &eval.targets).any(|target| gate.selects_target(&target.label)) {
        if evals.is_empty() { Ok(()) } else { to_error("target") }
    } else {
        check_tags(&gate.rule, &evals)
    }
}

fn check_tags(rule: &GateRule, evals: &[&EvalInfo]) -> Result<(), GateScopeError> {
    let has_tag = |tag| evals.iter().flat_map(|eval| &eval.samples).any(|sample| sample.tags.contains(tag));
    if rule.tags.iter().all(has_tag) {
        return Ok(());
    }
    Err(GateScopeError::NothingSelected { rule: rule.to_string(), subject: "sample's tag" })
}

/// Returns an error if a rule names something that none of at least `min_trial_count` trials of `eval` reported.
/// `cells` are those of `eval`.
pub(crate) fn check_rule_names<'a>(
    eval: &EvalInfo,
    cells: impl Iterator<Item = &'a Cell> + Clone,
    min_trial_count: usize,
) -> Result<(), GateScopeError> {
    let checks = || cells.clone().flat_map(Cell::get_gate_checks);
    let is_unknown = |check: &&GateCheck| {
        let mut same_name = checks().filter(|other| other.rule.get_name() == check.rule.get_name());
        check.count_completed_trials() >= min_trial_count && same_name.all(GateCheck::has_unreported_name)
    };
    let Some(GateCheck { rule, .. }) = checks().filter(|check| check.has_unreported_name()).find(is_unknown) else {
        return Ok(());
    };
    let name = rule.get_name().unwrap_or_default();
    let known: BTreeSet<_> = eval.scorers.iter().map(String::as_str).chain(BUILT_IN_NAMES).collect();
    let hint = match find_similar_names(name, known.iter().copied()).first() {
        Some(similar) => format!("did you mean `{similar}`?"),
        None => format!("choose from its metrics and `{}`", Vec::from_iter(known).join("`, `")),
    };
    Err(GateScopeError::UnknownName { rule: rule.to_string(), name: name.to_owned(), eval: eval.name.clone(), hint })
}
