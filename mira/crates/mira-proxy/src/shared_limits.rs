//! The limits that all trials of a run share within this process: the cost cap and each provider's rate limit.

use std::collections::{HashMap, VecDeque};
use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use tokio::sync::Notify;
use tokio::time::{Instant, timeout, timeout_at};

use mira_protocol::sync::lock;
use mira_system::ledger::{CapError, Charge, Ledger, PlannedCall, ReservationId};
use mira_system::throttle::{Admission, CallFeedback, CallPermit, LimitReport, Throttle};

/// The number of runs whose state a process keeps. Only a process with concurrent `Runner`s has more than one.
const MAX_CACHED_RUNS: usize = 8;
/// How often a call that waits for budget reads the ledger, which other processes change without notice.
const LEDGER_POLL_INTERVAL: Duration = Duration::from_millis(20);

/// The state that the calls of one run share.
pub(crate) struct SharedLimits {
    journal_directory: Option<PathBuf>,
    ledger: Mutex<Ledger>,
    budget_queue: WaitQueue,
    rate_limiters: Mutex<HashMap<String, Arc<RateLimiter>>>,
}

/// Serves waiting calls in order of arrival. Only the first of them checks whether it may proceed.
#[derive(Default)]
struct WaitQueue {
    head: tokio::sync::Mutex<()>,
    changed: Notify,
}

impl SharedLimits {
    /// Returns the state of the run whose journal is in `journal_directory`, or a new one for a call outside any run.
    pub fn get_for_run(journal_directory: Option<&PathBuf>) -> Arc<Self> {
        static RUNS: Mutex<VecDeque<Arc<SharedLimits>>> = Mutex::new(VecDeque::new());
        let mut runs = lock(&RUNS);
        if let Some(run) = runs.iter().find(|run| run.journal_directory.as_ref() == journal_directory) {
            return run.clone();
        }
        let run = Arc::new(Self {
            journal_directory: journal_directory.cloned(),
            ledger: Mutex::new(Ledger::new(journal_directory.cloned())),
            budget_queue: WaitQueue::default(),
            rate_limiters: Mutex::default(),
        });
        if journal_directory.is_some() {
            runs.truncate(MAX_CACHED_RUNS - 1);
            runs.push_front(run.clone());
        }
        run
    }

    pub fn lock_ledger(&self) -> MutexGuard<'_, Ledger> {
        lock(&self.ledger)
    }

    /// Waits until `call` fits under `cap_usd`, and reserves its expected cost.
    pub async fn reserve_budget(&self, call: &PlannedCall, cap_usd: Option<f64>) -> Result<ReservationId, CapError> {
        let _head = self.budget_queue.head.lock().await;
        loop {
            if let Some(id) = self.lock_ledger().reserve(call, cap_usd)? {
                return Ok(id);
            }
            if timeout(LEDGER_POLL_INTERVAL, self.budget_queue.changed.notified()).await.is_err() {
                self.lock_ledger().settle_abandoned_calls();
            }
        }
    }

    pub fn settle_budget(&self, id: ReservationId, charge: Charge) {
        self.lock_ledger().settle(id, charge);
        self.budget_queue.changed.notify_one();
    }

    /// Returns the limiter for `key`, which identifies an account and a model.
    pub fn get_rate_limiter(&self, key: String, max_retries: u32) -> Arc<RateLimiter> {
        let create = || {
            let throttle = Mutex::new(Throttle::new(usize::MAX, max_retries));
            Arc::new(RateLimiter { throttle, queue: WaitQueue::default(), start_time: Instant::now() })
        };
        lock(&self.rate_limiters).entry(key).or_insert_with(create).clone()
    }
}

/// Paces the calls to one model of one provider.
pub(crate) struct RateLimiter {
    throttle: Mutex<Throttle>,
    queue: WaitQueue,
    start_time: Instant,
}

/// The permission to send one request. Dropping it reports that the request says nothing about the limits.
pub(crate) struct RatePermit<'a> {
    limiter: &'a RateLimiter,
    permit: Option<CallPermit>,
}

impl RateLimiter {
    /// Waits until a request may be sent. Fails with the provider's last error if it has rejected calls for too long.
    pub async fn acquire_permit(&self) -> Result<RatePermit<'_>, String> {
        let _head = self.queue.head.lock().await;
        loop {
            let admission = lock(&self.throttle).admit_call(self.start_time.elapsed());
            let changed = self.queue.changed.notified();
            match admission {
                Admission::Granted(permit) => return Ok(RatePermit { limiter: self, permit: Some(permit) }),
                Admission::Denied(cause) => return Err(cause),
                Admission::Wait(Some(time)) => _ = timeout_at(self.start_time + time, changed).await,
                Admission::Wait(None) => changed.await,
            }
        }
    }

    fn finish_call(&self, permit: CallPermit, feedback: CallFeedback<'_>, reports: &[LimitReport]) {
        let mut throttle = lock(&self.throttle);
        throttle.record_headers(permit, reports, matches!(feedback, CallFeedback::Throttled { .. }));
        throttle.finish_call(self.start_time.elapsed(), permit, feedback);
        self.queue.changed.notify_one();
    }
}

impl RatePermit<'_> {
    /// Reports the outcome of the request, and the `reports` in its rate-limit headers.
    pub fn finish(mut self, feedback: CallFeedback<'_>, reports: &[LimitReport]) {
        self.permit.take().into_iter().for_each(|permit| self.limiter.finish_call(permit, feedback, reports));
    }
}

impl Drop for RatePermit<'_> {
    fn drop(&mut self) {
        self.permit.take().into_iter().for_each(|permit| self.limiter.finish_call(permit, CallFeedback::Neutral, &[]));
    }
}
