//! Claude Code and Codex: their subjects, and the configuration that routes them through the model endpoint.

mod configuration;
mod installation;

use super::{CliSubject, Subject, SubjectError, TranscriptSource};
use crate::workspace::WorkspaceOptions;
use crate::{RunCx, Sample, Sandbox, SandboxConfig, Target, Transcript};

/// A supported coding agent.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum CodingAgent {
    ClaudeCode,
    Codex,
}

impl CodingAgent {
    /// Returns the agent that writes the format of `source`.
    pub fn from_source(source: &TranscriptSource) -> Option<Self> {
        match source {
            TranscriptSource::ClaudeCode => Some(Self::ClaudeCode),
            TranscriptSource::Codex => Some(Self::Codex),
            _ => None,
        }
    }

    /// Checks that `target` serves the API that this agent calls.
    pub fn check_target(self, target: &Target) -> Result<(), SubjectError> {
        let (agent, provider, api) = match self {
            Self::ClaudeCode => ("Claude Code", "anthropic", "Anthropic's Messages API"),
            Self::Codex => ("Codex", "openai", "OpenAI's Responses API"),
        };
        let is_other_api = matches!(target.provider.as_str(), "anthropic" | "gemini");
        if !target.model.is_empty() && (target.provider == provider || target.base_url.is_some() && !is_other_api) {
            return Ok(());
        }
        let label = &target.label;
        Err(format!(
            "{agent} cannot run on the target {label:?}; use `Target::{provider}(MODEL)`, or a target whose \
             `base_url` serves {api}"
        )
        .into())
    }
}

/// Defines a subject that wraps a preconfigured [`CliSubject`].
macro_rules! define_agent {
    ($(#[$doc:meta])* $name:ident) => {
        $(#[$doc])*
        #[derive(Clone, Debug)]
        #[must_use]
        pub struct $name(CliSubject);

        impl $name {
            /// Replaces the default sandbox, [`Sandbox::Local`]. The agent's installation is mounted into a container,
            /// so the image need not contain it.
            pub fn sandbox(self, sandbox: impl Into<SandboxConfig>) -> Self {
                Self(self.0.sandbox(sandbox))
            }

            /// Runs the agent with your privileges and without approval prompts. Use it only on a disposable machine.
            pub fn without_sandbox(mut self) -> Self {
                self.0.workspace.sandbox = None;
                self
            }

            /// Sets the path of the agent's program, which is otherwise found on `PATH`.
            pub fn program(mut self, program: impl Into<String>) -> Self {
                self.0.program = program.into();
                self
            }

            /// Adds command-line arguments to every turn. They may contain placeholders.
            pub fn args(mut self, args: impl IntoIterator<Item = impl Into<String>>) -> Self {
                let args: Vec<String> = args.into_iter().map(Into::into).collect();
                self.0.resume_args.get_or_insert_default().extend(args.iter().cloned());
                Self(self.0.args(args))
            }

            /// See [`CliSubject::env`].
            pub fn env(self, name: impl Into<String>, value: impl Into<String>) -> Self {
                Self(self.0.env(name, value))
            }

            /// See [`CliSubject::pass_env`].
            pub fn pass_env(self, name: impl Into<String>) -> Self {
                Self(self.0.pass_env(name))
            }

            /// See [`CliSubject::capture_files`].
            pub fn capture_files(self) -> Self {
                Self(self.0.capture_files())
            }
        }

        impl Default for $name {
            fn default() -> Self {
                Self::new()
            }
        }

        impl From<$name> for CliSubject {
            fn from(agent: $name) -> Self {
                agent.0
            }
        }

        #[async_trait::async_trait]
        impl Subject for $name {
            async fn run(&self, sample: &Sample, cx: &RunCx) -> Transcript {
                self.0.run(sample, cx).await
            }

            fn validate(&self, target: &Target) -> Result<(), SubjectError> {
                self.0.validate(target)
            }

            fn get_workspace_options(&self) -> Option<WorkspaceOptions> {
                self.0.get_workspace_options()
            }
        }
    };
}

define_agent! {
    /// A subject that runs Claude Code on the target's model, in [`Sandbox::Local`] by default.
    ///
    /// It may edit files and run commands, ignores your own Claude Code settings, and calls the model through the
    /// trial's endpoint, so it can be recorded and replayed.
    ClaudeCode
}

define_agent! {
    /// A subject that runs Codex on the target's model, in [`Sandbox::Local`] by default.
    ///
    /// It may edit files and run commands, ignores your own Codex settings, and calls the model through the trial's
    /// endpoint, so it can be recorded and replayed.
    Codex
}

impl ClaudeCode {
    /// Creates a subject that runs `claude` from `PATH`.
    pub fn new() -> Self {
        let args = ["--print", "--output-format=stream-json", "--verbose", "--permission-mode=bypassPermissions"];
        let subject = CliSubject::new("claude").args(args).resume_with(args.into_iter().chain(["--continue"]));
        Self(create_managed_subject(subject.transcript(TranscriptSource::ClaudeCode)))
    }
}

impl Codex {
    /// Creates a subject that runs `codex` from `PATH`.
    pub fn new() -> Self {
        let options = ["--json", "--skip-git-repo-check", "--dangerously-bypass-approvals-and-sandbox"];
        let subject = CliSubject::new("codex").arg("exec").args(options);
        let subject = subject.resume_with(["exec", "resume", "--last"].into_iter().chain(options));
        Self(create_managed_subject(subject.transcript(TranscriptSource::Codex)))
    }
}

fn create_managed_subject(mut subject: CliSubject) -> CliSubject {
    subject.managed_agent = CodingAgent::from_source(&subject.source);
    // Both agents parse a prompt argument that starts with `-` as a flag.
    subject.stdin_prompt().sandbox(Sandbox::Local)
}
