//! The `compare` method, which asks an eval's pairwise judge to choose between two transcripts.

use serde::{Deserialize, Serialize};

use crate::limits::MeterSettings;
use crate::{RunResult, Transcript, TrialId, collect_map, is_default};

/// The suffix of the eval name under which the calls of a pairwise judge are recorded.
pub const RECORDING_SUFFIX: &str = " (pairwise)";

/// The transcripts of one sample on the two sides of a comparison.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
pub struct TranscriptPair {
    /// The key of side A's case, which distinguishes the recordings of comparisons with the same side B.
    pub a_case_key: String,
    /// The transcript of side A, the baseline.
    pub a: Transcript,
    /// The transcript of side B, the candidate.
    pub b: Transcript,
}

/// The parameters of `compare`. Its result has two scores: with A shown first, and with B shown first.
/// A score's value is 1 if the judge chose B, 0 if it chose A, and 0.5 for a tie.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
pub struct CompareParams {
    /// The identifier of side B's trial.
    #[serde(flatten)]
    pub id: TrialId,
    /// The transcripts to compare.
    pub pair: TranscriptPair,
    /// How to meter the judge's calls. Requires the `meter` capability.
    #[serde(default, skip_serializing_if = "is_default")]
    pub meter: MeterSettings,
}

impl TranscriptPair {
    /// Returns the id under which this comparison for side B's trial `id` is recorded.
    pub fn build_recording_id(&self, id: &TrialId) -> TrialId {
        let params = id.params.clone().into_iter().chain([("versus".to_owned(), self.a_case_key.clone())]);
        TrialId { eval: format!("{}{RECORDING_SUFFIX}", id.eval), params: collect_map(params), ..id.clone() }
    }
}

/// The side that a judge prefers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Preference {
    /// Side A.
    A,
    /// Side B.
    B,
    /// Neither side.
    Tie,
}

/// A pairwise judge's choices in both orders: with A shown first, and with B shown first.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PairwiseVerdict {
    /// The choice in each order.
    pub choices: [Preference; 2],
    /// The judge's reason in each order.
    pub reasons: [String; 2],
}

impl PairwiseVerdict {
    /// Reads the result of `compare`. Returns `Err` with the cause if the judge did not choose in both orders.
    pub fn from_result(result: &RunResult) -> Result<Self, String> {
        let invalid_score = result.scores.iter().find(|score| score.na || !score.pass);
        let cause = result.transcript.error.clone().or(invalid_score.map(|score| score.reason.clone()));
        let ([first, second], None) = (&result.scores[..], &cause) else {
            return Err(cause
                .or(result.skip_reason.clone())
                .unwrap_or_else(|| "the study did not return two scores".to_owned()));
        };
        let choices = [first, second].map(|score| match score.value.total_cmp(&0.5) {
            std::cmp::Ordering::Less => Preference::A,
            std::cmp::Ordering::Equal => Preference::Tie,
            std::cmp::Ordering::Greater => Preference::B,
        });
        Ok(Self { choices, reasons: [first.reason.clone(), second.reason.clone()] })
    }

    /// Returns whether the judge made the same choice in both orders.
    pub fn is_consistent(&self) -> bool {
        self.choices[0] == self.choices[1]
    }

    /// Returns the side that was chosen in both orders, or a tie.
    pub fn get_winner(&self) -> Preference {
        if self.is_consistent() { self.choices[0] } else { Preference::Tie }
    }
}
