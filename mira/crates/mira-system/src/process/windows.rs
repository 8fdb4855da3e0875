//! Process trees, Ctrl-C and standard streams on Windows.

use std::fs::File;
use std::io;
use std::os::windows::io::AsHandle;
use std::path::Path;

use filedescriptor::{FileDescriptor, StdioDescriptor};
use tokio::process::Command;

const CREATE_NEW_PROCESS_GROUP: u32 = 0x200;

/// A no-op, because Windows has no watchdog: commands keep running if their study is forcibly killed.
#[derive(Debug)]
pub(crate) struct WatchdogGuard;

impl WatchdogGuard {
    pub fn for_process_group(_leader: u32) -> Self {
        Self
    }

    pub fn for_container(_engine: &str, _name: &str) -> Self {
        Self
    }

    pub fn for_directory(_path: &Path) -> Self {
        Self
    }
}

// No-ops: the temporary directory is per-user, there is no executable bit, and `kill_group` kills the whole tree.
pub(super) fn initialize_process() {}
pub(super) fn set_private_permissions(_builder: &mut tempfile::Builder) {}
pub(super) fn kill_tree(_root: u32) {}
pub(crate) fn kill_children(_parent: u32) {}

/// Does nothing, because Windows has no file modes.
pub fn grant_public_access(_path: &Path) -> io::Result<()> {
    Ok(())
}

/// Does nothing, because Windows has no file modes.
pub fn grant_owner_access(_path: &Path) -> io::Result<()> {
    Ok(())
}

/// Returns `false`, because Windows has no executable bit.
pub fn is_executable(_metadata: &std::fs::Metadata) -> bool {
    false
}

/// Creates a symbolic link at `path` that points to the file `target`.
pub fn create_symlink(target: &Path, path: &Path) -> io::Result<()> {
    std::os::windows::fs::symlink_file(target, path)
}

pub(super) fn set_new_process_group(command: &mut Command) {
    command.creation_flags(CREATE_NEW_PROCESS_GROUP);
}

pub(super) fn kill_group(leader: u32) {
    // Fails only if every process in the tree has already exited.
    let _ = std::process::Command::new("taskkill").args(["/F", "/T", "/PID", &leader.to_string()]).output();
}

/// Installs a Ctrl-C handler immediately, and returns a future that completes on Ctrl-C.
pub fn listen_for_interrupt() -> io::Result<impl Future<Output = ()> + Send> {
    let mut interrupt = tokio::signal::windows::ctrl_c()?;
    Ok(async move {
        interrupt.recv().await;
    })
}

/// Returns the original stdin and stdout, then redirects stdin to `NUL` and stdout to stderr.
pub fn take_stdio() -> io::Result<(File, File)> {
    let input = io::stdin().as_handle().try_clone_to_owned()?;
    let output = io::stdout().as_handle().try_clone_to_owned()?;
    FileDescriptor::redirect_stdio(&File::open("NUL")?, StdioDescriptor::Stdin).map_err(io::Error::other)?;
    FileDescriptor::redirect_stdio(&io::stderr(), StdioDescriptor::Stdout).map_err(io::Error::other)?;
    Ok((input.into(), output.into()))
}

/// Returns `None`, because Windows has no practical limit on open handles.
pub fn get_descriptor_limit() -> Option<u64> {
    None
}
