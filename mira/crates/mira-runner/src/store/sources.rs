//! `sources.json`: hashes of the code and base URLs that produced a run's transcripts.

use std::collections::{BTreeMap, BTreeSet};

use mira_protocol::listing::{EvalInfo, TargetInfo};
use serde::{Deserialize, Serialize};

use super::files::{read_json, write_json};
use super::{RunDirectory, StoreError};

const SOURCES_FILE: &str = "sources.json";

/// The state of everything besides the samples that determines a subject's behavior.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct SourceSnapshot {
    /// The content hash of each source file, by path relative to the project root.
    pub files: BTreeMap<String, String>,
    /// The hash of each cell's base URL, by [key](Self::format_cell_key).
    pub base_urls: BTreeMap<String, String>,
}

impl SourceSnapshot {
    /// Returns the key of `eval` on `target` in [`Self::base_urls`].
    pub fn format_cell_key(eval: &EvalInfo, target: &TargetInfo) -> String {
        format!("{}@{}", eval.name, target.label)
    }

    /// Describes the files, and the base URLs of `cells`, that differ in `current`.
    ///
    /// A new file is no change: it takes effect only through an edit to an existing one.
    pub(crate) fn list_changes(&self, current: &Self, cells: &BTreeSet<String>) -> Vec<String> {
        let cells = cells.iter().filter(|key| self.base_urls.get(*key) != current.base_urls.get(*key));
        let files = self.files.iter().filter(|(path, hash)| current.files.get(*path) != Some(hash));
        cells.map(|key| format!("the base URL of {key}")).chain(files.map(|(path, _)| path.clone())).collect()
    }
}

impl RunDirectory {
    /// Reads the run's source snapshot, if it has one.
    pub fn read_sources(&self) -> Result<Option<SourceSnapshot>, StoreError> {
        match read_json(&self.path().join(SOURCES_FILE)) {
            Err(error) if error.is_not_found() => Ok(None),
            sources => sources.map(Some),
        }
    }

    /// Writes the run's source snapshot.
    pub fn write_sources(&self, sources: &SourceSnapshot) -> Result<(), StoreError> {
        write_json(&self.path().join(SOURCES_FILE), sources)
    }
}
