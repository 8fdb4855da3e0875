//! Adapts studies that are built on the original Mira's libraries.
//!
//! They speak protocol 1.0 with no extension: `run` returns only a summary, subjects may print to stdout, and there
//! is no replay mode. The capabilities identify each difference, so other third-party studies are treated alike.

use mira_protocol::rpc::{EvalInfo, capability};

use super::Host;

impl Host {
    /// Returns whether a whole transcript is available only through `execute` followed by `score`.
    pub(crate) fn needs_separate_scoring(&self) -> bool {
        !self.has_capability(capability::FULL_RUN)
            && self.has_capability(capability::EXECUTE)
            && self.has_capability(capability::SCORE)
    }

    /// Treats stdout lines that are not messages as output. Only SDKs implement `execute`, and their responses are
    /// well-formed, so such a line is not a corrupted response.
    pub(super) fn tolerate_sdk_output(&self) {
        if self.has_capability(capability::EXECUTE) {
            self.client.allow_stdout_text();
        }
    }

    /// For a replay, marks every paid target unavailable if the study would call its providers regardless.
    pub(super) fn skip_targets_without_replay(&self, evals: &mut [EvalInfo]) {
        if self.has_capability(capability::MODES) {
            return;
        }
        let targets = evals.iter_mut().flat_map(|eval| &mut eval.targets);
        for target in targets.filter(|target| target.is_paid()) {
            target.available = false;
            target.skip_reason =
                Some("its study cannot replay, so it could cost money; run without --replay".to_owned());
        }
    }
}
