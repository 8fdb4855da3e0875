//! The adapter for runs and artifacts saved by the original Mira (`mira-cli`), a different project.
//!
//! Those runs contain no plan, no hashes of samples or scorers, and only the summary of each transcript.

use mira_protocol::RunResult;
use mira_protocol::listing::EvalInfo;

use super::RunMeta;

impl RunMeta {
    /// Returns whether the run has full transcripts. The original saves only their summaries.
    pub fn has_full_transcripts(&self) -> bool {
        !self.is_from_original()
    }

    /// Returns whether the run is known to be incomplete without comparing it to a plan, which the original omits.
    pub(super) fn is_unfinished_without_plan(&self) -> bool {
        self.is_from_original() && self.finished_unix.is_none()
    }

    fn is_from_original(&self) -> bool {
        self.started_unix_ms == 0
    }
}

/// Recovers the trial number of `result` from its file `name`, which is the key with `#` escaped as `_23`.
///
/// The original stores the number only there if the study did not return it.
pub(super) fn restore_trial_number(result: &mut RunResult, name: &str) {
    if !is_from_original(result) || result.trials > 0 {
        return;
    }
    let trial = name.rsplit_once("_23").and_then(|(_, digits)| digits.parse::<usize>().ok());
    if let Some(trial) = trial.filter(|trial| !result.case_key().ends_with(&format!("#{trial}"))) {
        (result.trial, result.trials) = (trial, trial.saturating_add(1).max(2));
    }
}

/// Returns whether `result` has the scorers of `eval` and the given `seed`, or `None` if it is not the original's.
pub(crate) fn compare_original_result(result: &RunResult, eval: &EvalInfo, seed: Option<u64>) -> Option<bool> {
    is_from_original(result).then(|| {
        // A scorer's listed name may have a suffix that describes its members.
        let mut names = eval.scorers.iter().zip(&result.scores);
        let same_scorers =
            eval.scorers.len() == result.scores.len() && names.all(|(name, score)| name.starts_with(&score.scorer));
        let unscored = result.scores.is_empty() || result.transcript.error.is_some();
        (same_scorers || unscored) && (result.seed.is_none() || result.seed == seed)
    })
}

fn is_from_original(result: &RunResult) -> bool {
    result.setup.is_empty()
}
