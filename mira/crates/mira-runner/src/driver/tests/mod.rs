//! Tests of resuming, scoring and merging, on a scripted study that keeps its own bill.

mod merge;
mod rescore;
mod resume;

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::{Arc, Mutex};

use async_trait::async_trait;
use mira_protocol::listing::{EvalInfo, SampleInfo, TargetInfo};
use mira_protocol::sync::lock;
use mira_protocol::{RunResult, Score, Transcript};
use serde_json::json;
use tempfile::TempDir;

use super::{Driver, PreparedRun, RescorePlan, ResumeError, ResumeRequest, RunConfig, ScoringSource, StudySet};
use crate::engine::{Executor, Job, JobError, Work};
use crate::rules::{Exit, Listing};
use crate::store::{RunDirectory, SavedRun, SourceSnapshot};

/// A power of two, so that sums are exact.
const SUBJECT_COST_USD: f64 = 0.25;

/// One eval whose subject echoes its input, and whose scorers each compare that with the expected answer.
#[derive(Clone)]
struct ScriptedStudy {
    /// The input and expected answer, by sample id.
    samples: BTreeMap<String, (String, String)>,
    scorers: Vec<String>,
    target: String,
    has_key: bool,
    has_outage: bool,
    code_version: u32,
    /// The sample id of every subject call.
    calls: Arc<Mutex<Vec<String>>>,
}

#[async_trait]
impl Executor for ScriptedStudy {
    async fn run_job(&self, job: Job) -> Result<RunResult, JobError> {
        let (input, expected) = &self.samples[&job.id.sample];
        let mut result = RunResult { input: vec![input.clone()], ..RunResult::default() };
        if let Work::Score(transcript) = job.work {
            result.transcript = *transcript;
        } else {
            lock(&self.calls).push(job.id.sample);
            result.transcript =
                if self.has_outage { Transcript::infra_error("connection reset") } else { Transcript::response(input) };
            result.transcript.usage.cost_usd = SUBJECT_COST_USD;
        }
        if result.transcript.succeeded() {
            let value = f64::from(u8::from(result.transcript.final_response == *expected));
            result.scores = self.scorers.iter().map(|name| Score::graded(name, value, 1.0, "")).collect();
        }
        Ok(result)
    }
}

impl ScriptedStudy {
    fn new(samples: &[(&str, &str, &str)]) -> Self {
        let samples = samples.iter().map(|&(id, input, expected)| (id.into(), (input.into(), expected.into())));
        Self {
            samples: samples.collect(),
            scorers: vec!["equals".into()],
            target: "paid".into(),
            has_key: true,
            has_outage: false,
            code_version: 0,
            calls: Arc::default(),
        }
    }

    fn start(&self) -> StudySet {
        let list_sample = |(id, (input, expected)): (&String, &(String, String))| -> SampleInfo {
            let fingerprint = format!("{input}/{expected}");
            serde_json::from_value(json!({"id": id, "fingerprint": fingerprint, "subject_fingerprint": input})).unwrap()
        };
        let target: TargetInfo =
            serde_json::from_value(json!({"label": self.target, "available": self.has_key})).unwrap();
        let samples: Vec<_> = self.samples.iter().map(list_sample).collect();
        let eval = json!({"name": "echo", "samples": samples, "scorers": self.scorers, "targets": [target]});
        let evals = vec![serde_json::from_value::<EvalInfo>(eval).unwrap()];
        StudySet::in_process(Arc::new(self.clone()), Listing { study: String::new(), evals })
    }

    fn build_sources(&self) -> SourceSnapshot {
        SourceSnapshot { files: [("agent.rs".into(), self.code_version.to_string())].into(), ..Default::default() }
    }

    fn run(&self, root: &Path, config: RunConfig) -> SavedRun {
        let mut driver = Driver::new(self.start(), without_retries(config));
        let mut meta = driver.validate_plan().unwrap();
        let directory = RunDirectory::create(root, &mut meta).unwrap();
        directory.write_sources(&self.build_sources()).unwrap();
        finish_run(driver.prepare_run(meta, directory.clone()), directory)
    }

    fn resume(&self, directory: &RunDirectory, allow_changes: bool) -> Result<SavedRun, ResumeError> {
        let previous = directory.read_meta()?;
        let mut driver = Driver::new(self.start(), without_retries(RunConfig::from_meta(&previous)));
        let (meta, sources) = (driver.validate_plan()?, self.build_sources());
        let request =
            ResumeRequest { directory, previous: &previous, sources, allow_changes, has_explicit_studies: false };
        Ok(finish_run(driver.prepare_resume(meta, request)?, directory.clone()))
    }

    /// Returns the new run and the keys of the trials whose verdict changed.
    fn rescore(&self, root: &Path, source: &RunDirectory) -> Result<(SavedRun, Vec<String>), super::RescoreError> {
        let source = ScoringSource::from_run(source.clone())?;
        let mut plan = RescorePlan::new(self.start(), RunConfig::from_meta(&source.meta), source, None)?;
        let (directory, mut changes) = (RunDirectory::create(root, &mut plan.meta)?, BTreeMap::new());
        let run = finish_run(plan.prepare_run(&directory, &mut changes)?, directory);
        Ok((run, changes.into_values().map(|change| change.key).collect()))
    }

    fn count_calls(&self) -> usize {
        lock(&self.calls).len()
    }
}

fn without_retries(mut config: RunConfig) -> RunConfig {
    (config.options.max_retries, config.options.adaptive) = (0, false);
    config
}

fn finish_run(run: PreparedRun<'_>, directory: RunDirectory) -> SavedRun {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    runtime.block_on(run.run(std::future::pending(), |_, _| Ok(()))).into_saved_run(directory)
}

/// Runs a study with one passing sample `a` and one failing sample `b`.
fn run_two_samples() -> (TempDir, ScriptedStudy, SavedRun) {
    let (root, study) = (TempDir::new().unwrap(), ScriptedStudy::new(&[("a", "yes", "yes"), ("b", "no", "yes")]));
    let run = study.run(root.path(), RunConfig::default());
    assert_eq!((run.outcome.exit_status(), study.count_calls()), (Exit::Failed, 2));
    (root, study, run)
}
