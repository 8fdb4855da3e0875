//! Locates and reads recording files. Creating and replaying recordings requires the `models` feature.
//!
//! A package's recordings are `tests/recordings/<study>/<eval and target>/<trial>.json`.

use std::path::{Path, PathBuf};
use std::{fs, io};

use serde::Deserialize;
use serde::de::DeserializeOwned;

use mira_protocol::TrialId;

/// The recordings directory, relative to the package root.
pub const RECORDINGS_DIRECTORY: &str = "tests/recordings";
/// The environment variable that replaces a study's program name as the name of its recordings subdirectory.
pub const STUDY_NAME_VARIABLE: &str = "MIRA_STUDY_NAME";
/// The latest version of the recording file format.
const FORMAT: u32 = 2;
/// The size limit of a recording file, and of its requests once their placeholders are expanded.
pub(crate) const MAX_RECORDING_MIB: u64 = 1024;

/// An error from loading a recording.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum RecordingError {
    /// The file cannot be read.
    #[error("the recording {} cannot be read: {source}", path.display())]
    Read {
        /// The recording's path.
        path: PathBuf,
        /// The underlying I/O error.
        source: io::Error,
    },
    /// The file is corrupt.
    #[error("the recording {} is corrupt: {cause}; restore it, or record it again", path.display())]
    Corrupt {
        /// The recording's path.
        path: PathBuf,
        /// A description of the corruption.
        cause: String,
    },
    /// The file has an unsupported format version.
    #[error("the recording {} has format {format}, and this Mira reads 1 to {FORMAT}; update Mira, or record it again", path.display())]
    Format {
        /// The recording's path.
        path: PathBuf,
        /// The file's format version.
        format: u32,
    },
}

/// Returns the name of the recordings subdirectory for `program`, a test binary or any other executable.
pub fn get_study_directory_name(program: &Path) -> String {
    mira_system::process::get_program_name(program).replace('-', "_")
}

/// Returns the sorted paths of the recordings in `study_directory`.
pub fn list_study_recordings(study_directory: &Path) -> Vec<PathBuf> {
    let mut files: Vec<_> = list_directory(study_directory).flat_map(|directory| list_recordings(&directory)).collect();
    files.sort();
    files
}

/// Reads the trial id of the recording at `path`. Its `seed` and `trials` are unset.
pub fn read_trial_id(path: &Path) -> Result<TrialId, RecordingError> {
    #[derive(Deserialize)]
    struct Header {
        trial: TrialId,
    }
    read_recording(path).map(|header: Header| header.trial)
}

/// Returns the paths of the recordings in `directory`, which belongs to one eval and target.
pub(crate) fn list_recordings(directory: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    list_directory(directory).filter(|path| path.extension().is_some_and(|extension| extension == "json"))
}

/// Reads the fields of `T` from the recording at `path`. They must be common to all format versions.
pub(crate) fn read_recording<T: DeserializeOwned>(path: &Path) -> Result<T, RecordingError> {
    parse_versioned(path, &read_text(path)?, |_, text| serde_json::from_str(text))
}

pub(crate) fn read_text(path: &Path) -> Result<String, RecordingError> {
    mira_system::disk::read_bounded_text(path, MAX_RECORDING_MIB)
        .map_err(|source| RecordingError::Read { path: path.into(), source })
}

/// Checks the format version of `text`, which was read from `path`, and calls `parse` with the version and the JSON.
pub(crate) fn parse_versioned<T>(
    path: &Path,
    text: &str,
    parse: impl FnOnce(u32, &str) -> serde_json::Result<T>,
) -> Result<T, RecordingError> {
    #[derive(Deserialize)]
    struct Version {
        format: u32,
    }
    let text = text.trim_start_matches('\u{feff}');
    let to_corrupt_error =
        |error: serde_json::Error| RecordingError::Corrupt { path: path.into(), cause: error.to_string() };
    match serde_json::from_str(text).map_err(to_corrupt_error)? {
        Version { format: format @ 1..=FORMAT } => parse(format, text).map_err(to_corrupt_error),
        Version { format } => Err(RecordingError::Format { path: path.into(), format }),
    }
}

pub(crate) fn list_directory(directory: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    fs::read_dir(directory).into_iter().flatten().flatten().map(|entry| entry.path())
}
