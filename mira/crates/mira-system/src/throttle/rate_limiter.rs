//! An adaptive rate limiter that estimates a provider's rate limit.
//!
//! The provider's allowance is exhausted at each rejection, so the number of calls accepted between two rejections
//! determines its rate regardless of burst size. Calls are spaced at that rate, which ramps up until the next one.

use std::collections::VecDeque;
use std::time::Duration;

use super::CallPermit;

/// Number of recent rejections over which the rate is measured.
const MAX_REJECTION_SAMPLES: usize = 4;
/// Initial pause after a rejection when no rate is known. It doubles while no call is accepted.
const INITIAL_PAUSE: Duration = Duration::from_millis(20);
const MAX_PAUSE: Duration = Duration::from_secs(5);
/// Limits how slow the ramp-up becomes once the rate is well measured; see [`RateLimiter::calls_to_double`].
const CALLS_TO_DOUBLE: f64 = 48.0;
const MIN_CALLS_FOR_SUSTAINED_RATE: u32 = 8;

/// The time of a rejection, and the number of calls accepted until then.
#[derive(Clone, Copy, Debug)]
struct RejectionSample {
    time: Duration,
    accepted_count: u64,
}

#[derive(Debug, Default)]
pub(super) struct RateLimiter {
    first_start: Option<Duration>,
    /// Number of started calls that are not known to have been rejected.
    accepted_count: u64,
    rejections: VecDeque<RejectionSample>,
    /// Calls with a lower number were in flight at the last rejection, so their rejections belong to the same event.
    first_sequence_number: u64,
    /// The measured time between calls.
    interval: Duration,
    /// Number of calls without a rejection after which the rate has doubled.
    calls_to_double: f64,
    calls_since_rejection: u32,
    consecutive_rejections: u32,
    next_start: Duration,
}

impl RateLimiter {
    pub fn next_start(&self) -> Duration {
        self.next_start
    }

    pub fn record_start(&mut self, now: Duration) {
        self.first_start.get_or_insert(now);
        self.accepted_count += 1;
        self.calls_since_rejection = self.calls_since_rejection.saturating_add(1);
        let interval = self.current_interval();
        // Compensate for late timer wake-ups, which would otherwise lower the effective rate.
        self.next_start =
            self.next_start.max(now.saturating_sub(interval.min(Duration::from_millis(2)))).min(now) + interval;
    }

    /// Records the rejection of `call`. `started_count` is the number of calls started so far.
    pub fn record_rejection(&mut self, now: Duration, call: CallPermit, started_count: u64, wait: Duration) {
        self.accepted_count -= 1;
        let is_new_rejection = call.sequence_number >= self.first_sequence_number;
        let none_accepted = self.rejections.back().is_some_and(|last| last.accepted_count >= self.accepted_count);
        if none_accepted || !is_new_rejection {
            self.rejections.pop_back();
        }
        self.rejections.push_back(RejectionSample { time: now, accepted_count: self.accepted_count });
        if self.rejections.len() > MAX_REJECTION_SAMPLES {
            self.rejections.pop_front();
        }
        let (measured, calls) = self.measure_interval(now);
        // A provider with a small burst size loses allowance during a pause, so the measured rate is too low.
        // A rate that it sustained for many calls is close to the true limit.
        let was_sustained = self.calls_since_rejection >= MIN_CALLS_FOR_SUSTAINED_RATE && !self.interval.is_zero();
        self.interval = if was_sustained { measured.min(self.current_interval().mul_f64(1.25)) } else { measured };
        // A period in which nothing is accepted says little about the rate. The provider's own delay says more.
        if !wait.is_zero() && none_accepted {
            self.interval = self.interval.min(wait);
        }
        // Ramp up quickly while the estimate is uncertain, and slowly if a rejection causes a long wait.
        let calls_lost = wait.div_duration_f64(self.interval.max(Duration::from_micros(1)));
        self.calls_to_double = (1.5 * calls as f64).clamp(4.0, CALLS_TO_DOUBLE.max(8.0 * calls_lost));
        self.calls_since_rejection = 0;
        if is_new_rejection {
            self.first_sequence_number = started_count;
            self.consecutive_rejections = if none_accepted { self.consecutive_rejections + 1 } else { 0 };
        }
        let first_pause = if self.rejections.len() > 1 { self.interval / 2 } else { INITIAL_PAUSE };
        let pause =
            first_pause.max(Duration::from_millis(1)).saturating_mul(2u32.saturating_pow(self.consecutive_rejections));
        self.next_start = now + pause.min(MAX_PAUSE.max(self.interval));
    }

    fn current_interval(&self) -> Duration {
        let ramp_up = f64::from(self.calls_since_rejection) / self.calls_to_double.max(1.0);
        self.interval.div_f64(1.0 + ramp_up * ramp_up)
    }

    /// Returns the mean interval between accepted calls, and the number of calls measured. With a single rejection,
    /// it measures from the first call, which overestimates the rate by the burst size.
    fn measure_interval(&self, now: Duration) -> (Duration, u64) {
        let start = RejectionSample { time: self.first_start.unwrap_or(now), accepted_count: 0 };
        let from = self.rejections.front().filter(|first| first.accepted_count < self.accepted_count).unwrap_or(&start);
        let calls = (self.accepted_count - from.accepted_count).max(1);
        ((now - from.time).div_f64(calls as f64), calls)
    }
}
