//! Converts the outcome of a job into a trial result.

use super::{Executor, Job, JobError, StopReason, Work};
use mira_protocol::limits::TrialConsumption;
use mira_protocol::transcript::to_millis;
use mira_protocol::{RunResult, Transcript};

/// Runs `job`, prices its tokens and applies its limits to the usage that it reports.
pub(super) async fn run_attempt(
    executor: &dyn Executor,
    mut job: Job,
    allow_errors: bool,
) -> Result<RunResult, StopReason> {
    let (pricing, limits, runs_subject) = (job.pricing, job.meter.trial_limits, !matches!(job.work, Work::Score(_)));
    if let Work::Score(transcript) = &mut job.work {
        pricing.apply_to_saved(transcript);
    }
    let mut result = run_job_to_result(executor, job, allow_errors).await?;
    // A study may report its cost only in the trajectory, or report an invalid cost.
    result.transcript.normalize();
    pricing.apply_to(&mut result.transcript);
    let usage = result.transcript.usage;
    let consumption = TrialConsumption { cost_usd: usage.cost_usd, token_count: usage.total_tokens(), call_count: 0 };
    if let Some(limit) = limits.find_exceeded(consumption).filter(|_| runs_subject && !result.transcript.is_broken()) {
        limit.apply_to(&mut result.transcript);
    }
    result.normalize_result();
    Ok(result)
}

fn recover_result(error: JobError, allow_errors: bool) -> Result<RunResult, JobError> {
    error.recover_interrupted_scoring().map(|result| RunResult { allow_errors, ..result })
}

/// Runs `job`. A failure caused by the trial becomes its result; a study failure returns a [`StopReason`].
async fn run_job_to_result(executor: &dyn Executor, job: Job, allow_errors: bool) -> Result<RunResult, StopReason> {
    let (study, timeout, pricing) = (job.study, job.timeout, job.pricing);
    let id_to_score = (allow_errors && matches!(job.work, Work::Run)).then(|| (job.id.clone(), job.meter.clone()));
    let rescored = matches!(job.work, Work::Score(_));
    let transcript = match executor.run_job(job).await.or_else(|error| recover_result(error, allow_errors)) {
        Ok(result) => return Ok(RunResult { rescored, ..result }),
        Err(JobError::Fatal(cause)) => return Err(StopReason::Fatal(cause)),
        Err(JobError::Rejected(error)) if error.retryable => Transcript::infra_error(error.message),
        Err(JobError::Rejected(error)) => Transcript::broken(error.message),
        Err(JobError::Unreadable(transcript)) => *transcript,
        Err(ref failure @ JobError::TimedOut(limit, ref partial_transcript)) => {
            Transcript { error: Some(failure.to_string()), ..(**partial_transcript).clone() }
                .with_duration_ms(to_millis(limit))
        }
        Err(failure) => Transcript::failed(failure.to_string()),
    };
    if let Some((id, meter)) = id_to_score.filter(|_| transcript.outage().is_none() && !transcript.is_broken()) {
        let work = Work::Score(Box::new(transcript.clone()));
        if let Ok(result) = executor.run_job(Job { study, id, work, timeout, meter, pricing }).await {
            return Ok(result);
        }
    }
    Ok(RunResult { transcript, ..RunResult::default() })
}
