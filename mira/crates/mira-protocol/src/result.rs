//! A trial's identifier, and its result as sent and saved.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::key::{case_key, trial_suffix};
use super::score::Score;
use super::transcript::Transcript;
use super::{Metadata, Params, is_default, null_as_default, present};

/// Identifies one trial.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
pub struct TrialId {
    /// The eval's name.
    pub eval: String,
    /// The sample's id.
    pub sample: String,
    /// The target's label.
    pub target: String,
    /// The value on each axis.
    #[serde(default, skip_serializing_if = "Params::is_empty")]
    pub params: Params,
    /// The zero-based trial index.
    #[serde(default, skip_serializing_if = "is_default")]
    pub trial: usize,
    /// The number of trials; 0 means 1.
    #[serde(default, skip_serializing_if = "is_default")]
    pub trials: usize,
    /// The trial's seed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub seed: Option<u64>,
}

impl TrialId {
    /// Returns the key of the trial's case.
    pub fn case_key(&self) -> String {
        case_key(&self.eval, &self.sample, &self.target, &self.params)
    }

    /// Returns the case key, followed by `#i` if the case has several trials.
    pub fn key(&self) -> String {
        self.case_key() + &trial_suffix(self.trial, self.trials)
    }
}

/// One finished trial. The fields after `skipped` are added by the host.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
#[serde(default)]
pub struct RunResult {
    /// The eval's name.
    pub eval: String,
    /// The sample's id.
    pub sample: String,
    /// The target's label.
    pub target: String,
    /// The value on each axis.
    #[serde(deserialize_with = "null_as_default", skip_serializing_if = "Params::is_empty")]
    pub params: Params,
    /// The zero-based trial index.
    #[serde(skip_serializing_if = "is_default")]
    pub trial: usize,
    /// The number of trials; 0 means 1.
    #[serde(skip_serializing_if = "is_default")]
    pub trials: usize,
    /// The trial's seed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub seed: Option<u64>,
    /// The sample's turns.
    #[serde(deserialize_with = "null_as_default", skip_serializing_if = "Vec::is_empty")]
    pub input: Vec<String>,
    /// The sample's reference answer.
    #[serde(deserialize_with = "present", skip_serializing_if = "Option::is_none")]
    pub expected: Option<Value>,
    /// Whether the verdict is a pass.
    #[serde(deserialize_with = "null_as_default")]
    pub passed: bool,
    /// The mean of the applicable scores.
    #[serde(deserialize_with = "null_as_default")]
    pub aggregate: f64,
    /// One score per scorer.
    #[serde(deserialize_with = "null_as_default")]
    pub scores: Vec<Score>,
    /// The subject's transcript. A summary omits the trajectory, files, events and stderr.
    #[serde(deserialize_with = "null_as_default")]
    pub transcript: Transcript,
    /// Whether the trial was skipped.
    #[serde(skip_serializing_if = "is_default")]
    pub skipped: bool,
    /// Why the trial was skipped.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub skip_reason: Option<String>,
    /// Whether the scores determine the verdict even when the subject returned an error.
    #[serde(skip_serializing_if = "is_default")]
    pub allow_errors: bool,
    /// The number of earlier attempts.
    #[serde(skip_serializing_if = "is_default")]
    pub retries: u32,
    /// The cost of the earlier attempts, in US dollars.
    #[serde(skip_serializing_if = "is_default")]
    pub retry_cost_usd: f64,
    /// The part of this result's cost that an earlier result paid for, in US dollars.
    #[serde(skip_serializing_if = "is_default")]
    pub reused_cost_usd: f64,
    /// The id of the earlier run that this result was copied from.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub carried_over: Option<String>,
    /// Whether a saved transcript was scored again, so that only the scorers incurred cost.
    #[serde(skip_serializing_if = "is_default")]
    pub rescored: bool,
    /// The sample's tags.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub tags: Vec<String>,
    /// The sample's metadata.
    #[serde(skip_serializing_if = "Metadata::is_empty")]
    pub metadata: Metadata,
    /// The sample's index in its dataset, used to order reports.
    #[serde(skip_serializing_if = "is_default")]
    pub position: usize,
    /// The fingerprint of the sample's content.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub fingerprint: String,
    /// The fingerprint of the target and the scorer list.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub setup: String,
    /// The fingerprint of all that the transcript depends on: the sample's input, the target and the seed.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub subject_fingerprint: String,
}

impl RunResult {
    /// Returns the trial's identifier.
    pub fn id(&self) -> TrialId {
        TrialId {
            eval: self.eval.clone(),
            sample: self.sample.clone(),
            target: self.target.clone(),
            params: self.params.clone(),
            trial: self.trial,
            trials: self.trials,
            seed: self.seed,
        }
    }

    /// Sets the fields that identify the trial from `id`.
    #[doc(hidden)]
    pub fn set_id(&mut self, id: TrialId) {
        TrialId {
            eval: self.eval,
            sample: self.sample,
            target: self.target,
            params: self.params,
            trial: self.trial,
            trials: self.trials,
            seed: self.seed,
        } = id;
    }

    /// Returns the key of the trial's case.
    pub fn case_key(&self) -> String {
        case_key(&self.eval, &self.sample, &self.target, &self.params)
    }

    /// Returns the case key, followed by `#i` if the case has several trials.
    pub fn key(&self) -> String {
        self.case_key() + &trial_suffix(self.trial, self.trials)
    }

    /// Returns the scorers' total cost, in US dollars.
    pub fn judge_cost_usd(&self) -> f64 {
        self.scores.iter().fold(0.0, |sum, score| sum + score.cost_usd)
    }

    /// Returns the US dollars spent on this trial in this run: all attempts and judges, excluding replayed calls.
    pub fn spend_usd(&self) -> f64 {
        if self.carried_over.is_some() {
            return 0.0;
        }
        let subject = if self.transcript.replayed || self.rescored { 0.0 } else { self.transcript.usage.cost_usd };
        let subject = (subject - self.transcript.replayed_cost_usd).max(0.0);
        (subject + self.retry_cost_usd + self.judge_cost_usd() - self.reused_cost_usd).max(0.0)
    }

    /// Returns whether the attempt timed out or crashed, and therefore left no transcript that scorers could grade.
    #[doc(hidden)]
    pub fn was_aborted(&self) -> bool {
        self.scores.is_empty() && !self.transcript.succeeded()
    }

    /// Returns whether the subject finished, and the trial is N/A only because a judge produced no score.
    #[doc(hidden)]
    pub fn is_awaiting_judge(&self) -> bool {
        self.verdict() == crate::verdict::Verdict::Na
            && !self.is_known_failure()
            && self.scores.iter().any(Score::is_missing)
    }
}
