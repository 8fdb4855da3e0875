//! The limits on a trial's model calls, which a host sends with each trial.

use std::fmt;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::{ErrorKind, Transcript, is_default};

/// The default of [`TrialLimits::max_calls`].
pub const DEFAULT_MAX_TRIAL_CALLS: u64 = 1000;
/// The tolerance of comparisons between sums of costs, in US dollars, so that ten times $0.10 equals $1.
pub const COST_TOLERANCE_USD: f64 = 1e-9;

/// The limits of one trial's subject, including its simulated user. A trial that exceeds one fails.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
#[serde(default)]
pub struct TrialLimits {
    /// The maximum cost, in US dollars.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_cost_usd: Option<f64>,
    /// The maximum number of input and output tokens.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_tokens: Option<u64>,
    /// The maximum number of calls through the endpoint; 1,000 if absent.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_calls: Option<u64>,
}

/// The consumption of a trial, for comparison with its [`TrialLimits`].
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct TrialConsumption {
    /// The cost, in US dollars.
    pub cost_usd: f64,
    /// The number of input and output tokens.
    pub token_count: u64,
    /// The number of calls through the endpoint.
    pub call_count: u64,
}

/// A limit that a trial has exceeded, with its value.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ExceededLimit {
    /// [`TrialLimits::max_cost_usd`].
    Cost(f64),
    /// [`TrialLimits::max_tokens`].
    Tokens(u64),
    /// [`TrialLimits::max_calls`].
    Calls(u64),
}

impl TrialLimits {
    /// Returns these limits, with each absent one taken from `fallback`.
    pub fn or(self, fallback: Self) -> Self {
        Self {
            max_cost_usd: self.max_cost_usd.or(fallback.max_cost_usd),
            max_tokens: self.max_tokens.or(fallback.max_tokens),
            max_calls: self.max_calls.or(fallback.max_calls),
        }
    }

    /// Returns the first limit that `consumption` exceeds.
    pub fn find_exceeded(&self, consumption: TrialConsumption) -> Option<ExceededLimit> {
        let cost = self.max_cost_usd.filter(|limit| consumption.cost_usd > limit + COST_TOLERANCE_USD);
        let tokens = self.max_tokens.filter(|limit| consumption.token_count > *limit);
        let calls = Some(self.max_calls.unwrap_or(DEFAULT_MAX_TRIAL_CALLS));
        let calls = calls.filter(|limit| consumption.call_count > *limit);
        cost.map(ExceededLimit::Cost).or(tokens.map(ExceededLimit::Tokens)).or(calls.map(ExceededLimit::Calls))
    }

    /// Returns the first limit that one more call would exceed after `consumption`.
    pub fn find_exceeded_by_next_call(&self, consumption: TrialConsumption) -> Option<ExceededLimit> {
        self.find_exceeded(TrialConsumption {
            cost_usd: consumption.cost_usd + 2.0 * COST_TOLERANCE_USD,
            token_count: consumption.token_count.saturating_add(1),
            call_count: consumption.call_count + 1,
        })
    }
}

impl ExceededLimit {
    /// Makes this limit the error of `transcript`. It fails the trial even if its eval allows errors.
    pub fn apply_to(self, transcript: &mut Transcript) {
        let failure = Transcript::broken(self.to_string());
        transcript.metadata.extend(failure.metadata);
        (transcript.error, transcript.error_kind) = (failure.error, ErrorKind::Subject);
        (transcript.error_code, transcript.retry_after_ms) = (None, None);
    }
}

impl fmt::Display for ExceededLimit {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (limit, name) = match self {
            Self::Cost(limit) => (format!("${limit}"), "cost"),
            Self::Tokens(limit) => (format!("{limit} tokens"), "tokens"),
            Self::Calls(limit) => (format!("{limit} calls"), "calls"),
        };
        write!(
            formatter,
            "the trial reached its limit of {limit}; raise it with --max-trial-{name}, \
             or with `max_trial_{name}` on the eval or in mira.toml"
        )
    }
}

/// How a study's endpoint meters the model calls of one trial. Requires the `meter` capability.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
#[serde(default)]
pub struct MeterSettings {
    /// The absolute path of the directory that contains the run's spend ledger and call journals.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub journal_directory: Option<PathBuf>,
    /// The trial's name in the ledger and in journal file names. It is unique within the run.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub trial_name: String,
    /// The cap on the total spend in the ledger, in US dollars.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_cost_usd: Option<f64>,
    /// The limits of this trial.
    #[serde(skip_serializing_if = "is_default")]
    pub trial_limits: TrialLimits,
    /// How long a provider may send nothing but keep-alives; 10 minutes if absent.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub idle_timeout_ms: Option<u64>,
    /// Whether a rate-limit error is treated like any other outage, instead of waiting and repeating the call.
    #[serde(skip_serializing_if = "is_default")]
    pub no_adaptive: bool,
    /// The host's maximum number of retries, which scales how long a rate limit is waited for; 4 if absent.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_retries: Option<u32>,
}
