//! A directory of transcripts that have not been scored yet, with one file per trial.

use std::fs;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::files::{create_directory, read_json, remove_if_exists, to_read_error, to_write_error, write_json};
use super::meta::FORMAT_VERSION;
use super::parallel::read_in_parallel;
use super::superseded::move_to_superseded;
use super::trials::restore_trial_id;
use super::{StoreError, StudySelection};
use mira_protocol::key::{file_name, fingerprint};
use mira_protocol::{RunResult, Transcript};

const FILE_SUFFIX: &str = ".json";
/// File name prefix of the empty marker file that exists while an execution is incomplete.
const MARKER_PREFIX: &str = "unfinished-";

/// The artifact directory that `--execute-only` writes.
#[derive(Clone, Debug)]
pub struct ArtifactDirectory {
    path: PathBuf,
}

/// One trial, executed and not scored.
#[derive(Clone, Debug)]
pub struct Artifact {
    /// The result, with the full transcript and no scores.
    pub result: RunResult,
    /// The study discovery settings, as in [`RunMeta::studies`](super::RunMeta::studies).
    pub studies: Option<StudySelection>,
}

/// The on-disk format: the protocol's `ExecuteResult`, plus the result fields used to detect a changed trial.
#[derive(Serialize, Deserialize)]
struct StoredArtifact<Fields> {
    #[serde(default)]
    format: u32,
    #[serde(flatten)]
    result: Fields,
    transcript: Transcript,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    studies: Option<StudySelection>,
}

impl ArtifactDirectory {
    /// Creates a handle to the artifact directory at `path`, which need not exist.
    pub fn new(path: impl Into<PathBuf>) -> Self {
        Self { path: path.into() }
    }

    /// Returns the directory's path.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Saves an artifact, replacing any earlier artifact of the same trial.
    pub fn save(&self, Artifact { mut result, studies }: Artifact) -> Result<(), StoreError> {
        let path = self.path.join(file_name(&result.id()) + FILE_SUFFIX);
        let transcript = std::mem::take(&mut result.transcript);
        let mut fields = serde_json::json!(result);
        if let Some(fields) = fields.as_object_mut() {
            fields.retain(|name, _| !["passed", "aggregate", "scores", "transcript"].contains(&name.as_str()));
        }
        write_json(&path, &StoredArtifact { format: FORMAT_VERSION, result: fields, transcript, studies })
    }

    /// Reads the artifact in the file `name`.
    pub fn read(&self, name: &str) -> Result<Artifact, StoreError> {
        let path = self.path.join(name);
        let StoredArtifact { format, result, transcript, studies } = read_json::<StoredArtifact<RunResult>>(&path)?;
        if format > FORMAT_VERSION {
            return Err(StoreError::UnsupportedFormat { path, format });
        }
        let mut result = RunResult { transcript, ..result };
        restore_trial_id(&mut result, name.trim_end_matches(FILE_SUFFIX)).map_err(to_read_error(&path))?;
        Ok(Artifact { result, studies })
    }

    /// Calls `callback` with each file name and artifact, in arbitrary order. Transcripts are reduced to summaries.
    pub fn for_each_artifact<E: From<StoreError>>(
        &self,
        mut callback: impl FnMut(&str, Artifact) -> Result<(), E>,
    ) -> Result<(), E> {
        let names = self.list_file_names(|name| name.ends_with(FILE_SUFFIX) && !name.starts_with('.'))?;
        let read_summary = |name: &str| self.read(name).map(Artifact::into_summary);
        read_in_parallel(&names, read_summary, |name, artifact| callback(name, artifact?))
    }

    /// Moves the file `name` to the `superseded` subdirectory, which scoring ignores.
    pub fn supersede(&self, name: &str) -> Result<(), StoreError> {
        move_to_superseded(&self.path.join(name), &self.path)
    }

    /// Creates the directory and returns the marker for the execution that `execution_key` identifies.
    pub fn prepare_marker(&self, execution_key: &impl Serialize) -> Result<ExecutionMarker, StoreError> {
        create_directory(&self.path)?;
        Ok(ExecutionMarker { path: self.path.join(format!("{MARKER_PREFIX}{}", fingerprint(execution_key))) })
    }

    /// Returns the file names of the markers that are set.
    pub fn list_markers(&self) -> Result<Vec<String>, StoreError> {
        self.list_file_names(|name| name.starts_with(MARKER_PREFIX) && !name.ends_with(FILE_SUFFIX))
    }

    fn list_file_names(&self, predicate: impl Fn(&str) -> bool) -> Result<Vec<String>, StoreError> {
        let entries = fs::read_dir(&self.path).map_err(to_read_error(&self.path))?.flatten();
        Ok(entries
            .map(|entry| entry.file_name().to_string_lossy().into_owned())
            .filter(|name| predicate(name))
            .collect())
    }
}

impl Artifact {
    fn into_summary(mut self) -> Self {
        self.result.transcript.drop_detail();
        self
    }
}

/// A marker file for an execution that has started but not completed. It persists if the process is killed.
#[derive(Debug)]
pub struct ExecutionMarker {
    path: PathBuf,
}

impl ExecutionMarker {
    /// Returns whether the execution is in progress or was interrupted.
    pub fn is_set(&self) -> bool {
        self.path.exists()
    }

    /// Creates the marker file when the execution starts.
    pub fn set(&self) -> Result<(), StoreError> {
        fs::write(&self.path, "").map_err(to_write_error(&self.path))
    }

    /// Removes the marker file when the execution completes.
    pub fn clear(&self) -> Result<(), StoreError> {
        remove_if_exists(&self.path)
    }
}
