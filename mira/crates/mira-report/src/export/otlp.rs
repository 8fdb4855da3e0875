//! Converts trials to OTLP JSON in the GenAI conventions.

use std::io::{self, Write};
use std::ops::Range;

use mira_protocol::key::stable_hash;
use mira_protocol::secrets::to_json;
use mira_protocol::trajectory::{Step, StepSource, Trajectory};
use mira_protocol::{RunResult, Score};
use mira_runner::rules::Row;
use mira_runner::store::{RunMeta, SavedRun};
use opentelemetry_proto::tonic::common::v1::{AnyValue, InstrumentationScope, KeyValue, any_value};
use opentelemetry_proto::tonic::resource::v1::Resource;
use opentelemetry_proto::tonic::trace::v1::span::{Event, SpanKind};
use opentelemetry_proto::tonic::trace::v1::status::StatusCode;
use opentelemetry_proto::tonic::trace::v1::{ResourceSpans, ScopeSpans, Span, Status, TracesData};
use serde_json::{Value, json};

/// Writes a trace per trial, one OTLP JSON document per line. Each score is a `gen_ai.evaluation.result` event.
pub fn write_otlp_traces(run: &SavedRun, rows: &[&Row], out: &mut dyn Write) -> io::Result<()> {
    for row in rows {
        let scope = InstrumentationScope { name: "mira".to_owned(), ..InstrumentationScope::default() };
        let spans = build_spans(&run.meta, &run.read_full_result(row)?);
        let resource =
            Resource { attributes: build_attributes(json!({"service.name": run.meta.study})), ..Resource::default() };
        let scope_spans = vec![ScopeSpans { scope: Some(scope), spans, ..ScopeSpans::default() }];
        let resource_spans = vec![ResourceSpans { resource: Some(resource), scope_spans, ..ResourceSpans::default() }];
        writeln!(out, "{}", to_json(&TracesData { resource_spans }))?;
    }
    Ok(())
}

fn build_spans(meta: &RunMeta, result: &RunResult) -> Vec<Span> {
    let trace_id = [0, 1].into_iter().flat_map(|half| stable_hash(&(half, &meta.run_id, result.key())).to_be_bytes());
    let mut builder = TraceBuilder { trace_id: trace_id.collect(), spans: Vec::new() };
    // Steps have no recorded times, so they divide the trial's duration evenly, from the start of the run.
    let start_ns = meta.started_ms().saturating_mul(1_000_000);
    let end_ns = start_ns.saturating_add(result.transcript.timing.duration_ms.max(1).saturating_mul(1_000_000));
    builder.add_agent(&Trajectory::from_result(result), &[], start_ns..end_ns);

    let root = &mut builder.spans[0];
    root.name = result.key();
    root.attributes.extend(build_attributes(json!({
        "mira.run_id": meta.run_id,
        "mira.eval": result.eval,
        "mira.sample": result.sample,
        "mira.target": result.target,
        "mira.verdict": result.verdict(),
    })));
    root.events = result.scores.iter().map(|score| build_score_event(score, end_ns)).collect();
    root.status = result.transcript.error.clone().map(|message| Status { message, code: StatusCode::Error.into() });
    builder.spans
}

fn build_score_event(score: &Score, time_unix_nano: u64) -> Event {
    let has_value = !score.na || score.advisory;
    let attributes = build_attributes(json!({
        "gen_ai.evaluation.name": score.scorer,
        "gen_ai.evaluation.score.value": has_value.then_some(score.value),
        "gen_ai.evaluation.score.label": if !has_value { "n/a" } else if score.pass { "pass" } else { "fail" },
        "gen_ai.evaluation.explanation": score.reason,
    }));
    Event { name: "gen_ai.evaluation.result".to_owned(), time_unix_nano, attributes, ..Event::default() }
}

struct TraceBuilder {
    trace_id: Vec<u8>,
    spans: Vec<Span>,
}

impl TraceBuilder {
    /// Adds a span and returns its id.
    fn add_span(
        &mut self,
        [operation, subject]: [&str; 2],
        parent_id: &[u8],
        time: Range<u64>,
        mut attributes: Value,
    ) -> Vec<u8> {
        let span_id = stable_hash(&(&self.trace_id, self.spans.len())).to_be_bytes().to_vec();
        attributes["gen_ai.operation.name"] = operation.into();
        self.spans.push(Span {
            trace_id: self.trace_id.clone(),
            span_id: span_id.clone(),
            parent_span_id: parent_id.to_vec(),
            name: format!("{operation} {subject}").trim_end().to_owned(),
            kind: if operation == "chat" { SpanKind::Client } else { SpanKind::Internal }.into(),
            start_time_unix_nano: time.start,
            end_time_unix_nano: time.end,
            attributes: build_attributes(attributes),
            ..Span::default()
        });
        span_id
    }

    /// A model call's input contains only the previous reply and the messages since then, so that the size of
    /// a trace is linear in that of the transcript.
    fn add_agent(&mut self, trajectory: &Trajectory, parent_id: &[u8], time: Range<u64>) {
        let (name, steps) = (&trajectory.agent.name, &trajectory.steps);
        let agent_id =
            self.add_span(["invoke_agent", name], parent_id, time.clone(), json!({"gen_ai.agent.name": name}));
        let step_ns = (time.end - time.start) / steps.len().max(1) as u64;
        let has_step_usage = steps.iter().any(|step| step.metrics.is_some());
        let last_reply_index = steps.iter().rposition(|step| step.source == StepSource::Agent);
        let mut input = Vec::new();
        for (index, step) in steps.iter().enumerate() {
            let (message, start_ns) = (convert_step(step), time.start + index as u64 * step_ns);
            if step.source == StepSource::Agent {
                let total_usage = (!has_step_usage && Some(index) == last_reply_index).then(|| trajectory.usage());
                let usage = step.metrics.as_ref().map(|metrics| metrics.usage()).or(total_usage);
                let model = step.model_name.as_ref().or(trajectory.agent.model_name.as_ref());
                let attributes = json!({
                    "gen_ai.response.model": model,
                    "gen_ai.input.messages": std::mem::take(&mut input),
                    "gen_ai.output.messages": [message],
                    "gen_ai.usage.input_tokens": usage.map(|usage| usage.input_tokens),
                    "gen_ai.usage.output_tokens": usage.map(|usage| usage.output_tokens),
                    "gen_ai.usage.cache_read.input_tokens": usage.map(|usage| usage.cache_read_tokens),
                    "gen_ai.usage.cost": usage.map(|usage| usage.cost_usd).filter(|cost| *cost > 0.0),
                });
                self.add_span(
                    ["chat", model.map_or("", String::as_str)],
                    &agent_id,
                    start_ns..start_ns + step_ns / 2,
                    attributes,
                );
            }
            input.push(message);
            for (call, invocation) in step.tool_calls.iter().zip(step.tool_invocations()) {
                let result = invocation.result.map(|result| result.text());
                let attributes = json!({
                    "gen_ai.tool.name": call.function_name,
                    "gen_ai.tool.call.id": call.tool_call_id,
                    "gen_ai.tool.call.arguments": call.arguments,
                    "gen_ai.tool.call.result": result,
                });
                self.add_span(
                    ["execute_tool", &call.function_name],
                    &agent_id,
                    start_ns + step_ns / 2..start_ns + step_ns,
                    attributes,
                );
                let part = json!({"type": "tool_call_response", "id": call.tool_call_id, "response": result});
                input.extend(result.map(|_| json!({"role": "tool", "parts": [part]})));
            }
        }
        for subagent in &trajectory.subagent_trajectories {
            self.add_agent(subagent, &agent_id, time.clone());
        }
    }
}

fn convert_step(step: &Step) -> Value {
    let reasoning = step.reasoning_content.iter().map(|content| json!({"type": "reasoning", "content": content}));
    let text = Some(step.message.text())
        .filter(|text| !text.is_empty())
        .map(|content| json!({"type": "text", "content": content}));
    let calls = step.tool_calls.iter().map(|call| {
        json!({"type": "tool_call", "id": call.tool_call_id, "name": call.function_name, "arguments": call.arguments})
    });
    let parts: Value = reasoning.chain(text).chain(calls).collect();
    match step.source {
        StepSource::Agent => {
            json!({"role": "assistant", "parts": parts, "finish_reason": step.stop_reason().map_or("unknown", |reason| reason.as_str())})
        }
        StepSource::User => json!({"role": "user", "parts": parts}),
        _ => json!({"role": "system", "parts": parts}),
    }
}

/// Converts the fields of the object `fields`. Nulls are omitted, and lists and objects become JSON strings.
fn build_attributes(fields: Value) -> Vec<KeyValue> {
    let convert_field = |(key, value): (&String, &Value)| {
        let value = match value {
            Value::Null => return None,
            Value::String(text) => any_value::Value::StringValue(text.clone()),
            Value::Number(number) => match number.as_i64() {
                Some(integer) => any_value::Value::IntValue(integer),
                None => any_value::Value::DoubleValue(number.as_f64()?),
            },
            other => any_value::Value::StringValue(to_json(other)),
        };
        Some(KeyValue { key: key.clone(), value: Some(AnyValue { value: Some(value) }), ..KeyValue::default() })
    };
    fields.as_object().into_iter().flatten().filter_map(convert_field).collect()
}
