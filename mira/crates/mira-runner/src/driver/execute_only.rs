//! `--execute-only`: runs the subjects and saves their transcripts as artifacts for later scoring.

use mira_protocol::rpc::capability;
use mira_protocol::verdict::Verdict;
use mira_protocol::{RunResult, TrialId};

use super::{Driver, DriverError, FinishedRun, PreparedRun, TrialStore};
use crate::engine::Work;
use crate::rules::{Exit, PlanIndex, Problem, TrialIndex, describe_outages};
use crate::store::{Artifact, ArtifactDirectory, ExecutionMarker, RunMeta, StoreError, StudySelection};

struct ArtifactStore {
    artifacts: ArtifactDirectory,
    studies: Option<StudySelection>,
}

impl TrialStore for ArtifactStore {
    fn load_work(&mut self, _: TrialIndex) -> Result<Work, StoreError> {
        Ok(Work::Execute)
    }

    fn save_trial(&mut self, _: TrialIndex, result: &mut RunResult) -> Result<Option<String>, StoreError> {
        self.artifacts.save(Artifact { result: result.clone(), studies: self.studies.clone() })?;
        Ok(Some(String::new()))
    }
}

/// The totals of an execution without scoring.
#[derive(Debug)]
pub struct ExecutionSummary {
    /// Number of trials whose subject was called.
    pub executed_count: usize,
    /// Number of those that returned an error. Errors do not affect the exit status; scoring decides that.
    pub error_count: usize,
    /// Number of those that ended in an outage.
    pub outage_count: usize,
    /// Number of skipped trials.
    pub skipped_count: usize,
    /// The amount spent, in US dollars.
    pub spend_usd: f64,
    /// The reasons for a nonzero exit status.
    pub problems: Vec<Problem>,
    /// Whether repeating the execution would have nothing left to retry.
    pub is_complete: bool,
}

impl Driver {
    /// Prepares an execution into `artifacts`. The marker stays set until [`ExecutionSummary::from_run`] clears it.
    ///
    /// If the same execution was left incomplete, its valid artifacts are kept. Other artifacts of the planned cases
    /// are moved aside.
    pub fn prepare_execution(
        self,
        meta: RunMeta,
        artifacts: ArtifactDirectory,
    ) -> Result<(PreparedRun<'static>, ExecutionMarker), DriverError> {
        self.require_capability(capability::EXECUTE, "leave out --execute-only to run subjects with their scorers")?;
        let marker = artifacts.prepare_marker(&(&meta.studies, &meta.selection, self.config.partition, meta.mode))?;
        let store = ArtifactStore { artifacts: artifacts.clone(), studies: meta.studies.clone() };
        let mut run = self.prepare_run(meta, store);

        let (plan, is_resuming, mut stale_names) = (&run.driver.plan, marker.is_set(), Vec::new());
        let index = PlanIndex::new(plan);
        artifacts.for_each_artifact(|name, Artifact { result, .. }| {
            let is_usable = is_resuming && !result.skipped && result.transcript.outage().is_none();
            let is_valid = |&trial_index: &TrialIndex| {
                is_usable && (plan.is_unchanged(trial_index, &result) || plan.has_same_subject(trial_index, &result))
            };
            if let Some(trial_index) = index.find_trial_index(&result.id()).filter(is_valid) {
                run.results.excluded_trials.insert(trial_index);
            } else if index.find_trial_index(&TrialId { trial: 0, ..result.id() }).is_some() {
                stale_names.push(name.to_owned());
            }
            Ok::<_, StoreError>(())
        })?;
        stale_names.iter().try_for_each(|name| artifacts.supersede(name))?;
        marker.set()?;
        Ok((run, marker))
    }
}

impl ExecutionSummary {
    /// Summarizes the finished execution `run`, and clears its `marker` if it is complete.
    pub fn from_run(run: FinishedRun, marker: &ExecutionMarker) -> Result<Self, StoreError> {
        let FinishedRun { outcome, stop_reason, .. } = run;
        let outage_count = outcome.rows.iter().filter(|row| row.outage).count();
        let mut problems = outcome.problems;
        // No gate is known yet, so any outage could decide the verdict.
        problems
            .extend((outage_count > 0).then(|| Problem::for_run(describe_outages(outage_count), Exit::Inconclusive)));
        let is_complete = stop_reason.is_none() && outage_count == 0;
        if is_complete {
            marker.clear()?;
        }
        Ok(Self {
            executed_count: outcome.rows.len() - outcome.summary.skipped,
            error_count: outcome.rows.iter().filter(|row| row.verdict == Verdict::Fail).count(),
            outage_count,
            skipped_count: outcome.summary.skipped,
            spend_usd: outcome.summary.spend_usd,
            problems,
            is_complete,
        })
    }
}
