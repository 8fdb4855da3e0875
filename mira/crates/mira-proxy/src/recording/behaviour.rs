//! Renders a recording as lines of behaviour, without the values that change on each recording.

use std::collections::HashSet;
use std::sync::LazyLock;

use regex::Regex;
use serde_json::Value;

use super::delta::RequestWindow;
use super::format_v2::Placeholders;
use super::{RecordedCall, Recording};
use crate::wire::RequestTurn;
use mira_protocol::text::truncate_text;

/// The request fields that contain the conversation, in the four chat APIs. The others are settings.
const CONVERSATION_FIELDS: [&str; 7] =
    ["messages", "system", "input", "instructions", "contents", "systemInstruction", "system_instruction"];
const MAX_SETTING_CHARS: usize = 2000;

/// What happened in a recorded trial.
#[derive(Debug, Default)]
#[non_exhaustive]
pub struct Behaviour {
    /// The trial's case key, with `#i` for a trial other than the first.
    pub key: String,
    /// Each setting, prompt, reply, tool call and result once, in order. Each line starts with its origin.
    pub lines: Vec<String>,
    /// The number of model calls.
    pub model_call_count: usize,
    /// The recorded cost in US dollars, or `None` if a call had no price.
    pub cost_usd: Option<f64>,
}

impl Recording {
    /// Returns the behaviour of the subject and the scorers.
    pub fn describe_behaviour(&self) -> Behaviour {
        static NUMBER: LazyLock<Regex> =
            LazyLock::new(|| Regex::new(r"\[(uuid|id|time|date)#[0-9]+\]").expect("the pattern is fixed"));
        // A judge's input repeats what the subject's calls show.
        let scorer_lines = describe_calls(&self.scorers, "scorer ", self.subject.is_empty());
        let lines = [describe_calls(&self.subject, "", true), scorer_lines].concat();
        let mut placeholders = Placeholders::new(self);
        // Placeholders are not numbered, because one new value would renumber all later ones.
        let lines =
            lines.iter().map(|line| NUMBER.replace_all(&placeholders.replace_values(line), "[$1]").into_owned());
        let model_calls = || self.subject.iter().chain(&self.scorers).filter(|call| call.request.is_model_call());
        let trial_suffix = if self.trial.trial == 0 { String::new() } else { format!("#{}", self.trial.trial) };
        Behaviour {
            key: self.trial.case_key() + &trial_suffix,
            lines: lines.collect(),
            model_call_count: model_calls().count(),
            cost_usd: model_calls().map(|call| call.response.cost_usd).sum(),
        }
    }
}

fn describe_calls(calls: &[RecordedCall], prefix: &str, includes_user_turns: bool) -> Vec<String> {
    let (mut window, mut lines) = (RequestWindow::default(), Vec::new());
    // Each request repeats the settings and the conversation.
    let mut seen = HashSet::new();
    for call in calls {
        let body = call.request.decode_body(&mut window).unwrap_or_default();
        let mut add_text =
            |origin: &str, text: &str| lines.extend(text.lines().map(|line| format!("{prefix}{origin}: {line}")));
        let Some(api) = call.request.get_api() else {
            let arguments = if body.is_null() { String::new() } else { format!(" {body}") };
            add_text("call", &truncate_text(&(call.request.format_line() + &arguments), MAX_SETTING_CHARS));
            add_text("response", &call.summarize_response().join("\n"));
            continue;
        };
        let settings =
            body.as_object().into_iter().flatten().filter(|(name, _)| !CONVERSATION_FIELDS.contains(&name.as_str()));
        let settings = settings.flat_map(|(name, value)| {
            let items: &[Value] = value.as_array().map_or(std::slice::from_ref(value), |items| items);
            items.iter().map(move |item| truncate_text(&format!("{name} = {item}"), MAX_SETTING_CHARS))
        });
        for setting in [call.request.format_line()].into_iter().chain(settings) {
            if seen.insert(crate::compute_hash(&setting)) {
                add_text("setting", &setting);
            }
        }
        for (index, turn) in api.format().parse_turns(&body).into_iter().enumerate() {
            let (origin, text) = match turn {
                RequestTurn::System(text) => ("system", text),
                RequestTurn::User(text) if includes_user_turns => ("user", text),
                RequestTurn::ToolResult(result) => ("tool result", result.text),
                _ => continue,
            };
            if seen.insert(crate::compute_hash((index, origin, &text))) {
                add_text(origin, &text);
            }
        }
        add_text(if call.request.by_user { "simulated user" } else { "model" }, &call.summarize_response().join("\n"));
    }
    lines
}
