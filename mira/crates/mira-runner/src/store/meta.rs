//! `meta.json`: the configuration, environment and totals of a run.

use std::collections::BTreeMap;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use serde::{Deserialize, Serialize};

use super::{RunLimits, StudySelection};
use crate::rules::{BaselineResult, Gates, Outcome, Partition, Plan, Problem, ResultCollector, RunSummary, Selection};
use mira_protocol::is_default;
use mira_protocol::rpc::{EvalInfo, Mode};
use mira_protocol::transcript::to_millis;

/// The version of the run directory format.
pub(super) const FORMAT_VERSION: u32 = 1;

/// The metadata of a run, written when it starts and again when it ends.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct RunMeta {
    /// The version of the run directory format.
    pub format: u32,
    /// The run id, such as `20270104T192931Z-1d75`.
    pub run_id: String,
    /// The names of the run's studies.
    pub study: String,
    /// The study's own version.
    #[serde(skip_serializing_if = "is_default")]
    pub study_version: Option<String>,
    /// A label that distinguishes the run from others in the same experiment.
    #[serde(skip_serializing_if = "is_default")]
    pub label: Option<String>,
    /// Start time, in seconds since the Unix epoch.
    pub started_unix: u64,
    /// Start time in milliseconds, used to order runs that start in the same second.
    pub started_unix_ms: u64,
    /// End time, in seconds since the Unix epoch; `None` if the run is in progress or was killed.
    #[serde(skip_serializing_if = "is_default")]
    pub finished_unix: Option<u64>,
    /// The environment of the run.
    #[serde(skip_serializing_if = "is_default")]
    pub environment: Option<Environment>,
    /// How the studies were selected and built.
    #[serde(skip_serializing_if = "is_default")]
    pub studies: Option<StudySelection>,
    /// Environment variables passed to the studies in addition to the host's own.
    #[serde(skip_serializing_if = "is_default")]
    pub env: BTreeMap<String, String>,
    /// The requested cases.
    pub selection: Selection,
    /// Whether `selection` is complete. It is false for runs saved by another host, and for runs derived from those.
    pub selection_known: bool,
    /// The partition of the selected cases, if the run is partitioned.
    #[serde(skip_serializing_if = "is_default")]
    pub partition: Option<PartitionInfo>,
    /// The earlier runs that this run was derived from.
    #[serde(skip_serializing_if = "is_default")]
    pub derived: Option<Derivation>,
    /// The limits that the user specified.
    #[serde(skip_serializing_if = "is_default")]
    pub limits: RunLimits,
    /// Whether the run was resumed with `--allow-changes`, and has transcripts from more than one version of the code.
    #[serde(skip_serializing_if = "is_default")]
    pub mixed: bool,
    /// The source of the model responses.
    #[serde(skip_serializing_if = "is_default")]
    pub mode: Mode,
    /// The gates set by command-line flags.
    #[serde(skip_serializing_if = "is_default")]
    pub gates: Gates,
    /// The `--group-by` key.
    #[serde(skip_serializing_if = "is_default")]
    pub group_by: Option<String>,
    /// The run's evals, without their samples.
    pub evals: Vec<EvalInfo>,
    /// Expected number of trials; 0 if each trial [reserves](super::RunDirectory::reserve_trial) its directory instead.
    pub planned_trials: usize,
    /// Problems that prevented parts of the run from producing results.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub problems: Vec<Problem>,
    /// The result of the baseline gate, set when the run ends.
    #[serde(skip_serializing_if = "is_default")]
    pub baseline: Option<BaselineResult>,
    /// The totals, set when the run ends.
    #[serde(skip_serializing_if = "is_default")]
    pub summary: Option<RunSummary>,
}

impl RunMeta {
    /// Creates the metadata for a run of `plan` that starts now.
    pub fn new(study: impl Into<String>, plan: &Plan, selection: Selection) -> Self {
        let (evals, planned_trials, problems) =
            (plan.get_evals_without_samples(), plan.trial_count(), plan.collect_problems(&selection));
        let study = study.into();
        Self { study, evals, planned_trials, problems, selection, selection_known: true, ..Self::default() }
            .with_new_run_id()
    }

    /// Assigns a new run id and the current start time, and clears the end time, baseline result and summary.
    pub fn with_new_run_id(self) -> Self {
        let now = get_time_since_epoch();
        Self {
            format: FORMAT_VERSION,
            run_id: new_run_id_at(now.as_secs()),
            started_unix: now.as_secs(),
            started_unix_ms: to_millis(now),
            finished_unix: None,
            baseline: None,
            summary: None,
            ..self
        }
    }

    /// Returns the start time in milliseconds since the Unix epoch, at the precision that the host recorded.
    pub fn started_ms(&self) -> u64 {
        self.started_unix_ms.max(self.started_unix.saturating_mul(1_000))
    }

    /// Evaluates the results in `collector`, and records the run's end time and totals.
    pub(crate) fn finish_run(&mut self, collector: ResultCollector) -> Outcome {
        let outcome = collector.into_outcome(&self.gates, self.problems.clone());
        (self.finished_unix, self.summary) = (Some(now_unix()), Some(outcome.summary.clone()));
        outcome
    }

    /// Returns whether the run has a baseline gate, and did not pass it.
    pub fn has_failed_baseline(&self) -> bool {
        self.gates.baseline.is_some() && self.baseline.as_ref().is_none_or(|result| !result.objections.is_empty())
    }

    /// Returns whether the checkout had uncommitted changes.
    pub fn is_dirty(&self) -> bool {
        self.environment.as_ref().and_then(|environment| environment.git.as_ref()).is_some_and(|git| git.dirty)
    }

    /// Returns whether the run finished with a result for every trial.
    pub fn is_complete(&self) -> bool {
        let results = |summary: &RunSummary| summary.scored.saturating_add(summary.na).saturating_add(summary.skipped);
        self.finished_unix.is_some()
            && self.summary.as_ref().is_some_and(|summary| results(summary) >= self.planned_trials)
    }
}

/// A partition and the plan that it belongs to.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PartitionInfo {
    /// The partition index and count.
    #[serde(flatten)]
    pub partition: Partition,
    /// The [digest](Plan::compute_digest) of the whole plan.
    pub plan: String,
}

/// How a run was derived from previously saved data.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Derivation {
    /// The transcripts of the run with this id were rescored.
    Scored(String),
    /// The artifacts in this directory were scored.
    Artifacts(String),
    /// The partitions with these run ids were merged.
    Merged(Vec<String>),
    /// The passed trials of the run with this id were carried over, and the rest were rerun.
    Failed(String),
}

/// The environment in which a run executed.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Environment {
    /// The state of the git checkout, if there was one.
    #[serde(skip_serializing_if = "is_default")]
    pub git: Option<GitState>,
    /// The operating system, such as `linux`.
    pub os: String,
    /// The CPU architecture, such as `x86_64`.
    pub arch: String,
    /// Number of CPUs available to the host.
    pub cpus: usize,
    /// Total memory, in MiB.
    #[serde(skip_serializing_if = "is_default")]
    pub mem_total_mib: Option<u64>,
    /// The host's version.
    pub mira_version: String,
    /// Labels from the CI system and `mira.toml`.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub labels: BTreeMap<String, String>,
}

/// The state of a git checkout.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct GitState {
    /// The commit's full hash.
    pub commit: String,
    /// The branch name; `None` for a detached HEAD.
    #[serde(skip_serializing_if = "is_default")]
    pub branch: Option<String>,
    /// Whether there were uncommitted changes.
    pub dirty: bool,
}

/// Returns the current time in seconds since the Unix epoch.
pub fn now_unix() -> u64 {
    get_time_since_epoch().as_secs()
}

/// Generates an id for a run that starts now.
pub fn new_run_id() -> String {
    new_run_id_at(now_unix())
}

/// Generates an id that sorts by `unix_seconds` and ends in four random hexadecimal digits.
pub fn new_run_id_at(unix_seconds: u64) -> String {
    let time = humantime::format_rfc3339_seconds(UNIX_EPOCH + Duration::from_secs(unix_seconds)).to_string();
    format!("{}-{:04x}", time.replace(['-', ':'], ""), fastrand::u16(..))
}

fn get_time_since_epoch() -> Duration {
    SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default()
}
