//! A circuit breaker that detects when a provider is unavailable.

use std::time::Duration;

use super::CallFeedback;

const INITIAL_BACKOFF: Duration = Duration::from_millis(250);
const MAX_BACKOFF: Duration = Duration::from_secs(30);
/// Time for which a provider that has responded before may keep failing: a base value plus an increment per
/// allowed retry. With the default of four retries, the total exceeds the window of a per-minute rate limit.
const CIRCUIT_BREAKER_TIMEOUT: Duration = Duration::from_secs(5);
const CIRCUIT_BREAKER_TIMEOUT_PER_RETRY: Duration = Duration::from_secs(15);
/// A longer retry-after delay indicates an exhausted quota, so the run should be resumed later.
pub const MAX_RETRY_AFTER: Duration = Duration::from_secs(15 * 60);
/// Number of consecutive distinct trials with an outage after which the provider is suspected to be down.
const CONSECUTIVE_OUTAGE_THRESHOLD: u32 = 32;

/// Returns the exponential backoff delay before the zero-based retry number `retry`.
pub fn compute_backoff(retry: u32) -> Duration {
    INITIAL_BACKOFF.saturating_mul(2u32.saturating_pow(retry)).min(MAX_BACKOFF)
}

#[derive(Debug)]
pub(super) struct CircuitBreaker {
    max_retries: u32,
    has_responded: bool,
    consecutive_outages: u32,
    /// Start time and length of the current streak of calls that failed with nothing else in flight.
    failure_streak: Option<(Duration, u32)>,
    open_cause: Option<String>,
}

impl CircuitBreaker {
    pub fn new(max_retries: u32) -> Self {
        Self { max_retries, has_responded: false, consecutive_outages: 0, failure_streak: None, open_cause: None }
    }

    pub fn open_cause(&self) -> Option<&str> {
        self.open_cause.as_deref()
    }

    /// Returns whether the provider appears to be down, in which case it is probed with one call at a time.
    pub fn is_suspected_down(&self) -> bool {
        self.consecutive_outages >= CONSECUTIVE_OUTAGE_THRESHOLD
    }

    /// Records `feedback` and returns how long to pause calls to the provider.
    pub fn record_feedback(&mut self, now: Duration, feedback: CallFeedback<'_>, still_in_flight: usize) -> Duration {
        let (cause, wait) = match feedback {
            CallFeedback::Responded => {
                *self = Self { has_responded: true, open_cause: self.open_cause.take(), ..Self::new(self.max_retries) };
                return Duration::ZERO;
            }
            CallFeedback::Neutral => return Duration::ZERO,
            CallFeedback::PermanentError(cause) => return self.open_circuit(cause.to_owned()),
            CallFeedback::Throttled { cause, wait: Some(wait) } if wait > MAX_RETRY_AFTER => {
                return self.open_circuit(format!("{cause} (it asks to wait {})", humantime::format_duration(wait)));
            }
            CallFeedback::Throttled { cause, wait } => (cause, wait.unwrap_or_default()),
            CallFeedback::Outage { cause, first_attempt } => {
                self.consecutive_outages += u32::from(first_attempt);
                if !self.is_suspected_down() {
                    return Duration::ZERO;
                }
                (cause, compute_backoff(self.failure_streak.map_or(0, |(_, failures)| failures)))
            }
        };
        // A call that is still in flight was accepted, which counts as progress.
        if still_in_flight == 0 {
            let (since, failures) = self.failure_streak.get_or_insert((now, 0));
            *failures += 1;
            // A provider that names a retry delay is reachable.
            let timeout = if self.has_responded || matches!(feedback, CallFeedback::Throttled { wait: Some(_), .. }) {
                CIRCUIT_BREAKER_TIMEOUT + CIRCUIT_BREAKER_TIMEOUT_PER_RETRY * self.max_retries
            } else {
                (0..self.max_retries.min(64)).map(compute_backoff).sum()
            };
            if *failures > self.max_retries && now - *since >= timeout {
                return self.open_circuit(cause.to_owned());
            }
        }
        wait
    }

    fn open_circuit(&mut self, cause: String) -> Duration {
        self.open_cause.get_or_insert(cause);
        Duration::ZERO
    }
}
