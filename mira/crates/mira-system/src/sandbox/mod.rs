//! Runs commands in bubblewrap or in a container, behind one interface.

mod bridge;
mod config;
mod container;
mod error;
mod local;
mod mounts;
mod script;

use std::path::{Path, PathBuf};
use std::{fs, io};

use tokio::sync::Mutex;

pub use self::bridge::check_port_forwarding;
pub use self::config::{Sandbox, SandboxConfig};
use self::container::Container;
pub use self::container::Engine;
pub use self::error::SandboxError;
pub use self::mounts::Mount;
use self::script::{NOT_FOUND_MARKER, READY_MARKER, STDIN_FILE, Script};
use crate::process::{CommandOutput, CommandSpec, WorkDirectory, block_on, run_command_with_timeout, system};
use crate::tree;

/// The home directory inside a sandbox.
pub const HOME_DIRECTORY: &str = "/home/sandbox";
/// The read-only directory inside a sandbox with the entry script, its stdin and the forwarded sockets.
const CONTROL_DIRECTORY: &str = "/opt/mira/control";
const SCRIPT_FILE: &str = "run.sh";

/// The directories of one trial's sandbox.
#[derive(Clone, Debug, Default)]
pub struct SandboxLayout {
    /// The directory inside the sandbox in which commands run, or `None` for the image's.
    pub directory: Option<String>,
    /// The trial's own directories and programs.
    pub mounts: Vec<Mount>,
    /// Host paths that must stay unreadable, even if they are under a granted or system directory.
    pub hidden_paths: Vec<PathBuf>,
    /// The user inside a container, or `None` for the image's.
    pub user: Option<String>,
}

#[derive(Debug)]
enum Backend {
    Local { bubblewrap: PathBuf, search_path: String },
    Container(Container),
}

/// One trial's sandbox. Files persist between its commands, and every process ends with the command that started it.
#[derive(Debug)]
pub struct SandboxSession {
    /// Declared before `state`, so that the container is removed before the directories that it mounts.
    backend: Backend,
    config: SandboxConfig,
    layout: SandboxLayout,
    mounts: Vec<Mount>,
    /// Contains the control, home and temporary directories.
    state: WorkDirectory,
    /// Whether a command was cancelled before it exited. Locked while one runs, as they share the control directory.
    is_interrupted: Mutex<bool>,
}

impl SandboxSession {
    /// Prepares a sandbox, and pulls its image if necessary. No process starts until the first command.
    pub async fn create(config: &SandboxConfig, layout: SandboxLayout) -> Result<Self, SandboxError> {
        let state = WorkDirectory::create()?;
        let granted = resolve_granted_paths(config)?;
        let mut mounts = match config.sandbox {
            Sandbox::Local => local::create_system_mounts(config, &state)?,
            Sandbox::Container(_) => Vec::new(),
        };
        mounts.extend(granted.iter().cloned());
        mounts.extend(mounts::create_masks(&mounts, &layout.hidden_paths, &state)?);
        mounts.extend(layout.mounts.iter().cloned());
        mounts.push(Mount::read_only(state.create_shared_directory("control")?, CONTROL_DIRECTORY));
        mounts.push(Mount::writable(state.create_shared_directory("home")?, HOME_DIRECTORY));
        // In a container of rootful Docker, the work directory belongs to another user.
        state.write_file(
            "home/.gitconfig",
            "[safe]\ndirectory = *\n[user]\nname = sandbox\nemail = sandbox@localhost\n",
        )?;
        if !config.is_system_writable {
            mounts.push(Mount::writable(state.create_shared_directory("tmp")?, "/tmp"));
        }
        // Parents are mounted first. Of several mounts with one target, only the last is kept.
        mounts.reverse();
        mounts.sort_by(|left, right| left.target.cmp(&right.target));
        mounts.dedup_by(|later, first| later.target == first.target);

        let backend = match &config.sandbox {
            Sandbox::Local => Backend::Local {
                bubblewrap: local::find_bubblewrap(config)?,
                search_path: local::build_search_path(&granted),
            },
            Sandbox::Container(image) => {
                let (engine, user) = (Engine::find()?, layout.user.as_deref());
                engine.prepare_image(image, None).await?;
                Backend::Container(Container::new(engine, image, user, config, &mounts, &get_script_path()))
            }
        };
        Ok(Self { backend, config: config.clone(), layout, mounts, state, is_interrupted: Mutex::default() })
    }

    /// Returns the directory inside the sandbox in which commands run.
    pub fn get_directory(&self) -> &str {
        self.layout.directory.as_deref().unwrap_or(".")
    }

    /// Returns the host path of [`HOME_DIRECTORY`].
    pub fn get_host_home(&self) -> PathBuf {
        self.state.path().join("home")
    }

    /// Runs `spec` inside the sandbox, and passes each stdout chunk to `on_chunk`.
    pub async fn run(&self, spec: &CommandSpec, on_chunk: impl FnMut(&[u8])) -> Result<CommandOutput, SandboxError> {
        let mut is_interrupted = self.is_interrupted.lock().await;
        if let (true, Backend::Container(container)) = (std::mem::replace(&mut *is_interrupted, true), &self.backend) {
            container.kill();
        }
        let (_forwarding_tasks, preamble) =
            bridge::forward_ports(&self.state.path().join("control"), &self.list_forwarded_ports(spec))?;
        self.write_script(spec, &preamble)?;
        let mut command = match &self.backend {
            Backend::Local { bubblewrap, .. } => {
                local::build_command(bubblewrap, &self.config, &self.mounts, &get_script_path())
            }
            Backend::Container(container) => container.build_command(),
        };
        // Killing PID 1 instead of the spawned process makes the latter exit only after the sandbox is empty.
        let kill = |pid| match &self.backend {
            Backend::Local { .. } => system::kill_children(pid),
            Backend::Container(container) => container.kill(),
        };
        let mut output = run_command_with_timeout(&mut command, None, on_chunk, spec.timeout, kill).await?;
        *is_interrupted = false;
        if let Some((_, stderr)) = output.stderr.split_once(READY_MARKER) {
            output.stderr = stderr.to_owned();
            return Ok(output);
        }
        let failure = output.describe_failure().unwrap_or_else(|| "exited before it ran the command".to_owned());
        Err(match &self.backend {
            _ if output.stderr.contains(NOT_FOUND_MARKER) => SandboxError::ProgramNotFound(spec.program.clone()),
            Backend::Local { .. } => SandboxError::BubblewrapFailed(format!("`bwrap` {failure}")),
            Backend::Container(container) => container.engine.build_error("run", failure),
        })
    }

    /// Copies the host program `path` into the sandbox unless it is visible there, and returns its path inside.
    pub fn import_program(&self, path: &Path) -> io::Result<String> {
        let (source, name) = (path.canonicalize()?, path.file_name().unwrap_or_default().to_string_lossy());
        if self.mounts.iter().any(|mount| mount.translate_path(&source).is_some_and(|inside| inside == source))
            && !self.layout.hidden_paths.iter().any(|hidden| source.starts_with(hidden))
        {
            return Ok(source.to_string_lossy().into_owned());
        }
        let copy = self.state.prepare_path(&format!("control/bin/{name}"))?;
        tree::copy_file(&source, &copy, None)?;
        Ok(format!("{CONTROL_DIRECTORY}/bin/{name}"))
    }

    fn list_forwarded_ports(&self, spec: &CommandSpec) -> Vec<u16> {
        if self.config.has_network && self.config.sandbox == Sandbox::Local {
            return Vec::new();
        }
        let mut ports = [spec.ports.as_slice(), &self.config.ports].concat();
        ports.sort_unstable();
        ports.dedup();
        ports
    }

    fn write_script(&self, spec: &CommandSpec, preamble: &str) -> io::Result<()> {
        let mut env = Vec::new();
        if !self.config.is_system_writable {
            env.push(("HOME", HOME_DIRECTORY));
        }
        let mut shared_directories = Vec::new();
        match &self.backend {
            Backend::Local { search_path, .. } => {
                env.extend([("PATH", search_path.as_str()), ("LANG", "C.UTF-8"), ("USER", "sandbox")]);
            }
            Backend::Container(_) => {
                let is_own =
                    |mount: &&Mount| mount.source.starts_with(self.state.path()) || self.layout.mounts.contains(mount);
                let own_mounts = self.mounts.iter().filter(is_own).filter(|mount| mount.is_writable);
                shared_directories.extend(own_mounts.map(|mount| mount.target.as_path()));
            }
        }
        env.extend(spec.env.iter().filter_map(|(name, value)| Some((name.as_str(), value.as_deref()?))));
        let (program, args, directory) = (&spec.program, &spec.args, self.layout.directory.as_deref());
        let watches_host = matches!(self.backend, Backend::Container(_));
        let script =
            Script { program, args, env, directory, preamble, watches_host, shared_directories: &shared_directories };
        let control = self.state.path().join("control");
        fs::write(control.join(STDIN_FILE), spec.stdin.as_deref().unwrap_or_default())?;
        fs::write(control.join(SCRIPT_FILE), script.render()?)
    }
}

fn get_script_path() -> String {
    format!("{CONTROL_DIRECTORY}/{SCRIPT_FILE}")
}

fn resolve_granted_paths(config: &SandboxConfig) -> io::Result<Vec<Mount>> {
    let resolve = |(path, is_writable): &(PathBuf, bool)| {
        let source = path.canonicalize().map_err(|error| tree::add_path_to_error(path, error))?;
        let is_plain = path.is_absolute() && path.iter().all(|part| part != "..");
        Ok(Mount { target: if is_plain { path.clone() } else { source.clone() }, source, is_writable: *is_writable })
    };
    config.paths.iter().map(resolve).collect()
}

/// Checks that a sandbox with `config` can start on this machine. Images are not checked, because that may pull them.
///
/// Each kind of sandbox is started at most once per process.
pub fn check_sandbox(config: &SandboxConfig) -> Result<(), SandboxError> {
    static VERIFIED: [tokio::sync::OnceCell<()>; 2] = [const { tokio::sync::OnceCell::const_new() }; 2];
    resolve_granted_paths(config)?;
    let is_local = config.sandbox == Sandbox::Local;
    if is_local {
        local::find_bubblewrap(config)?;
    }
    let verify = || async {
        if !is_local {
            return Engine::find()?.run(&["version"]).await;
        }
        let session = SandboxSession::create(&Sandbox::Local.into(), SandboxLayout::default()).await?;
        session.run(&CommandSpec::new("true"), |_| {}).await.map(drop)
    };
    block_on(VERIFIED[usize::from(is_local)].get_or_try_init(verify))?.copied()
}
