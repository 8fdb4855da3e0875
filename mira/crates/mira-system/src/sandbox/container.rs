//! The container sandbox: the command lines of Podman and Docker.
//!
//! A trial has one container, which is started once for each command and stops when that command exits. Its file system
//! persists between commands, and its processes do not.

use std::collections::BTreeMap;
use std::fmt;
use std::path::Path;
use std::process::Stdio;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};

use mira_protocol::sync::lock;
use tokio::process::Command;
use tokio::sync::OnceCell;

use super::{Mount, SandboxConfig, SandboxError};
use crate::process::system::WatchdogGuard;
use crate::process::{find_program, run_command};

const ENGINE_VARIABLE: &str = "MIRA_CONTAINER_ENGINE";

/// A container engine.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Engine {
    /// Podman.
    Podman,
    /// Docker.
    Docker,
}

impl fmt::Display for Engine {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(self.get_program())
    }
}

impl Engine {
    /// Returns the engine named by `MIRA_CONTAINER_ENGINE`, or else the first of Podman and Docker that is on `PATH`.
    pub fn find() -> Result<Self, SandboxError> {
        if cfg!(windows) {
            return Err(SandboxError::RequiresLinux("the container sandbox"));
        }
        let requested = std::env::var(ENGINE_VARIABLE).unwrap_or_default();
        let mut engines = vec![Self::Podman, Self::Docker];
        engines.retain(|engine| requested.is_empty() || requested == engine.get_program());
        if engines.is_empty() {
            return Err(SandboxError::UnknownEngine(requested));
        }
        engines
            .into_iter()
            .find(|engine| find_program(engine.get_program()).is_some())
            .ok_or(SandboxError::MissingEngine)
    }

    fn get_program(self) -> &'static str {
        match self {
            Self::Podman => "podman",
            Self::Docker => "docker",
        }
    }

    /// Runs the engine with `args`, and fails unless it exits with status 0.
    pub(super) async fn run(self, args: &[&str]) -> Result<(), SandboxError> {
        let output = run_command(Command::new(self.get_program()).args(args), None).await?;
        output.describe_failure().map_or(Ok(()), |failure| Err(self.build_error(args[0], failure)))
    }

    pub(super) fn build_error(self, subcommand: &str, failure: String) -> SandboxError {
        SandboxError::EngineFailed { command: format!("{self} {subcommand}"), failure }
    }

    /// Makes `image` available unless it already is, by building the directory `context` or, without one, by pulling.
    ///
    /// Concurrent calls for one image share the work.
    pub async fn prepare_image(self, image: &str, context: Option<&Path>) -> Result<(), SandboxError> {
        static IMAGES: Mutex<BTreeMap<String, Arc<OnceCell<()>>>> = Mutex::new(BTreeMap::new());
        let is_prepared = lock(&IMAGES).entry(image.to_owned()).or_default().clone();
        let prepare = || async {
            match (self.run(&["image", "inspect", "--", image]).await, context) {
                (Ok(()), _) => Ok(()),
                (Err(_), Some(context)) => self.run(&["build", "--tag", image, "--", &context.to_string_lossy()]).await,
                (Err(_), None) => self.run(&["pull", "--quiet", "--", image]).await,
            }
        };
        is_prepared.get_or_try_init(prepare).await.copied()
    }
}

/// A trial's container, removed on drop.
#[derive(Debug)]
pub(super) struct Container {
    pub engine: Engine,
    name: String,
    /// The arguments of `run`, which creates the container.
    run_args: Vec<String>,
    is_created: AtomicBool,
    _watchdog_guard: WatchdogGuard,
}

impl Container {
    /// Describes a container of `image` whose entry point is `script`. `user` replaces the image's user.
    pub fn new(
        engine: Engine,
        image: &str,
        user: Option<&str>,
        config: &SandboxConfig,
        mounts: &[Mount],
        script: &str,
    ) -> Self {
        let name = format!("mira-{:016x}", fastrand::u64(..));
        let mut args = vec![format!("--name={name}")];
        let options = ["--hostname=sandbox", "--entrypoint=/bin/sh", "--stop-signal=KILL", "--log-driver=none"];
        args.extend(options.map(String::from));
        // Otherwise SELinux denies access to the mounts, unless the user's files are relabeled.
        args.push("--security-opt=label=disable".to_owned());
        // Proxy variables may contain a password.
        args.extend((engine == Engine::Podman).then(|| "--http-proxy=false".to_owned()));
        args.extend((!config.has_network).then(|| "--network=none".to_owned()));
        if !config.is_system_writable {
            args.extend(["--read-only", "--security-opt=no-new-privileges"].map(String::from));
        }
        args.extend(user.map(|user| format!("--user={user}")));
        args.extend(
            config.max_memory_mb.iter().flat_map(|mb| [format!("--memory={mb}m"), format!("--memory-swap={mb}m")]),
        );
        args.extend(config.max_processes.map(|count| format!("--pids-limit={count}")));
        // Docker rejects a limit above the number of cores.
        let core_count = std::thread::available_parallelism().map_or(1, usize::from) as f64;
        args.extend(config.max_cpus.map(|count| format!("--cpus={}", count.min(core_count))));
        args.extend(mounts.iter().map(|Mount { source, target, is_writable }| {
            format!("--volume={}:{}:{}", source.display(), target.display(), if *is_writable { "rw" } else { "ro" })
        }));
        args.extend(["--", image, script].map(String::from));
        let _watchdog_guard = WatchdogGuard::for_container(engine.get_program(), &name);
        Self { engine, name, run_args: args, is_created: AtomicBool::new(false), _watchdog_guard }
    }

    /// Builds the command that runs the container's entry point once.
    pub fn build_command(&self) -> Command {
        let mut command = Command::new(self.engine.get_program());
        if self.is_created.swap(true, Ordering::Relaxed) {
            command.args(["start", "--attach", &self.name]);
        } else {
            command.arg("run").args(&self.run_args);
        }
        command
    }

    /// Kills the container's processes, if it is running, and waits for them to exit.
    pub fn kill(&self) {
        self.run_blocking(&["stop"]);
    }

    fn run_blocking(&self, args: &[&str]) {
        let mut command = std::process::Command::new(self.engine.get_program());
        // Fails only if the container has already stopped, or was never created.
        let _ = command.args(args).arg(&self.name).stdin(Stdio::null()).output();
    }
}

impl Drop for Container {
    fn drop(&mut self) {
        if *self.is_created.get_mut() {
            self.run_blocking(&["rm", "--force", "--volumes"]);
        }
    }
}
