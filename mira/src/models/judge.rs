//! LLM-as-a-judge scorers.

use serde_json::Value;

use super::grading::{self, CriterionResult};
use super::model_scorer::{Grader, JudgeError, ModelScorer};
use super::rubric;
use crate::scorer::{SampleError, get_whole_response, require_fraction};
use crate::{Metadata, Part, Role, RunCx, Sample, Score, Scorer, Target, Transcript};
use mira_protocol::Mode;
use mira_protocol::key::fingerprint;
use mira_protocol::text::truncate_text;
use mira_proxy::client::ChatClient;
use mira_proxy::wire::ChatRequest;

/// Maximum number of characters of the first criterion included in the scorer's name.
const MAX_NAME_CHARS: usize = 40;

/// The parts of a transcript that are sent to a judge, in addition to the input and the expected answer.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, serde::Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Include {
    /// Only the final response.
    Response,
    /// The final response and the conversation, including tool calls and their results.
    #[default]
    Transcript,
    /// Everything in [`Self::Transcript`], plus system prompts, reasoning, captured files and the sample's attachments.
    Full,
}

/// A model that grades transcripts or simulates the user. Its calls are recorded and billed like the subject's.
///
/// ```
/// use mira::{Include, LlmJudge};
///
/// let judge = LlmJudge::claude("claude-haiku-5-5").include(Include::Response).threshold(0.7);
/// let polite = judge.scorer("The reply is polite, and promises no refund.");
/// ```
#[derive(Clone, Debug)]
pub struct LlmJudge {
    pub(super) target: Target,
    pub(super) responses: bool,
    pub(super) include: Include,
    pub(super) threshold: f64,
    pub(super) options: Metadata,
}

impl LlmJudge {
    /// Creates a judge that uses the model of `target`, which may have a custom base URL or price.
    pub fn new(target: Target) -> Self {
        Self { target, responses: false, include: Include::default(), threshold: 0.5, options: Metadata::new() }
    }

    /// Creates a judge that uses the OpenAI `model` through the Chat Completions API.
    pub fn openai_completions(model: impl Into<String>) -> Self {
        Self::new(Target::openai(model))
    }

    /// Creates a judge that uses the OpenAI `model` through the Responses API.
    pub fn openai_responses(model: impl Into<String>) -> Self {
        Self { responses: true, ..Self::openai_completions(model) }
    }

    /// Creates a judge that uses the Anthropic `model`.
    pub fn claude(model: impl Into<String>) -> Self {
        Self::new(Target::anthropic(model))
    }

    /// Creates a judge that uses the Gemini `model`.
    pub fn gemini(model: impl Into<String>) -> Self {
        Self::new(Target::gemini(model))
    }

    /// Sets which parts of the transcript are sent to the judge. The default is [`Include::Transcript`].
    pub fn include(mut self, include: Include) -> Self {
        self.include = include;
        self
    }

    /// Sets the minimum score, from 0 to 1, at which a criterion is met. The default is 0.5.
    pub fn threshold(mut self, threshold: f64) -> Self {
        self.threshold = threshold;
        self
    }

    /// Adds the provider-specific field `name` with `value` to the body of each request.
    pub fn option(mut self, name: impl Into<String>, value: impl Into<Value>) -> Self {
        self.options.insert(name.into(), value.into());
        self
    }

    /// Returns a scorer that grades transcripts against `rubric`.
    ///
    /// `{input}`, `{expected}`, an axis name or a sample's field in braces is replaced by its value, so the rubric
    /// `"{criteria}"` reads each sample's `criteria` field. A placeholder without a value is a load error.
    pub fn scorer(&self, rubric: impl Into<String>) -> Box<dyn Scorer> {
        self.criteria([rubric])
    }

    /// Returns a scorer that grades all `criteria` in one model call.
    ///
    /// It passes if every criterion is met. Its value is the mean of their scores.
    pub fn criteria(&self, criteria: impl IntoIterator<Item = impl Into<String>>) -> Box<dyn Scorer> {
        let criteria: Vec<String> = criteria.into_iter().map(Into::into).collect();
        let name = self.format_scorer_name("judge", &criteria);
        Box::new(ModelScorer { name, judge: self.clone(), grader: CriteriaGrader { criteria } })
    }

    /// Returns a scorer name of `kind`, the start of the first criterion and a hash of the settings.
    pub(super) fn format_scorer_name(&self, kind: &str, criteria: &[String]) -> String {
        let first = mira_protocol::secrets::mask(criteria.first().map_or("", String::as_str));
        let start: String =
            first.split_whitespace().collect::<Vec<_>>().join(" ").chars().take(MAX_NAME_CHARS).collect();
        let ellipsis = if criteria.len() > 1 || first.chars().count() > MAX_NAME_CHARS { "…" } else { "" };
        format!("{kind}({start}{ellipsis} #{})", self.compute_short_hash(&criteria))
    }

    /// Returns a hash of `criteria` and of the settings that affect a verdict, for a scorer's name.
    pub(super) fn compute_short_hash(&self, criteria: &impl serde::Serialize) -> String {
        let Self { target, responses, include, threshold, options } = self;
        let setup = (criteria, &target.provider, &target.model, responses, *include as u8, threshold, options);
        fingerprint(&setup)[..6].to_owned()
    }

    /// Returns why the judge's model cannot be called in `mode`.
    pub(super) fn get_unavailable_reason(&self, mode: Mode) -> Option<String> {
        let label = &self.target.label;
        if mode == Mode::Replay && self.target.is_paid() {
            return Some(format!(
                "the judge {label} could cost money and has no recording: use `{} run --record` or MIRA_LIVE=1",
                mira_protocol::command_name::get_command_name()
            ));
        }
        self.target.missing_key().map(|variable| format!("the judge {label} has no API key; set {variable}"))
    }

    /// Sends `prompt` and returns the reply's text.
    pub(super) async fn request_reply(&self, prompt: JudgePrompt<'_>, cx: &RunCx) -> Result<String, JudgeError> {
        let client = self.create_client(cx);
        // Mask secrets, so that one leaked by the subject is not sent to another provider.
        let mut parts = vec![Part::text(mira_protocol::secrets::to_json_pretty(prompt.input))];
        parts.extend(prompt.attachments.iter().cloned());
        let reply = async {
            let request = ChatRequest {
                system: Some(prompt.system),
                items: vec![client.build_message(Role::User, &parts)?],
                schema: Some(prompt.schema),
                ..client.new_request()
            };
            client.send_with_retries(&request).await
        };
        reply.await.map(|reply| reply.text).map_err(JudgeError::Request)
    }

    /// Returns the attachments of `sample` that are sent to the judge.
    pub(super) fn select_attachments<'a>(&self, sample: &'a Sample) -> &'a [Part] {
        if self.include == Include::Full { &sample.attachments } else { &[] }
    }

    /// Returns the judge's target, with its price from `mira.toml` if there is one.
    pub(super) fn resolve_target(&self, cx: &RunCx) -> Target {
        let mut target = self.target.clone();
        target.price = cx.scope.settings.prices.get(&target.label).copied().or(target.price);
        target
    }

    pub(super) fn create_client<'a>(&'a self, cx: &'a RunCx) -> ChatClient<'a> {
        ChatClient::new(&cx.scope.proxy, &self.resolve_target(cx), self.responses, &self.options)
    }
}

/// One request to a judge.
pub(super) struct JudgePrompt<'a> {
    pub system: String,
    /// The data to grade.
    pub input: &'a Value,
    pub attachments: &'a [Part],
    /// The JSON Schema of the reply.
    pub schema: Value,
}

/// Returns an error if `criteria` is empty or has a blank entry.
pub(super) fn check_criteria(criteria: &[String]) -> Result<(), String> {
    let is_empty = criteria.is_empty() || criteria.iter().any(|criterion| criterion.trim().is_empty());
    if is_empty { Err("its rubric is empty; describe a good response".to_owned()) } else { Ok(()) }
}

struct CriteriaGrader {
    criteria: Vec<String>,
}

impl Grader for CriteriaGrader {
    async fn grade(
        &self,
        scorer: &ModelScorer<Self>,
        sample: &Sample,
        transcript: &Transcript,
        cx: &RunCx,
    ) -> Result<Score, JudgeError> {
        let ModelScorer { name, judge, .. } = scorer;
        let criteria = get_whole_response(transcript).and(rubric::render_criteria(&self.criteria, sample, cx));
        let criteria = criteria.map_err(JudgeError::MissingData)?;
        let input = grading::build_judge_input(sample, transcript, judge.include);
        let prompt = JudgePrompt {
            system: grading::build_system_prompt(&criteria),
            input: &input,
            attachments: judge.select_attachments(sample),
            schema: grading::build_reply_schema(criteria.len()),
        };
        let reply = judge.request_reply(prompt, cx).await?;
        let results = grading::parse_reply(&reply, criteria.len(), judge.threshold, &input);
        Ok(build_score(name, judge.threshold, &criteria, &results.ok_or(JudgeError::InvalidReply(reply))?))
    }

    fn check_settings(&self, judge: &LlmJudge) -> Result<(), String> {
        check_criteria(&self.criteria).and(require_fraction(judge.threshold)).map(drop)
    }

    fn check_samples(&self, scorer: &dyn Scorer, samples: &[Sample], axis_names: &[&str]) -> Result<(), SampleError> {
        rubric::check_placeholders(scorer, &self.criteria, samples, axis_names)
    }
}

fn build_score(name: &str, threshold: f64, criteria: &[String], results: &[CriterionResult]) -> Score {
    let reason = match results {
        [result] => format!("{} (scored {}, and {threshold} passes)", result.reason, result.score),
        _ => {
            let line = |(criterion, result): (&String, &CriterionResult)| {
                let verdict = if result.score >= threshold { "met" } else { "NOT met" };
                format!("{verdict} ({}): {} — {}", result.score, truncate_text(criterion, 100), result.reason)
            };
            criteria.iter().zip(results).map(line).collect::<Vec<_>>().join("\n")
        }
    };
    let mean = results.iter().map(|result| result.score).sum::<f64>() / results.len() as f64;
    let pass = results.iter().all(|result| result.score >= threshold);
    Score { pass, ..Score::graded(name, mean, threshold, reason) }
}
