//! The [`Scorer`] implementation that all scorers that call a model share.

use async_trait::async_trait;

use super::judge::LlmJudge;
use crate::scorer::{SampleError, ScorerError};
use crate::{RunCx, Sample, Score, Scorer, Target, Transcript};
use mira_protocol::text::truncate_text;
use mira_protocol::{Mode, Settings};
use mira_proxy::ProxyError;
use mira_proxy::client::ChatRequestError;

/// Maximum number of characters of an unparsable reply included in the score's reason.
const MAX_REPLY_CHARS: usize = 4000;

/// The part of a [`ModelScorer`] that is specific to one metric.
pub(super) trait Grader: Send + Sync + Sized {
    /// Calls the model of `scorer` and returns the score of `transcript`.
    fn grade(
        &self,
        scorer: &ModelScorer<Self>,
        sample: &Sample,
        transcript: &Transcript,
        cx: &RunCx,
    ) -> impl Future<Output = Result<Score, JudgeError>> + Send;

    /// Validates the configuration, for [`Scorer::check`].
    fn check_settings(&self, judge: &LlmJudge) -> Result<(), String>;

    /// Validates `samples`, for [`Scorer::check_samples`].
    fn check_samples(&self, _scorer: &dyn Scorer, _samples: &[Sample], _axes: &[&str]) -> Result<(), SampleError> {
        Ok(())
    }
}

/// A scorer that calls the model of `judge` as `grader` directs.
pub(super) struct ModelScorer<G> {
    pub name: String,
    pub judge: LlmJudge,
    pub grader: G,
}

#[async_trait]
impl<G: Grader> Scorer for ModelScorer<G> {
    fn name(&self) -> String {
        self.name.clone()
    }

    /// Outside a trial there is no recording or budget, so paid calls need `MIRA_LIVE=1`.
    async fn score(&self, sample: &Sample, transcript: &Transcript) -> Score {
        let settings = Settings { mode: mira_runner::driver::get_mode_from_env(), ..Settings::default() };
        self.score_in(sample, transcript, &RunCx::new_detached(Target::sim(), settings)).await
    }

    async fn score_in(&self, sample: &Sample, transcript: &Transcript, cx: &RunCx) -> Score {
        self.grader.grade(self, sample, transcript, cx).await.unwrap_or_else(|error| error.into_score(&self.name))
    }

    fn get_unavailable_reason(&self, mode: Mode) -> Option<String> {
        self.judge.get_unavailable_reason(mode)
    }

    fn calls_model(&self) -> bool {
        true
    }

    fn is_paid(&self) -> bool {
        self.judge.target.is_paid()
    }

    fn check_samples(&self, samples: &[Sample], axis_names: &[&str]) -> Result<(), SampleError> {
        self.grader.check_samples(self, samples, axis_names)
    }

    fn check(&self) -> Result<(), ScorerError> {
        self.grader.check_settings(&self.judge).map_err(|cause| ScorerError { scorer: self.name(), cause })
    }
}

/// The reason why a scorer that calls a model has no verdict.
pub(super) enum JudgeError {
    /// The sample or the transcript lacks data that the scorer needs, so no call was made.
    MissingData(String),
    Request(ChatRequestError),
    /// The model's reply, which contains no valid verdict.
    InvalidReply(String),
}

impl JudgeError {
    fn into_score(self, name: &str) -> Score {
        match self {
            Self::MissingData(reason) => Score::unchecked(name, reason),
            Self::Request(ChatRequestError::NotSent(ProxyError::Unavailable(reason))) => {
                Score::not_run(name, format!("the judge did not run: {reason}"))
            }
            Self::Request(error) => Score::outage(name, format!("the judge returned no verdict: {error}")),
            Self::InvalidReply(reply) => {
                let reply = truncate_text(&reply, MAX_REPLY_CHARS);
                Score::outage(name, format!("the judge's reply is not a valid verdict: {reply}"))
            }
        }
    }
}
