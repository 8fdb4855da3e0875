//! A call that is forwarded to its provider: waits for the rate limit and for budget, sends it, and retries it.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::time::{Duration, SystemTime};

use crate::call::{CallRequest, CompletedCall, ResponseSource};
use crate::exchange::{CallOutcome, HttpRequest, HttpResponse, Outage};
use crate::forward::{Forwarded, ResponseRelay, UpstreamRequest, forward_request};
use crate::journal::is_metered;
use crate::meter::TrialMeter;
use crate::price::{self, CallModels};
use crate::rate_headers::parse_limit_reports;
use crate::shared_limits::{RateLimiter, RatePermit};
use crate::wire::ProviderUsage;
use mira_protocol::FailureCode;
use mira_protocol::sync::lock;
use mira_system::ledger::{Charge, PlannedCall, ReservationId};
use mira_system::throttle::{CallFeedback, compute_backoff};

/// The official clients wait as long for a reply that is not streamed.
const DEFAULT_IDLE_TIMEOUT: Duration = Duration::from_secs(600);
/// The output tokens for which budget is reserved if a request sets no limit.
const DEFAULT_OUTPUT_TOKENS: u64 = 4096;
const DEFAULT_MAX_RETRIES: u32 = 4;
/// Maximum retries after outages other than rate limits, and the longest delay before one.
const MAX_OUTAGE_RETRIES: u32 = 3;
const MAX_OUTAGE_DELAY: Duration = Duration::from_secs(60);
/// Maximum retries after rate limits. The circuit breaker ends them sooner, unless other calls keep succeeding.
const MAX_RATE_LIMIT_RETRIES: u32 = 200;

/// A call that is ready to be forwarded. It is shared with its session, which may abort it.
pub(crate) struct LiveCall {
    call: CallRequest,
    meter: Arc<TrialMeter>,
    /// The expected cost; `None` if the target is free.
    plan: Option<PlannedCall>,
    /// `None` if adaptive rate limiting is disabled.
    rate_limiter: Option<Arc<RateLimiter>>,
    reservation: Mutex<Option<ReservationId>>,
    /// Whether the provider has the request, and so may charge for it.
    is_in_flight: AtomicBool,
    chunk_count: AtomicU64,
}

impl LiveCall {
    pub fn new(call: CallRequest, request: &HttpRequest, meter: Arc<TrialMeter>) -> Self {
        let (settings, route) = (meter.get_settings(), &call.route);
        let model = crate::billing::find_requested_model(request);
        let model_key = format!("{} {}", route.target.label, model.as_deref().unwrap_or_default());
        let plan = is_metered(route).then(|| {
            let body = request.parse_json().unwrap_or_default();
            let compute_cost = |output| {
                let usage = ProviderUsage { output, ..price::estimate_usage(&body, 0) };
                let models = CallModels { requested: model.as_deref(), reported: "" };
                price::compute_cost(route, models, Some(&usage)).filter(|_| crate::billing::is_billable(request))
            };
            let output_limit = crate::wire::find_output_limit(&body).map_or(DEFAULT_OUTPUT_TOKENS, |(_, limit)| limit);
            PlannedCall {
                trial: settings.trial_name.clone(),
                model: format!(
                    "{model_key} {} {}",
                    request.method,
                    if request.api().is_some() { "chat" } else { "other" }
                ),
                input_cost_usd: compute_cost(0).unwrap_or(0.0),
                max_cost_usd: compute_cost(if request.api().is_some() { output_limit } else { 0 }).unwrap_or(0.0),
            }
        });
        let rate_limiter = (!settings.no_adaptive).then(|| {
            let base_url = route.build_url("").map(String::from).unwrap_or_default();
            let key = format!("{base_url} {:?} {model:?}", route.key_var);
            meter.get_shared_limits().get_rate_limiter(key, settings.max_retries.unwrap_or(DEFAULT_MAX_RETRIES))
        });
        let (reservation, is_in_flight, chunk_count) = Default::default();
        Self { call, meter, plan, rate_limiter, reservation, is_in_flight, chunk_count }
    }

    /// Forwards the call until it has a final response, and passes that to `finish` before the caller sees its end.
    ///
    /// A rate-limited request is always repeated. One that ends in another outage is if `retries_outages` is set.
    pub async fn run(
        &self,
        request: UpstreamRequest,
        mut relay: Option<ResponseRelay>,
        retries_outages: bool,
        finish: impl FnOnce(Arc<CompletedCall>),
    ) {
        let idle_timeout =
            self.meter.get_settings().idle_timeout_ms.map_or(DEFAULT_IDLE_TIMEOUT, Duration::from_millis);
        let (mut rate_limit_count, mut outage_count) = (0, 0);
        loop {
            let permit = match self.wait_for_admission(relay.as_ref()).await {
                Ok(permit) => permit,
                Err(outage) => {
                    tracing::debug!(code = ?outage.code, "call not sent");
                    finish(Arc::new(self.build_unsent_call(outage.clone())));
                    return relay.into_iter().for_each(|relay| relay.send_refusal(&outage.message));
                }
            };
            self.chunk_count.store(0, Relaxed);
            self.is_in_flight.store(true, Relaxed);
            let Forwarded { response, headers, is_idle, body_guard } =
                forward_request(&request, &mut relay, idle_timeout, &self.chunk_count).await;
            let call = self.complete_request(response, is_idle);
            tracing::debug!(status = call.response.status, cost_usd = call.cost_usd, "request finished");

            // Part of a successful response may have reached the caller, so it is too late to wait and repeat.
            let rate_limit = call.outage().filter(|outage| outage.code == FailureCode::RateLimit);
            let rate_limit = rate_limit.filter(|_| permit.is_some() && call.response.status >= 300);
            if let Some(permit) = permit {
                let feedback = match (rate_limit, call.outage()) {
                    (Some(outage), _) => CallFeedback::Throttled { cause: &outage.message, wait: outage.retry_after },
                    (None, Some(_)) => CallFeedback::Neutral,
                    (None, None) => CallFeedback::Responded,
                };
                permit.finish(feedback, &parse_limit_reports(&headers, call.usage(), SystemTime::now()));
            }
            if rate_limit.is_some() && rate_limit_count < MAX_RATE_LIMIT_RETRIES {
                rate_limit_count += 1;
            } else if retries_outages && let Some(delay) = compute_retry_delay(call.outage(), outage_count) {
                outage_count += 1;
                tokio::time::sleep(delay).await;
            } else {
                let call = Arc::new(call);
                finish(call.clone());
                drop(body_guard);
                if let Some(relay) = relay {
                    relay.send_failure(&call.response, headers);
                }
                return;
            }
        }
    }

    /// Ends the call without waiting for its response. A request in flight is charged an estimate.
    pub fn abort(&self) -> CompletedCall {
        let response = HttpResponse::from_transport_error("the caller stopped waiting for the response".to_owned());
        self.complete_request(response, self.is_in_flight.load(Relaxed))
    }

    /// Waits until the rate limit and the cost cap allow a request, and reserves its budget.
    async fn wait_for_admission(&self, relay: Option<&ResponseRelay>) -> Result<Option<RatePermit<'_>>, Outage> {
        let build_outage = |code, message| Outage { code, message, retry_after: None };
        let _timer = (!self.call.by_user).then(|| self.meter.start_wait_timer());
        let permit = match &self.rate_limiter {
            // A rate limit that lets no call through for this long is an exhausted quota.
            Some(limiter) => {
                Some(limiter.acquire_permit().await.map_err(|cause| build_outage(FailureCode::Quota, cause))?)
            }
            None => None,
        };
        if let Some(plan) = &self.plan {
            let cap_usd = self.meter.get_settings().max_cost_usd;
            let reservation = self.meter.get_shared_limits().reserve_budget(plan, cap_usd).await.map_err(|error| {
                self.meter.record_cap_error(error.clone());
                build_outage(FailureCode::Budget, error.to_string())
            })?;
            *lock(&self.reservation) = Some(reservation);
        }
        if relay.is_some_and(ResponseRelay::is_disconnected) {
            self.settle_reservation(Charge::Free);
            let message = "the caller disconnected while its call waited for a rate limit or for budget";
            return Err(build_outage(FailureCode::RateLimit, message.to_owned()));
        }
        Ok(permit)
    }

    /// Parses and prices the `response` to one request, and replaces its reservation with that cost.
    fn complete_request(&self, response: HttpResponse, was_interrupted: bool) -> CompletedCall {
        self.is_in_flight.store(false, Relaxed);
        let chunk_count = self.chunk_count.load(Relaxed);
        let source = if was_interrupted { ResponseSource::Aborted { chunk_count } } else { ResponseSource::Provider };
        let call = CompletedCall::new(self.call.clone(), response, source);
        self.settle_reservation(match call.cost_usd {
            None => Charge::Unknown { target: call.route.target.label.clone() },
            Some(cost_usd) if call.outage().is_none() && call.response.status < 300 => Charge::Billed { cost_usd },
            Some(cost_usd) if was_interrupted || cost_usd > 0.0 => Charge::Estimated { cost_usd },
            Some(_) => Charge::Free,
        });
        call
    }

    fn settle_reservation(&self, charge: Charge) {
        if let Some(id) = lock(&self.reservation).take() {
            self.meter.get_shared_limits().settle_budget(id, charge);
        }
    }

    fn build_unsent_call(&self, outage: Outage) -> CompletedCall {
        let response = HttpResponse::from_transport_error(outage.message.clone());
        let call = CompletedCall::new(self.call.clone(), response, ResponseSource::Provider);
        CompletedCall { outcome: CallOutcome::Outage(outage), ..call }
    }
}

impl Drop for LiveCall {
    /// Releases a reservation that the task made while it was being aborted.
    fn drop(&mut self) {
        let was_sent = self.is_in_flight.load(Relaxed);
        self.settle_reservation(if was_sent { Charge::Estimated { cost_usd: 0.0 } } else { Charge::Free });
    }
}

/// Returns the delay before retrying after `outage`, or `None` if the call is not retried.
fn compute_retry_delay(outage: Option<&Outage>, retry_count: u32) -> Option<Duration> {
    let outage = outage.filter(|outage| matches!(outage.code, FailureCode::Unavailable | FailureCode::RateLimit))?;
    let delay = outage.retry_after.unwrap_or(compute_backoff(retry_count));
    // Add jitter, so that trials that failed together do not retry together.
    (retry_count < MAX_OUTAGE_RETRIES && delay <= MAX_OUTAGE_DELAY).then(|| delay.mul_f64(1.0 + fastrand::f64() / 2.0))
}
