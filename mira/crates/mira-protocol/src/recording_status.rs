//! The availability of recordings, which a study lists with or without the `models` feature, and their use.

use serde::{Deserialize, Serialize};

use crate::Transcript;

/// Which recordings exist for an eval and a target.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum RecordingStatus {
    /// There are no recordings.
    #[default]
    NoRecordings,
    /// Only calls of judges or a simulated user were recorded. The subject may bypass the proxy, so a replay could
    /// incur cost.
    NoSubjectCalls,
    /// The subject's calls went through the proxy and were recorded.
    HasSubjectCalls,
}

/// The metadata key of a transcript's [`RecordingOutcome`].
const OUTCOME_KEY: &str = "recording";

/// What a trial did with its recording.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum RecordingOutcome {
    /// The subject's calls did not match the recording.
    Miss,
    /// A new or changed recording was written.
    Saved,
    /// Every call matched the recording, so its file was not written.
    Unchanged,
    /// The target is paid, but the subject made no model call through the proxy.
    Bypassed,
    /// The trial made no call, so it needs no recording.
    NoCalls,
    /// An outage, the subject's error or a failed write prevented saving.
    NotSaved,
}

impl Transcript {
    /// Returns what the trial did with its recording, or `None` if it neither recorded nor missed.
    pub fn get_recording_outcome(&self) -> Option<RecordingOutcome> {
        RecordingOutcome::deserialize(self.metadata.get(OUTCOME_KEY)?).ok()
    }

    /// Stores `outcome` in the metadata, where it persists from `execute` to `score`.
    pub fn set_recording_outcome(&mut self, outcome: RecordingOutcome) {
        self.metadata.insert(OUTCOME_KEY.to_owned(), serde_json::json!(outcome));
    }
}
