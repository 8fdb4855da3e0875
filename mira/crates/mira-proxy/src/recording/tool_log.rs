//! The calls to tools and services in one phase of a trial, and their positions among its model calls.

use std::sync::Arc;

use serde_json::{Value, json};

use super::{CallEncoder, Masks, RecordedCall, RecordedRequest, RecordedResponse};
use crate::call::CompletedCall;
use crate::exchange::HttpResponse;
use crate::wire::events;
use mira_protocol::Transcript;
use mira_protocol::trajectory::{Agent, ObservationResult, Step, StepSource, ToolCall, Trajectory};

/// The calls to tools and services, in the order in which they started.
#[derive(Default)]
pub(crate) struct ToolLog {
    calls: Vec<LoggedCall>,
    /// The number of model calls started so far.
    model_call_count: usize,
    /// The numbers of tool calls and of model calls that are already in a transcript.
    reported_counts: (usize, usize),
}

struct LoggedCall {
    /// The request, without credentials but otherwise unmasked.
    request: RecordedRequest,
    /// `None` while the call is running, or if it was cancelled.
    response: Option<HttpResponse>,
    /// The number of model calls that started before this call.
    position: usize,
}

impl ToolLog {
    pub(super) fn count_model_call(&mut self) {
        self.model_call_count += 1;
    }

    pub(super) fn add_call(&mut self, request: RecordedRequest, response: Option<HttpResponse>) -> usize {
        self.calls.push(LoggedCall { request, response, position: self.model_call_count });
        self.calls.len() - 1
    }

    /// Stores the `response` of the live call `request` at `index`, unless its phase has ended.
    pub fn set_response(&mut self, index: usize, request: &RecordedRequest, response: HttpResponse) {
        if let Some(call) = self.calls.get_mut(index).filter(|call| call.request.is_same_call(request)) {
            call.response = Some(response);
        }
    }

    /// Returns the transport error of a call that no later retry recovered from.
    pub(super) fn find_outage(&self) -> Option<String> {
        self.calls.iter().enumerate().find_map(|(index, call)| {
            let error = call.response.as_ref()?.transport_error.as_ref()?;
            let is_retry =
                |later: &LoggedCall| later.get_response().is_some() && later.request.is_same_call(&call.request);
            (!self.calls[index..].iter().any(is_retry)).then(|| format!("{}: {error}", call.request.format_line()))
        })
    }

    /// Masks and interleaves these calls and `model_calls`, omitting those that received no response.
    pub(super) fn encode_calls(&self, model_calls: &[Arc<CompletedCall>], masks: &Masks) -> Vec<RecordedCall> {
        let mut encoder = CallEncoder::default();
        let model_calls = model_calls.iter().enumerate().filter(|(_, call)| call.outage().is_none());
        let model_calls = model_calls.map(|(position, call)| (position, encoder.encode_call(call, masks)));
        let tool_calls = self.calls.iter().filter_map(|call| {
            let response = RecordedResponse::new(call.get_response()?, None, masks);
            Some((call.position, RecordedCall { request: call.request.to_masked(masks), response }))
        });
        let mut calls: Vec<_> = tool_calls.chain(model_calls).collect();
        calls.sort_by_key(|(position, _)| *position);
        calls.into_iter().map(|(_, call)| call).collect()
    }

    /// Adds a step to `transcript` for each new call that it does not already contain as a tool call.
    /// `model_calls` are those made since the previous invocation.
    pub fn add_to_transcript(
        &mut self,
        model_calls: &[Arc<CompletedCall>],
        transcript: &mut Transcript,
        masks: &Masks,
    ) {
        let (first_index, first_position) = self.reported_counts;
        self.reported_counts = (self.calls.len(), self.model_call_count);
        if first_index == self.calls.len() {
            return;
        }
        transcript.normalize();
        let invocations = transcript.tool_invocations();
        let mut unclaimed: Vec<_> = invocations.iter().collect();
        let mut new_steps = Vec::new();
        for (index, call) in self.calls.iter().enumerate().skip(first_index) {
            let Some((name, arguments)) = call.describe_as_tool() else { continue };
            let earlier_calls = model_calls.iter().take(call.position.saturating_sub(first_position));
            let replies: Vec<_> = earlier_calls.filter(|call| !call.by_user).filter_map(|call| call.reply()).collect();
            let is_reported = if call.request.path.is_empty() {
                // Agents add a prefix or suffix to a tool's name, as in `mcp__orders__refund`.
                let by_name = unclaimed.iter().position(|reported| reported.name == name).or_else(|| {
                    unclaimed.iter().position(|reported| reported.name.contains(name) || name.contains(reported.name))
                });
                let by_arguments = || unclaimed.iter().position(|reported| reported.arguments == Some(&arguments));
                by_name.or_else(by_arguments).map(|index| unclaimed.remove(index)).is_some()
            } else {
                // An HTTP request that follows a model's tool call is part of that tool's implementation.
                replies
                    .last()
                    .map_or(model_calls.is_empty() && !invocations.is_empty(), |reply| !reply.calls.is_empty())
            };
            if !is_reported {
                let tool_call = ToolCall::new(format!("mira_tool_{index}"), name, arguments);
                new_steps.push((replies.len(), build_step(tool_call, call.get_result_text(masks))));
            }
        }
        insert_steps(transcript, new_steps);
    }
}

impl LoggedCall {
    fn get_response(&self) -> Option<&HttpResponse> {
        self.response.as_ref().filter(|response| response.transport_error.is_none())
    }

    /// Returns the tool name and arguments, or `None` for a JSON-RPC request other than an MCP tool call.
    fn describe_as_tool(&self) -> Option<(&str, Value)> {
        let RecordedRequest { tool, service, method, path, body, .. } = &self.request;
        let (name, arguments) = match (tool.is_empty(), path.is_empty()) {
            (false, _) => (tool.as_str(), body.clone()),
            (_, false) if body.is_null() => (service.as_str(), json!({"method": method, "path": path})),
            (_, false) => (service.as_str(), json!({"method": method, "path": path, "body": body})),
            _ if method == "tools/call" => (body["name"].as_str()?, body["arguments"].clone()),
            _ => return None,
        };
        let arguments = match arguments {
            Value::Object(_) => arguments,
            Value::Null => json!({}),
            _ => json!({"input": arguments}),
        };
        Some((name, arguments))
    }

    fn get_result_text(&self, masks: &Masks) -> Option<String> {
        let response = self.get_response()?;
        let mut text = String::from_utf8_lossy(&response.body).into_owned();
        if self.request.path.is_empty() {
            let last_event = response.is_stream().then(|| events::parse_stream(&response.body).into_iter().last());
            let value =
                last_event.flatten().map_or_else(|| serde_json::from_str(&text).ok(), |event| Some(event.parse_data()));
            text = match value {
                Some(Value::String(text)) => text,
                Some(message) if self.request.tool.is_empty() => format_mcp_result(&message),
                _ => text,
            };
        }
        Some(masks.mask_text(&text))
    }
}

/// Returns the text content of the JSON-RPC response `message`, or else its result or error as JSON.
fn format_mcp_result(message: &Value) -> String {
    let blocks = message["result"]["content"].as_array().into_iter().flatten();
    let texts: Vec<_> = blocks.filter_map(|block| block["text"].as_str()).collect();
    if texts.is_empty() { message.get("result").unwrap_or(&message["error"]).to_string() } else { texts.join("\n") }
}

fn build_step(call: ToolCall, result: Option<String>) -> Step {
    let mut step = Step::default().with_llm_call_count(0);
    step.add_result(ObservationResult::new(&call.tool_call_id, result.map(Into::into)));
    step.with_tool_calls([call])
}

/// Inserts each step after the given number of model replies, and before the final response.
fn insert_steps(transcript: &mut Transcript, new_steps: Vec<(usize, Step)>) {
    if new_steps.is_empty() {
        return;
    }
    let mut trajectory = transcript.trajectory.take().unwrap_or_else(|| {
        let steps = transcript.synthesize_steps().into_iter().map(|step| step.with_llm_call_count(0));
        Trajectory::new(Agent::new("subject", "unknown")).with_steps(steps)
    });
    transcript.tool_calls_count += new_steps.len();
    let final_index = trajectory.steps.iter().rposition(|step| step.source == StepSource::Agent);
    let (mut new_steps, mut reply_count, mut steps) = (new_steps.into_iter().peekable(), 0, Vec::new());
    for (index, step) in trajectory.steps.into_iter().enumerate() {
        let is_reply = step.source == StepSource::Agent && step.llm_call_count != Some(0);
        let is_due =
            |(position, _): &(usize, Step)| Some(index) == final_index || (is_reply && *position <= reply_count);
        steps.extend(std::iter::from_fn(|| new_steps.next_if(is_due)).map(|(_, step)| step));
        steps.push(step);
        reply_count += usize::from(is_reply);
    }
    steps.extend(new_steps.map(|(_, step)| step));
    steps.iter_mut().zip(1..).for_each(|(step, id)| step.step_id = id);
    trajectory.steps = steps;
    transcript.tool_calls = trajectory.tool_invocations().iter().map(|call| call.name.to_owned()).collect();
    transcript.trajectory = Some(trajectory);
}
