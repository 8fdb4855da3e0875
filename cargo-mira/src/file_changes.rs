//! Determines the studies that changed files affect.

use std::path::{Path, PathBuf};
use std::time::SystemTime;

use mira::Launch;

/// The files that changed since the previous run.
#[derive(Clone, Debug)]
pub struct FileChanges {
    pub paths: Vec<PathBuf>,
    /// When the changes were detected, before the studies were rebuilt.
    pub detected_at: SystemTime,
}

impl FileChanges {
    /// Removes the studies that the changes cannot affect, unless none would remain.
    ///
    /// Rust source affects the studies that cargo rebuilt. Any other file affects the studies of the package that
    /// contains it, or all studies if it is in none of their packages.
    pub fn retain_affected(&self, launches: &mut Vec<Launch>) {
        let data_files = self.paths.iter().filter(|path| path.extension().is_none_or(|extension| extension != "rs"));
        let is_in_package = |path: &Path, launch: &Launch| {
            launch.env.iter().any(|(name, directory)| name == "CARGO_MANIFEST_DIR" && path.starts_with(directory))
        };
        if data_files.clone().any(|path| !launches.iter().any(|launch| is_in_package(path, launch))) {
            return;
        }
        let is_affected = |launch: &Launch| {
            let built_at = Path::new(&launch.program).metadata().and_then(|metadata| metadata.modified());
            !built_at.is_ok_and(|built_at| built_at < self.detected_at)
                || data_files.clone().any(|path| is_in_package(path, launch))
        };
        if launches.iter().any(is_affected) {
            launches.retain(is_affected);
        }
    }
}
