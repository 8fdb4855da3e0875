//! The saved settings that a resumed or derived run inherits: its studies and its limits.

use std::collections::BTreeMap;
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::time::Duration;

use mira_protocol::is_default;
use mira_protocol::limits::TrialLimits;
use serde::{Deserialize, Serialize};

use crate::engine::Options;

/// How the studies of a run were selected and built. Each field is the `cargo mira` flag of the same name.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[expect(missing_docs, reason = "the fields are documented as flags")]
pub struct StudySelection {
    // The order is alphabetical, because the JSON text identifies an incomplete `--execute-only` run.
    #[serde(skip_serializing_if = "is_default")]
    pub all_features: bool,
    /// The working directory of the original command, relative to the project root.
    #[serde(skip_serializing_if = "is_default")]
    pub dir: Option<PathBuf>,
    #[serde(skip_serializing_if = "is_default")]
    pub exclude: Vec<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub features: Vec<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub launcher: Option<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub manifest_path: Option<PathBuf>,
    #[serde(skip_serializing_if = "is_default")]
    pub no_default_features: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub package: Vec<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub profile: Option<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub release: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub study: Option<PathBuf>,
    #[serde(skip_serializing_if = "is_default")]
    pub study_bin: Option<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub study_cmd: Option<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub study_example: Option<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub study_python: Option<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub study_script: Option<PathBuf>,
    #[serde(skip_serializing_if = "is_default")]
    pub study_uv: Option<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub tasks: Option<TaskSelection>,
    #[serde(skip_serializing_if = "is_default")]
    pub test: Vec<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub workspace: bool,
}

/// The Harbor tasks of a run. `directory` is `--tasks`, and each other field is the flag of the same name.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[expect(missing_docs, reason = "the fields are documented as flags")]
pub struct TaskSelection {
    pub agent: String,
    pub allow_network: bool,
    pub directory: PathBuf,
    pub model: Option<String>,
    pub sandbox: Option<String>,
    pub skip_unsupported: bool,
}

/// The limits that the user specified for a run. An absent limit has its default value.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct RunLimits {
    /// Maximum number of concurrent trials.
    #[serde(skip_serializing_if = "is_default")]
    pub max_concurrent: Option<NonZeroUsize>,
    /// Maximum number of concurrent trials, by provider.
    #[serde(skip_serializing_if = "is_default")]
    pub provider_concurrency: Vec<(String, usize)>,
    /// Whether adaptive rate limiting is disabled.
    #[serde(skip_serializing_if = "is_default")]
    pub no_adaptive: bool,
    /// Maximum number of retries per trial.
    #[serde(skip_serializing_if = "is_default")]
    pub max_retries: Option<u32>,
    /// The timeout of every attempt, in seconds.
    #[serde(skip_serializing_if = "is_default")]
    pub timeout: Option<f64>,
    /// The timeout of the selected preset, in seconds.
    #[serde(skip_serializing_if = "is_default")]
    pub preset_timeout: Option<f64>,
    /// The cap on the run's total spend, in US dollars.
    #[serde(skip_serializing_if = "is_default")]
    pub max_cost: Option<f64>,
    /// The limits of every trial.
    #[serde(skip_serializing_if = "is_default")]
    pub trial_limits: TrialLimits,
    /// The idle timeout of a model call, in seconds.
    #[serde(skip_serializing_if = "is_default")]
    pub idle_timeout: Option<f64>,
}

impl RunLimits {
    /// Returns `saved` overridden by each limit that is set in `self`. `max_cost` is not inherited.
    pub fn merge_over(self, saved: Self) -> Self {
        let caps: BTreeMap<_, _> = saved.provider_concurrency.into_iter().chain(self.provider_concurrency).collect();
        Self {
            max_concurrent: self.max_concurrent.or(saved.max_concurrent),
            provider_concurrency: caps.into_iter().collect(),
            no_adaptive: self.no_adaptive || saved.no_adaptive,
            max_retries: self.max_retries.or(saved.max_retries),
            timeout: self.timeout.or(saved.timeout),
            preset_timeout: self.preset_timeout.or(saved.preset_timeout),
            trial_limits: self.trial_limits.or(saved.trial_limits),
            idle_timeout: self.idle_timeout.or(saved.idle_timeout),
            ..self
        }
    }

    /// Returns the default engine options overridden by these limits.
    pub fn to_engine_options(&self) -> Options {
        let to_duration = |seconds| Duration::try_from_secs_f64(seconds).ok().filter(|timeout| !timeout.is_zero());
        let defaults = Options::default();
        Options {
            max_concurrent: self.max_concurrent.map_or(defaults.max_concurrent, NonZeroUsize::get),
            provider_concurrency: self.provider_concurrency.iter().cloned().collect(),
            adaptive: !self.no_adaptive,
            max_retries: self.max_retries.unwrap_or(defaults.max_retries),
            timeout: self.timeout.and_then(to_duration),
            default_timeout: self.preset_timeout.and_then(to_duration),
            max_cost_usd: self.max_cost,
            trial_limits: self.trial_limits,
            idle_timeout: self.idle_timeout.and_then(to_duration),
            ..defaults
        }
    }
}
