//! Adaptive throttling for one provider, as a state machine that takes the current time as a parameter.
//!
//! The endpoint throttles calls with it, and the engine throttles the trials of subjects that bypass the endpoint.
//!
//! If the provider sends rate-limit headers, calls are paced by them (`Allowance`). Otherwise no limit applies until it
//! rejects a call. The throttle then assumes a concurrency limit (`ConcurrencyLimiter`), and switches to a rate limit
//! (`RateLimiter`) if calls within that limit are also rejected. `CircuitBreaker` detects an unavailable provider.

mod allowance;
mod circuit_breaker;
mod concurrency_limiter;
mod rate_limiter;
#[cfg(test)]
mod simulation;

use std::time::Duration;

use allowance::Allowance;
pub use allowance::{LimitKind, LimitReport};
use circuit_breaker::CircuitBreaker;
pub use circuit_breaker::{MAX_RETRY_AFTER, compute_backoff};
use concurrency_limiter::ConcurrencyLimiter;
use rate_limiter::RateLimiter;

/// Whether another call may start.
#[derive(Clone, Debug, PartialEq)]
pub enum Admission {
    /// The call may start.
    Granted(CallPermit),
    /// Ask again at this time or when a call finishes; with `None`, only when a call finishes.
    Wait(Option<Duration>),
    /// The circuit breaker is open, with this cause.
    Denied(String),
}

/// Identifies an admitted call that is in flight.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct CallPermit {
    /// Sequence number, assigned in start order.
    sequence_number: u64,
    start_time: Duration,
}

/// The outcome of a call, as it affects throttling.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum CallFeedback<'a> {
    /// The provider responded, whether or not the trial passed.
    Responded,
    /// The provider rejected the call temporarily, with an optional retry-after delay.
    Throttled {
        /// The error message.
        cause: &'a str,
        /// The delay that the provider requested.
        wait: Option<Duration>,
    },
    /// The provider was unreachable.
    Outage {
        /// The error message.
        cause: &'a str,
        /// Whether the call is no retry. Only first attempts count toward suspecting that the provider is down.
        first_attempt: bool,
    },
    /// The provider returned a permanent error that applies to every call.
    PermanentError(&'a str),
    /// The call says nothing about the provider's limits, for example because it was never sent.
    Neutral,
}

#[derive(Debug)]
enum DetectedLimit {
    Unknown,
    Concurrency(ConcurrencyLimiter),
    Rate,
}

/// Decides when calls to one provider may start.
#[derive(Debug)]
pub struct Throttle {
    max_in_flight: usize,
    in_flight: usize,
    started_count: u64,
    paused_until: Duration,
    limit: DetectedLimit,
    /// Measures from the first call, so that a rate estimate is available when rate limiting begins.
    rate_limiter: RateLimiter,
    allowance: Allowance,
    circuit_breaker: CircuitBreaker,
}

impl Throttle {
    /// Allows at most `max_in_flight` concurrent calls. A provider that never responds gets `max_retries` retries.
    pub fn new(max_in_flight: usize, max_retries: u32) -> Self {
        let (rate_limiter, circuit_breaker) = (RateLimiter::default(), CircuitBreaker::new(max_retries));
        Self {
            max_in_flight,
            in_flight: 0,
            started_count: 0,
            paused_until: Duration::ZERO,
            limit: DetectedLimit::Unknown,
            rate_limiter,
            allowance: Allowance::default(),
            circuit_breaker,
        }
    }

    /// Requests admission for a call. The call counts as in flight if the result is [`Admission::Granted`].
    pub fn admit_call(&mut self, now: Duration) -> Admission {
        if let Some(cause) = self.circuit_breaker.open_cause() {
            return Admission::Denied(cause.to_owned());
        }
        if self.in_flight >= if self.circuit_breaker.is_suspected_down() { 1 } else { self.max_in_flight } {
            return Admission::Wait(None);
        }
        let infers_limit = !self.allowance.is_trusted();
        let has_inferred_rate = infers_limit && matches!(self.limit, DetectedLimit::Rate);
        let rate_limited_until = if has_inferred_rate { self.rate_limiter.next_start() } else { Duration::ZERO };
        let earliest = self.paused_until.max(rate_limited_until).max(self.allowance.compute_next_start());
        if now < earliest {
            return Admission::Wait(Some(earliest));
        }
        let permit = CallPermit { sequence_number: self.started_count, start_time: now };
        if let DetectedLimit::Concurrency(concurrency_limiter) = &mut self.limit
            && infers_limit
            && let Err(until) = concurrency_limiter.admit_call(permit, self.in_flight)
        {
            return Admission::Wait(until);
        }
        self.allowance.record_start(permit, self.in_flight);
        self.started_count += 1;
        self.in_flight += 1;
        self.rate_limiter.record_start(now);
        Admission::Granted(permit)
    }

    /// Returns whether the circuit breaker is open, so that every call is denied.
    pub fn is_open(&self) -> bool {
        self.circuit_breaker.open_cause().is_some()
    }

    /// Updates the limits with the `reports` in the rate-limit headers of a response. Call it before `finish_call`.
    pub fn record_headers(&mut self, permit: CallPermit, reports: &[LimitReport], was_rejected: bool) {
        self.allowance.record_response(permit, reports, was_rejected);
    }

    /// Updates the limits with the `feedback` from a finished call.
    pub fn finish_call(&mut self, now: Duration, permit: CallPermit, feedback: CallFeedback<'_>) {
        self.in_flight -= 1;
        let pause = self.circuit_breaker.record_feedback(now, feedback, self.in_flight);
        self.paused_until = self.paused_until.max(now.saturating_add(pause));
        match (feedback, &mut self.limit) {
            (CallFeedback::Responded, DetectedLimit::Concurrency(concurrency_limiter)) => {
                concurrency_limiter.record_response(now, permit)
            }
            (CallFeedback::Throttled { wait, .. }, limit) => {
                let wait = wait.unwrap_or_default();
                self.rate_limiter.record_rejection(now, permit, self.started_count, wait);
                let is_concurrency_limit = match limit {
                    DetectedLimit::Unknown => true,
                    DetectedLimit::Concurrency(concurrency_limiter) => {
                        concurrency_limiter.record_rejection(now, permit, self.in_flight, wait)
                    }
                    DetectedLimit::Rate => false,
                };
                if !is_concurrency_limit || self.in_flight == 0 {
                    *limit = DetectedLimit::Rate;
                } else if matches!(limit, DetectedLimit::Unknown) {
                    *limit = DetectedLimit::Concurrency(ConcurrencyLimiter::new(self.in_flight, self.started_count));
                }
            }
            _ => {}
        }
    }
}
