//! Copies a sample's fixtures and hidden files into a work directory.

use std::collections::HashMap;
use std::io;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use mira_protocol::workspace::{FixturePath, WorkspaceSpec};
use mira_system::process::WorkDirectory;
use mira_system::tree;

use crate::Sample;

/// The modification time of fixture files, 2020-01-01, so that a directory listing does not depend on the checkout.
const FIXTURE_MODIFIED: Duration = Duration::from_secs(1_577_836_800);

/// A fixture that cannot be used.
#[derive(Debug, thiserror::Error)]
pub(crate) enum FixtureError {
    #[error("the sample {sample:?} has a fixture that cannot be read: {cause}; a relative path starts from {}", get_current_directory().display())]
    Unreadable { sample: String, cause: io::Error },
    #[error("the sample {sample:?} has the directory {}, which is a file; use `Sample::file`", path.display())]
    NotDirectory { sample: String, path: PathBuf },
    #[error(
        "the sample {sample:?} has the directory {}, whose `.git` is a link to another repository, as in a submodule or \
         worktree; use a full clone",
        path.display()
    )]
    LinkedRepository { sample: String, path: PathBuf },
    #[error(
        "the sample {sample:?} has hidden files inside the Git repository {}, whose history would reveal them; move \
         them to a directory outside it",
        path.display()
    )]
    HiddenInRepository { sample: String, path: PathBuf },
}

fn get_current_directory() -> PathBuf {
    std::env::current_dir().unwrap_or_default()
}

/// Validates the fixtures of `samples` and sets their digests. A path that several samples share is read once.
pub(crate) fn compute_fixture_digests(samples: &mut [Sample]) -> Result<(), FixtureError> {
    let mut digests = HashMap::<PathBuf, String>::new();
    for Sample { id, workspace, .. } in samples {
        for FixturePath { path, .. } in &workspace.directories {
            if path.is_file() {
                return Err(FixtureError::NotDirectory { sample: id.clone(), path: path.clone() });
            }
            if path.join(".git").symlink_metadata().is_ok_and(|metadata| !metadata.is_dir()) {
                return Err(FixtureError::LinkedRepository { sample: id.clone(), path: path.clone() });
            }
            // A path that cannot be resolved is reported below.
            if let (Ok(root), Ok(hidden_paths)) = (path.canonicalize(), resolve_hidden_paths(workspace)) {
                let mut parents = hidden_paths.iter().flat_map(|hidden| hidden.ancestors().skip(1));
                if let Some(path) = parents.find(|parent| parent.starts_with(&root) && parent.join(".git").is_dir()) {
                    return Err(FixtureError::HiddenInRepository { sample: id.clone(), path: path.to_owned() });
                }
            }
        }
        for FixturePath { path, digest, .. } in workspace.directories.iter_mut().chain(&mut workspace.hidden_files) {
            if !digests.contains_key(path) {
                let unreadable = |cause| FixtureError::Unreadable { sample: id.clone(), cause };
                digests.insert(path.clone(), tree::compute_digest(path).map_err(unreadable)?);
            }
            *digest = digests.get(path).cloned();
        }
    }
    Ok(())
}

fn resolve_paths(fixtures: &[FixturePath]) -> io::Result<Vec<PathBuf>> {
    let resolve = |path: &Path| path.canonicalize().map_err(|error| tree::add_path_to_error(path, error));
    fixtures.iter().map(|fixture| resolve(&fixture.path)).collect()
}

pub(super) fn resolve_hidden_paths(spec: &WorkspaceSpec) -> io::Result<Vec<PathBuf>> {
    resolve_paths(&spec.hidden_files)
}

/// Returns the paths that the directory fixtures have for the work directory's file `name`, the effective one first.
pub(crate) fn list_seed_sources(spec: &WorkspaceSpec, name: &str) -> io::Result<Vec<PathBuf>> {
    let hidden_paths = resolve_hidden_paths(spec)?;
    let paths = resolve_paths(&spec.directories)?.into_iter().rev().map(|directory| directory.join(name));
    Ok(paths.filter(|path| !hidden_paths.iter().any(|hidden| path.starts_with(hidden))).collect())
}

/// Copies the directory fixtures of `sample` into `directory`, without its hidden files, and then writes its files.
pub(super) fn seed_directory(directory: &WorkDirectory, sample: &Sample) -> io::Result<()> {
    let hidden_paths = resolve_hidden_paths(&sample.workspace)?;
    let is_hidden = |path: &Path| hidden_paths.iter().any(|hidden| hidden == path);
    for source in resolve_paths(&sample.workspace.directories)? {
        tree::copy_tree(&source, directory.path(), Some(SystemTime::UNIX_EPOCH + FIXTURE_MODIFIED), is_hidden)?;
    }
    sample.files.iter().try_for_each(|(name, text)| directory.write_file(name, text))
}

/// Copies the hidden files of `spec` into `directory`. They get the current time, so that build tools rebuild them.
pub(super) fn add_hidden_files(directory: &WorkDirectory, spec: &WorkspaceSpec) -> io::Result<()> {
    let fixtures = resolve_paths(&spec.directories)?;
    tree::grant_owner_access(directory.path())?;
    for source in resolve_hidden_paths(spec)? {
        let original_location = fixtures.iter().find_map(|fixture| source.strip_prefix(fixture).ok());
        let file_name = source.file_name().filter(|_| !source.is_dir()).map(Path::new);
        let destination = match original_location.or(file_name).filter(|name| name.iter().next().is_some()) {
            Some(name) => directory.prepare_path(&name.to_string_lossy())?,
            None => directory.path().to_owned(),
        };
        if source.is_dir() {
            tree::ensure_directory(&destination)?;
            tree::copy_tree(&source, &destination, None, |_| false)?;
        } else {
            tree::copy_file(&source, &destination, None)?;
        }
    }
    Ok(())
}
