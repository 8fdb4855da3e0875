//! The queue of pending trials for one provider. Separate queues keep one provider from blocking another.

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use super::Options;
use crate::rules::TrialIndex;
use mira_protocol::{FailureCode, RunResult};
use mira_system::throttle::{Admission, CallFeedback, CallPermit, MAX_RETRY_AFTER, Throttle, compute_backoff};

/// Maximum retries of a throttled trial. If other trials succeed meanwhile, the provider rejects this trial itself.
const MAX_THROTTLED_RETRIES: u32 = 40;
/// How often the ledger is read while a trial waits for budget, because the calls of running trials change it.
const BUDGET_POLL_INTERVAL: Duration = Duration::from_millis(50);

/// A trial, with the number of its earlier attempts.
#[derive(Debug)]
pub(super) struct TrialTask {
    pub trial_index: TrialIndex,
    pub retries: u32,
    /// Retries counted against `max_retries`. Retries after throttling are excluded.
    retries_used: u32,
}

pub(super) enum QueueAction {
    Start(TrialTask, CallPermit),
    /// The provider or the trial's target has failed permanently, with this cause.
    Abort(TrialTask, String),
    /// Nothing can start before this time or, if it is `None`, before an attempt finishes.
    Wait(Option<Duration>),
}

/// Whether a trial may start, apart from its provider's limits.
pub(super) enum Eligibility {
    Eligible,
    /// The remaining budget may be needed by the running trials.
    OverBudget,
    /// The trial's target has failed permanently, with this cause.
    TargetFailed(String),
}

pub(super) struct ProviderQueue {
    throttle: Throttle,
    adaptive: bool,
    max_retries: u32,
    pending: VecDeque<TrialIndex>,
    /// Pending retries, keyed by their earliest start time.
    retrying: BTreeMap<(Duration, TrialIndex), TrialTask>,
}

impl ProviderQueue {
    pub fn new(max_in_flight: usize, options: &Options) -> Self {
        let Options { adaptive, max_retries, .. } = *options;
        Self {
            throttle: Throttle::new(max_in_flight, max_retries),
            adaptive,
            max_retries,
            pending: VecDeque::new(),
            retrying: BTreeMap::new(),
        }
    }

    pub fn push(&mut self, trial_index: TrialIndex) {
        self.pending.push_back(trial_index);
    }

    /// Removes pending trials from the front until one is needed, and returns their number.
    pub fn discard_unneeded(&mut self, is_needed: impl Fn(TrialIndex) -> bool) -> usize {
        let discarded_count = self.pending.iter().take_while(|trial_index| !is_needed(**trial_index)).count();
        self.pending.drain(..discarded_count).count()
    }

    pub fn next_action(&mut self, now: Duration, check: impl FnOnce(TrialIndex) -> Eligibility) -> QueueAction {
        let next_retry = self.retrying.keys().next().copied();
        let due_retry = next_retry.filter(|(time, _)| *time <= now).map(|(_, trial_index)| trial_index);
        let retry_due = due_retry.is_some();
        match due_retry.or(self.pending.front().copied()).map(check) {
            None => return QueueAction::Wait(next_retry.map(|(time, _)| time)),
            Some(Eligibility::OverBudget) => return QueueAction::Wait(Some(now + BUDGET_POLL_INTERVAL)),
            Some(Eligibility::TargetFailed(cause)) => return QueueAction::Abort(self.pop_task(retry_due), cause),
            Some(Eligibility::Eligible) => {}
        }
        match self.throttle.admit_call(now) {
            Admission::Granted(permit) => QueueAction::Start(self.pop_task(retry_due), permit),
            Admission::Wait(until) => QueueAction::Wait(until),
            Admission::Denied(cause) => QueueAction::Abort(self.pop_task(retry_due), cause),
        }
    }

    fn pop_task(&mut self, retry: bool) -> TrialTask {
        let new_task = |trial_index| TrialTask { trial_index, retries: 0, retries_used: 0 };
        let task = if retry {
            self.retrying.pop_first().map(|(_, task)| task)
        } else {
            self.pending.pop_front().map(new_task)
        };
        task.expect("the queue was just seen not to be empty")
    }

    /// Records the result of an attempt. Returns `task`, or `None` if it was queued for a retry.
    pub fn record_attempt(
        &mut self,
        now: Duration,
        mut task: TrialTask,
        permit: CallPermit,
        result: &RunResult,
    ) -> Option<TrialTask> {
        let wait = result.transcript.retry_after_ms.map(Duration::from_millis);
        let cause = result.transcript.outage().unwrap_or_default();
        let feedback = match result.transcript.classify_outage() {
            None | Some(FailureCode::Request | FailureCode::ModelNotFound | FailureCode::Budget) => {
                CallFeedback::Responded
            }
            Some(FailureCode::Authentication | FailureCode::Quota) => CallFeedback::PermanentError(cause),
            Some(_) if wait > Some(MAX_RETRY_AFTER) => CallFeedback::Throttled { cause, wait },
            Some(code) if self.adaptive && (wait.is_some() || code == FailureCode::RateLimit) => {
                CallFeedback::Throttled { cause, wait }
            }
            Some(_) => CallFeedback::Outage { cause, first_attempt: task.retries == 0 },
        };
        self.throttle.finish_call(now, permit, feedback);
        let delay = match feedback {
            // The throttle pauses the whole queue. This delay lets a different trial go first.
            CallFeedback::Throttled { .. } if task.retries < MAX_THROTTLED_RETRIES => {
                compute_backoff(task.retries / 8) / 4
            }
            CallFeedback::Outage { .. } if task.retries_used < self.max_retries => {
                task.retries_used += 1;
                compute_backoff(task.retries_used - 1).max(wait.unwrap_or_default())
            }
            _ => return Some(task),
        };
        tracing::debug!(trial = ?task.trial_index, ?feedback, ?delay, "retrying trial");
        task.retries += 1;
        self.retrying.insert((now.saturating_add(delay), task.trial_index), task);
        None
    }
}
