//! An adaptive concurrency limiter. It uses the last accepted concurrency and periodically probes one call higher.

use std::time::Duration;

use super::CallPermit;

/// At the limit, about one in this many calls is a probe, and retry-after delays take the same fraction of the time.
const CALLS_PER_PROBE: u32 = 16;
/// Number of rejections unexplained by a concurrency limit after which a rate limit is assumed.
const MAX_UNEXPLAINED_REJECTIONS: u32 = 2;

#[derive(Debug)]
pub(super) struct ConcurrencyLimiter {
    limit: usize,
    /// Calls with a lower number started under a higher limit, so their rejections only reduce the limit.
    first_sequence_number: u64,
    /// Whether the limit has increased since the last rejection.
    has_increased: bool,
    unexplained_rejections: u32,
    /// Moving average of the call latency; `None` before the first response.
    latency: Option<Duration>,
    probe_interval: Duration,
    next_probe: Duration,
}

impl ConcurrencyLimiter {
    pub fn new(limit: usize, first_sequence_number: u64) -> Self {
        let zero = Duration::ZERO;
        Self {
            limit,
            first_sequence_number,
            has_increased: false,
            unexplained_rejections: 0,
            latency: None,
            probe_interval: zero,
            next_probe: zero,
        }
    }

    /// Admits `call`, or returns the time of the next probe. Probes use a timer, so they fall between other starts.
    pub fn admit_call(&mut self, call: CallPermit, in_flight: usize) -> Result<(), Option<Duration>> {
        if in_flight < self.limit {
            return Ok(());
        }
        let Some(latency) = self.latency else { return Err(None) };
        if call.start_time < self.next_probe {
            return Err(Some(self.next_probe));
        }
        if self.has_increased {
            self.probe_interval = (self.probe_interval / 4).max(latency.div_f64(self.limit as f64 + 0.5));
        }
        self.limit += 1;
        self.has_increased = true;
        self.next_probe = call.start_time + self.probe_interval;
        Ok(())
    }

    pub fn record_response(&mut self, now: Duration, call: CallPermit) {
        let elapsed = now - call.start_time;
        if self.latency.is_none() {
            self.probe_interval = elapsed.mul_f64(0.6);
            self.next_probe = now + self.probe_interval;
        }
        self.latency = Some(self.latency.map_or(elapsed, |latency| (latency * 7 + elapsed) / 8));
    }

    /// Records the rejection of `call`. Returns whether a concurrency limit still explains the rejections.
    pub fn record_rejection(
        &mut self,
        now: Duration,
        call: CallPermit,
        still_in_flight: usize,
        wait: Duration,
    ) -> bool {
        if call.sequence_number >= self.first_sequence_number {
            let was_probe = std::mem::take(&mut self.has_increased) && still_in_flight + 1 >= self.limit;
            self.unexplained_rejections = if was_probe { 0 } else { self.unexplained_rejections + 1 };
            let per_call = self.latency.unwrap_or_default().div_f64(self.limit as f64);
            self.probe_interval = per_call.max(wait).saturating_mul(CALLS_PER_PROBE).mul_f64(1.03);
            self.next_probe = now + self.probe_interval;
        }
        self.limit = self.limit.min(still_in_flight).max(1);
        self.unexplained_rejections < MAX_UNEXPLAINED_REJECTIONS
    }
}
