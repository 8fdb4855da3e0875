//! Checks an eval's recording directories before any trial runs, and stops a run after a failed write.

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, Weak};
use std::{fs, io};

use super::{format_path, get_recording_directory, get_recording_status};
use crate::recording_files::{list_directory, list_recordings, read_trial_id};
use mira_protocol::key::file_name;
use mira_protocol::recording_status::RecordingStatus;
use mira_protocol::sync::lock;
use mira_protocol::{Mode, Settings, TrialId};

/// The size of the file that tests whether a directory is writable. A smaller file may fit in its inode.
const PROBE_BYTES: usize = 16 << 10;

/// The first failed write, with the settings that identify its run.
static FAILED_WRITE: Mutex<Option<(Weak<Settings>, String)>> = Mutex::new(None);

/// A problem with an eval's recordings that prevents it from running.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum RecordingDirectoryError {
    /// New recordings could not be saved.
    #[error("recordings cannot be written to {}: {source}; fix that before recording", format_path(directory))]
    NotWritable {
        /// The directory of one eval and target.
        directory: PathBuf,
        /// The underlying I/O error.
        source: io::Error,
    },
    /// All recordings belong to targets that the eval no longer has.
    #[error(
        "all its recordings are of targets that it no longer has ({}); record the current targets with `{command} run --record`, or delete the old recordings with `{command} doctor --remove-unused`",
        targets.join(", "),
        command = mira_protocol::command_name::get_command_name()
    )]
    Orphaned {
        /// The labels of the recorded targets.
        targets: Vec<String>,
    },
}

/// Checks that `eval` can run in `mode` on the targets with the given `labels`.
pub fn check_recording_directories(eval: &str, labels: &[&str], mode: Mode) -> Result<(), RecordingDirectoryError> {
    if mode.is_recording() {
        for directory in labels.iter().map(|label| get_recording_directory(eval, label)) {
            probe_directory(&directory).map_err(|source| RecordingDirectoryError::NotWritable { directory, source })?;
        }
    } else if mode == Mode::Replay
        && labels.iter().all(|label| get_recording_status(eval, label) == RecordingStatus::NoRecordings)
    {
        let targets = list_recorded_targets(eval);
        if !targets.is_empty() {
            return Err(RecordingDirectoryError::Orphaned { targets });
        }
    }
    Ok(())
}

/// Writes and removes a file in `directory`, or in its nearest existing ancestor.
fn probe_directory(directory: &Path) -> io::Result<()> {
    let existing = directory.ancestors().find(|ancestor| ancestor.exists()).unwrap_or(directory);
    let path = existing.join(format!("probe.{:08x}.{}", fastrand::u32(..), mira_system::disk::TEMPORARY_EXTENSION));
    let written = fs::write(&path, [b' '; PROBE_BYTES]);
    written.and(fs::remove_file(&path))
}

fn list_recorded_targets(eval: &str) -> Vec<String> {
    let name = file_name(&TrialId { eval: eval.to_owned(), ..TrialId::default() });
    let prefix = name.split_inclusive('-').next().unwrap_or_default();
    let has_prefix = |path: &PathBuf| path.file_name().is_some_and(|name| name.to_string_lossy().starts_with(prefix));
    let directories = list_directory(super::get_study_directory()).filter(has_prefix);
    let trials =
        directories.filter_map(|directory| list_recordings(&directory).find_map(|file| read_trial_id(&file).ok()));
    let mut targets: Vec<_> = trials.filter(|trial| trial.eval == eval).map(|trial| trial.target).collect();
    targets.sort();
    targets
}

/// Makes the run with `settings` skip its remaining trials for `reason`, because their recordings would be lost too.
pub(super) fn set_failed_write(settings: &Arc<Settings>, reason: String) {
    *lock(&FAILED_WRITE) = Some((Arc::downgrade(settings), reason));
}

/// Returns the reason passed to [`set_failed_write`] for the run with `settings`.
pub(super) fn get_failed_write(settings: &Arc<Settings>) -> Option<String> {
    let failed_write = settings.mode.is_recording().then(|| lock(&FAILED_WRITE))?;
    let (failed_settings, reason) = failed_write.as_ref()?;
    std::ptr::eq(failed_settings.as_ptr(), Arc::as_ptr(settings)).then(|| reason.clone())
}
