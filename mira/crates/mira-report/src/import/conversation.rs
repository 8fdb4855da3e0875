//! Reassembles the model calls of one trace into a transcript.
//!
//! Each call repeats the earlier messages of its conversation. A call continues the conversation whose last reply it
//! repeats or answers, and any other call starts a new one. The main conversation is the transcript, and the others
//! are its subagents.

use std::cmp::Reverse;
use std::collections::{HashMap, HashSet};

use mira_protocol::chat_message::ChatMessage;
use mira_protocol::key::stable_hash;
use mira_protocol::trajectory::{Agent, StepSource, StopReason, Trajectory};
use mira_protocol::{Transcript, Usage};
use serde_json::{Value, json};

use super::SkipReason;
use super::conventions::{ModelCall, Operation, SpanRecord};

/// Limits the search for an enclosing tool span, which also ends it if parent ids form a cycle.
const MAX_SPAN_DEPTH: usize = 100;

#[derive(Default)]
struct Conversation<'a> {
    messages: Vec<&'a Value>,
    /// For each assistant message, the call that returned it, or `None` if it was only part of a call's input.
    calls: Vec<Option<&'a ModelCall>>,
    system_messages: Vec<&'a Value>,
    /// Whether it began within a tool call.
    is_nested: bool,
    end_ns: u64,
}

/// Builds the transcript of `spans`, or returns why the trace cannot be imported.
pub(super) fn build_transcript(mut spans: Vec<SpanRecord>) -> Result<Transcript, SkipReason> {
    spans.sort_by(|a, b| (a.start_ns, &a.id).cmp(&(b.start_ns, &b.id)));
    spans.dedup_by(|a, b| a.id == b.id);
    let spans_by_id: HashMap<_, _> = spans.iter().map(|span| (&*span.id, span)).collect();
    let calls = select_model_calls(&spans, &spans_by_id)?;
    let mut conversations = group_conversations(&calls, &spans_by_id);
    let get_rank = |one: &Conversation| (!one.is_nested, one.calls.iter().flatten().count(), one.end_ns);
    let main_index = (0..conversations.len()).max_by_key(|index| get_rank(&conversations[*index]));
    let main = conversations.remove(main_index.ok_or(SkipReason::NoModelCall)?);

    let tool_results = spans.iter().filter_map(|span| match &span.operation {
        Operation::Tool { call_id, result } if !result.is_null() => Some((&**call_id, result)),
        _ => None,
    });
    let tool_results: HashMap<_, _> = tool_results.collect();
    let roots = spans.iter().filter(|span| !spans_by_id.contains_key(&*span.parent_id));
    let root = roots.max_by_key(|span| (span.end_ns, Reverse(span.start_ns))).unwrap_or(&spans[0]);
    let mut trajectory = main.build_trajectory(&root.name, &tool_results)?;
    for (number, conversation) in (1..).zip(conversations) {
        let mut subagent = conversation.build_trajectory(&format!("conversation {number}"), &tool_results)?;
        subagent.trajectory_id = Some(format!("conversation-{number}"));
        trajectory.subagent_trajectories.push(subagent);
    }

    let mut transcript = Transcript::from_trajectory(trajectory);
    transcript.usage = Usage::default();
    calls.iter().for_each(|(_, call)| transcript.usage += call.usage);
    let mut replies = calls.iter().filter(|(_, call)| call.output.is_some());
    transcript.unobserved.tokens = replies.clone().any(|(_, call)| call.usage.total_tokens() == 0);
    transcript.unobserved.cost = replies.any(|(_, call)| call.usage.cost_usd == 0.0);
    transcript.timing.duration_ms = root.end_ns.saturating_sub(spans[0].start_ns).div_ceil(1_000_000);
    transcript.error = root.error.clone();
    Ok(transcript)
}

/// Returns the model calls in order. A span that wraps another model span repeats it, so only one of them is kept.
fn select_model_calls<'a>(
    spans: &'a [SpanRecord],
    spans_by_id: &HashMap<&str, &'a SpanRecord>,
) -> Result<Vec<(&'a SpanRecord, &'a ModelCall)>, SkipReason> {
    let as_call = |span: &'a SpanRecord| match &span.operation {
        Operation::Model(call) => Some((span, call)),
        _ => None,
    };
    let find_duplicate = |(span, call): (&'a SpanRecord, &ModelCall)| {
        let (parent, _) = as_call(spans_by_id.get(&*span.parent_id)?)?;
        Some(if call.input.is_empty() { &span.id } else { &parent.id })
    };
    let duplicates: HashSet<_> = spans.iter().filter_map(as_call).filter_map(find_duplicate).collect();
    let calls: Vec<_> = spans.iter().filter(|span| !duplicates.contains(&span.id)).filter_map(as_call).collect();
    // A transcript with a missing reply could pass checks that the agent failed.
    if calls.iter().any(|(_, call)| call.is_truncated) {
        Err(SkipReason::Truncated)
    } else if calls.iter().any(|(span, call)| call.output.is_none() && span.error.is_none()) {
        Err(SkipReason::NoContent)
    } else {
        Ok(calls)
    }
}

fn group_conversations<'a>(
    calls: &[(&'a SpanRecord, &'a ModelCall)],
    spans_by_id: &HashMap<&str, &SpanRecord>,
) -> Vec<Conversation<'a>> {
    // The index of the conversation that a call continues, by the call's link key.
    let (mut conversations, mut links) = (Vec::<Conversation>::new(), HashMap::new());
    for (span, call) in calls {
        let is_system = |message: &&Value| message["role"] == "system" || message["role"] == "developer";
        let prompt_length = call.input.iter().take_while(is_system).count();
        let (system_messages, input) = call.input.split_at(prompt_length);
        let new_start = input.iter().rposition(|message| message["role"] == "assistant").map_or(0, |index| index + 1);
        // The last repeated reply, or else the first tool result if the provider stores the history.
        let link_key = input.get(new_start.saturating_sub(1)).and_then(|message| list_link_keys(message).pop());
        let retried_index = links.remove(&stable_hash(&call.input));
        let (index, new_messages) = match (retried_index, link_key.and_then(|key| links.remove(&key))) {
            (Some(index), _) => (index, &[][..]),
            (None, Some(index)) => (index, &input[new_start..]),
            (None, None) => {
                let ancestors = std::iter::successors(Some(*span), |span| spans_by_id.get(&*span.parent_id).copied());
                let is_nested =
                    ancestors.take(MAX_SPAN_DEPTH).any(|span| matches!(span.operation, Operation::Tool { .. }));
                conversations.push(Conversation { is_nested, ..Conversation::default() });
                (conversations.len() - 1, input)
            }
        };
        conversations[index].add_call(system_messages, new_messages, call);
        conversations[index].end_ns = span.end_ns;
        let keys = call.output.as_ref().map_or_else(|| vec![stable_hash(&call.input)], list_link_keys);
        links.extend(keys.into_iter().map(|key| (key, index)));
    }
    conversations
}

/// Returns hashes of the text of an assistant `message`, and of the ids of its tool calls or results.
fn list_link_keys(message: &Value) -> Vec<u64> {
    let ChatMessage { role, content, tool_calls, tool_results, .. } = ChatMessage::parse(message);
    let ids = tool_calls.iter().map(|call| &call.id).chain(tool_results.iter().map(|result| &result.id));
    let text_key = (role == "assistant" && !content.is_empty()).then(|| stable_hash(&content));
    text_key.into_iter().chain(ids.map(stable_hash)).collect()
}

impl<'a> Conversation<'a> {
    fn add_call(&mut self, system_messages: &'a [Value], new_messages: &'a [Value], call: &'a ModelCall) {
        let is_first_call = self.messages.is_empty();
        // The system prompt changes when one agent hands over to another.
        let is_new_prompt = !self.system_messages.iter().copied().eq(system_messages);
        let prompt = if is_new_prompt { system_messages } else { &[] };
        self.system_messages = system_messages.iter().collect();
        let parts = if is_first_call { [prompt, new_messages] } else { [new_messages, prompt] };
        self.messages.extend(parts.into_iter().flatten().chain(&call.output));
        self.calls.extend(new_messages.iter().filter(|message| message["role"] == "assistant").map(|_| None));
        self.calls.extend(call.output.as_ref().map(|_| Some(call)));
    }

    /// `tool_results` supplies the results of the last reply's tool calls, which no later model call contains.
    fn build_trajectory(&self, name: &str, tool_results: &HashMap<&str, &Value>) -> Result<Trajectory, SkipReason> {
        let pending_calls =
            self.messages.last().map(|message| ChatMessage::parse(message).tool_calls).unwrap_or_default();
        let final_results = pending_calls.iter().filter_map(|call| {
            Some(json!({"role": "tool", "tool_call_id": call.id, "content": tool_results.get(&*call.id)?}))
        });
        let messages: Vec<_> = self.messages.iter().copied().cloned().chain(final_results).collect();
        let mut trajectory =
            Trajectory::from_chat(Agent::new(name, ""), &messages).map_err(|_| SkipReason::InvalidMessage)?;
        let agent_steps = trajectory.steps.iter_mut().filter(|step| step.source == StepSource::Agent);
        for (step, call) in agent_steps.zip(&self.calls) {
            let Some(call) = call else {
                step.is_copied_context = Some(true);
                continue;
            };
            (step.model_name, step.metrics) = (call.model.clone(), Some(call.usage.into()));
            if let Some(reason) = &call.finish_reason {
                step.set_stop_reason(StopReason::from_provider(reason));
            }
        }
        Ok(trajectory)
    }
}
