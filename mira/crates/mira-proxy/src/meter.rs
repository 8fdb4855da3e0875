//! Enforces the limits of one trial attempt, and measures the time that its calls did not spend with a provider.

use std::sync::{Arc, Mutex, OnceLock};
use std::time::{Duration, Instant};

use tokio::sync::Notify;

use crate::call::CompletedCall;
use crate::config::TrialConfig;
use crate::error::ProxyError;
use crate::shared_limits::SharedLimits;
use mira_protocol::limits::{ExceededLimit, MeterSettings, TrialConsumption};
use mira_protocol::sync::lock;
use mira_protocol::transcript::to_millis;
use mira_protocol::{ErrorKind, FailureCode, Transcript};
use mira_system::ledger::CapError;

/// A shorter total wait is scheduling noise, and does not excuse a timeout.
const MIN_SIGNIFICANT_WAIT: Duration = Duration::from_millis(100);

/// The meter of one attempt, shared by its session and its calls.
pub(crate) struct TrialMeter {
    config: Arc<TrialConfig>,
    shared_limits: OnceLock<Arc<SharedLimits>>,
    state: Mutex<MeterState>,
    refused: Notify,
}

#[derive(Default)]
struct MeterState {
    consumption: TrialConsumption,
    /// Whether the subject has finished. The trial's limits do not apply to its scorers.
    is_scoring: bool,
    is_abandoned: bool,
    /// The first reason for which a call of the subject was refused.
    refusal: Option<Refusal>,
    /// The number of the subject's calls that are waiting, and since when at least one has been.
    waiting: Option<(usize, Instant)>,
    wait_duration: Duration,
    /// The original duration of the subject's calls that were reused from the journal.
    reused_duration: Duration,
}

#[derive(Clone)]
enum Refusal {
    TrialLimit(ExceededLimit),
    Cap(CapError),
}

/// Measures a call's wait for a rate limit or for budget, until it is dropped.
pub(crate) struct WaitTimer<'a>(&'a TrialMeter);

impl TrialMeter {
    pub fn new(config: Arc<TrialConfig>) -> Self {
        Self { config, shared_limits: OnceLock::new(), state: Mutex::default(), refused: Notify::new() }
    }

    pub fn get_settings(&self) -> &MeterSettings {
        &self.config.meter
    }

    pub fn get_shared_limits(&self) -> &SharedLimits {
        self.shared_limits.get_or_init(|| SharedLimits::get_for_run(self.config.meter.journal_directory.as_ref()))
    }

    /// Counts a new call, or refuses it if the trial has reached one of its limits.
    pub fn admit_call(&self) -> Result<(), ProxyError> {
        let mut state = lock(&self.state);
        let exceeded = self.config.meter.trial_limits.find_exceeded_by_next_call(state.consumption);
        if let Some(limit) = exceeded.filter(|_| !state.is_scoring) {
            self.record_refusal(&mut state, Refusal::TrialLimit(limit));
            return Err(ProxyError::LimitReached(limit.to_string()));
        }
        state.consumption.call_count += 1;
        Ok(())
    }

    /// Adds the cost and the tokens of a finished `call`, whatever the source of its response.
    pub fn add_call(&self, call: &CompletedCall) {
        let consumption = &mut lock(&self.state).consumption;
        let token_count = call.usage().map_or(0, |usage| usage.to_usage().total_tokens());
        consumption.cost_usd += call.cost_usd.unwrap_or(0.0);
        consumption.token_count = consumption.token_count.saturating_add(token_count);
    }

    /// Records that `call` was paid for earlier, so that the engine does not count its cost again.
    pub fn add_reused_call(&self, call: &CompletedCall) {
        if let Some(cost_usd) = call.cost_usd.filter(|cost_usd| *cost_usd > 0.0) {
            self.get_shared_limits().lock_ledger().record_reuse(&self.config.meter.trial_name, cost_usd);
        }
        if let Some((_, duration)) = call.response.chunk_arrivals.last().filter(|_| !call.by_user) {
            lock(&self.state).reused_duration += *duration;
        }
    }

    /// Records that the run's cost cap prevented a call.
    pub fn record_cap_error(&self, error: CapError) {
        let mut state = lock(&self.state);
        if !state.is_scoring {
            self.record_refusal(&mut state, Refusal::Cap(error));
        }
    }

    pub fn start_wait_timer(&self) -> WaitTimer<'_> {
        lock(&self.state).waiting.get_or_insert((0, Instant::now())).0 += 1;
        WaitTimer(self)
    }

    /// Completes when a call of the subject is refused.
    pub async fn wait_for_refusal(&self) {
        self.refused.notified().await;
    }

    /// Applies a refusal to the subject's `transcript`, and makes its duration that of an undisturbed trial.
    pub fn finish_subject(&self, transcript: &mut Transcript) {
        let state = lock(&self.state);
        let duration_ms = &mut transcript.timing.duration_ms;
        *duration_ms = (*duration_ms + to_millis(state.reused_duration)).saturating_sub(to_millis(state.wait_duration));
        match &state.refusal {
            Some(Refusal::TrialLimit(limit)) => limit.apply_to(transcript),
            Some(Refusal::Cap(error)) => set_outage(transcript, FailureCode::Budget, error.to_string()),
            None => {}
        }
    }

    /// Lifts the trial's limits. Returns `false` if the subject was stopped, so that there is nothing to score.
    pub fn begin_scoring(&self) -> bool {
        let mut state = lock(&self.state);
        state.is_scoring = true;
        state.refusal.is_none() && !state.is_abandoned
    }

    /// Prevents scoring. Returns whether waiting used part of the subject's timeout, which makes a timeout an outage:
    /// the next attempt gets that time back, because it reuses the journalled calls.
    pub fn abandon_attempt(&self) -> bool {
        let mut state = lock(&self.state);
        state.is_abandoned = true;
        let wait_duration = state.wait_duration + state.waiting.map_or(Duration::ZERO, |(_, since)| since.elapsed());
        !state.is_scoring && wait_duration > state.reused_duration + MIN_SIGNIFICANT_WAIT
    }

    fn record_refusal(&self, state: &mut MeterState, refusal: Refusal) {
        state.refusal.get_or_insert(refusal);
        self.refused.notify_one();
    }
}

impl Drop for WaitTimer<'_> {
    fn drop(&mut self) {
        let mut state = lock(&self.0.state);
        match state.waiting.take() {
            Some((1, since)) => state.wait_duration += since.elapsed(),
            waiting => state.waiting = waiting.map(|(count, since)| (count - 1, since)),
        }
    }
}

/// Replaces the error of `transcript` with an infrastructure error.
pub(crate) fn set_outage(transcript: &mut Transcript, code: FailureCode, message: String) {
    (transcript.error, transcript.error_kind, transcript.error_code) = (Some(message), ErrorKind::Infra, Some(code));
}
