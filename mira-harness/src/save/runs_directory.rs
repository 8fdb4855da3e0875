//! Locates and prunes the runs directory. Lookup is at run time, since tests may be built on another machine.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Duration;
use std::{env, fs};

use mira::Launch;
use mira::protocol::Mode;
use mira::store::{RunDirectory, TEST_RUNS_DIRECTORY};
use serde_json::Value;

use crate::TestTarget;

/// The number of newest runs that are never pruned.
const MIN_RETAINED_RUNS: usize = 20;
/// Minimum age of a run to prune. A newer run may be in progress, or referenced by output that is still unread.
const MIN_PRUNE_AGE: Duration = Duration::from_secs(600);
/// Maximum entries pruned per run: more than a run adds, and few enough to cause no noticeable delay.
const MAX_PRUNED_ENTRIES: usize = 3;
/// The extension of an entry that is being deleted.
const DELETING_EXTENSION: &str = "deleting";

pub struct RunsDirectory {
    pub runs: PathBuf,
    /// Whether `cargo mira` searches this directory.
    pub findable: bool,
}

impl RunsDirectory {
    /// Returns `mira/runs` in cargo's target directory. If cargo cannot be asked, as for a test binary that was copied
    /// to another machine, the target directory is `target` in the workspace.
    pub fn locate(target: TestTarget) -> Self {
        let configured = env::var_os("CARGO_TARGET_DIR").map(PathBuf::from).filter(|directory| directory.is_absolute());
        let known = configured.or_else(|| query_target_directory(target));
        let findable = known.is_some();
        let workspace = env::var_os("NEXTEST_WORKSPACE_ROOT").map(PathBuf::from).or_else(|| env::current_dir().ok());
        let directory = known.unwrap_or_else(|| workspace.unwrap_or_default().join("target"));
        Self { runs: directory.join(TEST_RUNS_DIRECTORY), findable }
    }
}

fn query_target_directory(target: TestTarget) -> Option<PathBuf> {
    let mut cargo = Command::new(env::var_os("CARGO").unwrap_or("cargo".into()));
    cargo.args(["metadata", "--format-version=1", "--no-deps", "--offline"]).stdin(Stdio::null());
    cargo.envs(Launch::default().build_key_placeholders());
    let output =
        cargo.current_dir(env::var_os("CARGO_MANIFEST_DIR").unwrap_or(target.manifest_dir.into())).output().ok()?;
    serde_json::from_slice::<Value>(&output.stdout).ok()?["target_directory"].as_str().map(PathBuf::from)
}

/// Returns the directory that contains all test executables of this build.
pub fn find_build_directory() -> PathBuf {
    let executable = env::current_exe().unwrap_or_default();
    let root = executable
        .ancestors()
        .skip(1)
        .find(|directory| directory.ends_with("target") || directory.join("CACHEDIR.TAG").exists());
    root.or(executable.parent()).unwrap_or(&executable).to_owned()
}

/// Returns whether `path` is a run that is not known to be a replay. Only `cargo mira prune` deletes paid transcripts.
fn may_be_paid(path: &Path) -> bool {
    path.join("meta.json").exists() && !RunDirectory::new(path).read_meta().is_ok_and(|meta| meta.mode == Mode::Replay)
}

/// Deletes the oldest entries of `directory`, which Mira must own. Errors are ignored: they only waste disk space.
///
/// Stops after about `max_trials` trials, so that a small run never waits for a large one to be fully deleted.
pub fn prune_directory(directory: &Path, mut max_trials: usize) {
    let age = |path: &Path| path.metadata().ok()?.modified().ok()?.elapsed().ok();
    let age = |path: &Path| {
        let is_being_deleted = path.extension().is_some_and(|extension| extension == DELETING_EXTENSION);
        if is_being_deleted { Some(Duration::MAX) } else { age(&path.join("cases")).or(age(path)) }
    };
    let entries = fs::read_dir(directory).into_iter().flatten().flatten().map(|entry| entry.path());
    let mut entries: Vec<_> = entries.map(|path| (age(&path), path)).collect();
    entries.sort();
    let old = entries.iter().skip(MIN_RETAINED_RUNS).rev().filter(|(age, _)| *age > Some(MIN_PRUNE_AGE));
    for (_, path) in
        old.filter(|(_, path)| !RunDirectory::new(path).is_live() && !may_be_paid(path)).take(MAX_PRUNED_ENTRIES)
    {
        let renamed_path = path.with_extension(DELETING_EXTENSION);
        // Rename it and remove `meta.json` first, so that a partially deleted run is not read as a valid run.
        let _ = (fs::rename(path, &renamed_path), fs::remove_file(renamed_path.join("meta.json")));
        for trial in fs::read_dir(renamed_path.join("cases")).into_iter().flatten().flatten() {
            let Some(remaining) = max_trials.checked_sub(1) else { return };
            max_trials = remaining;
            let _ = fs::remove_dir_all(trial.path());
        }
        let _ = fs::remove_dir_all(&renamed_path).or_else(|_| fs::remove_file(&renamed_path));
    }
}
