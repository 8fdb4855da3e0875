//! Runs one attempt of a trial: first the subject, then the scorers.

use std::sync::{Arc, Mutex};

use super::catalog::{Catalog, ResolvedTrial, TrialLookupError};
use crate::context::{AttemptScope, LogCallback};
use crate::panic::catch_panic_async;
use crate::scorer::run_scorer;
use crate::workspace::{Stopwatch, TrialResources};
use crate::{RunCx, RunResult, Score, Transcript};
use mira_protocol::TrialId;
use mira_protocol::secrets;
use mira_protocol::sync::lock;
#[cfg(feature = "models")]
use mira_proxy::{TrialConfig, TrialProxy};
use mira_runner::engine::Work;

/// The partial results of an attempt, which remain available after a timeout or cancellation.
#[derive(Clone, Default)]
pub(crate) struct AttemptProgress {
    /// The attempt's proxy, or `None` if the attempt was abandoned before it started.
    #[cfg(feature = "models")]
    proxy: Arc<std::sync::OnceLock<Option<TrialProxy>>>,
    /// Set only while the scorers run.
    scoring: Arc<Mutex<Option<ScoringProgress>>>,
}

struct ScoringProgress {
    subject_transcript: Arc<Transcript>,
    /// Set if the current scorer calls a model.
    waiting_judge: Option<WaitingJudge>,
}

/// The scores to report if the attempt is abandoned while a judge is waiting for its model.
struct WaitingJudge {
    /// The scores of the earlier scorers.
    scores: Vec<Score>,
    outage: Score,
    /// The cost of the attempt's calls before the judge started.
    earlier_cost_usd: f64,
}

impl AttemptProgress {
    /// Cancels the attempt's model calls, even if its thread is blocked, and returns the partial transcript and cost.
    pub fn abandon(&self) -> Transcript {
        secrets::register_environment_secrets();
        // Read the progress first: an aborted call makes its judge return, and the attempt then moves on.
        let scoring = lock(&self.scoring).take();
        #[cfg(feature = "models")]
        let calls = self.proxy.get_or_init(|| None).as_ref().map(TrialProxy::abort_calls).unwrap_or_default();
        #[cfg(not(feature = "models"))]
        let calls = Transcript::default();
        let Some(ScoringProgress { subject_transcript, waiting_judge }) = scoring else {
            return calls.enforce_size_limits();
        };
        let mut transcript = Arc::unwrap_or_clone(subject_transcript);
        match waiting_judge {
            Some(WaitingJudge { mut scores, outage, earlier_cost_usd }) => {
                scores.push(Score { cost_usd: (calls.usage.cost_usd - earlier_cost_usd).max(0.0), ..outage });
                transcript.interrupted_scores = scores;
                transcript.cost_unknown |= calls.cost_unknown;
            }
            None => transcript.usage.cost_usd = transcript.usage.cost_usd.max(calls.usage.cost_usd),
        }
        transcript
    }
}

/// Runs `work` for the trial `id`. Errors and panics in user code are captured in the result; a process exit is not.
pub(crate) async fn run_attempt(
    catalog: &Catalog,
    id: TrialId,
    work: Work,
    #[cfg_attr(not(feature = "models"), expect(unused_variables))] meter: mira_protocol::limits::MeterSettings,
    log: Option<LogCallback>,
    progress: AttemptProgress,
) -> Result<RunResult, TrialLookupError> {
    let resolved = catalog.resolve_trial(&id)?;
    let ResolvedTrial { eval, sample, target, target_info, .. } = resolved;
    let mut result = RunResult {
        input: sample.input.clone(),
        expected: sample.expected.clone(),
        allow_errors: eval.allow_errors,
        ..RunResult::default()
    };
    result.set_id(id.clone());
    if !target_info.available && matches!(work, Work::Run | Work::Execute) {
        return Ok(RunResult { skipped: true, skip_reason: target_info.skip_reason.clone(), ..result });
    }
    // Do not pay for a subject whose trial cannot pass.
    if matches!(work, Work::Run)
        && target_info.unscored
        && target.is_paid()
        && let Some(reason) = eval.get_unavailable_scorer_reason(catalog.settings.mode)
    {
        return Ok(RunResult { skipped: true, skip_reason: Some(reason), ..result });
    }

    #[cfg(feature = "models")]
    let (recording_id, recording_status) = match &work {
        Work::Compare(pair) => crate::models::PairwiseJudge::locate_recording(pair, &id, catalog.settings.mode),
        _ => (id.clone(), resolved.recording_status),
    };
    #[cfg(feature = "models")]
    let proxy = TrialProxy::new(TrialConfig {
        id: recording_id,
        target: target.clone(),
        settings: catalog.settings.clone(),
        recording_status,
        request_masks: eval.request_masks.clone(),
        services: eval.services.clone(),
        sample_text: serde_json::json!([sample.input, sample.expected, sample.metadata, id.params]).to_string(),
        log: log.clone(),
        meter,
    });
    #[cfg(feature = "models")]
    let _close_guard = {
        if progress.proxy.set(Some(proxy.clone())).is_err() {
            proxy.abort_calls();
        }
        proxy.close_on_drop()
    };
    let scope = AttemptScope {
        id,
        settings: catalog.settings.clone(),
        log,
        #[cfg(feature = "models")]
        proxy: proxy.clone(),
    };
    let cx = RunCx::from_scope(target.clone(), eval.max_turns, scope);
    TrialResources::register_subject(&cx, eval.subject.as_deref());
    let should_score = !matches!(work, Work::Execute);
    let runs_subject = matches!(work, Work::Run | Work::Execute);
    let mut pairwise_scorers = None;
    result.transcript = match work {
        Work::Compare(pair) => {
            pairwise_scorers = Some(eval.build_pairwise_scorers(*pair));
            Transcript::default()
        }
        Work::Score(transcript) => *transcript,
        Work::Run | Work::Execute => {
            let subject = execute_subject(&resolved, &cx);
            #[cfg(feature = "models")]
            let subject = proxy.run_subject(subject);
            subject.await
        }
    };
    secrets::register_environment_secrets();
    result.transcript.normalize();
    target_info.get_token_pricing().apply_to(&mut result.transcript);
    result.transcript = std::mem::take(&mut result.transcript).enforce_size_limits();
    // Skip scoring after an outage: there is nothing to grade, and a judge would still incur cost.
    let should_score = should_score && result.transcript.outage().is_none();
    #[cfg(feature = "models")]
    let should_score = should_score && proxy.begin_scoring(&mut result);
    if should_score {
        let transcript = Arc::new(std::mem::take(&mut result.transcript));
        for scorer in pairwise_scorers.as_ref().unwrap_or(&eval.scorers) {
            let waiting_judge = scorer.calls_model().then(|| {
                let has_subject_cost = runs_subject && !transcript.replayed;
                let subject_cost_usd =
                    if has_subject_cost { transcript.usage.cost_usd - transcript.replayed_cost_usd } else { 0.0 };
                WaitingJudge {
                    scores: result.scores.clone(),
                    outage: Score::outage(scorer.name(), "cancelled"),
                    earlier_cost_usd: subject_cost_usd + result.judge_cost_usd(),
                }
            });
            *lock(&progress.scoring) = Some(ScoringProgress { subject_transcript: transcript.clone(), waiting_judge });
            let score = run_scorer(scorer.as_ref(), sample, &transcript, &cx).await;
            #[cfg(feature = "models")]
            let score = proxy.finish_score(score).await;
            result.scores.push(score);
        }
        *lock(&progress.scoring) = None;
        result.transcript = Arc::unwrap_or_clone(transcript);
    }
    #[cfg(feature = "models")]
    proxy.finish(&mut result);
    result.normalize_result();
    Ok(result)
}

async fn execute_subject(resolved: &ResolvedTrial<'_>, cx: &RunCx) -> Transcript {
    let subject = resolved.eval.subject.as_ref().expect("an eval without a subject does not load");
    let stopwatch = Stopwatch::start(cx);
    let outcome = catch_panic_async(async { subject.run(resolved.sample, cx).await }).await;
    let mut transcript = outcome.unwrap_or_else(|panic| Transcript::failed(format!("the subject {panic}")));
    transcript.attachments.clone_from(&resolved.sample.attachments);
    stopwatch.set_duration(&mut transcript);
    TrialResources::record_in_process_changes(cx, &mut transcript);
    transcript
}
