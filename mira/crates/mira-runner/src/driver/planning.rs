//! Builds and validates the plan of a run.

use mira_protocol::Mode;
use mira_protocol::rpc::capability;

use super::{DriverError, PreparedRun, RunConfig, StudySet, TrialStore};
use crate::engine::StopReason;
use crate::rules::{Gates, Plan};
use crate::store::{PartitionInfo, RunMeta};

/// Started studies and the plan of what to run in them.
pub struct Driver {
    /// The selected cases. A host may narrow them further before [`Self::validate_plan`].
    pub plan: Plan,
    pub(super) config: RunConfig,
    pub(super) studies: StudySet,
}

impl Driver {
    /// Plans the cases of `studies` that `config` selects. An eval that cannot run becomes a problem of the plan.
    pub fn new(studies: StudySet, config: RunConfig) -> Self {
        let mut driver = Self::without_gates(studies, config);
        if !driver.config.execute_only {
            driver.plan.apply_gates(&driver.config.gates);
        }
        driver
    }

    /// Like [`Self::new`], for a caller that adjusts the plan before [`Plan::apply_gates`].
    pub(super) fn without_gates(mut studies: StudySet, config: RunConfig) -> Self {
        Self { plan: Plan::new(std::mem::take(&mut studies.listings), &config.selection), config, studies }
    }

    /// Removes the gate rules of `mira.toml` and of the evals, for a host that runs single cases.
    pub fn remove_gate_rules(&mut self) {
        self.config.gates.configured.clear();
        self.plan.evals.iter_mut().for_each(|eval| eval.info.gates.clear());
    }

    /// Validates the plan, restricts it to the configured partition, and returns the metadata of a new run.
    pub fn validate_plan(&mut self) -> Result<RunMeta, DriverError> {
        if self.plan.cases.is_empty() && self.plan.problems.is_empty() {
            return Err(DriverError::NothingSelected(self.plan.explain_empty_selection(&self.config.selection)));
        }
        if self.config.mode.is_recording() || self.config.mode == Mode::ReplayTools {
            let remedy = "add `features = [\"models\"]` to a Rust study's mira-core dependency, or select other evals";
            self.require_capability(capability::RECORD, remedy)?;
        }
        let (study, study_version) = self.studies.get_name_and_version();
        let config = self.config.clone();
        let mut meta = RunMeta {
            study_version,
            label: config.label,
            env: config.env,
            environment: config.environment,
            studies: config.studies,
            partition: config.partition.map(|partition| PartitionInfo { partition, plan: self.plan.compute_digest() }),
            limits: config.limits,
            mode: config.mode,
            gates: Gates { rates_deferred: config.partition.is_some(), ..config.gates },
            group_by: config.group_by,
            ..RunMeta::new(study, &self.plan, config.selection)
        };
        if let Some(partition) = config.partition {
            self.plan.retain_partition(partition);
            meta.planned_trials = self.plan.trial_count();
        }
        Ok(meta)
    }

    /// Prepares a run of every planned trial, described by `meta` from [`Self::validate_plan`] and saved in `store`.
    pub fn prepare_run<'a>(self, meta: RunMeta, store: impl TrialStore + 'a) -> PreparedRun<'a> {
        PreparedRun::new(self, meta, Box::new(store))
    }

    /// Shuts down the studies without running a trial.
    pub async fn close(self) -> Result<(), StopReason> {
        self.studies.close().await
    }

    pub(super) fn require_capability(&self, capability: &'static str, remedy: &'static str) -> Result<(), DriverError> {
        let mut evals = self.plan.cases.chunk_by(|a, b| a.eval == b.eval).map(|cases| &self.plan.evals[cases[0].eval]);
        match evals.find(|eval| !self.studies.has_capability(eval.study, capability)) {
            Some(eval) => Err(DriverError::MissingCapability { eval: eval.info.name.clone(), capability, remedy }),
            None => Ok(()),
        }
    }
}
