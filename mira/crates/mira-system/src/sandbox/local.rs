//! The local sandbox: bubblewrap's arguments, and the parts of this machine's system that it exposes.

use std::path::{Path, PathBuf};
use std::sync::LazyLock;
use std::{env, fs, io};

use tokio::process::Command;

use super::mounts::{Mount, create_masks};
use super::{HOME_DIRECTORY, SandboxConfig, SandboxError};
use crate::process::{WorkDirectory, find_program};

const SYSTEM_DIRECTORIES: [&str; 7] = ["/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/nix/store"];
/// Directories that stay visible even if one is the current or home directory, as it is for some service accounts.
const SHARED_DIRECTORIES: [&str; 5] = ["/usr/bin", "/usr/sbin", "/usr/lib", "/usr/local", "/usr/local/bin"];
/// Directories under `/usr` that contain projects or configuration rather than programs.
const PRIVATE_DIRECTORIES: [&str; 3] = ["/usr/src", "/usr/local/src", "/usr/local/etc"];
/// The entries of `/etc` that programs need. The rest may contain credentials, and is readable if the study runs as root.
const ETC_ENTRIES: [&str; 10] = [
    "alternatives",
    "ca-certificates",
    "ld.so.cache",
    "os-release",
    "pki/ca-trust",
    "pki/tls/certs",
    "protocols",
    "services",
    "ssl/certs",
    "ssl/openssl.cnf",
];
/// Prefixes of the versioned directories in `/etc` that language runtimes link to.
const ETC_PREFIXES: [&str; 2] = ["java", "python3"];
const SYSTEM_PATH: &str = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";
const RUST_DIRECTORY: &str = "/opt/mira/rust";
/// A fixed unprivileged user, so that a program's output does not depend on the account that runs the study.
const USER_ID: &str = "1000";

/// The read-only system: its directories, and the Rust toolchain, which rustup installs in the home directory.
static SYSTEM_MOUNTS: LazyLock<Vec<Mount>> = LazyLock::new(|| {
    let has_prefix = |name: &str| ETC_PREFIXES.iter().any(|prefix| name.starts_with(prefix));
    let runtimes = fs::read_dir("/etc").into_iter().flatten().flatten();
    let runtimes = runtimes.filter(|entry| has_prefix(&entry.file_name().to_string_lossy())).map(|entry| entry.path());
    let etc_entries = ETC_ENTRIES.iter().map(|name| Path::new("/etc").join(name)).chain(runtimes);
    let paths = SYSTEM_DIRECTORIES.iter().map(PathBuf::from).chain(etc_entries);
    let mounts = paths.filter_map(|path| Some(Mount::read_only(path.canonicalize().ok()?, path)));
    mounts.chain(find_rust_toolchain().map(|sysroot| Mount::read_only(sysroot, RUST_DIRECTORY))).collect()
});

fn find_rust_toolchain() -> Option<PathBuf> {
    let output = std::process::Command::new("rustc").args(["--print", "sysroot"]).output().ok()?;
    let sysroot = Path::new(str::from_utf8(&output.stdout).ok()?.trim()).canonicalize().ok()?;
    // Any other sysroot is a general installation prefix, which may contain more than the toolchain.
    sysroot.parent()?.ends_with("toolchains").then_some(sysroot)
}

/// Returns the path of `bwrap`, or the reason that `config` cannot be used on this machine.
pub(super) fn find_bubblewrap(config: &SandboxConfig) -> Result<PathBuf, SandboxError> {
    if !cfg!(target_os = "linux") {
        return Err(SandboxError::RequiresLinux("the local sandbox"));
    }
    if let Some(option) = config.find_container_option() {
        return Err(SandboxError::RequiresContainer(option));
    }
    find_program("bwrap").ok_or(SandboxError::MissingBubblewrap)
}

/// Returns the mounts of the system, with the files of `/etc` that describe the sandbox's user and host name.
pub(super) fn create_system_mounts(config: &SandboxConfig, state: &WorkDirectory) -> io::Result<Vec<Mount>> {
    let mut mounts = SYSTEM_MOUNTS.clone();
    // A project, a home directory or a tool's credentials may be inside a system directory.
    let cargo_credentials = env::var_os("CARGO_HOME").map(|home| Path::new(&home).join("credentials.toml"));
    let own_paths = [env::home_dir(), env::current_dir().ok(), Some(env::temp_dir()), cargo_credentials];
    let is_shared =
        |path: &PathBuf| SYSTEM_DIRECTORIES.iter().chain(&SHARED_DIRECTORIES).any(|shared| path == Path::new(shared));
    let own_paths = own_paths.into_iter().flatten().filter(|path| !is_shared(path));
    let private_paths: Vec<_> = own_paths.chain(PRIVATE_DIRECTORIES.map(PathBuf::from)).collect();
    mounts.extend(create_masks(&mounts, &private_paths, state)?);
    for (name, content) in [
        ("passwd", format!("sandbox:x:{USER_ID}:{USER_ID}::{HOME_DIRECTORY}:/bin/bash\n")),
        ("group", format!("sandbox:x:{USER_ID}:\n")),
        ("hosts", "127.0.0.1 localhost sandbox\n".to_owned()),
    ] {
        state.write_file(name, &content)?;
        mounts.push(Mount::read_only(state.path().join(name), Path::new("/etc").join(name)));
    }
    let resolver = Path::new("/etc/resolv.conf");
    mounts.extend(
        resolver.canonicalize().ok().filter(|_| config.has_network).map(|path| Mount::read_only(path, resolver)),
    );
    Ok(mounts)
}

/// Returns the sandbox's `PATH`: the entries of this process's `PATH` that are under `granted`, and then the system's.
pub(super) fn build_search_path(granted: &[Mount]) -> String {
    let path = env::var_os("PATH").unwrap_or_default();
    let entries = env::split_paths(&path).filter(|entry| granted.iter().any(|mount| entry.starts_with(&mount.target)));
    let entries: String = entries.map(|entry| format!("{}:", entry.display())).collect();
    format!("{entries}{RUST_DIRECTORY}/bin:{SYSTEM_PATH}")
}

/// Builds the command that runs `script` in new namespaces.
///
/// The script is PID 1, so the kernel has killed every other process of the sandbox by the time bubblewrap exits.
pub(super) fn build_command(bubblewrap: &Path, config: &SandboxConfig, mounts: &[Mount], script: &str) -> Command {
    let mut command = Command::new(bubblewrap);
    command.env_clear().current_dir("/");
    command.args(["--unshare-all", "--unshare-user", "--as-pid-1", "--die-with-parent", "--new-session"]);
    command.args(config.has_network.then_some("--share-net"));
    command.args(["--cap-drop", "ALL", "--uid", USER_ID, "--gid", USER_ID, "--hostname", "sandbox"]);
    command.args(["--proc", "/proc", "--dev", "/dev"]);
    for mount in mounts {
        command.arg(if mount.is_writable { "--bind" } else { "--ro-bind" }).arg(&mount.source).arg(&mount.target);
    }
    command.args(["--remount-ro", "/", "/bin/sh", script]);
    command
}
