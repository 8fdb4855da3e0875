//! Adjusts the current plan to the settings of the saved trials, and maps each saved trial to it.

use std::collections::{BTreeMap, HashMap};

use crate::rules::{Plan, PlanIndex, TrialIndex};
use mira_protocol::listing::{EvalInfo, TargetInfo};
use mira_protocol::verdict::Verdict;

use super::RescoreError;
use super::source::SavedTrialEntry;

/// A saved trial that exists in the current plan.
pub(super) struct MatchedTrial {
    pub name: String,
    pub verdict: Option<Verdict>,
    pub can_be_scored: bool,
}

/// The settings that an eval was previously run with.
#[derive(Default)]
struct PreviousEvalSettings<'a> {
    trials: usize,
    seed: Option<u64>,
    /// Whether each target was available.
    targets: HashMap<&'a str, bool>,
}

/// Restores each eval's previous trial count, seed and targets in `plan`. Returns whether every trial count and seed
/// already matched.
pub(super) fn restore_eval_settings(plan: &mut Plan, entries: &[SavedTrialEntry], previous_evals: &[EvalInfo]) -> bool {
    let mut previous_settings: HashMap<&str, PreviousEvalSettings> = HashMap::new();
    for SavedTrialEntry { id, skipped, .. } in entries {
        let eval = previous_settings.entry(&id.eval).or_default();
        eval.trials = eval.trials.max(id.trials).max(id.trial.saturating_add(1));
        eval.seed = eval.seed.max(id.seed.map(|seed| seed.wrapping_sub(id.trial as u64)));
        *eval.targets.entry(&id.target).or_default() |= !skipped;
    }
    let mut settings_unchanged = true;
    for eval in &mut plan.evals {
        let info = &mut eval.info;
        let Some(PreviousEvalSettings { trials, seed, targets }) = previous_settings.get(info.name.as_str()) else {
            continue;
        };
        settings_unchanged &= (info.trials, info.seed) == (*trials, *seed);
        (info.trials, info.seed) = (*trials, *seed);
        let previous_targets = previous_evals
            .iter()
            .find(|previous| previous.name == info.name)
            .map_or(&[][..], |previous| &previous.targets);
        for (index, current) in info.targets.clone().iter().enumerate() {
            let target =
                previous_targets.iter().find(|previous| previous.label == current.label).unwrap_or(current).clone();
            let available = targets.get(target.label.as_str()).copied().unwrap_or(target.available);
            let skip_reason = target.skip_reason.filter(|_| !available);
            eval.set_target(index, TargetInfo { available, skip_reason, unscored: current.unscored, ..target });
        }
    }
    settings_unchanged
}

/// Returns `entries` keyed by their index in `plan`, and the number of entries that are not in `plan`.
pub(super) fn match_trials(
    plan: &Plan,
    entries: Vec<SavedTrialEntry>,
) -> Result<(BTreeMap<TrialIndex, MatchedTrial>, usize), RescoreError> {
    let (index, mut matches, mut unmatched_count) = (PlanIndex::new(plan), BTreeMap::<_, MatchedTrial>::new(), 0);
    for SavedTrialEntry { name, id, verdict, can_be_scored, .. } in entries {
        let Some(trial_index) = index.find_trial_index(&id) else {
            unmatched_count += 1;
            continue;
        };
        if let Some(other) = matches.insert(trial_index, MatchedTrial { name, verdict, can_be_scored }) {
            let (key, first, second) = (id.key(), other.name, matches[&trial_index].name.clone());
            return Err(RescoreError::DuplicateTrial { first, second, key });
        }
    }
    Ok((matches, unmatched_count))
}
