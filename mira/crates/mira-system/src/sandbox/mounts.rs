//! The host paths that are visible inside a sandbox.

use std::fs;
use std::io;
use std::path::{Path, PathBuf};

use crate::process::WorkDirectory;

/// A host file or directory that is visible inside a sandbox.
#[derive(Clone, Debug, PartialEq)]
pub struct Mount {
    /// The canonical path on the host.
    pub source: PathBuf,
    /// The absolute path inside the sandbox.
    pub target: PathBuf,
    /// Whether the sandbox may write to it.
    pub is_writable: bool,
}

impl Mount {
    /// Creates a read-only mount.
    pub fn read_only(source: impl Into<PathBuf>, target: impl Into<PathBuf>) -> Self {
        Self { source: source.into(), target: target.into(), is_writable: false }
    }

    /// Creates a writable mount.
    pub fn writable(source: impl Into<PathBuf>, target: impl Into<PathBuf>) -> Self {
        Self { is_writable: true, ..Self::read_only(source, target) }
    }

    /// Returns the path inside the sandbox of the host path `path`, if this mount contains it.
    pub(super) fn translate_path(&self, path: &Path) -> Option<PathBuf> {
        Some(self.target.iter().chain(path.strip_prefix(&self.source).ok()?).collect())
    }
}

/// Returns mounts that cover each of `hidden_paths` with an empty file or directory, wherever `mounts` expose it.
pub(super) fn create_masks(
    mounts: &[Mount],
    hidden_paths: &[PathBuf],
    state: &WorkDirectory,
) -> io::Result<Vec<Mount>> {
    let mut masks = Vec::new();
    for path in hidden_paths.iter().filter_map(|path| path.canonicalize().ok()) {
        for target in mounts.iter().filter_map(|mount| mount.translate_path(&path)) {
            let source = state.path().join(format!("mask-{:016x}", fastrand::u64(..)));
            if path.is_dir() { fs::create_dir(&source) } else { fs::write(&source, "") }?;
            // Writable, so that the mount point of a path that is granted under it can be created.
            masks.push(Mount::writable(source, target));
        }
    }
    Ok(masks)
}
