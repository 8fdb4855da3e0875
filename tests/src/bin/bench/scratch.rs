//! Scratch directories. They are deleted only when the benchmark ends, because deletion slows subsequent writes.

use std::fs;
use std::path::PathBuf;

/// Returns the parent of all benchmark directories, including those that persist between runs.
pub fn get_base_directory() -> PathBuf {
    std::env::temp_dir().join("mira-bench")
}

fn get_scratch_root() -> PathBuf {
    get_base_directory().join(format!("scratch-{}", std::process::id()))
}

/// Creates an empty scratch directory and returns its path.
pub fn create_directory() -> PathBuf {
    let created = fs::create_dir_all(get_scratch_root()).and_then(|()| tempfile::tempdir_in(get_scratch_root()));
    created.expect("the temporary directory is writable").keep()
}

pub fn delete_all() {
    eprintln!("deleting {}", get_scratch_root().display());
    let _ = fs::remove_dir_all(get_scratch_root());
}
