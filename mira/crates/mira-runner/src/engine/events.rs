//! Events that the engine emits to reporters and result writers.

use std::time::Duration;

use crate::rules::Exit;
use crate::rules::{Problem, TrialIndex};
use mira_protocol::RunResult;

/// An event emitted during a run.
#[derive(Debug)]
pub enum Event<'a> {
    /// An attempt was submitted to the executor.
    Started(TrialIndex),
    /// An attempt failed with an infrastructure error and will be retried.
    Retrying {
        /// The trial.
        trial_index: TrialIndex,
        /// The error message.
        cause: &'a str,
    },
    /// An attempt has run for longer than `slow_after`. Emitted at most once per attempt.
    Slow {
        /// The trial.
        trial_index: TrialIndex,
        /// Time since the attempt started.
        elapsed: Duration,
    },
    /// A trial has its final result, including the full transcript.
    Finished {
        /// The trial.
        trial_index: TrialIndex,
        /// The final result.
        result: Box<RunResult>,
    },
}

/// Why a run ended before all its trials had results.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum StopReason {
    /// The process received Ctrl-C or SIGTERM.
    #[error("it was interrupted")]
    Interrupted,
    /// A trial failed under `--fail-fast`.
    #[error("it stopped at the first failure")]
    FailedFast,
    /// The `--max-cost` budget is exhausted.
    #[error("the budget of ${budget} ran out, with ${spent:.4} spent")]
    BudgetExhausted {
        /// The budget, in US dollars.
        budget: f64,
        /// The amount spent, in US dollars.
        spent: f64,
    },
    /// A cost limit is set, but the cost of the named target is unknown.
    #[error(
        "the cost limit cannot be enforced, because a model call of `{0}` has no known price; set `.price(…)` on the target, or `price` under [targets.\"{0}\"] in mira.toml"
    )]
    UnknownCost(String),
    /// A gate cannot be evaluated, whatever the remaining trials report.
    #[error(transparent)]
    InvalidGate(#[from] crate::rules::GateScopeError),
    /// A study cannot continue, or a result could not be saved or read.
    #[error("{0}")]
    Fatal(String),
}

impl StopReason {
    /// Returns the exit status for this stop reason.
    pub fn exit_status(&self) -> Exit {
        match self {
            Self::Interrupted => Exit::Interrupted,
            Self::FailedFast => Exit::Failed,
            Self::BudgetExhausted { .. } => Exit::Inconclusive,
            Self::UnknownCost(_) => Exit::Usage,
            Self::InvalidGate(_) => Exit::Usage,
            Self::Fatal(_) => Exit::Broken,
        }
    }
}

impl From<StopReason> for Problem {
    fn from(stop_reason: StopReason) -> Self {
        Self::for_run(&stop_reason, stop_reason.exit_status())
    }
}
