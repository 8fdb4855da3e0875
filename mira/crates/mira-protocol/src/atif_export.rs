//! Exports a trial as an ATIF v1.8 document that strict parsers accept.

use std::mem::take;

use serde_json::{Value, json};

use crate::trajectory::{
    ATIF_VERSION, Agent, ContentPart, ObservationResult, Step, StepContent, StepSource, ToolCall, Trajectory,
};
use crate::{RunResult, Usage};

/// The only media formats that ATIF allows.
const IMAGE_FORMATS: [&str; 4] = ["gif", "jpeg", "png", "webp"];
const AUDIO_FORMATS: [&str; 13] =
    ["aac", "aiff", "flac", "m4a", "mp3", "mp4", "mpeg", "mpga", "ogg", "vnd.wave", "wav", "wave", "webm"];
/// Placeholder for a missing agent name or version, both of which ATIF requires.
const UNKNOWN: &str = "unknown";

impl Trajectory {
    /// Converts `result` to ATIF v1.8, using its trajectory or else building one from its input and flat fields.
    /// The trial's key, verdict and scores are under `extra.mira`.
    pub fn from_result(result: &RunResult) -> Self {
        let transcript = &result.transcript;
        let mut trajectory = transcript.trajectory.clone().unwrap_or_else(|| Self::new(Agent::new(&result.target, "")));
        if trajectory.steps.is_empty() {
            let input = result.input.iter().map(|turn| Step::new(0, StepSource::User, turn));
            trajectory.steps = input.chain(transcript.synthesize_steps()).collect();
        }
        if trajectory.usage() == Usage::default() && transcript.usage != Usage::default() {
            trajectory.final_metrics = Some(transcript.usage.into());
        }
        trajectory.trajectory_id.get_or_insert_with(|| result.key());
        let trial_metadata = json!({
            "key": result.key(),
            "passed": result.passed,
            "aggregate": result.aggregate,
            "scores": result.scores,
            "expected": result.expected,
            "error": transcript.error,
        });
        trajectory.extra.insert("mira".to_owned(), trial_metadata);
        trajectory.conform_to_atif();
        trajectory
    }

    /// Rewrites values that earlier ATIF versions or Mira's types allow, but v1.8 does not.
    fn conform_to_atif(&mut self) {
        ATIF_VERSION.clone_into(&mut self.schema_version);
        for field in [&mut self.agent.name, &mut self.agent.version] {
            if field.trim().is_empty() {
                UNKNOWN.clone_into(field);
            }
        }
        self.renumber();
        for step in &mut self.steps {
            conform_content(&mut step.message);
            step.results_mut().for_each(conform_result);
            for ToolCall { arguments, .. } in &mut step.tool_calls {
                *arguments = match arguments.take() {
                    object @ Value::Object(_) => object,
                    Value::Null => json!({}),
                    other => json!({"value": other}),
                };
            }
        }
        self.subagent_trajectories.iter_mut().for_each(Self::conform_to_atif);
    }
}

fn conform_result(result: &mut ObservationResult) {
    result.content.iter_mut().for_each(conform_content);
    // Before v1.7, a session id was a valid subagent reference.
    let (references, sessions): (Vec<_>, Vec<_>) = take(&mut result.subagent_trajectory_ref)
        .into_iter()
        .partition(|subagent| subagent.trajectory_id.is_some() || subagent.trajectory_path.is_some());
    result.subagent_trajectory_ref = references;
    if !sessions.is_empty() {
        result.extra.insert("subagent_sessions".to_owned(), json!(sessions));
    }
}

fn conform_content(content: &mut StepContent) {
    let StepContent::Parts(parts) = content else { return };
    for part in parts {
        let Some(source) = &mut part.source else { continue };
        source.media_type =
            source.media_type.to_lowercase().replace("image/jpg", "image/jpeg").replace("audio/x-", "audio/");
        let allowed = match source.media_type.split_once('/') {
            Some(("image", format)) => IMAGE_FORMATS.contains(&format),
            Some(("audio", format)) => AUDIO_FORMATS.contains(&format),
            _ => false,
        };
        if !allowed {
            *part = ContentPart::from_text(format!("[{} at {}]", source.media_type, source.path));
        }
    }
}
