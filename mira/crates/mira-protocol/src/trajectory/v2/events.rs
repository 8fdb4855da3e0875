//! Consolidates the events of one ATIF v2 trajectory into steps.
//!
//! Events that a later `branch` displaces stay in the trajectory, because their tool calls and costs still occurred.

use std::collections::{HashMap, HashSet};

use serde_json::{Value, json};

use crate::chat_message::as_str_or_empty;

/// The state of the consolidation.
#[derive(Default)]
pub(super) struct EventReducer {
    event_ids: HashSet<String>,
    /// For each action id, the index of its step and its index within that step.
    action_indices: HashMap<String, (usize, usize)>,
    step_by_response_id: HashMap<String, usize>,
    last_agent_step: Option<usize>,
    /// Whether the last agent step still receives fragments: no other message and no result of it has arrived.
    is_generating: bool,
}

impl EventReducer {
    /// Applies `event`, which must be an object, to the trajectory's `header` and `steps`.
    pub fn add_event(&mut self, mut event: Value, header: &mut Value, steps: &mut Vec<Value>) {
        if event["event_id"].as_str().is_some_and(|id| !self.event_ids.insert(id.to_owned())) {
            return;
        }
        merge_patch(header, event["trajectory"].take());
        let action = event["action"].take();
        if let Some(&(step_index, action_index)) = self.action_indices.get(as_str_or_empty(&action["action_id"])) {
            self.is_generating &= self.last_agent_step != Some(step_index);
            return merge_patch(&mut steps[step_index]["actions"][action_index], action);
        }
        let mut patch =
            if action.is_object() { json!({"source": "agent", "actions": [action]}) } else { event["step"].take() };
        if !patch.is_object() {
            return;
        }
        let Some(step_index) = self.select_step(&event, &patch, steps) else { return };
        let step = &mut steps[step_index];
        if let Value::Array(actions) = patch["actions"].take() {
            actions.into_iter().filter(Value::is_object).for_each(|action| self.add_action(step, step_index, action));
        }
        merge_patch(step, patch);
    }

    /// Returns the index of the step that `patch` belongs to, after appending a new step if it starts one.
    fn select_step(&mut self, event: &Value, patch: &Value, steps: &mut Vec<Value>) -> Option<usize> {
        let is_agent = !matches!(as_str_or_empty(&patch["source"]), "user" | "system");
        let response_id = event["response_id"].as_str().filter(|_| is_agent);
        let has_only_metadata = patch.as_object()?.iter().all(|(name, value)| {
            matches!(name.as_str(), "source" | "metrics" | "stop_reason") || value.is_null() || *value == json!([])
        });
        let is_open =
            |index: &usize| self.is_generating && response_id.is_none() && steps[*index]["stop_reason"].is_null();
        let existing = match response_id.and_then(|id| self.step_by_response_id.get(id)) {
            Some(index) => Some(*index),
            None if is_agent && has_only_metadata => Some(self.last_agent_step?),
            None => self.last_agent_step.filter(is_open).filter(|_| is_agent),
        };
        let index = existing.unwrap_or_else(|| {
            steps.push(json!({"start_time": event["timestamp"], "actions": []}));
            self.is_generating = is_agent;
            self.last_agent_step = is_agent.then_some(steps.len() - 1).or(self.last_agent_step);
            steps.len() - 1
        });
        self.step_by_response_id.extend(response_id.map(|id| (id.to_owned(), index)));
        Some(index)
    }

    fn add_action(&mut self, step: &mut Value, step_index: usize, action: Value) {
        let Value::Array(actions) = &mut step["actions"] else { return };
        let id = action["action_id"].as_str().map(str::to_owned);
        match id.as_ref().and_then(|id| self.action_indices.get(id)).filter(|(index, _)| *index == step_index) {
            Some(&(_, action_index)) => merge_patch(&mut actions[action_index], action),
            None => {
                self.action_indices.extend(id.map(|id| (id, (step_index, actions.len()))));
                actions.push(action);
            }
        }
    }
}

/// Merges `patch` into `target`. Objects merge recursively, except `arguments`, and content is appended.
fn merge_patch(target: &mut Value, patch: Value) {
    match (target, patch) {
        (_, Value::Null) => {}
        (Value::Object(fields), Value::Object(patch)) => {
            for (name, value) in patch {
                let (is_content, is_replaced) = (name == "content" || name == "output", name == "arguments");
                match (fields.entry(name).or_insert(Value::Null), value) {
                    (field, value @ Value::Object(_)) if is_replaced => *field = value,
                    (Value::Array(parts), Value::Array(added)) if is_content => {
                        added.into_iter().for_each(|part| append_part(parts, part));
                    }
                    (field, value) => merge_patch(field, value),
                }
            }
        }
        (target, patch) => *target = patch,
    }
}

/// Appends `part`, or its text if the last part is text of the same kind.
fn append_part(parts: &mut Vec<Value>, part: Value) {
    for pointer in ["/text", "/reasoning/text"] {
        let last_text = parts.last_mut().and_then(|last| last.pointer_mut(pointer));
        if let (Some(Value::String(text)), Some(Value::String(fragment))) = (last_text, part.pointer(pointer)) {
            return text.push_str(fragment);
        }
    }
    parts.push(part);
}
