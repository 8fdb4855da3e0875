//! A trial's work directory: its fixtures, its sandbox, and the commands that run in it.

mod changes;
mod resources;
mod seed;
mod shared_fixture;

use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, SystemTime};
use std::{fs, io};

use mira_protocol::workspace::WorkspaceSpec;
use mira_system::process::{CommandOutput, CommandSpec, StdoutBuffer, WorkDirectory, block_on};
use mira_system::sandbox::{HOME_DIRECTORY, Mount, SandboxConfig, SandboxLayout, SandboxSession};
use mira_system::tree;

pub(crate) use self::resources::{CheckDirectory, CheckDirectoryError, Stopwatch, TrialResources};
pub(crate) use self::seed::{compute_fixture_digests, list_seed_sources};
pub use self::shared_fixture::SharedFixture;
use crate::context::AttemptScope;
use crate::{RunCx, Sample};

/// The work directory inside a sandbox. It is the same for every trial, so that recordings do not depend on it.
const SANDBOX_DIRECTORY: &str = "/workspace";
/// A program under one of these directories is looked up inside the sandbox, and not on the host.
const SANDBOX_PROGRAM_DIRECTORIES: [&str; 4] = ["/bin", "/sbin", "/usr", "/opt/mira"];
const TEARDOWN_TIMEOUT: Duration = Duration::from_secs(60);

/// How a subject's work directory is isolated. Checks on a saved transcript use it to recreate the sandbox.
#[derive(Clone, Debug)]
pub struct WorkspaceOptions {
    pub(crate) sandbox: Option<SandboxConfig>,
    pub(crate) layout: SandboxLayout,
    /// The path of the work directory inside the sandbox.
    pub(crate) mount_point: String,
    /// The variables that the sample's commands receive even if they are credentials.
    pub(crate) passed_env: Vec<String>,
}

impl Default for WorkspaceOptions {
    fn default() -> Self {
        // Root is the only user of a container that can write to a mount under every engine.
        let (directory, user) = (Some(SANDBOX_DIRECTORY.to_owned()), Some("0".to_owned()));
        let layout = SandboxLayout { directory, user, ..SandboxLayout::default() };
        Self { sandbox: None, layout, mount_point: SANDBOX_DIRECTORY.to_owned(), passed_env: Vec::new() }
    }
}

/// An error from preparing a work directory.
#[derive(Debug, thiserror::Error)]
pub(crate) enum WorkspaceError {
    #[error("cannot prepare the work directory: {0}")]
    Io(#[from] io::Error),
    #[error("the setup command `{command}` {failure}")]
    Setup { command: String, failure: String },
}

/// A work directory, with the sandbox that its commands run in. Dropping it runs the sample's teardown commands.
pub(crate) struct Workspace {
    /// Declared before `directory`, so that the container is removed before the directory that it mounts.
    sandbox: Option<SandboxSession>,
    pub directory: WorkDirectory,
    /// A copy of the directory after the setup commands, and the time of that copy. Set if changes are recorded.
    baseline: Option<(WorkDirectory, SystemTime)>,
    /// The home directory of a coding agent that is not sandboxed.
    home: OnceLock<WorkDirectory>,
    hidden_files_added: tokio::sync::OnceCell<()>,
    options: WorkspaceOptions,
    spec: WorkspaceSpec,
    sample_id: String,
    scope: Arc<AttemptScope>,
}

impl Workspace {
    /// Creates a work directory with the fixtures of `sample`, and runs the sample's setup commands in it.
    pub async fn create(sample: &Sample, options: WorkspaceOptions, cx: &RunCx) -> Result<Self, WorkspaceError> {
        let is_sandboxed = options.sandbox.is_some();
        let directory = if is_sandboxed { WorkDirectory::create_for_sandbox() } else { WorkDirectory::create() }?;
        seed::seed_directory(&directory, sample)?;
        let mut sandbox = None;
        if let Some(config) = &options.sandbox {
            let mut layout = options.layout.clone();
            layout.mounts.push(Mount::writable(directory.path(), &options.mount_point));
            layout.hidden_paths.extend(seed::resolve_hidden_paths(&sample.workspace)?);
            sandbox = Some(SandboxSession::create(config, layout).await.map_err(io::Error::from)?);
        }
        let mut workspace = Self {
            sandbox,
            directory,
            baseline: None,
            home: OnceLock::new(),
            hidden_files_added: tokio::sync::OnceCell::new(),
            options,
            spec: sample.workspace.clone(),
            sample_id: sample.id.clone(),
            scope: cx.scope.clone(),
        };
        for command in &sample.workspace.setup {
            let mut spec = workspace.build_sample_command(command);
            set_fixed_git_identity(&mut spec);
            if let Some(failure) = workspace.run(&spec).await?.describe_failure() {
                return Err(WorkspaceError::Setup { command: command.clone(), failure });
            }
        }
        let runs_in_directory = workspace.options.layout.directory.as_ref() == Some(&workspace.options.mount_point);
        if runs_in_directory && (is_sandboxed || !sample.workspace.is_empty()) {
            workspace.baseline = Some((changes::copy_baseline(&workspace.directory)?, SystemTime::now()));
        }
        Ok(workspace)
    }

    pub fn is_sandboxed(&self) -> bool {
        self.sandbox.is_some()
    }

    /// Returns whether commands can reach the network.
    #[cfg(feature = "models")]
    pub fn has_network(&self) -> bool {
        self.options.sandbox.as_ref().is_none_or(SandboxConfig::has_network)
    }

    /// Returns the directory in which commands run, as they see it.
    pub fn get_current_directory(&self) -> String {
        let host_path = || self.directory.path().to_string_lossy().into_owned();
        self.sandbox.as_ref().map_or_else(host_path, |sandbox| sandbox.get_directory().to_owned())
    }

    /// Returns the path of the work directory's file `name`, as commands see it.
    pub fn get_file_path(&self, name: &str) -> String {
        let root = if self.is_sandboxed() { Path::new(&self.options.mount_point) } else { self.directory.path() };
        root.join(name).to_string_lossy().into_owned()
    }

    /// Returns the trial's own home directory: its path on the host, and its path as commands see it.
    #[cfg_attr(not(feature = "models"), expect(dead_code, reason = "only coding agents use it"))]
    pub fn get_home(&self) -> io::Result<(PathBuf, String)> {
        if let Some(sandbox) = &self.sandbox {
            return Ok((sandbox.get_host_home(), HOME_DIRECTORY.to_owned()));
        }
        let home = match self.home.get() {
            Some(home) => home,
            None => WorkDirectory::create().map(|home| self.home.get_or_init(|| home))?,
        };
        Ok((home.path().to_owned(), home.path().to_string_lossy().into_owned()))
    }

    /// Returns `program` as commands must name it. A relative path starts from the study's current directory, and a
    /// program on the host is copied into the sandbox.
    pub fn resolve_program(&self, program: &str) -> io::Result<String> {
        if Path::new(program).components().count() < 2 {
            return Ok(program.to_owned());
        }
        let path = std::path::absolute(program)?;
        let is_inside = |directory: &str| Path::new(program).starts_with(directory);
        let is_on_host =
            || !is_inside(&self.options.mount_point) && !SANDBOX_PROGRAM_DIRECTORIES.into_iter().any(is_inside);
        match &self.sandbox {
            Some(sandbox) if is_on_host() && path.is_file() => sandbox.import_program(&path),
            _ => Ok(path.to_string_lossy().into_owned()),
        }
    }

    /// Builds one of the sample's setup, check or teardown commands.
    pub fn build_sample_command(&self, script: &str) -> CommandSpec {
        let mut spec = CommandSpec::from_script(script);
        spec.pass_env(&self.options.passed_env);
        spec.set_env("MIRA_SAMPLE_ID", &self.sample_id);
        spec
    }

    /// Runs `spec` in the work directory, inside the sandbox if there is one.
    pub async fn run(&self, spec: &CommandSpec) -> io::Result<CommandOutput> {
        let mut stdout = StdoutBuffer::default();
        let output = self.run_streaming(spec, |bytes| stdout.push(bytes)).await?;
        Ok(stdout.add_to_output(output))
    }

    /// Like [`Self::run`], but passes each stdout chunk to `on_chunk` instead of buffering it.
    pub async fn run_streaming(&self, spec: &CommandSpec, on_chunk: impl FnMut(&[u8])) -> io::Result<CommandOutput> {
        match &self.sandbox {
            Some(sandbox) => Ok(sandbox.run(spec, on_chunk).await?),
            None => spec.run_in(self.directory.path(), on_chunk).await,
        }
    }

    /// Copies the sample's hidden files into the work directory, unless they were already copied.
    pub async fn add_hidden_files(&self) -> io::Result<()> {
        let add = || async { seed::add_hidden_files(&self.directory, &self.spec) };
        self.hidden_files_added.get_or_try_init(add).await.copied()
    }

    /// Writes `bytes` to the file `name`, and sets its executable bit if `is_executable`.
    fn write_bytes(&self, name: &str, bytes: &[u8], is_executable: bool) -> io::Result<()> {
        let path = self.directory.prepare_path(name)?;
        fs::write(&path, bytes)?;
        if is_executable { tree::grant_owner_access(&path) } else { Ok(()) }
    }

    async fn run_teardown_commands(&self) {
        for command in &self.spec.teardown {
            let spec = CommandSpec { timeout: Some(TEARDOWN_TIMEOUT), ..self.build_sample_command(command) };
            let outcome = self.run(&spec).await;
            let failure =
                outcome.map_or_else(|error| Some(format!("failed: {error}")), |output| output.describe_failure());
            if let Some((failure, log)) = failure.zip(self.scope.log.as_ref()) {
                log(format!("the teardown command `{command}` {failure}"));
            }
        }
    }
}

impl Drop for Workspace {
    fn drop(&mut self) {
        // This runs in a destructor so that it also follows a timeout, a cancellation and a panic.
        if !self.spec.teardown.is_empty() {
            let _ = block_on(self.run_teardown_commands());
        }
    }
}

/// Makes the commits of `spec` reproducible. Agents send commit hashes to the model, so a replay needs the same ones.
pub(crate) fn set_fixed_git_identity(spec: &mut CommandSpec) {
    for role in ["AUTHOR", "COMMITTER"] {
        for (field, value) in [("NAME", "sandbox"), ("EMAIL", "sandbox@localhost"), ("DATE", "2020-01-01T00:00:00Z")] {
            spec.set_env(format!("GIT_{role}_{field}"), value);
        }
    }
}
