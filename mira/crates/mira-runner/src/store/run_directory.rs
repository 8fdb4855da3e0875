//! The directory of one run. Each file is written to a temporary name and then renamed, so writes are atomic.

use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::StoreError;
use super::files::{create_directory, find_temporary_files, read_json, remove_if_exists, to_write_error, write_json};
use super::lock::RunLock;
use super::meta::{FORMAT_VERSION, RunMeta, new_run_id_at};
use mira_protocol::key::file_name;
use mira_protocol::{RunResult, TrialId};

const META_FILE: &str = "meta.json";
pub(super) const CASES_DIRECTORY: &str = "cases";
pub(super) const RESULT_FILE: &str = "result.json";
pub(super) const TRANSCRIPT_FILE: &str = "transcript.json";

/// The directory of one run.
#[derive(Clone, Debug)]
pub struct RunDirectory {
    path: PathBuf,
    lock: Option<Arc<RunLock>>,
    /// Whether all trial files share one directory. Temporary runs use this, since deleting one directory per trial
    /// can take seconds.
    pub(super) flat_layout: bool,
}

impl PartialEq for RunDirectory {
    fn eq(&self, other: &Self) -> bool {
        self.path == other.path
    }
}

impl RunDirectory {
    /// File names of the reports in a finished run's directory.
    pub const REPORT_FILES: [&str; 2] = ["report.json", "report.html"];

    /// Creates a handle to the run at `path`, which need not exist.
    pub fn new(path: impl Into<PathBuf>) -> Self {
        Self { path: path.into(), lock: None, flat_layout: false }
    }

    /// Creates a run directory under `root`, acquires its lock and writes `meta.json`.
    ///
    /// Regenerates `meta.run_id` if it is in use.
    pub fn create(root: &Path, meta: &mut RunMeta) -> Result<Self, StoreError> {
        let directory = Self::create_unique(root, meta)?.acquire_lock()?;
        directory.write_meta(meta)?;
        Ok(directory)
    }

    /// Uses the flat layout, for a run that is deleted after reporting. Such a run cannot be reopened.
    pub fn with_flat_layout(self) -> Self {
        Self { flat_layout: true, ..self }
    }

    fn create_unique(root: &Path, meta: &mut RunMeta) -> Result<Self, StoreError> {
        create_directory(root)?;
        loop {
            let path = root.join(&meta.run_id);
            match fs::create_dir(&path) {
                Err(error) if error.kind() == ErrorKind::AlreadyExists => {
                    meta.run_id = new_run_id_at(meta.started_unix)
                }
                created => return created.map_err(to_write_error(&path)).map(|()| Self::new(path)),
            }
        }
    }

    /// Acquires the run's lock, which is held until this value and its clones are dropped.
    pub fn acquire_lock(self) -> Result<Self, StoreError> {
        let lock = self.lock.clone().map_or_else(|| RunLock::acquire(&self.path).map(Arc::new), Ok)?;
        Ok(Self { lock: Some(lock), ..self })
    }

    /// Returns whether a process is writing the run.
    pub fn is_live(&self) -> bool {
        RunLock::is_held(&self.path)
    }

    /// Returns the directory's path.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Returns whether the directory contains a run.
    pub fn exists(&self) -> bool {
        self.path.join(META_FILE).is_file()
    }

    /// Reads `meta.json`.
    pub fn read_meta(&self) -> Result<RunMeta, StoreError> {
        let meta: RunMeta = read_json(&self.path.join(META_FILE))?;
        if meta.format > FORMAT_VERSION {
            return Err(StoreError::UnsupportedFormat { path: self.path.clone(), format: meta.format });
        }
        Ok(meta)
    }

    /// Writes `meta.json`.
    pub fn write_meta(&self, meta: &RunMeta) -> Result<(), StoreError> {
        write_json(&self.path.join(META_FILE), meta)
    }

    /// Saves `result`, replacing any earlier result of the trial, and returns the trial's directory name.
    ///
    /// The transcript in `result` is reduced to its summary, which is what `result.json` contains.
    pub fn save_result(&self, result: &mut RunResult) -> Result<String, StoreError> {
        let name = file_name(&result.id());
        self.clear_trial(&name)?;
        // Write the result last, because its presence marks the trial as complete.
        if result.transcript.has_detail() {
            write_json(&self.get_trial_file(&name, TRANSCRIPT_FILE), &result.transcript)?;
            result.transcript.drop_detail();
        }
        write_json(&self.get_trial_file(&name, RESULT_FILE), result)?;
        Ok(name)
    }

    /// Creates an empty directory for the trial `id`, so that missing results are detectable in a run without a plan.
    pub fn reserve_trial(&self, id: &TrialId) -> Result<(), StoreError> {
        self.clear_trial(&file_name(id))
    }

    /// Creates the trial directory `name` if needed, and removes the files of any earlier result.
    pub(super) fn clear_trial(&self, name: &str) -> Result<(), StoreError> {
        let directory = self.get_trial_directory(name);
        match fs::create_dir(&directory) {
            // Remove the result first, so that a crash never leaves a result without its transcript.
            Err(error) if error.kind() == ErrorKind::AlreadyExists => {
                let files = [RESULT_FILE, TRANSCRIPT_FILE].map(|file| self.get_trial_file(name, file));
                let temporary_files =
                    (!self.flat_layout).then(|| find_temporary_files(&directory)).into_iter().flatten();
                files.into_iter().chain(temporary_files).try_for_each(|path| remove_if_exists(&path))
            }
            Err(error) if error.kind() == ErrorKind::NotFound => create_directory(&directory),
            created => created.map_err(to_write_error(&directory)),
        }
    }

    /// Deletes the trial directory `name`.
    pub fn remove_trial(&self, name: &str) -> Result<(), StoreError> {
        self.clear_trial(name)?;
        let directory = self.get_trial_directory(name);
        fs::remove_dir_all(&directory).map_err(to_write_error(&directory))
    }

    pub(super) fn get_trial_directory(&self, name: &str) -> PathBuf {
        let mut path = self.path.join(CASES_DIRECTORY);
        if !self.flat_layout {
            path.push(name);
        }
        path
    }

    pub(super) fn get_trial_file(&self, name: &str, file: &str) -> PathBuf {
        self.get_trial_directory(name).join(if self.flat_layout { format!("{name}.{file}") } else { file.to_owned() })
    }
}
