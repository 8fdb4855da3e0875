//! Builds a trajectory from model calls: each reply is a step, and its observations come from later requests.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use super::call::CompletedCall;
use super::compute_hash;
use super::wire::{ModelReply, RequestTurn, ToolResult};
use mira_protocol::trajectory::{Agent, ObservationResult, Step, StepMetrics, StepSource, Trajectory};

/// Prefix of the ids generated for tool calls that have none.
const GENERATED_ID_PREFIX: &str = "mira_call_";

/// The turns seen in the trial's earlier requests, for deduplication: each request repeats the conversation.
#[derive(Default)]
pub struct SeenTurns {
    texts: HashSet<u64>,
    /// Keyed by turn index and hash, because a user may repeat a message later.
    prompts: HashSet<(usize, u64)>,
    /// Keyed by hash and the number of equal results before it in its request.
    tool_results: HashSet<(u64, usize)>,
    has_replied: bool,
}

/// The index of a step, and of a tool call within it.
type CallLocation = (usize, usize);

struct TrajectoryBuilder<'a> {
    steps: Vec<Step>,
    seen: &'a mut SeenTurns,
    /// The unanswered tool calls for each provider-assigned id. The last one is matched first.
    unanswered_by_id: HashMap<String, Vec<CallLocation>>,
    /// The unanswered tool calls, in the same order, for results that match no id.
    unanswered: Vec<(CallLocation, bool)>,
}

/// Builds a trajectory from `calls`, or returns `None` if none of them is a chat request.
///
/// Only one request is in memory at a time, and only its new turns are retained.
pub(super) fn build_trajectory(calls: &[Arc<CompletedCall>], seen: &mut SeenTurns) -> Option<Trajectory> {
    let mut builder =
        TrajectoryBuilder { steps: Vec::new(), seen, unanswered_by_id: HashMap::new(), unanswered: Vec::new() };
    for call in calls {
        builder.add_request(&call.parse_turns());
        if let Some(reply) = call.reply().filter(|reply| !reply.is_pending) {
            builder.add_reply(reply, call.cost_usd);
        }
    }
    let model_name = builder.steps.iter().find_map(|step| step.model_name.clone());
    let mut trajectory =
        Trajectory::new(Agent::new("subject", "unknown").with_model(model_name)).with_steps(builder.steps);
    trajectory.renumber();
    (!trajectory.steps.is_empty()).then_some(trajectory)
}

impl TrajectoryBuilder<'_> {
    fn add_request(&mut self, turns: &[RequestTurn]) {
        let first_new_index =
            turns.iter().rposition(|turn| matches!(turn, RequestTurn::Assistant(_))).map_or(0, |last| last + 1);
        let (mut occurrence_counts, mut earlier_results) = (HashMap::new(), Vec::new());
        for (index, turn) in turns.iter().enumerate() {
            let (source, text) = match turn {
                RequestTurn::System(text) => (StepSource::System, text),
                RequestTurn::User(text) => (StepSource::User, text),
                RequestTurn::Assistant(text) => (StepSource::Agent, text),
                RequestTurn::ToolResult(result) => {
                    let hash = compute_hash(result);
                    let occurrence = *occurrence_counts.entry(hash).and_modify(|count| *count += 1).or_insert(0);
                    let is_unseen = self.seen.tool_results.insert((hash, occurrence));
                    if index >= first_new_index {
                        self.attach_result(result, false);
                    } else if is_unseen {
                        earlier_results.push(result);
                    }
                    continue;
                }
            };
            let hash = compute_hash((std::mem::discriminant(turn), text));
            let is_new_text = self.seen.texts.insert(hash);
            let is_new = match source {
                StepSource::User if index >= first_new_index => self.seen.prompts.insert((index, hash)),
                // Assistant turns before the first reply are few-shot examples or an earlier conversation.
                StepSource::Agent => is_new_text && !self.seen.has_replied,
                _ => is_new_text,
            };
            if is_new && !text.is_empty() {
                let is_copied = source == StepSource::Agent;
                let mut step = Step::new(0, source, text);
                step.is_copied_context = is_copied.then_some(true);
                step.llm_call_count = is_copied.then_some(0);
                self.steps.push(step);
            }
        }
        // These may be old results that the agent has shortened, so they get only the calls that remain unanswered.
        earlier_results.into_iter().for_each(|result| self.attach_result(result, false));
    }

    fn add_reply(&mut self, reply: &ModelReply, cost_usd: Option<f64>) {
        self.seen.has_replied = true;
        let mut step = build_reply_step(reply, cost_usd);
        for (call_index, call) in step.tool_calls.iter_mut().enumerate().rev() {
            let location = (self.steps.len(), call_index);
            if call.tool_call_id.is_empty() {
                call.tool_call_id = format!("{GENERATED_ID_PREFIX}{call_index}");
            } else {
                self.unanswered_by_id.entry(call.tool_call_id.clone()).or_default().push(location);
            }
            self.unanswered.push((location, call_index < reply.hosted_calls.len()));
        }
        self.steps.push(step);
        reply.hosted_results.iter().for_each(|result| self.attach_result(result, true));
    }

    /// Attaches `result` to the latest unanswered call with its id, or else to the latest one with its name.
    fn attach_result(&mut self, result: &ToolResult, is_hosted: bool) {
        let id_location = self.unanswered_by_id.get(&result.id).and_then(|locations| locations.last().copied());
        let is_match = |&(location, is_hosted_call): &(CallLocation, bool)| match id_location {
            Some(id_location) => location == id_location,
            None => {
                let call = &self.steps[location.0].tool_calls[location.1];
                is_hosted_call == is_hosted
                    && (result.id.is_empty() || call.tool_call_id.starts_with(GENERATED_ID_PREFIX))
                    && (result.name.is_empty() || call.function_name == result.name)
            }
        };
        let Some(index) = self.unanswered.iter().rposition(is_match) else { return };
        let (location, _) = self.unanswered.remove(index);
        let step = &mut self.steps[location.0];
        let id = step.tool_calls[location.1].tool_call_id.clone();
        if let Some(locations) = self.unanswered_by_id.get_mut(&id) {
            locations.retain(|other| *other != location);
        }
        step.add_result(ObservationResult::new(id, Some(result.text.as_str().into())));
    }
}

fn build_reply_step(reply: &ModelReply, cost_usd: Option<f64>) -> Step {
    let none_if_empty = |text: &String| Some(text.clone()).filter(|text| !text.is_empty());
    let mut step = Step::new(0, StepSource::Agent, &reply.text);
    step.model_name = none_if_empty(&reply.model);
    step.reasoning_content = none_if_empty(&reply.reasoning);
    step.tool_calls = [reply.hosted_calls.as_slice(), &reply.calls].concat();
    step.metrics = reply.usage.as_ref().map(|usage| {
        let mut metrics = StepMetrics::from(usage.to_usage());
        (metrics.prompt_tokens, metrics.completion_tokens) = (Some(usage.input), Some(usage.output));
        metrics.cost_usd = cost_usd;
        if usage.cache_write > 0 {
            metrics.extra.insert("cache_creation_input_tokens".to_owned(), usage.cache_write.into());
        }
        metrics
    });
    if let Some(reason) = reply.stop_reason {
        step.set_stop_reason(reason);
    }
    if reply.is_incomplete() {
        step.extra.insert("provider_stop_reason".to_owned(), reply.provider_stop_reason.as_str().into());
    }
    step
}
