//! Lists, reads, updates and copies the trials in an existing run directory.

use std::fs;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use super::files::{
    create_directory, find_temporary_files, read_json, remove_if_exists, to_read_error, write_atomically, write_json,
};
use super::parallel::read_in_parallel;
use super::run_directory::{CASES_DIRECTORY, RESULT_FILE, TRANSCRIPT_FILE};
use super::{RunDirectory, RunMeta, StoreError};
use mira_protocol::key::file_name;
use mira_protocol::{RunResult, TrialId};

impl RunDirectory {
    /// Returns the runs under `root`, in arbitrary order.
    pub fn list_runs(root: &Path) -> Vec<Self> {
        let entries = fs::read_dir(root).into_iter().flatten().flatten();
        entries.map(|entry| Self::new(entry.path())).filter(Self::exists).collect()
    }

    /// Returns the trial directory names, in arbitrary order. After a killed run, some may contain no result.
    pub(crate) fn list_trial_names(&self) -> Result<Vec<String>, StoreError> {
        let cases = self.path().join(CASES_DIRECTORY);
        let entries = match fs::read_dir(&cases) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(Vec::new()),
            entries => entries.map_err(to_read_error(&cases))?,
        };
        let directories = entries.flatten().filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir()));
        Ok(directories.map(|entry| entry.file_name().to_string_lossy().into_owned()).collect())
    }

    /// Reads the result of the trial `name`, with its transcript summary.
    pub fn read_result(&self, name: &str) -> Result<RunResult, StoreError> {
        let path = self.get_trial_file(name, RESULT_FILE);
        let mut result: RunResult = read_json(&path)?;
        restore_trial_id(&mut result, name).map_err(to_read_error(&path))?;
        result.normalize_result();
        Ok(result)
    }

    /// Calls `callback` with the name and [result](Self::read_result) of each trial directory, in arbitrary order.
    pub fn for_each_result<E: From<StoreError>>(
        &self,
        callback: impl FnMut(&str, Result<RunResult, StoreError>) -> Result<(), E>,
    ) -> Result<(), E> {
        read_in_parallel(&self.list_trial_names()?, |name| self.read_result(name), callback)
    }

    /// Reads the result of the trial `name`, with its full transcript.
    pub fn read_full_result(&self, name: &str) -> Result<RunResult, StoreError> {
        let mut result = self.read_result(name)?;
        self.load_transcript(name, &mut result)?;
        Ok(result)
    }

    /// Loads the full transcript of the trial `name` into `result`, if one is saved.
    pub fn load_transcript(&self, name: &str, result: &mut RunResult) -> Result<(), StoreError> {
        match read_json(&self.get_trial_file(name, TRANSCRIPT_FILE)) {
            Err(error) if error.is_not_found() => {}
            transcript => result.transcript = transcript?,
        }
        Ok(())
    }

    /// Returns whether the trial `name` has a full transcript file.
    pub fn has_transcript(&self, name: &str) -> bool {
        self.get_trial_file(name, TRANSCRIPT_FILE).exists()
    }

    /// Returns the temporary files left by a killed process.
    pub fn list_temporary_files(&self) -> Result<Vec<PathBuf>, StoreError> {
        let trial_files = self
            .list_trial_names()?
            .into_iter()
            .flat_map(|name| find_temporary_files(&self.get_trial_directory(&name)));
        Ok(find_temporary_files(self.path()).chain(trial_files).collect())
    }

    /// Rewrites the result of the trial `name` with its transcript summary. The full transcript file is unchanged.
    pub fn update_result(&self, name: &str, result: &mut RunResult) -> Result<(), StoreError> {
        result.transcript.drop_detail();
        write_json(&self.get_trial_file(name, RESULT_FILE), result)
    }

    /// Returns whether a result of the trial `id` is saved.
    pub(crate) fn has_result(&self, id: &TrialId) -> bool {
        self.get_trial_file(&file_name(id), RESULT_FILE).exists()
    }

    /// Deletes the reports and writes the unfinished `meta`. Call this before modifying any trial of a finished run.
    pub(crate) fn reopen(&self, meta: &RunMeta) -> Result<(), StoreError> {
        let report_paths = Self::REPORT_FILES.iter().map(|name| self.path().join(name));
        report_paths.chain(find_temporary_files(self.path())).try_for_each(|path| remove_if_exists(&path))?;
        self.write_meta(meta)
    }

    /// Copies the trials of `other` into this run, under the same names.
    pub fn copy_trials_from(&self, other: &Self) -> Result<(), StoreError> {
        let copy = |name: &str| {
            create_directory(&self.get_trial_directory(name))?;
            copy_files(|file| (other.get_trial_file(name, file), self.get_trial_file(name, file)))
        };
        read_in_parallel(&other.list_trial_names()?, copy, |_, copied| copied)?;
        self.copy_superseded_from(other)
    }
}

/// Checks that `result`, read from the file or directory `name`, identifies a trial.
pub(super) fn restore_trial_id(result: &mut RunResult, name: &str) -> io::Result<()> {
    if result.eval.is_empty() {
        return Err(io::Error::new(ErrorKind::InvalidData, "it names no eval, so it is not a result"));
    }
    super::original::restore_trial_number(result, name);
    Ok(())
}

/// Copies the files of one trial, if they exist. `get_paths` maps a file name to its source and destination.
pub(super) fn copy_files(get_paths: impl Fn(&str) -> (PathBuf, PathBuf)) -> Result<(), StoreError> {
    [TRANSCRIPT_FILE, RESULT_FILE].map(get_paths).iter().try_for_each(|(from, to)| match link_or_copy(from, to) {
        Err(error) if error.is_not_found() => Ok(()),
        copied => copied,
    })
}

/// Hard-links `from` to `to`, falling back to a copy. Linking is safe because files are never modified in place.
fn link_or_copy(from: &Path, to: &Path) -> Result<(), StoreError> {
    match fs::hard_link(from, to) {
        Err(error) if error.kind() == ErrorKind::NotFound => Err(to_read_error(from)(error)),
        Err(_) => write_atomically(to, |copy| io::copy(&mut fs::File::open(from)?, copy).map(drop)),
        Ok(()) => Ok(()),
    }
}
