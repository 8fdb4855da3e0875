//! Combinators that transform the input or the score of one inner scorer.

use async_trait::async_trait;

use super::check::compile_regex;
use super::formatting::{format_parameter, quote_tail};
use super::json::find_json;
use super::response::get_response_tail;
use super::{SampleError, Scorer, ScorerError, run_scorer};
use crate::{RunCx, Sample, Score, Transcript};
use mira_protocol::Mode;

/// Inverts `scorer`: passes if it fails, and fails if it passes.
///
/// N/A and outages are unchanged. If `scorer` panicked or lacked the data that it needs, the result is still a failure.
pub fn not(scorer: Box<dyn Scorer>) -> Box<dyn Scorer> {
    Box::new(WrapperScorer { transform: ScorerTransform::Invert, inner: scorer })
}

/// Reports the score of `scorer`, but excludes it from the verdict and the aggregate score.
pub fn advisory(scorer: Box<dyn Scorer>) -> Box<dyn Scorer> {
    Box::new(WrapperScorer { transform: ScorerTransform::Advisory, inner: scorer })
}

/// Runs `scorer` on the part of the response that the regular expression `pattern` extracts.
///
/// The part is the first participating capture group of the last match, or that entire match if there is no such
/// group. Fails if `pattern` does not match.
///
/// ```
/// use mira::scorer::{extract, matches_expected};
///
/// let answer = extract(r"(?s)<answer>(.*?)</answer>", matches_expected());
/// ```
pub fn extract(pattern: impl Into<String>, scorer: Box<dyn Scorer>) -> Box<dyn Scorer> {
    let pattern = pattern.into();
    let pick = compile_regex(&pattern).map(|regex| -> ExtractFn {
        Box::new(move |response| {
            let captures = regex.captures_at(response, regex.find_iter(response).last()?.start())?;
            let part = captures.iter().skip(1).flatten().next().or(captures.get(0))?;
            Some(part.as_str().to_owned())
        })
    });
    Box::new(WrapperScorer {
        transform: ScorerTransform::Extract { part: format_parameter(&pattern), pick },
        inner: scorer,
    })
}

/// Runs `scorer` on the text that `pick` extracts from the response. Fails if `pick` returns `None`.
///
/// `name` identifies `pick` in the scorer's name.
pub fn extract_with(
    name: impl Into<String>,
    pick: impl Fn(&str) -> Option<String> + Send + Sync + 'static,
    scorer: Box<dyn Scorer>,
) -> Box<dyn Scorer> {
    Box::new(WrapperScorer {
        transform: ScorerTransform::Extract { part: name.into(), pick: Ok(Box::new(pick)) },
        inner: scorer,
    })
}

/// Runs `scorer` on the JSON in the response: all of it if it is valid JSON, or else its last code fence.
///
/// A fence marked `json` takes precedence over an unmarked one. Fails if there is neither.
///
/// ```
/// use mira::scorer::{extract_json, json_field_equals};
///
/// let approved = extract_json(json_field_equals("approved", true));
/// ```
pub fn extract_json(scorer: Box<dyn Scorer>) -> Box<dyn Scorer> {
    extract_with("json", |response| find_json(response).map(str::to_owned), scorer)
}

/// Runs `scorer` on the transcript without its subagents, so that only the agent's own tool calls count.
pub fn own_calls_only(scorer: Box<dyn Scorer>) -> Box<dyn Scorer> {
    Box::new(WrapperScorer { transform: ScorerTransform::OwnCallsOnly, inner: scorer })
}

type ExtractFn = Box<dyn Fn(&str) -> Option<String> + Send + Sync>;

enum ScorerTransform {
    Invert,
    Advisory,
    OwnCallsOnly,
    Extract { part: String, pick: Result<ExtractFn, String> },
}

struct WrapperScorer {
    transform: ScorerTransform,
    inner: Box<dyn Scorer>,
}

impl WrapperScorer {
    fn format_name(&self, inner: &str) -> String {
        match &self.transform {
            ScorerTransform::Invert => format!("not({inner})"),
            ScorerTransform::Advisory => format!("advisory({inner})"),
            ScorerTransform::OwnCallsOnly => format!("own_calls_only({inner})"),
            ScorerTransform::Extract { part, .. } => format!("extract({part}, {inner})"),
        }
    }

    /// Returns the inner scorer, unless it cannot affect the verdict.
    fn get_binding_scorer(&self) -> Option<&dyn Scorer> {
        (!matches!(self.transform, ScorerTransform::Advisory)).then_some(self.inner.as_ref())
    }

    async fn grade_inner(&self, sample: &Sample, transcript: &Transcript, cx: Option<&RunCx>) -> Score {
        let inner = self.inner.as_ref();
        let score = match &self.transform {
            ScorerTransform::Invert => invert_score(run_scorer(inner, sample, transcript, cx).await),
            ScorerTransform::Advisory => make_advisory(run_scorer(inner, sample, transcript, cx).await),
            ScorerTransform::OwnCallsOnly => {
                let mut transcript = transcript.clone();
                transcript.trajectory.iter_mut().for_each(|trajectory| trajectory.subagent_trajectories.clear());
                run_scorer(inner, sample, &transcript, cx).await
            }
            ScorerTransform::Extract { pick: Err(cause), .. } => Score::unchecked(inner.name(), cause),
            ScorerTransform::Extract { part, pick: Ok(pick) } => match pick(get_response_tail(transcript)) {
                Some(final_response) => {
                    // A part that starts at the truncation point may be incomplete.
                    let response_truncated = transcript.response_truncated
                        && get_response_tail(transcript).trim_start().starts_with(&final_response);
                    let transcript = Transcript { final_response, response_truncated, ..transcript.clone() };
                    run_scorer(inner, sample, &transcript, cx).await
                }
                None => {
                    let found = quote_tail(&transcript.final_response);
                    Score::unchecked(inner.name(), format!("expected a part to grade ({part}), found none in {found}"))
                }
            },
        };
        Score { scorer: self.format_name(&score.scorer), ..score }
    }
}

fn invert_score(score: Score) -> Score {
    if score.unchecked || score.is_missing() || (score.na && !score.advisory) {
        return score;
    }
    let reason = if score.pass {
        format!("expected it to fail, but it passed: {}", score.reason)
    } else {
        format!("it failed, as expected: {}", score.reason)
    };
    Score { value: 1.0 - score.value, pass: !score.pass, reason, ..score }
}

fn make_advisory(score: Score) -> Score {
    Score { na: true, advisory: score.advisory || !score.na, outage: false, not_run: false, binding: false, ..score }
}

#[async_trait]
impl Scorer for WrapperScorer {
    fn name(&self) -> String {
        self.format_name(&self.inner.name())
    }

    async fn score(&self, sample: &Sample, transcript: &Transcript) -> Score {
        self.grade_inner(sample, transcript, None).await
    }

    async fn score_in(&self, sample: &Sample, transcript: &Transcript, cx: &RunCx) -> Score {
        self.grade_inner(sample, transcript, Some(cx)).await
    }

    fn abstains(&self, mode: Mode) -> bool {
        match self.transform {
            ScorerTransform::Invert | ScorerTransform::OwnCallsOnly => self.inner.abstains(mode),
            ScorerTransform::Advisory => true,
            ScorerTransform::Extract { .. } => false,
        }
    }

    fn get_unavailable_reason(&self, mode: Mode) -> Option<String> {
        self.get_binding_scorer()?.get_unavailable_reason(mode)
    }

    fn calls_model(&self) -> bool {
        self.inner.calls_model()
    }

    fn is_paid(&self) -> bool {
        self.inner.is_paid()
    }

    fn check_samples(&self, samples: &[Sample], axis_names: &[&str]) -> Result<(), SampleError> {
        self.get_binding_scorer().map_or(Ok(()), |inner| inner.check_samples(samples, axis_names))
    }

    fn check(&self) -> Result<(), ScorerError> {
        match &self.transform {
            ScorerTransform::Extract { pick: Err(cause), .. } => {
                Err(ScorerError { scorer: self.name(), cause: cause.clone() })
            }
            _ => self.inner.check(),
        }
    }
}
