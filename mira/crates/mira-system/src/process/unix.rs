//! Process groups, signals and standard streams on Unix.

use std::fs::{self, File, Metadata, Permissions};
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::sync::Once;

use rustix::process::{Pid, Resource, Rlimit, Signal, getrlimit, kill_process, kill_process_group, setrlimit};
use tokio::process::Command;
use tokio::signal::unix::{SignalKind, signal};

pub(crate) use super::watchdog::WatchdogGuard;

/// The highest descriptor limit that macOS grants. A command uses four descriptors, and the default may be 256.
const MAX_OPEN_FILES: u64 = 10_240;

/// Raises the file descriptor limit and starts the watchdog, once per process.
pub(super) fn initialize_process() {
    static ONCE: Once = Once::new();
    ONCE.call_once(|| {
        let limit = getrlimit(Resource::Nofile);
        let desired_limit = limit.maximum.map_or(MAX_OPEN_FILES, |hard_limit| hard_limit.min(MAX_OPEN_FILES));
        let _ = setrlimit(
            Resource::Nofile,
            Rlimit { current: limit.current.map(|soft_limit| soft_limit.max(desired_limit)), ..limit },
        );
        super::watchdog::start();
    });
}

/// Returns the number of file descriptors that a process may open after it has raised its soft limit.
pub fn get_descriptor_limit() -> Option<u64> {
    getrlimit(Resource::Nofile).maximum
}

pub(super) fn set_new_process_group(command: &mut Command) {
    command.process_group(0);
}

pub(super) fn kill_group(leader: u32) {
    if let Some(leader) = to_pid(leader) {
        // Fails only if every process in the group has already exited.
        let _ = kill_process_group(leader, Signal::KILL);
    }
}

/// Kills a live process, its descendants and their groups.
pub(super) fn kill_tree(root: u32) {
    let mut queue = vec![root];
    while let Some(id) = queue.pop() {
        queue.extend(list_children(id));
        kill_group(id);
        let _ = to_pid(id).map(|process| kill_process(process, Signal::KILL));
    }
}

/// Kills the descendants of a live process.
pub(crate) fn kill_children(parent: u32) {
    list_children(parent).into_iter().for_each(kill_tree);
}

/// Returns the children of a live process. Only Linux lists them.
fn list_children(parent: u32) -> Vec<u32> {
    let threads = fs::read_dir(format!("/proc/{parent}/task")).into_iter().flatten().flatten();
    let children: String =
        threads.filter_map(|thread| fs::read_to_string(thread.path().join("children")).ok()).collect();
    children.split_whitespace().filter_map(|child| child.parse().ok()).collect()
}

fn to_pid(id: u32) -> Option<Pid> {
    i32::try_from(id).ok().and_then(Pid::from_raw)
}

/// Sets the mode of `path` to 0755.
pub fn grant_owner_access(path: &Path) -> io::Result<()> {
    fs::set_permissions(path, Permissions::from_mode(0o755))
}

/// Sets the mode of `path` to 0777.
pub fn grant_public_access(path: &Path) -> io::Result<()> {
    fs::set_permissions(path, Permissions::from_mode(0o777))
}

/// Returns whether the file's owner may execute it.
pub fn is_executable(metadata: &Metadata) -> bool {
    metadata.permissions().mode() & 0o100 != 0
}

/// Creates a symbolic link at `path` that points to `target`.
pub fn create_symlink(target: &Path, path: &Path) -> io::Result<()> {
    std::os::unix::fs::symlink(target, path)
}

/// Makes `builder` create directories with mode 0700.
pub(super) fn set_private_permissions(builder: &mut tempfile::Builder) {
    builder.permissions(Permissions::from_mode(0o700));
}

/// Installs SIGINT and SIGTERM handlers immediately, and returns a future that completes on the first signal.
pub fn listen_for_interrupt() -> io::Result<impl Future<Output = ()> + Send> {
    let mut interrupt = signal(SignalKind::interrupt())?;
    let mut terminate = signal(SignalKind::terminate())?;
    // With SIGXFSZ handled, a write past the file size limit returns an error instead of killing the process.
    drop(signal(SignalKind::from_raw(rustix::process::Signal::XFSZ.as_raw()))?);
    Ok(async move {
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
        }
    })
}

/// Returns the original stdin and stdout, then redirects stdin to `/dev/null` and stdout to stderr.
pub fn take_stdio() -> io::Result<(File, File)> {
    let input = rustix::io::fcntl_dupfd_cloexec(io::stdin(), 3)?;
    let output = rustix::io::fcntl_dupfd_cloexec(io::stdout(), 3)?;
    rustix::stdio::dup2_stdin(File::open("/dev/null")?)?;
    rustix::stdio::dup2_stdout(io::stderr())?;
    Ok((input.into(), output.into()))
}
