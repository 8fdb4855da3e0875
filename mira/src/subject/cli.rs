//! A subject that runs an external program.

use async_trait::async_trait;

#[cfg(feature = "models")]
use super::agent::CodingAgent;
use super::{Subject, SubjectError, TranscriptSource};
use crate::workspace::WorkspaceOptions;
use crate::{RunCx, Sample, SandboxConfig, Target, Transcript};
use mira_protocol::secrets;
use mira_system::sandbox;

/// A subject that runs a program for each trial, in a temporary working directory that contains the sample's files.
///
/// The placeholders `{prompt}`, `{workdir}`, `{sample.id}`, `{metadata.KEY}`, `{target.model}`, `{param.NAME}`,
/// `{endpoint.url}` and `{endpoint.key}` are expanded in the program name, the arguments and the values of environment
/// variables. Mira also sets the environment variables `MIRA_TARGET`, `MIRA_PROVIDER`, `MIRA_MODEL`, `MIRA_SAMPLE_ID`,
/// `MIRA_SEED` and `MIRA_TRAJECTORY_PATH`. The program inherits no credentials; see [`pass_env`](Self::pass_env).
///
/// A non-zero exit status fails the trial. Any processes that the program started are killed when it exits.
///
/// ```
/// use mira::{CliSubject, Sandbox};
///
/// let agent = CliSubject::new("./agent.sh").stdin_prompt().sandbox(Sandbox::Local);
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct CliSubject {
    pub(super) program: String,
    pub(super) args: Vec<String>,
    pub(super) resume_args: Option<Vec<String>>,
    pub(super) env: Vec<(String, String)>,
    pub(super) stdin_prompt: bool,
    pub(super) capture_files: bool,
    pub(super) source: TranscriptSource,
    pub(crate) workspace: WorkspaceOptions,
    /// Set if this is the subject behind `ClaudeCode` or `Codex`.
    #[cfg(feature = "models")]
    pub(super) managed_agent: Option<CodingAgent>,
}

impl CliSubject {
    /// Creates a subject that runs `program`, which is a name on `PATH` or a path.
    ///
    /// A relative path is resolved against the study's current directory.
    pub fn new(program: impl Into<String>) -> Self {
        Self {
            program: program.into(),
            args: Vec::new(),
            resume_args: None,
            env: Vec::new(),
            stdin_prompt: false,
            capture_files: false,
            source: TranscriptSource::Stdout,
            workspace: WorkspaceOptions::default(),
            #[cfg(feature = "models")]
            managed_agent: None,
        }
    }

    /// Adds an argument. It is passed directly to the program, without a shell.
    pub fn arg(self, arg: impl Into<String>) -> Self {
        self.args([arg])
    }

    /// Adds several arguments.
    pub fn args(mut self, args: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.args.extend(args.into_iter().map(Into::into));
        self
    }

    /// Sets the arguments for every turn after the first, for a program that stores its own conversation history.
    ///
    /// On those turns the prompt is only the latest user message, instead of the entire conversation.
    pub fn resume_with(mut self, args: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.resume_args = Some(args.into_iter().map(Into::into).collect());
        self
    }

    /// Sets an environment variable.
    pub fn env(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        let (name, value) = (name.into(), value.into());
        // A value with a placeholder is a template, not a secret.
        if !value.contains('{') {
            secrets::register_secrets(&[(name.clone().into(), value.clone().into())]);
        }
        self.env.push((name, value));
        self
    }

    /// Passes the study's environment variable `name` to the program, and to the sample's commands.
    ///
    /// Without a sandbox, a program inherits every variable except credentials. In a sandbox, it inherits none. The key
    /// of the target's provider is still replaced by the endpoint's.
    pub fn pass_env(mut self, name: impl Into<String>) -> Self {
        self.workspace.passed_env.push(name.into());
        self
    }

    /// Runs the program, the sample's commands and the checks in `sandbox`.
    ///
    /// If the sandbox cannot start on this machine, the eval fails to load.
    pub fn sandbox(mut self, sandbox: impl Into<SandboxConfig>) -> Self {
        self.workspace.sandbox = Some(sandbox.into());
        self
    }

    /// Writes the prompt to the program's stdin. By default, stdin is empty.
    pub fn stdin_prompt(mut self) -> Self {
        self.stdin_prompt = true;
        self
    }

    /// Captures the files of the working directory in the transcript, for use by scorers and reports.
    pub fn capture_files(mut self) -> Self {
        self.capture_files = true;
        self
    }

    /// Sets the source of the transcript. The default, [`TranscriptSource::Stdout`], uses stdout as the response.
    pub fn transcript(mut self, source: TranscriptSource) -> Self {
        self.source = source;
        self
    }
}

#[async_trait]
impl Subject for CliSubject {
    async fn run(&self, sample: &Sample, cx: &RunCx) -> Transcript {
        self.run_turn(sample, cx).await
    }

    fn validate(&self, target: &Target) -> Result<(), SubjectError> {
        #[cfg(feature = "models")]
        if let Some(agent) = self.managed_agent {
            agent.check_target(target)?;
            agent.find_program(&self.program)?;
        }
        let Some(config) = &self.workspace.sandbox else { return Ok(()) };
        sandbox::check_sandbox(config)?;
        if cfg!(feature = "models") && !target.is_sim() && (target.provider != "cli" || target.base_url.is_some()) {
            sandbox::check_port_forwarding()?;
        }
        self.resolve_workspace_options().map(drop).map_err(Into::into)
    }

    fn get_workspace_options(&self) -> Option<WorkspaceOptions> {
        Some(self.workspace.clone())
    }
}
