//! The run loop. It owns the run state and is the only code that starts or finishes a trial.

use std::collections::HashMap;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use tokio::task::{JoinError, JoinSet};
use tokio::time::{Instant, interval_at, sleep};

use super::attempt::run_attempt;
use super::budget::Budget;
use super::provider_queue::{Eligibility, ProviderQueue, QueueAction, TrialTask};
use super::{Event, Executor, Job, Options, StopReason, Work};
use crate::rules::{Plan, TrialIndex};
use mira_protocol::key::file_name;
use mira_protocol::{FailureCode, RunResult, Transcript};
use mira_system::throttle::CallPermit;

const SLOW_CHECK_INTERVAL: Duration = Duration::from_secs(1);
/// Maximum finished attempts handled per loop iteration. Batching amortizes thread wake-ups, which cost more than a
/// fast trial.
const MAX_FINISHED_ATTEMPTS_PER_ITERATION: usize = 4;

type FinishedAttempt = (TrialIndex, Result<RunResult, StopReason>);
type WorkSource<'a> = Box<dyn FnMut(TrialIndex) -> Result<Work, StopReason> + Send + 'a>;

/// Runs the trials of a plan.
pub struct Engine<'a> {
    plan: &'a Plan,
    executor: Arc<dyn Executor>,
    options: Options,
    work: Option<WorkSource<'a>>,
    filter: Option<Box<dyn Fn(TrialIndex) -> bool + Send + 'a>>,
}

impl<'a> Engine<'a> {
    /// Creates an engine that runs each trial's subject and then its scorers.
    pub fn new(plan: &'a Plan, executor: Arc<dyn Executor>, options: Options) -> Self {
        Self { plan, executor, options, work: None, filter: None }
    }

    /// Sets a callback that selects the [`Work`] for each trial when it starts.
    pub fn with_work(mut self, work: impl FnMut(TrialIndex) -> Result<Work, StopReason> + Send + 'a) -> Self {
        self.work = Some(Box::new(work));
        self
    }

    /// Sets a predicate that is called before each trial starts. A trial that it rejects is dropped without a result.
    pub fn with_filter(mut self, is_needed: impl Fn(TrialIndex) -> bool + Send + 'a) -> Self {
        self.filter = Some(Box::new(is_needed));
        self
    }

    /// Runs the given trials until all have results, `interrupt` completes, or a limit or `observer` stops the run.
    ///
    /// Unless the run is interrupted, in-flight attempts run to completion, because their cost is already incurred.
    pub async fn run(
        mut self,
        trial_indexes: impl IntoIterator<Item = TrialIndex>,
        interrupt: impl Future<Output = ()>,
        observer: impl FnMut(Event<'_>) -> Result<(), StopReason>,
    ) -> Result<(), StopReason> {
        let _temporary_journal = self.options.prepare_journal_directory();
        self.options.fit_descriptor_limit();
        let mut run = DispatcherState {
            budget: Budget::new(self.plan, &self.options),
            engine: self,
            observer,
            queues: Vec::new(),
            next_queue_index: 0,
            running_attempts: HashMap::new(),
            attempts: JoinSet::new(),
            unfinished_count: 0,
            failed_targets: HashMap::new(),
            has_cut_off_trial: false,
            stop_reason: None,
            start_time: Instant::now(),
        };
        run.enqueue_trials(trial_indexes);
        let mut interrupt = pin!(interrupt);
        let mut slow_check = interval_at(run.start_time + run.engine.options.slow_after, SLOW_CHECK_INTERVAL);
        loop {
            let wait = run.start_ready_trials();
            if run.running_attempts.is_empty() && (run.stop_reason.is_some() || run.unfinished_count == 0) {
                return run.into_result();
            }
            tokio::select! {
                biased;
                () = &mut interrupt => {
                    run.drain_finished_attempts(usize::MAX);
                    return Err(StopReason::Interrupted);
                }
                _ = slow_check.tick() => run.report_slow_attempts(),
                Some(attempt) = run.attempts.join_next() => {
                    run.handle_finished_attempt(attempt);
                    run.drain_finished_attempts(MAX_FINISHED_ATTEMPTS_PER_ITERATION - 1);
                }
                () = async { sleep(wait.unwrap_or_default()).await }, if wait.is_some() => {}
            }
        }
    }
}

struct RunningAttempt {
    task: TrialTask,
    /// The trial's name in the ledger.
    trial_name: String,
    permit: CallPermit,
    queue_index: usize,
    start_time: Duration,
    reported_slow: bool,
}

struct DispatcherState<'a, Observer> {
    engine: Engine<'a>,
    observer: Observer,
    queues: Vec<ProviderQueue>,
    /// Index of the queue to poll next, for round-robin scheduling across providers.
    next_queue_index: usize,
    running_attempts: HashMap<TrialIndex, RunningAttempt>,
    attempts: JoinSet<FinishedAttempt>,
    unfinished_count: usize,
    budget: Budget<'a>,
    /// The cause for each target, by label, whose model the provider does not serve.
    failed_targets: HashMap<String, String>,
    /// Whether the cost cap left a trial without a verdict.
    has_cut_off_trial: bool,
    stop_reason: Option<StopReason>,
    start_time: Instant,
}

impl<Observer: FnMut(Event<'_>) -> Result<(), StopReason>> DispatcherState<'_, Observer> {
    fn enqueue_trials(&mut self, trial_indexes: impl IntoIterator<Item = TrialIndex>) {
        let mut queue_by_provider = HashMap::new();
        for trial_index in trial_indexes {
            self.unfinished_count += 1;
            let target = self.engine.plan.target(trial_index.case);
            if !target.available {
                self.finish_trial(
                    trial_index,
                    RunResult { skipped: true, skip_reason: target.skip_reason.clone(), ..RunResult::default() },
                );
                continue;
            }
            // Without a provider name, key by target, so that one target's errors do not block the others.
            let provider =
                if matches!(target.provider.as_str(), "" | "cli") { &target.label } else { &target.provider };
            let queue_index = *queue_by_provider.entry(provider).or_insert_with(|| {
                let Options { provider_concurrency: caps, max_concurrent, .. } = &self.engine.options;
                let cap = caps.get(provider).or(caps.get(&target.provider)).unwrap_or(max_concurrent);
                self.queues.push(ProviderQueue::new(*cap.min(max_concurrent).max(&1), &self.engine.options));
                self.queues.len() - 1
            });
            self.queues[queue_index].push(trial_index);
        }
    }

    /// Starts every trial that the limits admit. Returns the delay until the next admission check, if one is needed
    /// before an attempt finishes.
    fn start_ready_trials(&mut self) -> Option<Duration> {
        let now = self.start_time.elapsed();
        let (mut wake_time, mut idle_queue_count) = (None, 0);
        while idle_queue_count < self.queues.len()
            && self.stop_reason.is_none()
            && self.running_attempts.len() < self.engine.options.max_concurrent.max(1)
        {
            if let Some(is_needed) = &self.engine.filter {
                self.unfinished_count -= self.queues[self.next_queue_index].discard_unneeded(is_needed);
            }
            if self.unfinished_count > 0 && self.stop_if_over_budget() {
                break;
            }
            let running =
                self.running_attempts.iter().map(|(trial, attempt)| (trial.case, attempt.trial_name.as_str()));
            let uncommitted_usd = self.budget.compute_uncommitted_usd(running);
            let check = |TrialIndex { case, .. }| match self.failed_targets.get(&self.engine.plan.target(case).label) {
                Some(cause) => Eligibility::TargetFailed(cause.clone()),
                None if self.budget.can_afford(case, uncommitted_usd) => Eligibility::Eligible,
                None => Eligibility::OverBudget,
            };
            let queue_index = self.next_queue_index;
            self.next_queue_index = (queue_index + 1) % self.queues.len();
            idle_queue_count = match self.queues[queue_index].next_action(now, check) {
                QueueAction::Start(task, permit) => {
                    self.start_attempt(task, permit, queue_index, now);
                    0
                }
                QueueAction::Abort(mut task, cause) => {
                    let transcript = Transcript::infra_error(format!(
                        "the trial was not started, because its provider has failed: {cause}"
                    ));
                    // Do not count the queued retry, which never runs.
                    task.retries = task.retries.saturating_sub(1);
                    let mut result = RunResult { transcript, ..RunResult::default() };
                    let trial_name = file_name(&self.engine.plan.id(task.trial_index));
                    self.budget.record_attempt(task.trial_index.case, &trial_name, &mut result, true);
                    self.finish_task(task, result);
                    0
                }
                QueueAction::Wait(until) => {
                    wake_time = wake_time.into_iter().chain(until).min();
                    idle_queue_count + 1
                }
            };
        }
        wake_time.map(|wake_time: Duration| wake_time.saturating_sub(now))
    }

    fn start_attempt(&mut self, task: TrialTask, permit: CallPermit, queue_index: usize, now: Duration) {
        let (trial_index, plan) = (task.trial_index, self.engine.plan);
        let work = match self.engine.work.as_mut().map_or(Ok(Work::Run), |work| work(trial_index)) {
            Ok(work) => work,
            Err(stop_reason) => return self.request_stop(stop_reason),
        };
        let eval = &plan.evals[trial_index.case.eval];
        let mut id = plan.id(trial_index);
        let (trial_name, options) = (file_name(&id), &self.engine.options);
        id.eval.clone_from(&eval.name_in_study);
        tracing::debug!(trial = trial_name, retries = task.retries, "starting an attempt");
        let job = Job {
            study: eval.study,
            id,
            work,
            timeout: options.resolve_timeout(plan, trial_index.case),
            meter: options.build_meter_settings(plan, trial_index.case, trial_name.clone()),
            pricing: plan.target(trial_index.case).get_token_pricing(),
        };
        let (executor, allow_errors) = (self.engine.executor.clone(), eval.info.allow_errors);
        self.attempts.spawn(async move { (trial_index, run_attempt(&*executor, job, allow_errors).await) });
        self.running_attempts.insert(
            trial_index,
            RunningAttempt { task, trial_name, permit, queue_index, start_time: now, reported_slow: false },
        );
        self.emit_event(Event::Started(trial_index));
    }

    /// Handles up to `max_count` attempts that have already finished, without blocking.
    fn drain_finished_attempts(&mut self, max_count: usize) {
        for _ in 0..max_count {
            let Some(attempt) = self.attempts.try_join_next() else { break };
            self.handle_finished_attempt(attempt);
        }
    }

    fn handle_finished_attempt(&mut self, attempt: Result<FinishedAttempt, JoinError>) {
        let (trial_index, attempt) = attempt.expect("an attempt does not panic");
        let running_attempt = self.running_attempts.remove(&trial_index).expect("every attempt is in flight");
        let mut result = match attempt {
            Ok(result) => result,
            Err(stop_reason) => return self.request_stop(stop_reason),
        };
        let (RunningAttempt { task, trial_name, permit, queue_index, .. }, case) = (running_attempt, trial_index.case);
        let code = result.transcript.classify_outage();
        tracing::debug!(trial = trial_name, ?code, spend_usd = result.spend_usd(), "attempt finished");
        if let (Some(FailureCode::ModelNotFound), Some(cause)) = (code, result.transcript.outage()) {
            self.failed_targets.insert(self.engine.plan.target(case).label.clone(), cause.to_owned());
        }
        let trial_cost_limit = self.engine.options.resolve_trial_limits(self.engine.plan, case).max_cost_usd;
        self.budget.check_cost_is_known(case, &result, trial_cost_limit);
        // No retries run after a stop, so the result is then final.
        let finished_task = if self.stop_if_over_budget() || self.stop_reason.is_some() {
            Some(task)
        } else {
            self.queues[queue_index].record_attempt(self.start_time.elapsed(), task, permit, &result)
        };
        self.budget.record_attempt(case, &trial_name, &mut result, finished_task.is_some());
        self.has_cut_off_trial |= self.stop_if_over_budget() && (result.is_outage() || result.is_awaiting_judge());
        match finished_task {
            Some(task) => self.finish_task(task, result),
            None => {
                self.emit_event(Event::Retrying { trial_index, cause: result.transcript.outage().unwrap_or_default() })
            }
        }
    }

    /// Stops the run if its budget allows no further spend. Returns whether that is the case.
    fn stop_if_over_budget(&mut self) -> bool {
        self.budget.find_stop_reason().map(|stop_reason| self.request_stop(stop_reason)).is_some()
    }

    fn finish_task(&mut self, task: TrialTask, result: RunResult) {
        self.finish_trial(task.trial_index, RunResult { retries: task.retries, ..result });
    }

    fn finish_trial(&mut self, trial_index: TrialIndex, mut result: RunResult) {
        self.engine.plan.finalize_result(trial_index, &mut result);
        self.unfinished_count -= 1;
        let Engine { plan, options, .. } = &self.engine;
        if options.fail_fast.as_ref().is_some_and(|gates| gates.is_run_failure(plan.eval(trial_index.case), &result)) {
            self.request_stop(StopReason::FailedFast);
        }
        self.emit_event(Event::Finished { trial_index, result: Box::new(result) });
    }

    fn report_slow_attempts(&mut self) {
        let (now, slow_after) = (self.start_time.elapsed(), self.engine.options.slow_after);
        let slow = self.running_attempts.iter_mut().filter(|(_, running_attempt)| {
            !running_attempt.reported_slow && now - running_attempt.start_time >= slow_after
        });
        let slow = slow.map(|(&trial_index, running_attempt)| {
            running_attempt.reported_slow = true;
            Event::Slow { trial_index, elapsed: now - running_attempt.start_time }
        });
        slow.collect::<Vec<_>>().into_iter().for_each(|event| self.emit_event(event));
    }

    fn emit_event(&mut self, event: Event<'_>) {
        if let Err(stop_reason) = (self.observer)(event) {
            self.request_stop(stop_reason);
        }
    }

    fn request_stop(&mut self, stop_reason: StopReason) {
        if self.stop_reason.as_ref().is_none_or(|earlier| stop_reason.exit_status() > earlier.exit_status()) {
            tracing::info!(%stop_reason, "stopping the run");
            self.stop_reason = Some(stop_reason);
        }
    }

    fn into_result(mut self) -> Result<(), StopReason> {
        let is_complete = self.unfinished_count == 0 && !self.has_cut_off_trial;
        match self.stop_reason {
            // A limit reached by the last trial did not end the run early.
            Some(StopReason::BudgetExhausted { .. } | StopReason::FailedFast) if is_complete => Ok(()),
            // Report the spend of the attempts that finished after the stop too.
            Some(stop_reason @ StopReason::BudgetExhausted { .. }) => {
                Err(self.budget.find_stop_reason().unwrap_or(stop_reason))
            }
            Some(stop_reason) => Err(stop_reason),
            None => Ok(()),
        }
    }
}
