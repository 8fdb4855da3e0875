//! `superseded/`: results that no longer apply to a run, kept because their transcripts may have been paid for.

use std::fs;
use std::path::{Path, PathBuf};

use mira_protocol::RunResult;

use super::files::{create_directory, read_json, to_write_error};
use super::run_directory::{RESULT_FILE, TRANSCRIPT_FILE};
use super::trials::copy_files;
use super::{RunDirectory, StoreError};

const SUPERSEDED_DIRECTORY: &str = "superseded";

/// Moves `path` into the `superseded` subdirectory of `parent`, with the lowest numeric prefix that is not in use.
pub(super) fn move_to_superseded(path: &Path, parent: &Path) -> Result<(), StoreError> {
    let directory = parent.join(SUPERSEDED_DIRECTORY);
    create_directory(&directory)?;
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let mut candidates = (1..u32::MAX).map(|version| directory.join(format!("{version}.{name}")));
    let destination = candidates.find(|candidate| !candidate.exists()).unwrap_or_default();
    fs::rename(path, &destination).map_err(to_write_error(&destination))
}

impl RunDirectory {
    /// Moves the trial `name` out of the run's results. A directory with no result and no transcript is deleted.
    pub(crate) fn supersede_trial(&self, name: &str) -> Result<(), StoreError> {
        if [RESULT_FILE, TRANSCRIPT_FILE].iter().any(|file| self.get_trial_file(name, file).exists()) {
            move_to_superseded(&self.get_trial_directory(name), self.path())
        } else {
            self.remove_trial(name)
        }
    }

    /// Moves the superseded result `superseded_name` back to the trial directory `name`.
    pub(crate) fn restore_trial(&self, superseded_name: &str, name: &str) -> Result<(), StoreError> {
        let destination = self.get_trial_directory(name);
        destination.parent().map_or(Ok(()), create_directory)?;
        fs::rename(self.get_superseded_directory().join(superseded_name), &destination)
            .map_err(to_write_error(&destination))
    }

    /// Calls `callback` with the name and result of each superseded trial that is not corrupt, in arbitrary order.
    pub(crate) fn for_each_superseded_result(
        &self,
        mut callback: impl FnMut(&str, RunResult),
    ) -> Result<(), StoreError> {
        for entry in fs::read_dir(self.get_superseded_directory()).into_iter().flatten().flatten() {
            match read_json::<RunResult>(&entry.path().join(RESULT_FILE)) {
                Err(error) if error.is_not_found() || error.is_corrupt() || !entry.path().is_dir() => {}
                result => callback(&entry.file_name().to_string_lossy(), result?),
            }
        }
        Ok(())
    }

    /// Returns the US dollars spent on the superseded results.
    pub(crate) fn sum_superseded_spend(&self) -> Result<f64, StoreError> {
        let mut spend_usd = 0.0;
        self.for_each_superseded_result(|_, result| spend_usd += result.spend_usd()).map(|()| spend_usd)
    }

    /// Copies the superseded results of `other` into this run.
    pub(super) fn copy_superseded_from(&self, other: &Self) -> Result<(), StoreError> {
        let mut names = Vec::new();
        other.for_each_superseded_result(|name, _| names.push(name.to_owned()))?;
        names.iter().try_for_each(|name| {
            let [from, to] = [other, self].map(|run| run.get_superseded_directory().join(name));
            create_directory(&to)?;
            copy_files(|file| (from.join(file), to.join(file)))
        })
    }

    fn get_superseded_directory(&self) -> PathBuf {
        self.path().join(SUPERSEDED_DIRECTORY)
    }
}
