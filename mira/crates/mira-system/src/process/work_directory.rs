//! The temporary working directory of a command.

use std::path::{Component, Path, PathBuf};
use std::sync::LazyLock;
use std::time::Duration;
use std::{env, fs, io, thread};

use super::system::{self, WatchdogGuard};
use crate::tree;

pub(super) const WORK_DIRECTORY_PREFIX: &str = "mira-work-";

/// The canonicalized temporary directory, so that this process and the command see the same work directory path.
pub(super) static TEMPORARY_ROOT: LazyLock<PathBuf> = LazyLock::new(|| {
    let parent = env::temp_dir();
    if cfg!(unix) { parent.canonicalize().unwrap_or(parent) } else { parent }
});

/// A new temporary directory that only its owner can access, removed on drop.
#[derive(Debug)]
pub struct WorkDirectory {
    /// The directory that is removed. It is `path` or its parent.
    root: PathBuf,
    path: PathBuf,
    _watchdog_guard: WatchdogGuard,
}

impl WorkDirectory {
    /// Creates an empty directory.
    pub fn create() -> io::Result<Self> {
        system::initialize_process();
        let mut builder = tempfile::Builder::new();
        system::set_private_permissions(&mut builder);
        let root = builder.prefix(WORK_DIRECTORY_PREFIX).rand_bytes(10).tempdir_in(&*TEMPORARY_ROOT)?.keep();
        Ok(Self { _watchdog_guard: WatchdogGuard::for_directory(&root), path: root.clone(), root })
    }

    /// Creates an empty directory to mount in a sandbox. Its parent stays private, whichever mode the sandbox sets.
    pub fn create_for_sandbox() -> io::Result<Self> {
        let mut directory = Self::create()?;
        directory.path = directory.create_shared_directory("work")?;
        Ok(directory)
    }

    /// Returns the directory's path.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Creates the subdirectory `name`, to which any user of a container may write.
    pub fn create_shared_directory(&self, name: &str) -> io::Result<PathBuf> {
        let path = self.join(name)?;
        fs::create_dir(&path)?;
        system::grant_public_access(&path)?;
        Ok(path)
    }

    /// Returns the full path of `name`. Fails if `name` is empty, is absolute or contains `..`.
    pub fn join(&self, name: &str) -> io::Result<PathBuf> {
        let parts = || Path::new(name).components().filter(|part| *part != Component::CurDir);
        if parts().next().is_some() && parts().all(|part| matches!(part, Component::Normal(_))) {
            return Ok(self.path.components().chain(parts()).collect());
        }
        let message = format!("the path {name:?} leaves the work directory; use a relative path without `..`");
        Err(io::Error::new(io::ErrorKind::InvalidInput, message))
    }

    /// Returns the full path of `name` after creating its parent directories.
    ///
    /// A symbolic link that a command left in place of a parent is replaced, so the path is inside this directory.
    pub fn prepare_parent(&self, name: &str) -> io::Result<PathBuf> {
        let path = self.join(name)?;
        let parents: Vec<_> = path.ancestors().skip(1).take_while(|parent| *parent != self.path).collect();
        parents.into_iter().rev().try_for_each(tree::ensure_directory)?;
        Ok(path)
    }

    /// Like [`Self::prepare_parent`], but also removes whatever is at the path.
    pub fn prepare_path(&self, name: &str) -> io::Result<PathBuf> {
        let path = self.prepare_parent(name)?;
        tree::remove_path(&path)?;
        Ok(path)
    }

    /// Writes `text` to the file `name`, and makes it executable if `text` starts with `#!`.
    pub fn write_file(&self, name: &str, text: &str) -> io::Result<()> {
        let path = self.prepare_path(name)?;
        fs::write(&path, text).map_err(|error| tree::add_path_to_error(Path::new(name), error))?;
        if text.starts_with("#!") { system::grant_owner_access(&path) } else { Ok(()) }
    }

    /// Opens `name` if it is a regular file. A symbolic link could point outside this directory, and a FIFO would block.
    pub fn open_file(&self, name: &str) -> io::Result<fs::File> {
        let path = self.join(name)?;
        let is_regular = fs::symlink_metadata(&path)?.is_file();
        if !is_regular || path.ancestors().take_while(|parent| *parent != self.path).any(Path::is_symlink) {
            return Err(io::Error::other("it is not a regular file"));
        }
        fs::File::open(path)
    }
}

impl Drop for WorkDirectory {
    fn drop(&mut self) {
        // A process that was just killed may still complete a write.
        for delay_ms in [0, 10, 100] {
            thread::sleep(Duration::from_millis(delay_ms));
            if fs::remove_dir(&self.root).or_else(|_| tree::remove_path(&self.root)).is_ok() {
                return;
            }
        }
    }
}
