//! Concurrency, retry, timeout and cost limits of a run.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use mira_protocol::limits::{MeterSettings, TrialLimits};
use mira_protocol::transcript::to_millis;
use mira_system::ledger::{TempDir, create_temporary_directory};
use mira_system::process::get_descriptor_limit;

use crate::rules::{Case, Gates, Plan};

/// The file descriptors that a trial is assumed to hold: a program's pipes, and connections to and from the endpoint.
const DESCRIPTORS_PER_TRIAL: u64 = 10;
/// The file descriptors that a process needs apart from those of its trials.
const RESERVED_DESCRIPTORS: u64 = 64;

/// The limits of a run.
#[derive(Clone, Debug, PartialEq)]
pub struct Options {
    /// Maximum number of trials in flight.
    pub max_concurrent: usize,
    /// Maximum number of trials in flight, by provider.
    pub provider_concurrency: BTreeMap<String, usize>,
    /// Whether to infer each provider's limit from its rate-limit errors.
    pub adaptive: bool,
    /// Maximum number of retries of a trial after infrastructure errors.
    pub max_retries: u32,
    /// The timeout of every attempt. Overrides all other timeouts.
    pub timeout: Option<Duration>,
    /// Timeouts by target label. They override `default_timeout`.
    pub target_timeouts: BTreeMap<String, Duration>,
    /// The timeout used if `timeout` and `target_timeouts` do not apply. Overrides the eval's own timeout.
    pub default_timeout: Option<Duration>,
    /// Duration after which a running attempt is reported as slow.
    pub slow_after: Duration,
    /// If set, no new trial starts after a failure that these gates and the eval's own do not tolerate.
    pub fail_fast: Option<Gates>,
    /// The cap on the run's total spend, in US dollars. It applies to each call through the endpoint and to each trial.
    pub max_cost_usd: Option<f64>,
    /// The limits of every trial. They override the eval's own.
    pub trial_limits: TrialLimits,
    /// The limits of a trial that neither `trial_limits` nor its eval sets.
    pub default_trial_limits: TrialLimits,
    /// How long a provider may send nothing but keep-alives before its call is an outage; 10 minutes if `None`.
    pub idle_timeout: Option<Duration>,
    /// The directory of the spend ledger and the call journals. If `None`, a temporary one is used.
    pub journal_directory: Option<PathBuf>,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            max_concurrent: 8,
            provider_concurrency: BTreeMap::new(),
            adaptive: true,
            max_retries: 4,
            timeout: None,
            target_timeouts: BTreeMap::new(),
            default_timeout: None,
            slow_after: Duration::from_secs(60),
            fail_fast: None,
            max_cost_usd: None,
            trial_limits: TrialLimits::default(),
            default_trial_limits: TrialLimits::default(),
            idle_timeout: None,
            journal_directory: None,
        }
    }
}

impl Options {
    /// Makes `journal_directory` absolute, or else sets it to a temporary directory and returns that directory's guard.
    pub(crate) fn prepare_journal_directory(&mut self) -> Option<TempDir> {
        let temporary = self.journal_directory.is_none().then(create_temporary_directory).and_then(Result::ok);
        let directory = self.journal_directory.take().or_else(|| Some(temporary.as_ref()?.path().to_owned()));
        // The path is sent to studies as JSON, and they may have another working directory.
        self.journal_directory =
            directory.and_then(|path| std::path::absolute(path).ok()).filter(|path| path.to_str().is_some());
        temporary
    }

    /// Lowers `max_concurrent`, so that trials wait for file descriptors instead of failing for lack of them.
    pub(super) fn fit_descriptor_limit(&mut self) {
        let Some(descriptor_limit) = get_descriptor_limit() else { return };
        let trial_limit = descriptor_limit.saturating_sub(RESERVED_DESCRIPTORS) / DESCRIPTORS_PER_TRIAL;
        if trial_limit < self.max_concurrent as u64 {
            tracing::info!(descriptor_limit, trial_limit, "limiting concurrency to the available file descriptors");
            self.max_concurrent = trial_limit.max(1) as usize;
        }
    }

    pub(super) fn resolve_trial_limits(&self, plan: &Plan, case: Case) -> TrialLimits {
        self.trial_limits.or(plan.eval(case).trial_limits).or(self.default_trial_limits)
    }

    pub(super) fn build_meter_settings(&self, plan: &Plan, case: Case, trial_name: String) -> MeterSettings {
        MeterSettings {
            journal_directory: self.journal_directory.clone(),
            trial_name,
            max_cost_usd: self.max_cost_usd,
            trial_limits: self.resolve_trial_limits(plan, case),
            idle_timeout_ms: self.idle_timeout.map(to_millis),
            no_adaptive: !self.adaptive,
            max_retries: Some(self.max_retries),
        }
    }

    pub(super) fn resolve_timeout(&self, plan: &Plan, case: Case) -> Option<Duration> {
        let target_timeout = self.target_timeouts.get(&plan.target(case).label).copied();
        self.timeout
            .or(target_timeout)
            .or(self.default_timeout)
            .or(plan.eval(case).timeout_ms.map(Duration::from_millis))
    }
}
