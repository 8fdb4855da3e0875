//! Runs one turn of a [`CliSubject`], and builds its transcript.

use std::io::{self, ErrorKind};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use serde_json::json;
use tokio::sync::OnceCell;

#[cfg(feature = "models")]
use super::agent::CodingAgent;
use super::template::{Placeholders, find_loopback_port};
use super::{CliSubject, TranscriptSource};
use crate::workspace::{TrialResources, Workspace, WorkspaceError, WorkspaceOptions};
use crate::{FailureCode, Message, Role, RunCx, Sample, Transcript, Usage};
use mira_protocol::sync::lock;
use mira_system::process::{CommandOutput, CommandSpec, OMITTED_FILES_KEY};
use mira_system::sandbox::SandboxError;

const CONVERSATION_FILE: &str = ".mira-conversation.json";
/// `ENFILE` and `EMFILE`, which have no `ErrorKind`.
const TOO_MANY_FILES_ERRNOS: [i32; 2] = [23, 24];

/// The state shared by all turns of a conversation with a program.
#[derive(Default)]
pub(super) struct ProgramSession {
    workspace: OnceCell<Arc<Workspace>>,
    /// The id of the agent's own session and its total usage, as of the previous turn.
    totals: Mutex<Option<(String, Usage)>>,
}

impl ProgramSession {
    pub fn has_workspace(&self) -> bool {
        self.workspace.initialized()
    }

    /// Reduces the usage of `transcript` to that of its turn. Claude Code and Codex report a resumed session's total.
    fn subtract_previous_turns(&self, transcript: &mut Transcript) {
        let Some(session_id) = transcript.trajectory.as_ref().and_then(|trajectory| trajectory.session_id.clone())
        else {
            return;
        };
        let total = transcript.usage;
        let previous = lock(&self.totals).replace((session_id.clone(), total));
        let is_included =
            |(id, usage): &(String, Usage)| *id == session_id && usage.total_tokens() <= total.total_tokens();
        let Some((_, previous)) = previous.filter(is_included) else { return };
        let usage = Usage {
            input_tokens: total.input_tokens.saturating_sub(previous.input_tokens),
            output_tokens: total.output_tokens.saturating_sub(previous.output_tokens),
            cache_read_tokens: total.cache_read_tokens.saturating_sub(previous.cache_read_tokens),
            reasoning_tokens: total.reasoning_tokens.saturating_sub(previous.reasoning_tokens),
            cost_usd: (total.cost_usd - previous.cost_usd).max(0.0),
        };
        set_usage(transcript, usage);
    }
}

fn set_usage(transcript: &mut Transcript, usage: Usage) {
    transcript.usage = usage;
    transcript.trajectory.iter_mut().for_each(|trajectory| trajectory.final_metrics = Some(usage.into()));
}

impl CliSubject {
    pub(super) async fn run_turn(&self, sample: &Sample, cx: &RunCx) -> Transcript {
        let session = if cx.conversation.is_empty() { Arc::default() } else { cx.state::<ProgramSession>() };
        let create_workspace =
            || async { TrialResources::get(cx).create_workspace(sample, self.resolve_workspace_options()?, cx).await };
        let workspace = match session.workspace.get_or_try_init(create_workspace).await {
            Ok(workspace) => workspace,
            Err(error) => return error.into_transcript(),
        };
        let mut transcript = self.run_in_workspace(workspace, sample, cx, None).await;
        if matches!(self.source, TranscriptSource::ClaudeCode | TranscriptSource::Codex) {
            session.subtract_previous_turns(&mut transcript);
        }
        transcript
    }

    /// Returns the options of this subject's work directory, with the mount of a coding agent's installation.
    pub(crate) fn resolve_workspace_options(&self) -> io::Result<WorkspaceOptions> {
        #[cfg(feature = "models")]
        if let (Some(agent), Some(_)) = (self.managed_agent, &self.workspace.sandbox) {
            let mut options = self.workspace.clone();
            options.layout.mounts.push(agent.find_installation(&self.program)?.mount);
            return Ok(options);
        }
        Ok(self.workspace.clone())
    }

    /// Runs the program once in `workspace`, and kills it after `timeout`.
    pub(crate) async fn run_in_workspace(
        &self,
        workspace: &Workspace,
        sample: &Sample,
        cx: &RunCx,
        timeout: Option<Duration>,
    ) -> Transcript {
        let outcome = async {
            let spec = CommandSpec { timeout, ..self.build_command(workspace, sample, cx)? };
            self.source.run_command(&spec, workspace, cx).await
        };
        let (mut transcript, output) = match outcome.await {
            Ok(outcome) => outcome,
            Err(error) => return self.build_spawn_failure(&error),
        };
        self.add_exit_status(&mut transcript, output);
        // An agent's own price list does not know the target's price, so the endpoint's figure is used instead.
        #[cfg(feature = "models")]
        if self.managed_agent.is_some() {
            let usage = Usage { cost_usd: 0.0, ..transcript.usage };
            set_usage(&mut transcript, usage);
        }
        let _ = std::fs::remove_file(workspace.directory.path().join(CONVERSATION_FILE));
        let capture = async { self.add_files(&mut transcript, workspace, sample) };
        TrialResources::get(cx).exclude_from_latency(capture).await;
        transcript
    }

    fn build_command(&self, workspace: &Workspace, sample: &Sample, cx: &RunCx) -> io::Result<CommandSpec> {
        let (args, prompt) = match (cx.conversation.as_slice(), &self.resume_args) {
            ([] | [_], _) => (&self.args, sample.prompt()),
            ([.., latest], Some(args)) => (args, latest.text()),
            (conversation, None) => (&self.args, format_conversation(conversation)),
        };
        let placeholders = Placeholders { prompt: &prompt, workspace, sample, cx };
        let mut spec = placeholders.build_command(&self.resolve_program(workspace)?, args)?;
        spec.pass_env(&self.workspace.passed_env);
        self.set_trial_variables(&mut spec, workspace, sample, cx)?;
        for (name, value) in cx.build_child_environment(workspace.directory.path()) {
            spec.ports.extend(value.as_deref().and_then(find_loopback_port));
            // A service's wrapper command is the study itself, which contains the expected answers and is not mounted.
            let is_wrapper_command = name.starts_with("MIRA_SERVICE_") && name.ends_with("_COMMAND");
            spec.env.insert(name, value.filter(|_| !(is_wrapper_command && workspace.is_sandboxed())));
        }
        #[cfg(feature = "models")]
        if let Some(agent) = CodingAgent::from_source(&self.source)
            && (self.managed_agent.is_some() || agent.is_routed(&spec))
        {
            let has_network = workspace.has_network();
            agent.configure(&mut spec, workspace, cx, has_network)?;
            if self.managed_agent.is_some() {
                CodingAgent::isolate(&mut spec, workspace)?;
            }
        }
        for (name, value) in &self.env {
            let value = placeholders.expand(value, &mut spec.ports)?;
            spec.set_env(name, value);
        }
        spec.stdin = self.stdin_prompt.then_some(prompt);
        Ok(spec)
    }

    #[cfg_attr(not(feature = "models"), expect(unused_variables, reason = "only coding agents are mounted"))]
    fn resolve_program(&self, workspace: &Workspace) -> io::Result<String> {
        #[cfg(feature = "models")]
        if let Some(agent) = self.managed_agent.filter(|_| workspace.is_sandboxed()) {
            return Ok(agent.find_installation(&self.program)?.program);
        }
        Ok(self.program.clone())
    }

    fn set_trial_variables(
        &self,
        spec: &mut CommandSpec,
        workspace: &Workspace,
        sample: &Sample,
        cx: &RunCx,
    ) -> io::Result<()> {
        spec.set_env("MIRA_TARGET", &cx.target.label);
        spec.set_env("MIRA_PROVIDER", &cx.target.provider);
        spec.set_env("MIRA_MODEL", &cx.target.model);
        spec.set_env("MIRA_SAMPLE_ID", &sample.id);
        spec.set_env("MIRA_TRAJECTORY_PATH", self.source.prepare_file(workspace)?);
        let mut conversation_path = None;
        if !cx.conversation.is_empty() || !sample.attachments.is_empty() {
            let initial_messages = [Message::new(Role::User, sample.prompt_parts())];
            let messages = if cx.conversation.is_empty() { &initial_messages[..] } else { &cx.conversation };
            workspace.directory.write_file(CONVERSATION_FILE, &json!(messages).to_string())?;
            conversation_path = Some(workspace.get_file_path(CONVERSATION_FILE));
        }
        // `None` removes a value that is inherited when this study runs as the subject of another study.
        spec.env.insert("MIRA_SEED".to_owned(), cx.seed().map(|seed| seed.to_string()));
        spec.env.insert("MIRA_CONVERSATION_PATH".to_owned(), conversation_path);
        Ok(())
    }

    fn add_exit_status(&self, transcript: &mut Transcript, output: CommandOutput) {
        if let Some(failure) = output.describe_failure() {
            let failure = format!("`{}` {failure}", self.program);
            if output.expired_timeout.is_some() {
                // The output of a killed program is incomplete, which is no error of its own.
                *transcript = Transcript { metadata: Default::default(), error: None, ..std::mem::take(transcript) };
            }
            // An outage without a code is classified by its message, so stderr must not be appended to it.
            transcript.error = Some(match (transcript.outage(), &transcript.error) {
                (Some(outage), _) => outage.to_owned(),
                (None, Some(error)) => format!("{failure}\n{error}"),
                (None, None) => failure,
            });
        }
        transcript.stderr = output.stderr;
    }

    fn add_files(&self, transcript: &mut Transcript, workspace: &Workspace, sample: &Sample) {
        if self.capture_files {
            let captured = workspace.directory.capture_files();
            transcript.seeded_files = captured.diff_seeded_files(&sample.files);
            transcript.files = captured.files;
            transcript.truncated_files = Some(captured.truncated);
            if !captured.omitted.is_empty() {
                transcript.metadata.insert(OMITTED_FILES_KEY.to_owned(), json!(captured.omitted));
            }
        }
        workspace.record_changes(transcript);
    }

    fn build_spawn_failure(&self, error: &io::Error) -> Transcript {
        let cause = format!("could not start `{}`: {error}", self.program);
        let hint = match error.kind() {
            _ if let Some(outage) = build_outage(error, &cause) => return outage,
            ErrorKind::NotFound => {
                let current_directory = std::env::current_dir().unwrap_or_default();
                format!("; install it on PATH, or give its path from {}", current_directory.display())
            }
            ErrorKind::PermissionDenied => "; make it executable".to_owned(),
            ErrorKind::ArgumentListTooLong => "; pass the prompt with `.stdin_prompt()`".to_owned(),
            _ => String::new(),
        };
        Transcript::broken(cause + &hint)
    }
}

impl WorkspaceError {
    /// Returns the transcript of a trial whose subject was not started because of this error.
    pub(crate) fn into_transcript(self) -> Transcript {
        let message = self.to_string();
        let outage = if let Self::Io(error) = &self { build_outage(error, &message) } else { None };
        outage.unwrap_or_else(|| Transcript::broken(message))
    }
}

/// Returns an outage with `message` if `error` was caused by this machine, and so says nothing about the subject.
fn build_outage(error: &io::Error, message: &str) -> Option<Transcript> {
    use ErrorKind::{ExecutableFileBusy, OutOfMemory, StorageFull, WouldBlock};
    let is_transient = matches!(error.kind(), WouldBlock | OutOfMemory | StorageFull | ExecutableFileBusy)
        || error.raw_os_error().is_some_and(|code| TOO_MANY_FILES_ERRNOS.contains(&code));
    let code = match error.get_ref().and_then(|cause| cause.downcast_ref()) {
        // Such as an image that cannot be pulled or built, which a retry would only repeat.
        Some(SandboxError::EngineFailed { .. } | SandboxError::BubblewrapFailed(_)) => FailureCode::Request,
        _ if is_transient => FailureCode::Unavailable,
        _ => return None,
    };
    Some(Transcript::infra_error(message).with_error_code(code))
}

fn format_conversation(conversation: &[Message]) -> String {
    let line = |message: &Message| match message.role {
        Role::User => format!("User: {}", message.text()),
        Role::Assistant => format!("Assistant: {}", message.text()),
    };
    conversation.iter().map(line).collect::<Vec<_>>().join("\n\n")
}
