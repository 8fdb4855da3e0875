//! Prevents masking from changing a failed score to a pass when a saved transcript is scored again.

use mira_protocol::secrets::is_masked;
use mira_protocol::{RunResult, Score};

/// Fails each score of `result` that failed in `previous_scores` and now passes on a transcript with masked secrets.
///
/// The previous scorer saw the secrets, and may have failed because of them.
pub(super) fn reject_masked_passes(result: &mut RunResult, previous_scores: &[Score]) {
    let is_new_pass = |score: &Score| {
        score.pass
            && !score.na
            && previous_scores.iter().any(|previous| previous.scorer == score.scorer && previous.failed())
    };
    if !result.scores.iter().any(is_new_pass)
        || !serde_json::to_string(&result.transcript).is_ok_and(|transcript| is_masked(&transcript))
    {
        return;
    }
    for score in result.scores.iter_mut().filter(|score| is_new_pass(score)) {
        (score.pass, score.value) = (false, 0.0);
        score.reason = "it failed before secrets were masked in the saved transcript; run the subject again".into();
    }
    result.normalize_result();
}
