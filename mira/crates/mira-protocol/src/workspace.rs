//! The fixtures and commands of a sample's work directory, and the changes that a subject made to it.

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde::{Deserialize, Serialize, Serializer};

use crate::{Sample, is_default};

/// The fixtures and commands of a sample's work directory. Set them with [`Sample::add_directory`] and its siblings.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct WorkspaceSpec {
    /// Directories whose contents are copied into the work directory, in order.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub directories: Vec<FixturePath>,
    /// Files and directories that are copied into the work directory after the subject has ended.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub hidden_files: Vec<FixturePath>,
    /// Shell commands that run before the subject.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub setup: Vec<String>,
    /// Shell commands that run after the subject. Each must exit with status 0 for the trial to pass.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub checks: Vec<String>,
    /// Shell commands that run when the trial ends, regardless of its outcome.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub teardown: Vec<String>,
}

impl WorkspaceSpec {
    /// Returns whether the sample has no fixture and no command.
    pub fn is_empty(&self) -> bool {
        is_default(self)
    }

    /// Removes the parts that cannot affect the subject. Hidden files inside a directory fixture can, by their absence.
    pub fn remove_scoring_fields(&mut self) {
        (self.checks, self.teardown) = (Vec::new(), Vec::new());
        self.hidden_files
            .retain(|hidden| self.directories.iter().any(|fixture| hidden.path.starts_with(&fixture.path)));
    }
}

/// The path of a fixture on this machine.
///
/// Once `digest` is set, it is serialized instead of `path`. A sample's fingerprint therefore depends on the fixture's
/// content, and not on the location of the checkout.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(from = "PathBuf")]
#[non_exhaustive]
pub struct FixturePath {
    /// The path. A relative one is resolved against the study's current directory.
    pub path: PathBuf,
    /// A hash of the content, computed when the eval is built.
    pub digest: Option<String>,
}

impl From<PathBuf> for FixturePath {
    fn from(path: PathBuf) -> Self {
        Self { path, digest: None }
    }
}

impl Serialize for FixturePath {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.digest.as_deref().unwrap_or(&self.path.to_string_lossy()))
    }
}

impl Sample {
    /// Copies the contents of the directory `path` into the work directory, including binary files, modes, symbolic
    /// links and `.git`.
    pub fn add_directory(mut self, path: impl Into<PathBuf>) -> Self {
        self.workspace.directories.push(path.into().into());
        self
    }

    /// Copies the file `path`, or the contents of the directory `path`, into the work directory after the subject has
    /// ended, replacing files of the same name.
    ///
    /// If `path` is inside a directory given to [`add_directory`](Self::add_directory), it is withheld from the subject
    /// and then restored at its original location.
    pub fn add_hidden_files(mut self, path: impl Into<PathBuf>) -> Self {
        self.workspace.hidden_files.push(path.into().into());
        self
    }

    /// Adds a shell command that runs in the work directory before the subject. If it fails, the subject is not started.
    pub fn add_setup_command(mut self, command: impl Into<String>) -> Self {
        self.workspace.setup.push(command.into());
        self
    }

    /// Adds a shell command that runs in the work directory after the subject, with the hidden files in place. The trial
    /// fails unless it exits with status 0.
    pub fn add_check_command(mut self, command: impl Into<String>) -> Self {
        self.workspace.checks.push(command.into());
        self
    }

    /// Adds a shell command that runs in the work directory when the trial ends, even after a failure or a timeout.
    pub fn add_teardown_command(mut self, command: impl Into<String>) -> Self {
        self.workspace.teardown.push(command.into());
        self
    }
}

/// The changes that a subject made to its work directory, relative to its state after the setup commands.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
#[serde(default)]
#[non_exhaustive]
pub struct WorkspaceChanges {
    /// The changes to text files as a unified diff, with a line for each other changed file.
    pub diff: String,
    /// Each changed file, keyed by relative path.
    pub files: BTreeMap<String, FileChange>,
    /// The paths that changed and whose new content was not saved, such as large files and `.git`.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub unsaved: Vec<String>,
    /// Whether the subject ran in a sandbox, so that its code must not be run outside one.
    #[serde(skip_serializing_if = "is_default")]
    pub sandboxed: bool,
}

/// The final state of a changed file.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
#[serde(tag = "kind", rename_all = "lowercase")]
#[non_exhaustive]
pub enum FileChange {
    /// A text file, whose content is in the transcript's `files`.
    Text {
        /// Whether the owner may execute it.
        executable: bool,
    },
    /// A binary file.
    Binary {
        /// The content in Base64.
        base64: String,
        /// Whether the owner may execute it.
        executable: bool,
    },
    /// A symbolic link.
    Symlink {
        /// The path that it points to.
        target: String,
    },
    /// The file no longer exists.
    Deleted,
}
