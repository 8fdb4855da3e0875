//! Writes the files that `init` adds or changes.

use std::fs;
use std::path::PathBuf;

use crate::error::WriteError;

/// Writes each text to its path, creating parent directories.
pub fn write_files(files: Vec<(PathBuf, String)>) -> Result<(), WriteError> {
    files.into_iter().try_for_each(|(path, text)| {
        let written = path.parent().map_or(Ok(()), fs::create_dir_all).and_then(|()| fs::write(&path, text));
        written.map_err(|cause| WriteError { path, cause })
    })
}
