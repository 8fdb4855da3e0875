//! Applies replies that were cut off, blocked or never finished to a trial's transcript.

use std::collections::HashSet;
use std::sync::Arc;

use crate::call::CompletedCall;
use mira_protocol::Transcript;
use mira_protocol::trajectory::count_incomplete_replies;

/// Counts the incomplete replies among the subject's `calls`, and fails `transcript` if its final answer is one.
pub(crate) fn add_incomplete_replies(transcript: &mut Transcript, calls: &[Arc<CompletedCall>]) {
    let replies = || calls.iter().filter_map(|call| Some((call, call.reply()?)));
    if replies().next().is_some() {
        transcript.incomplete_replies = count_incomplete_replies(replies().filter_map(|(_, reply)| reply.stop_reason));
    }

    // The provider charges for a background reply even if it is never retrieved.
    let finished_ids: HashSet<_> = replies().filter(|(_, it)| !it.is_pending).map(|(_, it)| &it.id).collect();
    transcript.cost_unknown |= replies()
        .any(|(call, reply)| call.route.target.is_paid() && reply.is_pending && !finished_ids.contains(&reply.id));

    // An agent may make auxiliary calls after its answer, such as for a title.
    let response = transcript.final_response.trim();
    let quoted = replies().rfind(|(_, reply)| !response.is_empty() && reply.text.trim() == response);
    let Some((call, reply)) = quoted.or_else(|| replies().next_back()) else { return };
    if transcript.outage().is_some() || !(reply.is_incomplete() || reply.is_paused()) {
        return;
    }
    let Some(cause) = reply.describe_early_stop(&call.request.load().parse_json().unwrap_or_default()) else { return };
    transcript.error = Some(match transcript.error.take() {
        Some(error) => format!("{error}\nthe model's last reply {cause}"),
        None => format!("the model's final reply {cause}; call `.allow_errors()` to score such replies"),
    });
}
