//! Detects changes to a run directory without reading its results.

use std::fs;

use super::run_directory::RESULT_FILE;
use super::{RunDirectory, StoreError};
use mira_protocol::key::fingerprint;

impl RunDirectory {
    /// Returns a value that changes whenever a result is added, replaced or removed.
    pub fn compute_revision(&self) -> Result<String, StoreError> {
        let get_modification_time =
            |name: &String| fs::metadata(self.get_trial_file(name, RESULT_FILE)).ok()?.modified().ok();
        let times: Vec<_> = self.list_trial_names()?.iter().filter_map(get_modification_time).collect();
        Ok(fingerprint(&format!("{} {:?}", times.len(), times.iter().max())))
    }
}
