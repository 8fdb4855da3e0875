//! The view model of a trial, which `show` prints and the HTML viewer embeds.

mod files;
mod steps;

use std::borrow::Cow;
use std::cell::Cell;

use serde::Serialize;
use serde_json::Value;

pub(super) use self::files::{FileChangeDetail, FileDetail};
pub(crate) use self::steps::{ContentDetail, StepDetail, StepMessage, SubagentDetail, ToolCallDetail};
use mira_protocol::is_default;
use mira_protocol::text::truncate_text;
use mira_protocol::trajectory::{StepContent, StepSource};
use mira_protocol::{RunResult, Score, Transcript, metadata_display};
use mira_runner::rules::Verdict;
use mira_runner::stats::formatting::format_dollars;

type Text<'a> = Cow<'a, str>;

/// Empty fields are not serialized, since a page contains up to 100,000 trials.
#[derive(Serialize)]
pub(super) struct TrialDetail<'a> {
    /// The sample's turns that do not appear in `steps`.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub input: Vec<Text<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub attachments: Option<ContentDetail<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub expected: Option<Text<'a>>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub steps: Vec<StepDetail<'a>>,
    /// Subagents that no step references.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub subagents: Vec<SubagentDetail<'a>>,
    /// The final response, unless it equals the last agent step's message.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub response: Option<ContentDetail<'a>>,
    /// Why the subject did not finish, or did not run.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<Text<'a>>,
    /// The first of [`RunResult::causes`], on one line.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cause: Option<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub scores: Vec<ScoreDetail<'a>>,
    /// The id and text of each retrieved document, in rank order.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub retrieved: Vec<(Text<'a>, Text<'a>)>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub files: Vec<FileDetail<'a>>,
    #[serde(skip_serializing_if = "str::is_empty")]
    pub stderr: Text<'a>,
    /// The subject's raw events, one per line. Empty if there is a trajectory.
    #[serde(skip_serializing_if = "str::is_empty")]
    pub events: Text<'a>,
    /// Name-value pairs such as tags, metrics and metadata.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub properties: Vec<(Text<'a>, Text<'a>)>,
    /// Whether any content was truncated or omitted.
    #[serde(skip_serializing_if = "is_default")]
    pub truncated: bool,
}

#[derive(Serialize)]
pub(super) struct ScoreDetail<'a> {
    pub name: Text<'a>,
    #[serde(skip_serializing_if = "str::is_empty")]
    pub reason: Text<'a>,
    /// `None` if the score is N/A or its value only repeats pass (1) or fail (0).
    #[serde(skip_serializing_if = "Option::is_none")]
    pub value: Option<f64>,
    #[serde(skip_serializing_if = "is_default")]
    pub failed: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub na: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub advisory: bool,
}

/// Truncates text to `max_length` characters and records whether anything was truncated.
struct TextTruncator {
    max_length: usize,
    truncated: Cell<bool>,
}

impl TextTruncator {
    fn truncate<'a>(&self, text: impl Into<Text<'a>>) -> Text<'a> {
        let text = text.into();
        if text.len() <= self.max_length || text.chars().nth(self.max_length).is_none() {
            return text;
        }
        self.truncated.set(true);
        truncate_text(&text, self.max_length).into()
    }

    fn truncate_json<'a>(&self, value: &'a Value) -> Text<'a> {
        value.as_str().map_or_else(|| self.truncate(format!("{value:#}")), |text| self.truncate(text))
    }
}

impl<'a> TrialDetail<'a> {
    /// Builds the view of `result`, truncating each text to `max_length` characters.
    pub fn new(result: &'a RunResult, max_length: usize) -> Self {
        let truncator = &TextTruncator { max_length, truncated: Cell::new(false) };
        let transcript = &result.transcript;
        let trajectory_steps = transcript.trajectory.as_ref().map_or(&[][..], |trajectory| &trajectory.steps);
        let messages_from =
            |source| trajectory_steps.iter().filter(move |step| step.source == source).map(|step| &step.message);
        let input =
            result.input.iter().filter(|turn| !messages_from(StepSource::User).any(|message| message.text() == **turn));
        let is_attached = messages_from(StepSource::User).any(StepContent::has_media);
        let is_response_in_steps = transcript.output.is_empty()
            && messages_from(StepSource::Agent)
                .next_back()
                .is_some_and(|last| last.text() == transcript.final_response);
        let has_response = !transcript.output.is_empty()
            || !transcript.final_response.is_empty()
            || (transcript.succeeded() && !result.skipped);
        let (steps, subagents) = steps::collect_steps(transcript, truncator);
        let events = transcript.events.iter().filter(|_| trajectory_steps.is_empty()).map(|event| format!("{event}\n"));
        let cause = (result.verdict() != Verdict::Pass).then(|| super::causes::summarize_causes(&result.causes()));
        Self {
            input: input.map(|turn| truncator.truncate(turn)).collect(),
            attachments: (!is_attached && !transcript.attachments.is_empty())
                .then(|| ContentDetail::from_parts(&transcript.attachments, truncator)),
            expected: result.expected.as_ref().map(|expected| truncator.truncate_json(expected)),
            steps,
            subagents,
            response: (has_response && !is_response_in_steps).then(|| build_response(transcript, truncator)),
            error: transcript.error.as_ref().or(result.skip_reason.as_ref()).map(|error| truncator.truncate(error)),
            cause,
            scores: result.scores.iter().map(|score| ScoreDetail::new(score, truncator)).collect(),
            retrieved: transcript
                .retrieved
                .iter()
                .map(|one| (truncator.truncate(&one.id), truncator.truncate(&one.text)))
                .collect(),
            files: files::collect_file_changes(transcript, truncator),
            stderr: truncator.truncate(&transcript.stderr),
            events: truncator.truncate(events.collect::<String>()),
            properties: collect_properties(result)
                .map(|(name, value)| (truncator.truncate(name), truncator.truncate(value)))
                .collect(),
            truncated: truncator.truncated.get(),
        }
    }
}

impl<'a> ScoreDetail<'a> {
    fn new(score: &'a Score, truncator: &TextTruncator) -> Self {
        let na = score.na && !score.advisory;
        Self {
            name: truncator.truncate(&score.scorer),
            reason: truncator.truncate(&score.reason),
            value: Some(score.value).filter(|value| !na && *value != f64::from(score.pass)),
            failed: !na && !score.pass,
            na,
            advisory: score.advisory,
        }
    }
}

fn build_response<'a>(transcript: &'a Transcript, truncator: &TextTruncator) -> ContentDetail<'a> {
    if transcript.output.is_empty() {
        ContentDetail::Text(truncator.truncate(&transcript.final_response))
    } else {
        ContentDetail::from_parts(&transcript.build_response_parts(), truncator)
    }
}

fn collect_properties(result: &RunResult) -> impl Iterator<Item = (&str, String)> {
    let transcript = &result.transcript;
    let (usage, judge_cost) = (&transcript.usage, result.judge_cost_usd());
    let built_in = [
        (!result.tags.is_empty()).then(|| ("tags", result.tags.join(", "))),
        result.seed.map(|seed| ("seed", seed.to_string())),
        (usage.total_tokens() > 0).then(|| ("tokens", steps::format_tokens(usage))),
        transcript.timing.time_to_first_token_ms.map(|ms| ("first token", format!("{ms} ms"))),
        (judge_cost > 0.0).then(|| ("judges", format_dollars(judge_cost))),
        transcript.cost_unknown.then(|| ("cost", "unknown: a model call had no price".to_owned())),
        transcript.replayed.then(|| ("model calls", "replayed from a recording".to_owned())),
        (result.retries > 0).then(|| ("attempts", (result.retries + 1).to_string())),
        result.carried_over.clone().map(|run| ("carried over from", run)),
    ];
    let metrics = transcript.metrics.iter().map(|(name, value)| (name.as_str(), value.to_string()));
    let metadata = result.metadata.iter().chain(&transcript.metadata).filter(|(name, _)| !name.starts_with("mira."));
    built_in
        .into_iter()
        .flatten()
        .chain(metrics)
        .chain(metadata.map(|(name, value)| (name.as_str(), metadata_display(value))))
}
