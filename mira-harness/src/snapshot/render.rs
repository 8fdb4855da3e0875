//! Renders a transcript as a conversation. The text is deterministic for the same subject behaviour.

use std::env;
use std::sync::LazyLock;

use mira::trajectory::{StepContent, StepSource, ToolCall};
use mira::{RunResult, Sample, Trajectory, Transcript};
use mira_protocol::text::sanitize_text;
use regex::{Captures, Regex};
use serde_json::Value;
use similar::TextDiff;

const INDENT: &str = "  ";

/// Matches the path of a work directory, or of a directory or file created by the `tempfile` crate.
static TEMPORARY_PATH_REGEX: LazyLock<Regex> = LazyLock::new(|| {
    let configured = env::temp_dir();
    let resolved = configured.canonicalize().unwrap_or_else(|_| configured.clone());
    let [resolved, configured] =
        [resolved, configured].map(|path| regex::escape(path.to_string_lossy().trim_end_matches(['/', '\\'])));
    let parent = format!(r"(?:{resolved}|{configured})[/\\]");
    let pattern = format!(r"(?:{parent})?(mira-work-[[:alnum:]]{{10}})|{parent}\.tmp[[:alnum:]]{{6}}");
    Regex::new(&pattern).expect("the paths are escaped")
});

pub fn render_transcript(sample: &Sample, transcript: &Transcript, tool_calls_only: bool) -> String {
    let result = RunResult { input: sample.input.clone(), transcript: transcript.clone(), ..RunResult::default() };
    let trajectory = Trajectory::from_result(&result);
    let mut renderer = SnapshotRenderer { text: String::new(), depth: 0, tool_calls_only };
    if !trajectory.steps.iter().any(|step| step.source == StepSource::User) {
        sample.input.iter().for_each(|turn| renderer.write_message("user", turn));
    }
    renderer.write_trajectory(&trajectory);
    let last_message =
        trajectory.steps.iter().rfind(|step| step.source == StepSource::Agent).map(|step| step.message.text());
    if last_message.is_none_or(|message| message.trim() != transcript.final_response.trim()) {
        renderer.write_message("answer", &transcript.final_response);
    }
    renderer.write_message("error", transcript.error.as_deref().unwrap_or_default());
    renderer.write_file_changes(sample, transcript);
    if renderer.text.is_empty() {
        renderer.text += if tool_calls_only { "(no tool calls)" } else { "(nothing)" };
    }
    let placeholder = |captures: &Captures<'_>| if captures.get(1).is_some() { "{workdir}" } else { "{temporary}" };
    TEMPORARY_PATH_REGEX.replace_all(&renderer.text, placeholder).into_owned()
}

/// Returns the unified diff of `old` and `new`.
pub fn render_diff(old: &str, new: &str) -> String {
    let [old, new] = [old, new]
        .map(|text| if text.is_empty() || text.ends_with('\n') { text.to_owned() } else { format!("{text}\n") });
    TextDiff::from_lines(&old, &new).unified_diff().to_string()
}

struct SnapshotRenderer {
    text: String,
    depth: usize,
    tool_calls_only: bool,
}

impl SnapshotRenderer {
    fn write_trajectory(&mut self, trajectory: &Trajectory) {
        for step in &trajectory.steps {
            let speaker = match &step.source {
                StepSource::System => "system",
                StepSource::User => "user",
                StepSource::Agent => "agent",
                StepSource::Other(source) => source,
            };
            self.write_message(speaker, &render_content(&step.message));
            // Results are stored in completion order, which may vary, so render them in call order.
            let mut results: Vec<_> = step.results().iter().collect();
            for call in &step.tool_calls {
                self.write_tool_call(call);
                let result_index =
                    results.iter().position(|result| result.source_call_id.as_ref() == Some(&call.tool_call_id));
                if let Some(result) =
                    result_index.and_then(|result_index| results.remove(result_index).content.as_ref())
                {
                    self.write_message("result", &render_content(result));
                }
            }
            results
                .iter()
                .flat_map(|result| &result.content)
                .for_each(|result| self.write_message("observed", &render_content(result)));
        }
        for subagent in &trajectory.subagent_trajectories {
            self.write_entry(&format!("subagent {}", subagent.agent.name), "");
            self.with_indent(|renderer| renderer.write_trajectory(subagent));
        }
    }

    /// Writes one line per argument, so that a diff shows only the argument that changed.
    fn write_tool_call(&mut self, call: &ToolCall) {
        self.write_entry(&format!("call {}", call.function_name), "");
        let mut arguments = call.arguments.clone();
        arguments.sort_all_objects();
        self.with_indent(|renderer| {
            for (name, value) in arguments.as_object().into_iter().flatten() {
                match value {
                    Value::String(text) if text.trim_end().contains('\n') => renderer.write_entry(name, text),
                    _ => renderer.write_entry(name, &value.to_string()),
                }
            }
        });
    }

    fn write_file_changes(&mut self, sample: &Sample, transcript: &Transcript) {
        // An empty `files` means that the subject captures no files, not that it removed them.
        if self.tool_calls_only || transcript.files.is_empty() {
            return;
        }
        for (path, text) in &transcript.files {
            match sample.files.get(path) {
                None => self.write_entry(&format!("added {path}"), text),
                Some(before) if before != text => {
                    self.write_entry(&format!("changed {path}"), &render_diff(before, text))
                }
                Some(_) => {}
            }
        }
        for path in sample.files.keys().filter(|path| !transcript.files.contains_key(*path)) {
            self.write_entry(&format!("removed {path}"), "");
        }
    }

    fn write_message(&mut self, speaker: &str, text: &str) {
        if !self.tool_calls_only && !text.trim().is_empty() {
            self.write_entry(speaker, text);
        }
    }

    fn with_indent(&mut self, write: impl FnOnce(&mut Self)) {
        self.depth += 1;
        write(self);
        self.depth -= 1;
    }

    /// Multi-line `text` is written below `label` with a `|` prefix, so that it cannot be mistaken for another entry.
    fn write_entry(&mut self, label: &str, text: &str) {
        let (indent, label) = (INDENT.repeat(self.depth), mira_protocol::text::sanitize_line(label));
        let text = text.replace("\r\n", "\n");
        let text = sanitize_text(text.trim_end());
        if text.is_empty() {
            self.text += &format!("{indent}{label}\n");
        } else if text.contains('\n') {
            self.text += &format!("{indent}{label}:\n");
            self.text.extend(text.lines().map(|line| format!("{indent}{INDENT}| {line}").trim_end().to_owned() + "\n"));
        } else {
            self.text += &format!("{indent}{label}: {text}\n");
        }
    }
}

/// Renders media as its media type, since its path or bytes are not useful in a snapshot.
fn render_content(render_content: &StepContent) -> String {
    let StepContent::Parts(parts) = render_content else { return render_content.text().into_owned() };
    let parts = parts.iter().map(|part| match (&part.text, &part.source) {
        (Some(text), _) => text.clone(),
        (None, source) => format!("[{}]", source.as_ref().map_or(&part.kind, |source| &source.media_type)),
    });
    parts.collect::<Vec<_>>().join("\n")
}
