//! The choice of sandbox, and the access that is granted inside it.

use std::path::PathBuf;

/// The isolation that a program runs in.
///
/// Inside, the program has its work directory, an empty home directory, a read-only system, and no network except the
/// trial's model endpoint and services. Use [`SandboxConfig`] to grant more.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Sandbox {
    /// Linux namespaces, created by bubblewrap. The system directories are those of this machine.
    Local,
    /// A Podman or Docker container of the given image.
    Container(String),
}

/// A [`Sandbox`] with additional access and resource limits.
#[derive(Clone, Debug, PartialEq)]
#[must_use]
pub struct SandboxConfig {
    pub(super) sandbox: Sandbox,
    /// Each granted host path, and whether it is writable.
    pub(super) paths: Vec<(PathBuf, bool)>,
    pub(super) ports: Vec<u16>,
    pub(super) has_network: bool,
    pub(super) is_system_writable: bool,
    pub(super) max_memory_mb: Option<u64>,
    pub(super) max_processes: Option<u32>,
    pub(super) max_cpus: Option<f64>,
}

impl From<Sandbox> for SandboxConfig {
    fn from(sandbox: Sandbox) -> Self {
        Self::new(sandbox)
    }
}

impl SandboxConfig {
    /// Creates a configuration that grants no additional access.
    pub fn new(sandbox: Sandbox) -> Self {
        Self {
            sandbox,
            paths: Vec::new(),
            ports: Vec::new(),
            has_network: false,
            is_system_writable: false,
            max_memory_mb: None,
            max_processes: None,
            max_cpus: None,
        }
    }

    /// Makes the file or directory `path` readable, at the same absolute path. Hidden files under it stay hidden.
    pub fn allow_read(mut self, path: impl Into<PathBuf>) -> Self {
        self.paths.push((path.into(), false));
        self
    }

    /// Like [`allow_read`](Self::allow_read), but also allows writing.
    pub fn allow_write(mut self, path: impl Into<PathBuf>) -> Self {
        self.paths.push((path.into(), true));
        self
    }

    /// Forwards `127.0.0.1:port` inside the sandbox to the same address on this machine.
    pub fn allow_port(mut self, port: u16) -> Self {
        self.ports.push(port);
        self
    }

    /// Allows all network access. In the local sandbox, this includes every server on this machine's loopback interface.
    pub fn allow_network(mut self) -> Self {
        self.has_network = true;
        self
    }

    /// Makes the container's own file system writable, and keeps the image's home directory. Containers only.
    pub fn allow_system_writes(mut self) -> Self {
        self.is_system_writable = true;
        self
    }

    /// Limits the memory of all processes together, in MiB. Containers only.
    pub fn max_memory_mb(mut self, megabytes: u64) -> Self {
        self.max_memory_mb = Some(megabytes);
        self
    }

    /// Limits the number of processes and threads. Containers only.
    pub fn max_processes(mut self, count: u32) -> Self {
        self.max_processes = Some(count);
        self
    }

    /// Limits CPU time to that of `count` cores. Containers only.
    pub fn max_cpus(mut self, count: f64) -> Self {
        self.max_cpus = Some(count);
        self
    }

    /// Returns whether [`allow_network`](Self::allow_network) is set.
    pub fn has_network(&self) -> bool {
        self.has_network
    }

    /// Returns the name of an option that is set and that only containers support.
    pub(super) fn find_container_option(&self) -> Option<&'static str> {
        let options = [
            ("allow_system_writes", self.is_system_writable),
            ("max_memory_mb", self.max_memory_mb.is_some()),
            ("max_processes", self.max_processes.is_some()),
            ("max_cpus", self.max_cpus.is_some()),
        ];
        options.into_iter().find_map(|(name, is_set)| is_set.then_some(name))
    }
}
