//! Tests of the throttle against simulated providers, in simulated time.

use std::collections::BTreeMap;
use std::time::Duration;

use super::{Admission, CallFeedback, LimitKind, LimitReport, Throttle};

#[derive(Clone, Copy, Debug)]
enum SimulatedProvider {
    TokenBucket { rate: f64, burst: f64 },
    Concurrency(usize),
    PerMinute(usize),
}

#[derive(Clone, Copy, Debug)]
struct Workload {
    provider: SimulatedProvider,
    cases: usize,
    /// Mean call latency, in seconds.
    latency: f64,
    /// Maximum deviation of a call's latency from the mean, as a fraction of the mean.
    jitter: f64,
    retry_after: Option<f64>,
    /// The kind of limit that a token bucket reports in its headers, and the quantity that each call consumes.
    headers: Option<(LimitKind, f64)>,
}

const MAX_IN_FLIGHT: usize = 64;
const ROUND_TRIP_SECONDS: f64 = 0.002;

impl Workload {
    fn new(provider: SimulatedProvider) -> Self {
        Self { provider, cases: 600, latency: 0.2, jitter: 0.0, retry_after: None, headers: None }
    }

    /// Returns the duration, in seconds, for a scheduler that knows the limit in advance.
    fn compute_optimal_duration(&self) -> f64 {
        let cases = self.cases as f64;
        let by_provider = match self.provider {
            SimulatedProvider::TokenBucket { rate, burst } => (cases - burst) / rate + self.latency,
            SimulatedProvider::Concurrency(limit) => cases * self.latency / limit as f64,
            SimulatedProvider::PerMinute(limit) => {
                ((self.cases - 1) / limit) as f64 * 60.0 + limit as f64 * self.latency / MAX_IN_FLIGHT as f64
            }
        };
        // Discovering the limit takes one rejection, and therefore one retry-after delay.
        by_provider.max(cases * self.latency / MAX_IN_FLIGHT as f64) + self.retry_after.unwrap_or(0.0)
    }

    /// Returns the elapsed time and the call count, each as a multiple of the optimum.
    fn run(&self, seed: u64) -> (f64, f64) {
        let (mut random, mut throttle) = (fastrand::Rng::with_seed(seed), Throttle::new(MAX_IN_FLIGHT, 4));
        let (mut now, mut waiting, mut calls, mut paused_until) = (Duration::ZERO, self.cases, 0, Duration::ZERO);
        let (mut in_flight, mut accepted_minutes) = (BTreeMap::new(), Vec::new());
        let (mut tokens, mut filled_at) = (f64::INFINITY, 0.0);
        while waiting > 0 || !in_flight.is_empty() {
            let wake = match (waiting > 0).then(|| throttle.admit_call(now)) {
                Some(Admission::Denied(cause)) => panic!("{self:?} opened the circuit: {cause}"),
                Some(Admission::Granted(permit)) => {
                    assert!(now >= paused_until, "{self:?} called during a retry-after delay");
                    let time = now.as_secs_f64();
                    let accepted = match self.provider {
                        SimulatedProvider::TokenBucket { rate, burst } => {
                            (tokens, filled_at) = ((tokens + (time - filled_at) * rate).min(burst), time);
                            (tokens >= 1.0).then(|| tokens -= 1.0).is_some()
                        }
                        SimulatedProvider::Concurrency(limit) => {
                            in_flight.values().filter(|(accepted, _)| *accepted).count() < limit
                        }
                        SimulatedProvider::PerMinute(limit) => {
                            accepted_minutes.iter().filter(|at| **at == now.as_secs() / 60).count() < limit
                        }
                    };
                    accepted_minutes.extend(accepted.then_some(now.as_secs() / 60));
                    let latency =
                        if accepted { self.latency * (1.0 + self.jitter * (2.0 * random.f64() - 1.0)) } else { 0.0 };
                    let report = self.build_report(tokens, accepted);
                    in_flight.insert(
                        (now + Duration::from_secs_f64(latency + ROUND_TRIP_SECONDS * random.f64()), permit),
                        (accepted, report),
                    );
                    (waiting, calls) = (waiting - 1, calls + 1);
                    continue;
                }
                Some(Admission::Wait(until)) => until.map(|until| until + Duration::from_millis(1)),
                None => None,
            };
            match in_flight.first_entry().filter(|next| wake.is_none_or(|wake| next.key().0 <= wake)) {
                Some(next) => {
                    let ((end, permit), (accepted, report)) = next.remove_entry();
                    let wait = self.retry_after.filter(|_| !accepted).map(Duration::from_secs_f64);
                    now = end;
                    paused_until = paused_until.max(now + wait.unwrap_or_default());
                    waiting += usize::from(!accepted);
                    throttle.record_headers(permit, report.as_slice(), !accepted);
                    throttle.finish_call(
                        now,
                        permit,
                        if accepted { CallFeedback::Responded } else { CallFeedback::Throttled { cause: "429", wait } },
                    );
                }
                None => now = wake.expect("the throttle returns a wake time when no call is in flight"),
            }
        }
        (now.as_secs_f64() / self.compute_optimal_duration(), f64::from(calls) / self.cases as f64)
    }

    /// Returns the rate-limit headers of a token bucket that has room for `call_count` more calls.
    fn build_report(&self, call_count: f64, accepted: bool) -> Option<LimitReport> {
        let SimulatedProvider::TokenBucket { rate, burst } = self.provider else { return None };
        self.headers.map(|(kind, call_size)| LimitReport {
            kind,
            limit: burst * call_size,
            remaining: (call_count * call_size).floor(),
            reset: Duration::from_secs_f64((burst - call_count) / rate),
            consumed: accepted.then_some(call_size),
        })
    }

    /// Asserts both bounds for every combination of latency jitter and retry-after delay, over five seeds.
    fn assert_overhead_within(self, max_time_ratio: f64, max_call_ratio: f64) {
        for (jitter, retry_after) in [(0.0, None), (0.0, Some(1.0)), (0.8, None), (0.8, Some(1.0))] {
            let workload = Self { jitter, retry_after, ..self };
            let worst =
                (0..5).map(|seed| workload.run(seed)).fold((0.0, 0.0), |a: (f64, f64), b| (a.0.max(b.0), a.1.max(b.1)));
            assert!(worst.0 <= max_time_ratio && worst.1 <= max_call_ratio, "{worst:.2?} for {workload:?}");
        }
    }
}

#[test]
fn discovers_rate_limit() {
    for rate in [2.0, 10.0, 25.0, 50.0, 100.0, 200.0] {
        Workload::new(SimulatedProvider::TokenBucket { rate, burst: rate }).assert_overhead_within(1.3, 1.25);
    }
}

#[test]
fn discovers_rate_limit_at_extreme_latencies() {
    let workload = Workload::new(SimulatedProvider::TokenBucket { rate: 50.0, burst: 50.0 });
    Workload { latency: 0.001, ..workload }.assert_overhead_within(1.3, 1.25);
    Workload { latency: 20.0, provider: SimulatedProvider::TokenBucket { rate: 1.0, burst: 10.0 }, ..workload }
        .assert_overhead_within(1.3, 1.25);
}

#[test]
fn completes_all_calls_with_small_burst_size() {
    for (rate, burst, max_time_ratio) in [(50.0, 10.0, 1.5), (50.0, 3.0, 3.5), (10.0, 1.0, 2.2)] {
        Workload::new(SimulatedProvider::TokenBucket { rate, burst }).assert_overhead_within(max_time_ratio, 1.25);
    }
}

#[test]
fn headers_pace_calls_at_any_burst_size() {
    for headers in [(LimitKind::Requests, 1.0), (LimitKind::Tokens, 1500.0)] {
        for (rate, burst) in [(50.0, 50.0), (50.0, 10.0), (50.0, 3.0), (50.0, 1.0), (10.0, 1.0)] {
            let workload = Workload::new(SimulatedProvider::TokenBucket { rate, burst });
            Workload { headers: Some(headers), ..workload }.assert_overhead_within(1.3, 1.25);
        }
    }
}

#[test]
fn discovers_concurrency_limit() {
    for limit in [1, 2, 5, 10, 32] {
        Workload::new(SimulatedProvider::Concurrency(limit)).assert_overhead_within(1.3, 1.25);
    }
}

#[test]
fn waits_for_per_minute_limit_to_reset() {
    for (limit, latency) in [(60, 0.2), (60, 10.0), (150, 2.0)] {
        Workload { latency, ..Workload::new(SimulatedProvider::PerMinute(limit)) }.assert_overhead_within(1.3, 1.25);
    }
}

/// Fails every call with `feedback` until the circuit breaker opens. Returns the call count and elapsed seconds.
fn run_until_circuit_opens(throttle: &mut Throttle, feedback: CallFeedback<'_>) -> (usize, f64) {
    let (mut now, mut calls) = (Duration::ZERO, 0);
    loop {
        match throttle.admit_call(now) {
            Admission::Granted(permit) => {
                calls += 1;
                throttle.finish_call(now, permit, feedback);
            }
            Admission::Wait(until) => now = until.expect("nothing is in flight"),
            Admission::Denied(_) => return (calls, now.as_secs_f64()),
        }
    }
}

#[test]
fn circuit_opens_early_for_unavailable_provider() {
    let open_circuit = |feedback| run_until_circuit_opens(&mut Throttle::new(MAX_IN_FLIGHT, 4), feedback);
    assert_eq!(open_circuit(CallFeedback::PermanentError("401")), (1, 0.0));
    assert_eq!(
        open_circuit(CallFeedback::Throttled { cause: "429", wait: Some(Duration::from_secs(86_400)) }),
        (1, 0.0)
    );
    let (_, seconds) = open_circuit(CallFeedback::Throttled { cause: "429", wait: Some(Duration::from_secs(2)) });
    assert!((65.0..100.0).contains(&seconds), "{seconds}");
    for feedback in [
        CallFeedback::Throttled { cause: "429", wait: None },
        CallFeedback::Outage { cause: "503", first_attempt: true },
    ] {
        let (calls, seconds) = open_circuit(feedback);
        assert!(calls <= 40 && seconds < 10.0, "{feedback:?}: {calls} calls in {seconds} s");
    }
}

#[test]
fn calls_resume_promptly_after_a_period_of_rejections_with_a_retry_delay() {
    let (mut throttle, mut now, mut accepted_count) = (Throttle::new(MAX_IN_FLIGHT, 4), Duration::ZERO, 0);
    while accepted_count < 100 {
        match throttle.admit_call(now) {
            Admission::Granted(permit) if now < Duration::from_secs(6) => {
                throttle.finish_call(
                    now,
                    permit,
                    CallFeedback::Throttled { cause: "429", wait: Some(Duration::from_secs(1)) },
                );
            }
            Admission::Granted(permit) => {
                accepted_count += 1;
                throttle.finish_call(now, permit, CallFeedback::Responded);
            }
            Admission::Wait(until) => now = until.expect("nothing is in flight"),
            Admission::Denied(cause) => panic!("the circuit opened: {cause}"),
        }
    }
    assert!(now < Duration::from_secs(13), "{now:?}");
}

#[test]
fn circuit_stays_closed_for_a_minute_after_a_response() {
    let mut throttle = Throttle::new(MAX_IN_FLIGHT, 4);
    let Admission::Granted(permit) = throttle.admit_call(Duration::ZERO) else {
        panic!("the first call must be admitted")
    };
    throttle.finish_call(Duration::ZERO, permit, CallFeedback::Responded);
    let (_, seconds) =
        run_until_circuit_opens(&mut throttle, CallFeedback::Outage { cause: "503", first_attempt: true });
    assert!((65.0..100.0).contains(&seconds), "{seconds}");
}
