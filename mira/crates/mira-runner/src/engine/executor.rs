//! The interface between the engine and the backends that run trials.

use std::time::Duration;

use async_trait::async_trait;

use mira_protocol::limits::MeterSettings;
use mira_protocol::pricing::TokenPricing;
use mira_protocol::rpc::RpcError;
use mira_protocol::{RunResult, Score, Transcript, TrialId};

/// The phases of a trial to run.
#[derive(Clone, Debug, Default)]
pub enum Work {
    /// The subject, and then the scorers.
    #[default]
    Run,
    /// Only the subject.
    Execute,
    /// Only the scorers, on this transcript.
    Score(Box<Transcript>),
    /// Only the pairwise judge, on these transcripts.
    Compare(Box<mira_protocol::pairwise::TranscriptPair>),
}

/// One attempt at one trial.
#[derive(Debug)]
pub struct Job {
    /// Index of the study that defines the eval.
    pub study: usize,
    /// The trial id, using the eval's name within that study.
    pub id: TrialId,
    /// The phases to run.
    pub work: Work,
    /// Maximum running time, excluding time spent queued.
    pub timeout: Option<Duration>,
    /// How the endpoint meters the trial's model calls.
    pub meter: MeterSettings,
    /// The price of tokens that the subject reports without a cost.
    pub pricing: TokenPricing,
}

/// The reason why an attempt produced no result.
#[derive(Debug, thiserror::Error)]
pub enum JobError {
    /// The attempt timed out. The transcript contains the usage of its model calls so far.
    #[error("timed out after {}", humantime::format_duration(*.0))]
    TimedOut(Duration, Box<Transcript>),
    /// The trial crashed its study process, even when run in isolation.
    #[error("the trial ended its study: {0}")]
    Crashed(String),
    /// The study returned an error response.
    #[error(transparent)]
    Rejected(#[from] RpcError),
    /// The result could not be parsed. The transcript contains the error and the cost.
    #[error("{}", .0.error.as_deref().unwrap_or_default())]
    Unreadable(Box<Transcript>),
    /// The study cannot run any trial, for a reason unrelated to this one.
    #[error("{0}")]
    Fatal(String),
}

/// Runs jobs concurrently.
#[async_trait]
pub trait Executor: Send + Sync {
    /// Runs `job` and returns its result with the full transcript.
    async fn run_job(&self, job: Job) -> Result<RunResult, JobError>;
}

impl JobError {
    /// Converts a timeout that interrupted a judge into a result that has the subject's transcript and the judge's
    /// outage. Returns any other error unchanged.
    pub(super) fn recover_interrupted_scoring(self) -> Result<RunResult, Self> {
        let message = self.to_string();
        match self {
            Self::TimedOut(_, mut transcript) if !transcript.interrupted_scores.is_empty() => {
                let mut scores = std::mem::take(&mut transcript.interrupted_scores);
                scores.last_mut().into_iter().for_each(|judge| judge.reason = format!("the judge {message}"));
                Ok(RunResult { transcript: *transcript, scores, ..RunResult::default() })
            }
            other => Err(other),
        }
    }

    /// Converts a failure of the scoring phase into a single score that replaces all others.
    pub(super) fn into_score(self) -> Score {
        match &self {
            Self::Rejected(error) if error.retryable => Score::outage("scoring", self.to_string()),
            Self::TimedOut(_, partial_transcript) => {
                Score { cost_usd: partial_transcript.usage.cost_usd, ..Score::fail("scoring", self.to_string()) }
            }
            _ => Score::fail("scoring", self.to_string()),
        }
    }
}
