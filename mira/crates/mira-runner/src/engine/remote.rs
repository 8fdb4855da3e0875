//! Runs trials in study subprocesses and supervises those processes.
//!
//! If a study crashes or ignores a cancellation, it is restarted for the rest of the run. Each trial that was in
//! flight is retried in a dedicated process, and fails only if that isolated attempt also fails.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use serde::de::DeserializeOwned;
use tokio::sync::{Mutex, Semaphore};
use tokio::time::{Instant, timeout};

use super::{Executor, Job, JobError, Work};
use crate::host::{Host, HostError, HostOptions, Launch, RpcCall, StudyError};
use crate::rules::Listing;
use mira_protocol::pricing::TokenPricing;
use mira_protocol::rpc::{ExecuteResult, InitializeResult, capability};
use mira_protocol::{RunResult, json};

/// Time allowed for a study to acknowledge a cancellation.
const CANCEL_TIMEOUT: Duration = Duration::from_secs(2);
/// Maximum number of concurrent isolated attempts. Each needs its own process.
const MAX_ISOLATED_ATTEMPTS: usize = 8;

/// An [`Executor`] that dispatches jobs to the study processes of a run.
pub struct RemoteExecutor {
    studies: Vec<SupervisedStudy>,
    options: HostOptions,
    isolation_permits: Semaphore,
}

struct SupervisedStudy {
    launch: Launch,
    info: InitializeResult,
    shared_host: Mutex<Arc<Host>>,
}

/// The reason why an attempt in one process produced no result.
enum AttemptError {
    Final(JobError),
    /// The process ended, possibly because of another trial. The failure is reported if it recurs in isolation.
    NeedsIsolation(JobError),
    Study(HostError),
}

impl RemoteExecutor {
    /// Starts each study and lists its evals.
    pub async fn start(launches: Vec<Launch>, options: HostOptions) -> Result<(Self, Vec<Listing>), StudyError> {
        let starting = launches.into_iter().enumerate().map(|(index, launch)| {
            let options = options.clone();
            tokio::spawn(async move {
                let started = SupervisedStudy::start(&launch, &options).await;
                started.map_err(|cause| StudyError { index, name: launch.name, cause })
            })
        });
        let (mut studies, mut listings) = (Vec::new(), Vec::new());
        for started in starting.collect::<Vec<_>>() {
            let (study, listing) = started.await.expect("starting a study does not panic")?;
            studies.push(study);
            listings.push(listing);
        }
        Ok((Self { studies, options, isolation_permits: Semaphore::new(MAX_ISOLATED_ATTEMPTS) }, listings))
    }

    /// Returns each study's `initialize` response.
    pub fn infos(&self) -> impl Iterator<Item = &InitializeResult> {
        self.studies.iter().map(|study| &study.info)
    }

    /// Shuts down every study. Returns an error if any of them violated the protocol.
    pub async fn close(&self) -> Result<(), StudyError> {
        let mut closed = Ok(());
        for (index, study) in self.studies.iter().enumerate() {
            let result = study.shared_host.lock().await.close().await;
            closed = closed.and(result.map_err(|cause| self.build_study_error(index, cause)));
        }
        closed
    }

    fn build_study_error(&self, index: usize, cause: HostError) -> StudyError {
        StudyError { index, name: self.studies[index].launch.name.clone(), cause }
    }

    /// Starts a new process and calls `list`, so that dataset loading does not count against a trial's timeout.
    async fn restart_study(&self, study: &SupervisedStudy) -> Result<Host, HostError> {
        let host = Host::start(&study.launch, &self.options).await?;
        host.list_first_pages().await.map(|_| host)
    }

    async fn run_in_shared_process(&self, job: &mut Job) -> Result<RunResult, AttemptError> {
        let study = &self.studies[job.study];
        let host = {
            let mut shared = study.shared_host.lock().await;
            match shared.get_termination_error() {
                Some(error @ HostError::Protocol(_)) => return Err(AttemptError::Study(error)),
                Some(_) => *shared = Arc::new(self.restart_study(study).await.map_err(AttemptError::Study)?),
                None => {}
            }
            shared.clone()
        };
        run_job_on_host(&host, job).await
    }

    async fn run_in_isolated_process(&self, job: &mut Job) -> Result<RunResult, AttemptError> {
        let _permit = self.isolation_permits.acquire().await;
        let host = self.restart_study(&self.studies[job.study]).await.map_err(AttemptError::Study)?;
        let result = run_job_on_host(&host, job).await;
        host.close().await.map_err(AttemptError::Study)?;
        result
    }
}

#[async_trait]
impl Executor for RemoteExecutor {
    async fn run_job(&self, mut job: Job) -> Result<RunResult, JobError> {
        let result = match self.run_in_shared_process(&mut job).await {
            Err(AttemptError::NeedsIsolation(_)) => Box::pin(self.run_in_isolated_process(&mut job)).await,
            other => other,
        };
        match (result, job.work) {
            (Ok(result), _) => Ok(result),
            (Err(AttemptError::Study(cause)), _) => {
                Err(JobError::Fatal(self.build_study_error(job.study, cause).to_string()))
            }
            (Err(AttemptError::Final(JobError::TimedOut(limit, partial))), _)
                if !partial.interrupted_scores.is_empty() =>
            {
                Err(JobError::TimedOut(limit, partial))
            }
            // The subject's cost is already incurred, so keep its transcript even though scoring failed.
            (Err(AttemptError::Final(failure) | AttemptError::NeedsIsolation(failure)), Work::Score(transcript)) => {
                Ok(RunResult { transcript: *transcript, scores: vec![failure.into_score()], ..RunResult::default() })
            }
            (Err(AttemptError::Final(failure) | AttemptError::NeedsIsolation(failure)), _) => Err(failure),
        }
    }
}

impl SupervisedStudy {
    async fn start(launch: &Launch, options: &HostOptions) -> Result<(Self, Listing), HostError> {
        let mut launch = launch.clone();
        let (host, mut evals) = Host::start_and_list(&mut launch, options).await?;
        for target in evals.iter_mut().flat_map(|eval| &mut eval.targets) {
            target.price = options.settings.prices.get(&target.label).copied().or(target.price);
        }
        let study = Self { launch: launch.clone(), info: host.info().clone(), shared_host: Mutex::new(Arc::new(host)) };
        Ok((study, Listing { study: launch.name.clone(), evals }))
    }
}

/// Runs `job` with `run`, or with `execute` and `score` if the study returns full transcripts only that way.
async fn run_job_on_host(host: &Host, job: &mut Job) -> Result<RunResult, AttemptError> {
    let mut timer = JobTimer { host, limit: job.timeout, elapsed: Duration::ZERO };
    if let Work::Compare(pair) = &job.work {
        return timer.wait_for_response(host.call_compare(&job.id, pair, &job.meter)).await;
    }
    // A cost scorer must see the price of the reported tokens, which only the host applies for this study.
    let needs_pricing = job.pricing != TokenPricing::Free
        && !host.has_capability(capability::PRICING)
        && host.has_capability(capability::EXECUTE)
        && host.has_capability(capability::SCORE);
    if matches!(job.work, Work::Run) && !needs_pricing && !host.needs_separate_scoring() {
        return timer.wait_for_response(host.call_run(&job.id, &job.meter)).await;
    }
    if !matches!(job.work, Work::Score(_)) {
        let ExecuteResult { input, mut transcript, skipped, .. } =
            timer.wait_for_response(host.call_execute(&job.id, &job.meter)).await?;
        if skipped || transcript.outage().is_some() || matches!(job.work, Work::Execute) {
            return Ok(RunResult { input, transcript, skipped, ..RunResult::default() });
        }
        transcript.normalize();
        job.pricing.apply_to(&mut transcript);
        job.work = Work::Score(Box::new(transcript));
    }
    let Work::Score(transcript) = &mut job.work else { unreachable!("only scoring is left") };
    let scored: RunResult = timer.wait_for_response(host.call_score(&job.id, transcript, &job.meter)).await?;
    Ok(RunResult { transcript: std::mem::take(transcript), ..scored })
}

/// Enforces a job's timeout across its one or two requests.
struct JobTimer<'a> {
    host: &'a Host,
    limit: Option<Duration>,
    elapsed: Duration,
}

impl JobTimer<'_> {
    async fn read_response<T: DeserializeOwned>(call: &mut RpcCall) -> Result<T, AttemptError> {
        call.receive_trial_response().await?.map_err(|failed| AttemptError::Final(JobError::Unreadable(failed)))
    }

    async fn wait_for_response<T: DeserializeOwned>(&mut self, mut call: RpcCall) -> Result<T, AttemptError> {
        let Some(limit) = self.limit else { return Self::read_response(&mut call).await };
        let started_in_isolation = self.host.count_trials_in_flight() == 1;
        if !self.host.has_capability(capability::CONCURRENT) {
            let _ = (&mut call.started).await;
        }
        let started = Instant::now();
        if let Ok(response) = timeout(limit.saturating_sub(self.elapsed), Self::read_response(&mut call)).await {
            self.elapsed += started.elapsed();
            return response;
        }
        // A later request may have delayed this one, even if it has since completed.
        let ran_in_isolation = started_in_isolation && self.host.last_request_id() == call.id;
        if self.host.has_capability(capability::CANCEL) {
            drop(self.host.call_cancel(call.id));
            let partial_transcript = match timeout(CANCEL_TIMEOUT, Self::read_response(&mut call)).await {
                // Such a study answers `cancel` at once, so the trial had finished, and its paid result is kept.
                Ok(Ok(response)) if self.host.has_capability(capability::METER) => return Ok(response),
                Ok(Ok(_) | Err(AttemptError::Final(JobError::Unreadable(_)))) => Some(Box::default()),
                Ok(Err(AttemptError::Final(JobError::Rejected(cancelled)))) => {
                    Some(cancelled.data.and_then(|data| json::convert_via_text(&data)).unwrap_or_default())
                }
                _ => None,
            };
            if let Some(partial_transcript) = partial_transcript {
                return Err(AttemptError::Final(JobError::TimedOut(limit, partial_transcript)));
            }
        }
        self.host.kill();
        Err(if ran_in_isolation { AttemptError::Final } else { AttemptError::NeedsIsolation }(JobError::TimedOut(
            limit,
            Box::default(),
        )))
    }
}

impl From<HostError> for AttemptError {
    fn from(error: HostError) -> Self {
        match error {
            HostError::Rejected(error) => Self::Final(error.into()),
            HostError::Terminated(cause) => Self::NeedsIsolation(JobError::Crashed(cause)),
            other => Self::Study(other),
        }
    }
}
