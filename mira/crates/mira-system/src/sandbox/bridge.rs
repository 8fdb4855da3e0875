//! Forwards loopback ports from a sandbox that has no network to this machine.
//!
//! Inside the sandbox, socat accepts TCP connections and connects to a Unix socket in the control directory. This
//! process accepts those connections and connects to the same port on its own loopback interface.

use std::path::{Path, PathBuf};
use std::sync::LazyLock;
use std::{fs, io};

use tokio::task::JoinSet;

use super::{CONTROL_DIRECTORY, SandboxError};
use crate::process::find_program;

/// The directory, inside the control directory, with copies of socat and its libraries.
const SOCAT_DIRECTORY: &str = "socat";

/// This machine's socat. It is copied into the sandbox with its libraries, so that images need not contain it.
struct Socat {
    /// The dynamic loader, or `None` if socat is statically linked.
    loader: Option<PathBuf>,
    /// socat itself, and then its shared libraries.
    files: Vec<PathBuf>,
}

static SOCAT: LazyLock<Option<Socat>> = LazyLock::new(|| {
    let mut socat = Socat { loader: None, files: vec![find_program("socat")?] };
    let output = std::process::Command::new("ldd").env_remove("LD_PRELOAD").arg(&socat.files[0]).output().ok()?;
    for line in String::from_utf8_lossy(&output.stdout).lines().map(str::trim) {
        let path = line.find('/').zip(line.rfind(" (")).and_then(|(start, end)| line.get(start..end));
        match path.map(PathBuf::from) {
            Some(path) if line.starts_with('/') => socat.loader = Some(path),
            path => socat.files.extend(path),
        }
    }
    Some(socat)
});

fn find_socat() -> Result<&'static Socat, SandboxError> {
    if !cfg!(target_os = "linux") {
        return Err(SandboxError::RequiresLinux("connecting a sandbox to the model endpoint"));
    }
    SOCAT.as_ref().ok_or(SandboxError::MissingSocat)
}

/// Checks that ports can be forwarded on this machine.
pub fn check_port_forwarding() -> Result<(), SandboxError> {
    find_socat().map(drop)
}

/// Forwards `ports` until the returned tasks are dropped. Also returns the shell code that starts the sandbox's side.
pub(super) fn forward_ports(control: &Path, ports: &[u16]) -> Result<(JoinSet<()>, String), SandboxError> {
    let (mut tasks, mut script) = (JoinSet::new(), String::new());
    for &port in ports {
        let socat = install_socat(control)?;
        tasks.spawn(listen_on_socket(&control.join(format!("{port}.sock")), port)?);
        // socat has no readiness signal other than its log.
        script += &format!(
            "{{ trap '' PIPE; {socat} -d -d TCP4-LISTEN:{port},bind=127.0.0.1,fork,reuseaddr,nodelay,backlog=1024 \
             UNIX-CONNECT:{CONTROL_DIRECTORY}/{port}.sock 2>&1 >/dev/null & }} | \
             {{ while read -r line; do case $line in *listening*) exit 0;; esac; echo \"$line\" >&2; done; exit 1; }} || exit\n"
        );
    }
    Ok((tasks, script))
}

/// Copies socat into `control` unless it is there, and returns the command that runs it inside the sandbox.
fn install_socat(control: &Path) -> Result<String, SandboxError> {
    let socat = find_socat()?;
    let directory = control.join(SOCAT_DIRECTORY);
    if !directory.exists() {
        fs::create_dir(&directory)?;
        for path in socat.files.iter().chain(&socat.loader) {
            fs::copy(path, directory.join(path.file_name().unwrap_or_default()))?;
        }
    }
    let directory = format!("{CONTROL_DIRECTORY}/{SOCAT_DIRECTORY}");
    let loader = socat.loader.as_ref().and_then(|path| path.file_name());
    let prefix = loader.map(|name| format!("{directory}/{} --library-path {directory} ", name.display()));
    Ok(format!("{}{directory}/socat", prefix.unwrap_or_default()))
}

/// Binds the Unix socket `path`, and returns a future that forwards its connections to `port`.
#[cfg(unix)]
fn listen_on_socket(path: &Path, port: u16) -> io::Result<impl Future<Output = ()> + use<>> {
    use tokio::net::{TcpStream, UnixListener};

    crate::tree::remove_path(path)?;
    let listener = UnixListener::bind(path).map_err(|error| crate::tree::add_path_to_error(path, error))?;
    // An image's user may differ from this process's. The parent directory is private.
    crate::process::system::grant_public_access(path)?;
    Ok(async move {
        let mut connections = JoinSet::new();
        loop {
            let Ok((mut inside, _)) = listener.accept().await else {
                // File descriptors are exhausted until a trial finishes.
                tokio::time::sleep(std::time::Duration::from_millis(20)).await;
                continue;
            };
            while connections.try_join_next().is_some() {}
            connections.spawn(async move {
                let mut outside = TcpStream::connect((std::net::Ipv4Addr::LOCALHOST, port)).await?;
                outside.set_nodelay(true)?;
                tokio::io::copy_bidirectional(&mut inside, &mut outside).await
            });
        }
    })
}

#[cfg(not(unix))]
fn listen_on_socket(_path: &Path, _port: u16) -> io::Result<std::future::Ready<()>> {
    Err(io::ErrorKind::Unsupported.into())
}
