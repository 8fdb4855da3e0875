//! A model of the token buckets that a provider describes in its rate-limit headers.

use std::collections::VecDeque;
use std::time::Duration;

use super::CallPermit;

/// Calls are paced at this fraction of the refill rate, so that network jitter does not cause rejections.
const RATE_FRACTION: f64 = 0.9;
/// The number of recent reports from which the refill rate is estimated.
const MAX_RATE_SAMPLES: usize = 16;
/// The longest delay between two calls, so that a wrong estimate is corrected by the next response.
const MAX_DELAY: Duration = Duration::from_secs(60);
/// The model is distrusted after this many rejections, plus one for every `CALLS_PER_TOLERATED_REJECTION` calls.
const TOLERATED_REJECTIONS: u64 = 3;
const CALLS_PER_TOLERATED_REJECTION: u64 = 16;

/// The quantity that a rate limit restricts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LimitKind {
    /// Requests.
    Requests,
    /// Input and output tokens together.
    Tokens,
    /// Input tokens that were not read from the cache.
    InputTokens,
    /// Output tokens.
    OutputTokens,
}

/// The state of one rate limit, as a response reported it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct LimitReport {
    /// The restricted quantity.
    pub kind: LimitKind,
    /// The bucket's capacity.
    pub limit: f64,
    /// The quantity left in the bucket.
    pub remaining: f64,
    /// The time until the bucket is full again.
    pub reset: Duration,
    /// The quantity that this call consumed, if it is known.
    pub consumed: Option<f64>,
}

#[derive(Debug)]
struct Bucket {
    /// The most recent report, and the call that received it.
    report: LimitReport,
    reported_by: CallPermit,
    /// Recent estimates of the refill rate, per second. Rounding of `remaining` only inflates them.
    rate_samples: VecDeque<f64>,
    /// The moving average of the quantity that a call consumes.
    call_size: Option<f64>,
}

#[derive(Debug, Default)]
pub(super) struct Allowance {
    buckets: Vec<Bucket>,
    /// The calls, in start order, that were not rejected and that some bucket's report does not include.
    recent_calls: VecDeque<CallPermit>,
    /// The first call that was paced by this model.
    first_paced_call: Option<CallPermit>,
    paced_count: u64,
    rejection_count: u64,
    /// Whether the provider enforces its request limit over shorter periods than it reports.
    has_no_burst: bool,
    is_distrusted: bool,
}

impl Allowance {
    /// Returns whether the headers explain the provider's rejections, so that no limit needs to be inferred.
    pub fn is_trusted(&self) -> bool {
        !self.is_distrusted && self.buckets.iter().any(|bucket| !bucket.rate_samples.is_empty())
    }

    /// Returns the time at which every bucket has room for another call.
    pub fn compute_next_start(&self) -> Duration {
        self.buckets.iter().filter_map(|bucket| self.compute_refill_time(bucket)).max().unwrap_or_default()
    }

    pub fn record_start(&mut self, call: CallPermit, in_flight: usize) {
        if self.is_trusted() {
            self.first_paced_call.get_or_insert(call);
            self.paced_count += 1;
        }
        if self.buckets.is_empty() && in_flight == 0 {
            self.recent_calls.clear();
        }
        // Bounds the memory for a provider that sends no headers.
        if self.recent_calls.len() > 4096 {
            self.recent_calls.pop_front();
        }
        self.recent_calls.push_back(call);
    }

    /// Updates the buckets with the `reports` in the response to `call`.
    pub fn record_response(&mut self, call: CallPermit, reports: &[LimitReport], was_rejected: bool) {
        for report in reports {
            let index = self.buckets.iter().position(|bucket| bucket.report.kind == report.kind).unwrap_or_else(|| {
                let rate_samples = VecDeque::new();
                self.buckets.push(Bucket { report: *report, reported_by: call, rate_samples, call_size: None });
                self.buckets.len() - 1
            });
            self.buckets[index].add_report(call, *report);
        }
        if was_rejected {
            self.recent_calls.retain(|recent| *recent != call);
            self.has_no_burst |= !reports.is_empty() && self.buckets.iter().all(Bucket::has_room);
            self.rejection_count += u64::from(self.first_paced_call.is_some_and(|first| call >= first));
            self.is_distrusted |=
                self.rejection_count > TOLERATED_REJECTIONS + self.paced_count / CALLS_PER_TOLERATED_REJECTION;
        }
        if let Some(oldest) = self.buckets.iter().map(|bucket| bucket.reported_by).min() {
            self.recent_calls.retain(|recent| *recent > oldest);
        }
    }

    /// Simulates `bucket` from its last report, and returns when it has room for a call.
    fn compute_refill_time(&self, bucket: &Bucket) -> Option<Duration> {
        let rate = RATE_FRACTION * bucket.rate_samples.iter().copied().reduce(f64::min)?;
        let LimitReport { kind, limit, remaining, .. } = bucket.report;
        let call_size = bucket.get_call_size();
        let is_per_minute = limit / rate <= 2.0 * MAX_DELAY.as_secs_f64();
        let capacity = if self.has_no_burst && kind == LimitKind::Requests && is_per_minute { 1.0 } else { limit };
        let (mut level, mut time) = (remaining, bucket.reported_by.start_time);
        if capacity < limit {
            level = 0.0;
        }
        for call in self.recent_calls.iter().filter(|call| **call > bucket.reported_by) {
            level = (level + rate * (call.start_time - time).as_secs_f64()).min(capacity) - call_size;
            // A call that found no room was rejected, or else the level was higher than estimated.
            (level, time) = (level.max(0.0), call.start_time);
        }
        let delay = Duration::try_from_secs_f64((call_size - level).max(0.0) / rate).unwrap_or(MAX_DELAY);
        Some(time + delay.min(MAX_DELAY))
    }
}

impl Bucket {
    fn add_report(&mut self, call: CallPermit, report: LimitReport) {
        if call >= self.reported_by {
            (self.report, self.reported_by) = (report, call);
        }
        if let Some(consumed) = report.consumed {
            self.call_size = Some(self.call_size.map_or(consumed, |size| 0.75 * size + 0.25 * consumed));
        }
        let rate = (report.limit - report.remaining) / report.reset.as_secs_f64();
        // The reset time of a nearly full bucket is too short to be precise, so it gives only a first estimate.
        if rate.is_normal() && rate > 0.0 && (self.rate_samples.is_empty() || report.remaining <= report.limit / 2.0) {
            self.rate_samples.truncate(MAX_RATE_SAMPLES - 1);
            self.rate_samples.push_front(rate);
        }
    }

    fn get_call_size(&self) -> f64 {
        self.call_size.unwrap_or(1.0).min(self.report.limit)
    }

    fn has_room(&self) -> bool {
        self.report.remaining >= self.get_call_size()
    }
}
