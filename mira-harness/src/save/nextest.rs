//! Shares one saved run between all processes of a nextest run.
//!
//! The processes coordinate through a file named after nextest's run id, whose lock also guards the run's `meta.json`.
//! No process has the whole plan, so each adds its eval and reserves its trial directories. Totals are derived on read.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, Read, Seek, Write};
use std::path::PathBuf;

use mira::rules::Plan;
use mira::store::{RunDirectory, RunMeta, StoreError, now_unix};

use super::runs_directory::{find_build_directory, prune_directory};
use super::{WritableRun, create_run};
use crate::source::TestSource;

const COORDINATION_DIRECTORY: &str = "mira/nextest";

/// The run's directory, whether `cargo mira` can find it by its id, and the study that owns each eval name.
type SharedRunState = (PathBuf, bool, BTreeMap<String, String>);

pub struct SharedRun {
    path: PathBuf,
    file: File,
}

impl SharedRun {
    pub fn open(id: &str) -> Result<Self, StoreError> {
        let coordination_directory = find_build_directory().join(COORDINATION_DIRECTORY);
        let path = coordination_directory.join(id.replace(|c: char| !c.is_ascii_alphanumeric(), "-"));
        let open = |()| File::options().read(true).write(true).create(true).truncate(false).open(&path);
        match fs::create_dir_all(coordination_directory).and_then(open) {
            Ok(file) => Ok(Self { path, file }),
            Err(cause) => Err(StoreError::Write { path, cause }),
        }
    }

    /// Adds this process's evals, described by `local_meta`, to the run. The first process creates the run.
    ///
    /// Updates the run id and the eval names of `local_meta` to those of the shared run.
    pub fn join(
        &mut self,
        target: TestSource<'_>,
        plan: &mut Plan,
        local_meta: &mut RunMeta,
    ) -> Result<WritableRun, StoreError> {
        self.file.lock().map_err(self.create_error_mapper())?;
        let existing = self.read_state().map_err(self.create_error_mapper())?;
        let (opened, previous_meta, mut owners) = match existing.clone() {
            Some((path, findable, owners)) => {
                let directory = RunDirectory::new(path);
                let meta = directory.read_meta()?;
                (WritableRun { directory, findable, prune_thread: None }, meta, owners)
            }
            None => {
                self.path
                    .parent()
                    .into_iter()
                    .for_each(|coordination_directory| prune_directory(coordination_directory, 0));
                let mut empty =
                    RunMeta { evals: Vec::new(), problems: Vec::new(), planned_trials: 0, ..local_meta.clone() };
                // The run's size is unknown and other processes continue during pruning, so there is no trial limit.
                (create_run(target, &mut empty, usize::MAX)?, empty, BTreeMap::new())
            }
        };

        disambiguate_eval_names(plan, &local_meta.study, &mut owners);
        (local_meta.run_id, local_meta.evals) = (previous_meta.run_id.clone(), plan.get_evals_without_samples());
        let directory = &opened.directory;
        let meta = merge_meta(previous_meta.clone(), &local_meta.study, plan);
        if meta != previous_meta {
            directory.write_meta(&meta)?;
        }
        let state = (directory.path().to_owned(), opened.findable, owners);
        if existing.as_ref() != Some(&state) {
            self.write_state(&state).map_err(self.create_error_mapper())?;
        }
        self.file.unlock().map_err(self.create_error_mapper())?;

        plan.slots().try_for_each(|slot| directory.reserve_trial(&plan.id(slot)))?;
        Ok(opened)
    }

    /// Updates the run's finish time, since any process may be the last to exit.
    pub fn leave(self, directory: &RunDirectory) -> Result<(), StoreError> {
        self.file.lock().map_err(self.create_error_mapper())?;
        let (meta, finished_unix) = (directory.read_meta()?, Some(now_unix()));
        if meta.finished_unix == finished_unix {
            Ok(())
        } else {
            directory.write_meta(&RunMeta { finished_unix, ..meta })
        }
    }

    fn read_state(&mut self) -> io::Result<Option<SharedRunState>> {
        let mut text = String::new();
        self.file.read_to_string(&mut text)?;
        Ok((!text.is_empty()).then(|| serde_json::from_str(&text)).transpose()?)
    }

    /// The serialized state never shrinks, so the file is overwritten without truncation.
    fn write_state(&mut self, state: &SharedRunState) -> io::Result<()> {
        self.file.rewind()?;
        self.file.write_all(&serde_json::to_vec(state)?)
    }

    fn create_error_mapper(&self) -> impl FnOnce(io::Error) -> StoreError + use<> {
        let path = self.path.clone();
        |cause| StoreError::Write { path, cause }
    }
}

/// Renames evals to `study::name` if another study already owns `name`. The first study to use a name owns it.
fn disambiguate_eval_names(plan: &mut Plan, study: &str, owners: &mut BTreeMap<String, String>) {
    let mut claim = |name: &mut String| {
        if owners.entry(name.clone()).or_insert_with(|| study.to_owned()) != study {
            *name = mira_protocol::key::qualify_eval_name(study, name);
        }
    };
    plan.evals.iter_mut().for_each(|eval| claim(&mut eval.info.name));
    plan.problems.iter_mut().for_each(|problem| claim(&mut problem.name));
}

fn merge_meta(mut meta: RunMeta, study: &str, plan: &Plan) -> RunMeta {
    if !meta.study.split(", ").any(|existing| existing == study) {
        meta.study += &format!(", {study}");
    }
    for eval in plan.get_evals_without_samples() {
        if !meta.evals.iter().any(|existing| existing.name == eval.name) {
            meta.evals.push(eval);
        }
    }
    meta.evals.sort_by_cached_key(|eval| eval.origin.clone().map(|origin| (origin.file, origin.line)));
    for problem in &plan.problems {
        if !meta.problems.iter().any(|existing| existing.name == problem.name) {
            meta.problems.push(problem.clone());
        }
    }
    meta
}
