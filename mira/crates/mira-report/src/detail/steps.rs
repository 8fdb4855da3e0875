//! Converts a trajectory to a conversation: calls are paired with results, and subagents nested under their calls.

use std::collections::{HashMap, VecDeque};

use serde::Serialize;
use serde_json::Value;

use super::{Text, TextTruncator};
use mira_protocol::trajectory::{ObservationResult, Step, StepContent, StepSource, Trajectory};
use mira_protocol::{Part, Source, Transcript, Usage};
use mira_runner::stats::formatting::format_dollars;

/// One step of a trajectory.
#[derive(Serialize)]
pub(crate) struct StepDetail<'a> {
    #[serde(flatten)]
    pub message: StepMessage<'a>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reasoning: Option<Text<'a>>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub calls: Vec<ToolCallDetail<'a>>,
    /// The step's model, token counts, cost and abnormal stop reason, formatted for display.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub usage: String,
}

/// The speaker is serialized as a key, so that the viewer's search, which covers values, does not match it.
#[derive(Serialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum StepMessage<'a> {
    System(ContentDetail<'a>),
    User(ContentDetail<'a>),
    Agent(ContentDetail<'a>),
}

/// A tool call, or a result without a matching call.
#[derive(Default, Serialize)]
pub(crate) struct ToolCallDetail<'a> {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tool: Option<Text<'a>>,
    /// Name-value pairs. Arguments that are not a JSON object have an empty name.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub arguments: Vec<(Text<'a>, Text<'a>)>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub result: Option<ContentDetail<'a>>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub subagents: Vec<SubagentDetail<'a>>,
}

#[derive(Serialize)]
pub(crate) struct SubagentDetail<'a> {
    pub name: Text<'a>,
    pub steps: Vec<StepDetail<'a>>,
    /// Nested subagents that no step references.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub subagents: Vec<SubagentDetail<'a>>,
}

#[derive(Serialize)]
#[serde(untagged)]
pub(crate) enum ContentDetail<'a> {
    Text(Text<'a>),
    /// Base64 image or audio data, or the URI of any media.
    Media {
        media_type: String,
        #[serde(flatten)]
        source: Source,
    },
    Parts(Vec<ContentDetail<'a>>),
}

/// Returns the transcript's steps and the subagents that no step references.
pub(super) fn collect_steps<'a>(
    transcript: &'a Transcript,
    truncator: &TextTruncator,
) -> (Vec<StepDetail<'a>>, Vec<SubagentDetail<'a>>) {
    if let Some(trajectory) = &transcript.trajectory {
        let SubagentDetail { steps, subagents, .. } = SubagentDetail::new(trajectory, truncator);
        return (steps, subagents);
    }
    let call = |name: &'a String| ToolCallDetail { tool: Some(truncator.truncate(name)), ..ToolCallDetail::default() };
    let calls: Vec<_> = transcript.tool_calls.iter().map(call).collect();
    let message = StepMessage::Agent(ContentDetail::Text(Text::default()));
    let step = (!calls.is_empty()).then(|| StepDetail { message, reasoning: None, calls, usage: String::new() });
    (step.into_iter().collect(), Vec::new())
}

impl<'a> SubagentDetail<'a> {
    fn new(trajectory: &'a Trajectory, truncator: &TextTruncator) -> Self {
        let mut unreferenced: Vec<_> = trajectory.subagent_trajectories.iter().collect();
        let steps = trajectory.steps.iter().map(|step| StepDetail::new(step, &mut unreferenced, truncator)).collect();
        let subagents = unreferenced.into_iter().map(|subagent| Self::new(subagent, truncator)).collect();
        Self { name: truncator.truncate(&trajectory.agent.name), steps, subagents }
    }
}

impl<'a> StepDetail<'a> {
    fn new(step: &'a Step, unreferenced: &mut Vec<&'a Trajectory>, truncator: &TextTruncator) -> Self {
        let mut calls = Vec::new();
        let mut pending_calls: HashMap<&str, VecDeque<usize>> = HashMap::new();
        for call in &step.tool_calls {
            pending_calls.entry(&call.tool_call_id).or_default().push_back(calls.len());
            let arguments = match &call.arguments {
                Value::Null => Vec::new(),
                Value::Object(fields) => fields
                    .iter()
                    .map(|(name, value)| (truncator.truncate(name), truncator.truncate_json(value)))
                    .collect(),
                other => vec![(Text::default(), truncator.truncate_json(other))],
            };
            calls.push(ToolCallDetail {
                tool: Some(truncator.truncate(&call.function_name)),
                arguments,
                ..ToolCallDetail::default()
            });
        }
        for result in step.results() {
            let call_index = result.source_call_id.as_deref().and_then(|id| pending_calls.get_mut(id)?.pop_front());
            let index = call_index.unwrap_or_else(|| {
                calls.push(ToolCallDetail::default());
                calls.len() - 1
            });
            calls[index].result =
                result.content.as_ref().map(|content| ContentDetail::from_step_content(content, truncator));
            calls[index].subagents = take_referenced_subagents(result, unreferenced)
                .map(|sub| SubagentDetail::new(sub, truncator))
                .collect();
        }
        let message = ContentDetail::from_step_content(&step.message, truncator);
        let usage = step.metrics.as_ref().map(|metrics| metrics.usage()).unwrap_or_default();
        let usage = [
            step.model_name.clone(),
            (usage.total_tokens() > 0).then(|| format_tokens(&usage)),
            (usage.cost_usd > 0.0).then(|| format_dollars(usage.cost_usd)),
            step.stop_reason()
                .filter(|reason| reason.is_incomplete())
                .map(|reason| format!("stopped: {}", reason.as_str())),
        ];
        Self {
            message: match step.source {
                StepSource::User => StepMessage::User(message),
                StepSource::Agent => StepMessage::Agent(message),
                StepSource::System | StepSource::Other(_) => StepMessage::System(message),
            },
            reasoning: step
                .reasoning_content
                .as_ref()
                .filter(|text| !text.is_empty())
                .map(|text| truncator.truncate(text)),
            calls,
            usage: usage.into_iter().flatten().collect::<Vec<_>>().join(" · "),
        }
    }
}

fn take_referenced_subagents<'a>(
    result: &ObservationResult,
    unreferenced: &mut Vec<&'a Trajectory>,
) -> impl Iterator<Item = &'a Trajectory> {
    result.subagent_trajectory_ref.iter().filter_map(|reference| {
        let index = unreferenced.iter().position(|subagent| match &reference.trajectory_id {
            Some(_) => reference.trajectory_id == subagent.trajectory_id,
            None => reference.session_id.is_some() && reference.session_id == subagent.session_id,
        })?;
        Some(unreferenced.remove(index))
    })
}

impl<'a> ContentDetail<'a> {
    fn from_step_content(content: &'a StepContent, truncator: &TextTruncator) -> Self {
        if content.has_media() {
            Self::from_parts(&content.to_parts(), truncator)
        } else {
            Self::Text(truncator.truncate(content.text()))
        }
    }

    pub(super) fn from_parts(parts: &[Part], truncator: &TextTruncator) -> Self {
        let text = |text: String| Self::Text(truncator.truncate(text));
        let convert = |part: &Part| match part {
            Part::Text { text: content } => text(content.clone()),
            Part::Json { json } => text(format!("{json:#}")),
            Part::File { name, media_type, source: Source::Data(_) } => text(format!("[file {name}, {media_type}]")),
            Part::File { media_type, source, .. }
            | Part::Image { media_type, source }
            | Part::Audio { media_type, source } => Self::from_media(media_type, source, truncator),
        };
        Self::Parts(parts.iter().map(convert).collect())
    }

    fn from_media(media_type: &str, source: &Source, truncator: &TextTruncator) -> Self {
        let data = match source {
            Source::Data(data) => Ok(data.as_str()),
            Source::Uri(uri) => {
                uri.strip_prefix("data:").and_then(|rest| Some(rest.split_once(";base64,")?.1)).ok_or(uri)
            }
        };
        let source = match data {
            Ok(data) if data.len() <= truncator.max_length => Source::Data(data.to_owned()),
            Ok(_) => {
                truncator.truncated.set(true);
                Source::Uri("omitted".to_owned())
            }
            Err(uri) => Source::Uri(truncator.truncate(uri).into_owned()),
        };
        Self::Media { media_type: media_type.to_owned(), source }
    }
}

/// Formats token counts, for example `120 in (80 cached) / 25 out`.
pub(super) fn format_tokens(usage: &Usage) -> String {
    let format_subtotal =
        |tokens: u64, label: &str| if tokens > 0 { format!(" ({tokens} {label})") } else { String::new() };
    let (cached, reasoning) =
        (format_subtotal(usage.cache_read_tokens, "cached"), format_subtotal(usage.reasoning_tokens, "reasoning"));
    format!("{} in{cached} / {} out{reasoning}", usage.input_tokens, usage.output_tokens)
}
