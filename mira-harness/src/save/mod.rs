//! Saves the run under cargo's target directory, where `cargo mira show`, `view` and `report` find it.

mod nextest;
mod runs_directory;

use std::thread::{self, JoinHandle};

use mira::RunResult;
use mira::rules::TrialIndex;
use mira::store::{RunDirectory, RunMeta, StoreError};
use mira_protocol::text::quote_shell_word;
use mira_runner::driver::{Driver, TrialStore};

use self::nextest::SharedRun;
use self::runs_directory::RunsDirectory;
use crate::args::Args;
use crate::source::TestSource;
use crate::{HarnessError, scope};

/// A run prunes up to twice as many old trials as it adds, plus this number.
const EXTRA_TRIALS_TO_PRUNE: usize = 20;

pub struct TestRunStore {
    opened: WritableRun,
    shared: Option<SharedRun>,
    /// See [`scope::take_positions`].
    positions: Vec<Vec<usize>>,
}

/// A run that is open for writing.
struct WritableRun {
    directory: RunDirectory,
    /// Whether `cargo mira` can find the run by its id.
    findable: bool,
    /// The background thread that deletes old runs. Only the process that creates the run starts one.
    prune_thread: Option<JoinHandle<()>>,
}

impl TestRunStore {
    /// Creates a run, or joins the run shared by nextest processes, which may qualify eval names in the plan.
    pub fn create(target: TestSource<'_>, args: &Args, driver: &mut Driver) -> Result<(Self, RunMeta), HarnessError> {
        let positions = scope::take_positions(&mut driver.plan);
        let mut meta = RunMeta { study: target.study_name(), ..driver.validate_plan()? };
        if let Some(id) = args.get_nextest_run_id() {
            let mut shared = SharedRun::open(&id)?;
            let opened = shared.join(target, &mut driver.plan, &mut meta)?;
            return Ok((Self { opened, shared: Some(shared), positions }, meta));
        }
        meta.selection.filters.clone_from(&args.filters);
        let trials_to_prune = 2 * meta.planned_trials + EXTRA_TRIALS_TO_PRUNE;
        Ok((Self { opened: create_run(target, &mut meta, trials_to_prune)?, shared: None, positions }, meta))
    }

    /// Returns the run's id or shell-quoted path, for use as a `cargo mira` argument.
    pub fn format_run_argument(&self, meta: &RunMeta) -> String {
        let WritableRun { directory, findable, .. } = &self.opened;
        if *findable { meta.run_id.clone() } else { quote_shell_word(&directory.path().to_string_lossy()) }
    }
}

impl TrialStore for TestRunStore {
    fn get_journal_directory(&self) -> Option<std::path::PathBuf> {
        Some(self.opened.directory.get_journal_path())
    }

    fn save_trial(&mut self, trial_index: TrialIndex, result: &mut RunResult) -> Result<Option<String>, StoreError> {
        let case = trial_index.case;
        result.position = *self.positions[case.eval].get(case.sample).unwrap_or(&case.sample);
        self.opened.directory.save_trial(trial_index, result)
    }

    fn finish_run(&mut self, meta: &RunMeta) -> Result<(), StoreError> {
        let finished = match self.shared.take() {
            Some(shared) => shared.leave(&self.opened.directory),
            None => self.opened.directory.finish_run(meta),
        };
        let _ = self.opened.prune_thread.take().map(JoinHandle::join);
        finished
    }
}

/// Creates a run in the runs directory of `target`.
fn create_run(target: TestSource<'_>, meta: &mut RunMeta, trials_to_prune: usize) -> Result<WritableRun, StoreError> {
    let RunsDirectory { runs, findable } = match target {
        TestSource::Executable(target) => RunsDirectory::locate(target),
        TestSource::Launched(study) => RunsDirectory { runs: study.runs_directory.clone(), findable: true },
    };
    let directory = RunDirectory::create(&runs, meta)?;
    let prune_thread = Some(thread::spawn(move || runs_directory::prune_directory(&runs, trials_to_prune)));
    Ok(WritableRun { directory, findable, prune_thread })
}
