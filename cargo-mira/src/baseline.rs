//! `--baseline`: loads the baseline run before any cost is incurred, and compares the finished run against it.

use std::path::Path;

use mira::protocol::Mode;
use mira::rules::{Outcome, Plan};
use mira::store::{RunDirectory, RunMeta, SavedRun};
use mira_runner::stats::{BaselineMismatch, check_baseline_pairing, evaluate_baseline_gate};

use crate::error::{CommandError, Error, Result};
use crate::project::Project;
use crate::saved_runs::{self, RunSearchScope};

#[derive(Debug, thiserror::Error)]
enum BaselineError {
    #[error("--baseline: {0}")]
    Unreadable(Error),
    #[error("--baseline: `{0}` is the run that is being resumed; name an earlier one")]
    Resumed(String),
    #[error("--baseline: the run {0} was replayed from recordings, and this one is live; name a live run")]
    Replayed(String),
    #[error("--baseline: the run {0} stopped early; finish it with `cargo mira run --resume {0}`")]
    StoppedEarly(String),
    #[error("--baseline: the run {0} {1}")]
    Mismatch(String, BaselineMismatch),
}

impl CommandError for BaselineError {}

/// The saved run that a new run is compared against.
pub struct Baseline(SavedRun);

impl Baseline {
    /// Loads the run or the `report.json` file `name` as the baseline of a run in `mode`. `resumed` is that run's directory, if it exists.
    ///
    /// `latest` and branch names skip the runs that cannot be its baseline, and those that failed against their own.
    pub fn load(project: &Project, name: &str, mode: Mode, resumed: Option<&RunDirectory>) -> Result<Self> {
        let resumed_id = resumed.map(RunDirectory::read_meta).transpose()?.map(|meta| meta.run_id);
        let is_resumed = |meta: &RunMeta| resumed_id.as_ref() == Some(&meta.run_id);
        let run = if Path::new(name).is_file() {
            SavedRun::read_report(Path::new(name)).map_err(Error::from)
        } else {
            let is_eligible = |meta: &RunMeta| !is_resumed(meta) && is_eligible_baseline(meta, mode);
            let directory = saved_runs::find_eligible_run(project, name, RunSearchScope::Results, is_eligible);
            directory.and_then(|directory| Ok(SavedRun::open(directory)?))
        };
        let run = run.map_err(BaselineError::Unreadable)?;
        let error = match &run.meta {
            meta if is_resumed(meta) => BaselineError::Resumed(name.to_owned()),
            meta if has_other_mode(meta, mode) && run.outcome.summary.replayed > 0 => {
                BaselineError::Replayed(meta.run_id.clone())
            }
            meta if meta.gates.count_saved_trials() > 0 => BaselineError::StoppedEarly(meta.run_id.clone()),
            _ => return Ok(Self(run)),
        };
        Err(error.into())
    }

    /// Returns the baseline's results.
    pub fn get_outcome(&self) -> &Outcome {
        &self.0.outcome
    }

    /// Returns a name that still identifies this run after newer runs are saved: its id or its path.
    pub fn get_stable_name(&self, project: &Project) -> Result<String> {
        let (path, run_id) = (self.0.directory.path(), &self.0.meta.run_id);
        Ok(if path == project.results_dir()?.join(run_id) {
            run_id.clone()
        } else {
            saved_runs::format_path(project, path)
        })
    }

    /// Returns an error if no case of `plan` can be compared with the baseline, before any cost is incurred.
    pub fn check_pairing(&self, plan: &Plan) -> Result<()> {
        let to_error = |mismatch| BaselineError::Mismatch(self.0.meta.run_id.clone(), mismatch).into();
        check_baseline_pairing(plan, &self.0.outcome).map_err(to_error)
    }

    /// Compares `run` with the baseline, updates its outcome and saves the result in its `meta.json`.
    pub fn evaluate_run(&self, run: &mut SavedRun) -> Result<()> {
        let result = evaluate_baseline_gate(&self.0.meta, &self.0.outcome, &run.outcome, &run.meta.gates);
        run.meta.baseline = Some(result.clone());
        run.outcome.apply_baseline(result);
        Ok(run.directory.write_meta(&run.meta)?)
    }
}

/// Returns whether `latest` or a branch name may resolve to `meta` as the baseline of a run in `mode`.
pub fn is_eligible_baseline(meta: &RunMeta, mode: Mode) -> bool {
    let is_partial = meta.gates.count_saved_trials() > 0 || meta.gates.rates_deferred;
    !has_other_mode(meta, mode) && !is_partial && !meta.has_failed_baseline()
}

fn has_other_mode(baseline: &RunMeta, mode: Mode) -> bool {
    replays_models(baseline.mode) && !replays_models(mode)
}

/// Returns whether a run in `mode` takes model responses from recordings.
pub fn replays_models(mode: Mode) -> bool {
    matches!(mode, Mode::Replay | Mode::RecordMissing)
}
