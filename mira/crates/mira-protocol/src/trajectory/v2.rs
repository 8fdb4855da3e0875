//! Reads ATIF v2 documents, which are JSON lines, into the v1 types.

mod events;

use std::collections::HashMap;

use serde_json::{Value, json};

use super::{
    Agent, ContentPart, ImageSource, ObservationResult, Step, StepContent, StepSource, StopReason,
    SubagentTrajectoryRef, ToolCall, Trajectory, TrajectoryError,
};
use crate::Usage;
use crate::chat_message::{as_array_or_empty, as_str_or_empty};
use events::EventReducer;

/// The maximum depth of the tree of subagents and continuations.
const MAX_LINEAGE_DEPTH: usize = 64;

/// The records of one trajectory.
#[derive(Default)]
struct TrajectoryRecords {
    id: String,
    session_id: Option<String>,
    header: Value,
    steps: Vec<Value>,
    reducer: EventReducer,
}

/// Returns whether `json` starts with the `meta` record of a JSON lines document.
pub(super) fn has_meta_record(json: &str) -> bool {
    let first_line = json.trim_start().lines().next().unwrap_or_default();
    crate::json::from_str::<Value>(first_line).is_ok_and(|record| record["type"] == "meta")
}

/// Parses a `trajectories` or an `events` document, and returns its root trajectories.
pub(super) fn parse_document(json: &str) -> Result<Vec<Trajectory>, TrajectoryError> {
    let (mut trajectories, mut indices) = (Vec::<TrajectoryRecords>::new(), HashMap::new());
    for (line, text) in (1..).zip(json.lines()).filter(|(_, text)| !text.trim().is_empty()) {
        let build_error = |problem: String| TrajectoryError::Record { line, problem };
        let mut record: Value = crate::json::from_str(text)
            .map_err(|error| build_error(format!("invalid JSON at column {}", error.column())))?;
        let kind = record["type"].as_str().ok_or_else(|| build_error("the record has no `type`".into()))?.to_owned();
        let version = as_str_or_empty(&record["meta"]["schema_version"]);
        if kind == "meta" && !version.starts_with("ATIF-v2.") {
            return Err(TrajectoryError::Version(version.to_owned()));
        }
        // Readers must skip unknown record types, and sessions have no steps.
        if !matches!(&*kind, "trajectory" | "step" | "event") || record["event"]["session"].is_object() {
            continue;
        }
        let (Some(id), true) = (record["trajectory_id"].as_str(), record[&kind].is_object()) else {
            return Err(build_error(format!("the record needs `trajectory_id` and the object `{kind}`")));
        };
        let index = *indices.entry(id.to_owned()).or_insert_with(|| {
            trajectories.push(TrajectoryRecords { id: id.to_owned(), ..TrajectoryRecords::default() });
            trajectories.len() - 1
        });
        let records = &mut trajectories[index];
        records.session_id = records.session_id.take().or_else(|| get_string(&record["session_id"]));
        match (&*kind, record[&kind].take()) {
            ("trajectory", header) => records.header = header,
            ("step", step) => records.steps.push(step),
            (_, event) => records.reducer.add_event(event, &mut records.header, &mut records.steps),
        }
    }

    let mut children: HashMap<Option<usize>, Vec<usize>> = HashMap::new();
    for (index, records) in trajectories.iter().enumerate() {
        let parent = records.header["parent_trajectory_id"].as_str().and_then(|id| indices.get(id).copied());
        children.entry(parent).or_default().push(index);
    }
    let roots = children.remove(&None).unwrap_or_default().into_iter();
    let roots = roots.map(|index| build_tree(&trajectories, &mut children, index, 0)).collect::<Result<_, _>>()?;
    if children.is_empty() { Ok(roots) } else { Err(TrajectoryError::Lineage(MAX_LINEAGE_DEPTH)) }
}

/// Converts the trajectory at `index` and its descendants, and removes them from `children`.
///
/// A continuation is appended. Any other child, such as a fork, becomes a subagent, so that no tool call is lost.
fn build_tree(
    trajectories: &[TrajectoryRecords],
    children: &mut HashMap<Option<usize>, Vec<usize>>,
    index: usize,
    depth: usize,
) -> Result<Trajectory, TrajectoryError> {
    if depth > MAX_LINEAGE_DEPTH {
        return Err(TrajectoryError::Lineage(MAX_LINEAGE_DEPTH));
    }
    let mut trajectory = convert_trajectory(&trajectories[index]);
    for child_index in children.remove(&Some(index)).unwrap_or_default() {
        let mut child = build_tree(trajectories, children, child_index, depth + 1)?;
        let header = &trajectories[child_index].header;
        if header["parent_reason"] == "continuation" {
            trajectory.append_continuation(child);
            continue;
        }
        child.steps.retain(|step| step.is_copied_context != Some(true));
        child.renumber();
        let mut results = trajectory.steps.iter_mut().flat_map(Step::results_mut);
        let action_id = header["parent_action_id"].as_str();
        if let Some(result) = results.find(|it| action_id.is_some() && it.source_call_id.as_deref() == action_id) {
            result.subagent_trajectory_ref.push(SubagentTrajectoryRef::new(&trajectories[child_index].id));
        }
        trajectory.subagent_trajectories.push(child);
    }
    Ok(trajectory)
}

fn convert_trajectory(records: &TrajectoryRecords) -> Trajectory {
    let (agent, totals) = (&records.header["agent"], &records.header["final_metrics"]);
    let convert_tool = |tool: &Value| {
        let function =
            json!({"name": tool["name"], "description": tool["description"], "parameters": tool["input_schema"]});
        json!({"type": "function", "function": function})
    };
    let mut trajectory = Trajectory {
        session_id: records.session_id.clone(),
        trajectory_id: Some(records.id.clone()),
        steps: records.steps.iter().map(convert_step).collect(),
        notes: get_string(&records.header["notes"]),
        final_metrics: totals.is_object().then(|| parse_usage(totals, "total_").into()),
        ..Trajectory::new(Agent {
            model_name: get_string(&agent["model"]["name"]),
            tool_definitions: as_array_or_empty(&agent["tools"]).iter().map(convert_tool).collect(),
            ..Agent::new(as_str_or_empty(&agent["name"]), as_str_or_empty(&agent["version"]))
        })
    };
    trajectory.renumber();
    trajectory
}

fn convert_step(record: &Value) -> Step {
    let source = match as_str_or_empty(&record["source"]) {
        "system" => StepSource::System,
        "user" => StepSource::User,
        "agent" => StepSource::Agent,
        other => StepSource::Other(other.to_owned()),
    };
    let content = as_array_or_empty(&record["content"]);
    let reasoning: Vec<_> = content.iter().filter_map(|part| part["reasoning"]["text"].as_str()).collect();
    let mut step = Step {
        timestamp: get_string(&record["start_time"]),
        model_name: get_string(&record["model"]["name"]),
        reasoning_content: (!reasoning.is_empty()).then(|| reasoning.join("\n")),
        is_copied_context: record["original_trajectory_id"].is_string().then_some(true),
        ..Step::new(0, source, convert_content(content))
    };
    if let (true, Some(summary)) = (content.is_empty(), record["compaction"]["summary"].as_str()) {
        step.message = summary.into();
    }
    if let Some(reason) = record["stop_reason"].as_str() {
        step.set_stop_reason(StopReason::from_provider(reason));
    }
    let mut usage = parse_usage(&record["metrics"], "");
    for action in as_array_or_empty(&record["actions"]) {
        usage += parse_usage(&action["metrics"], "");
        add_action(&mut step, action);
    }
    step.metrics = (usage != Usage::default()).then(|| usage.into());
    step
}

fn add_action(step: &mut Step, action: &Value) {
    let id = as_str_or_empty(&action["action_id"]);
    let is_tool_call = step.source == StepSource::Agent
        && !matches!(as_str_or_empty(&action["type"]), "system" | "policy" | "internal");
    if is_tool_call {
        let arguments = action.get("arguments").filter(|arguments| arguments.is_object());
        let arguments = arguments.cloned().unwrap_or_else(|| json!({}));
        step.tool_calls.push(ToolCall::new(id, as_str_or_empty(&action["name"]), arguments));
    }
    let content = match as_array_or_empty(&action["output"]) {
        [] => action["error"]["message"].as_str().map(StepContent::from),
        output => Some(convert_content(output)),
    };
    if content.is_some() {
        let source_call_id = is_tool_call.then(|| id.to_owned());
        let result = ObservationResult { source_call_id, content, ..ObservationResult::default() };
        step.add_result(result);
    }
}

/// Converts the text, data and media among `parts`. Reasoning and references to actions are omitted.
fn convert_content(parts: &[Value]) -> StepContent {
    let convert_part = |part: &Value| {
        let Some(source) = part.get("source").filter(|source| source.is_object()) else {
            let data = || part["data"].is_object().then(|| part["data"].to_string());
            return get_string(&part["text"]).or_else(data).map(ContentPart::from_text);
        };
        let media_type = as_str_or_empty(&source["media_type"]).to_owned();
        let path = as_str_or_empty(source.get("uri").unwrap_or(&source["digest"])).to_owned();
        let kind = part["type"].as_str().or(media_type.split('/').next()).unwrap_or_default().to_owned();
        let source = Some(ImageSource { media_type, path, ..ImageSource::default() });
        Some(ContentPart { kind, source, ..ContentPart::default() })
    };
    let content = StepContent::Parts(parts.iter().filter_map(convert_part).collect());
    if content.has_media() { content } else { content.text().into() }
}

/// Parses `metrics`, whose field names start with `prefix`.
fn parse_usage(metrics: &Value, prefix: &str) -> Usage {
    // Counts may be numbers or, as protobuf writes 64-bit integers, strings.
    let get_number = |name: &str| {
        let value = &metrics[format!("{prefix}{name}")];
        value.as_f64().or_else(|| value.as_str()?.parse().ok()).unwrap_or(0.0)
    };
    Usage {
        input_tokens: get_number("input_tokens") as u64,
        output_tokens: get_number("output_tokens") as u64,
        cache_read_tokens: get_number("cache_read_tokens") as u64,
        reasoning_tokens: get_number("reasoning_tokens") as u64,
        cost_usd: get_number("cost_usd"),
    }
}

fn get_string(value: &Value) -> Option<String> {
    value.as_str().map(str::to_owned)
}
