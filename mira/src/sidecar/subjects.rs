//! The serialized definitions of the built-in subjects.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use serde::Deserialize;
use serde_json::{Value, json};

use super::callbacks::CallbackSubject;
use super::connection::SdkConnection;
use crate::{Chat, ClaudeCode, CliSubject, Codex, Metadata, Sandbox, SandboxConfig, Subject, TranscriptSource};

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum SubjectDefinition {
    Callback,
    Chat(ChatDefinition),
    Program(ProgramDefinition),
    ClaudeCode(AgentDefinition),
    Codex(AgentDefinition),
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct ChatDefinition {
    system: Option<String>,
    template: Option<String>,
    tools: Vec<ToolDefinition>,
    max_tokens: Option<u32>,
    temperature: Option<f64>,
    streamed: bool,
    responses_api: bool,
    options: Metadata,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct ToolDefinition {
    name: String,
    description: String,
    parameters: Value,
    /// The index of the SDK's function.
    run: usize,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct ProgramDefinition {
    program: String,
    args: Vec<String>,
    resume_with: Option<Vec<String>>,
    env: BTreeMap<String, String>,
    pass_env: Vec<String>,
    sandbox: Option<SandboxDefinition>,
    stdin_prompt: bool,
    capture_files: bool,
    #[serde(with = "TranscriptSourceDefinition")]
    transcript: TranscriptSource,
}

#[derive(Deserialize)]
#[serde(remote = "TranscriptSource", rename_all = "snake_case")]
enum TranscriptSourceDefinition {
    Stdout,
    AtifFile(String),
    EventsFile(String),
    EventsStdout,
    ClaudeCode,
    Codex,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct AgentDefinition {
    program: Option<String>,
    args: Vec<String>,
    env: BTreeMap<String, String>,
    pass_env: Vec<String>,
    sandbox: Option<SandboxDefinition>,
    without_sandbox: bool,
    capture_files: bool,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct SandboxDefinition {
    /// The container image; `None` selects the local sandbox.
    image: Option<String>,
    allow_read: Vec<PathBuf>,
    allow_write: Vec<PathBuf>,
    allow_ports: Vec<u16>,
    allow_network: bool,
    max_memory_mb: Option<u64>,
    max_processes: Option<u32>,
    max_cpus: Option<f64>,
}

/// Calls the builder method `$method` on `$builder` for each item of `$items`, or once if `$flag` is set.
macro_rules! apply {
    ($builder:ident.$method:ident(for $items:expr)) => {
        $items.into_iter().fold($builder, |builder, item| builder.$method(item))
    };
    ($builder:ident.$method:ident(if $flag:expr)) => {
        if $flag { $builder.$method() } else { $builder }
    };
}

/// Applies the options that programs and coding agents have in common.
macro_rules! configure_program {
    ($subject:expr, $definition:ident) => {{
        let subject = $subject.args($definition.args);
        let subject = $definition.env.into_iter().fold(subject, |subject, (name, value)| subject.env(name, value));
        let subject = apply!(subject.pass_env(for $definition.pass_env));
        let subject = apply!(subject.sandbox(for $definition.sandbox.map(SandboxConfig::from)));
        apply!(subject.capture_files(if $definition.capture_files))
    }};
}

macro_rules! build_agent {
    ($agent:ty, $definition:ident) => {{
        let agent = configure_program!(<$agent>::new(), $definition);
        let agent = apply!(agent.program(for $definition.program));
        Arc::new(apply!(agent.without_sandbox(if $definition.without_sandbox)))
    }};
}

impl SubjectDefinition {
    pub fn build_subject(self, service_names: Vec<String>) -> Arc<dyn Subject> {
        match self {
            Self::Callback => Arc::new(CallbackSubject { service_names }),
            Self::Chat(definition) => Arc::new(Chat::from(definition)),
            Self::Program(definition) => {
                let subject = configure_program!(CliSubject::new(definition.program), definition);
                let subject = apply!(subject.resume_with(for definition.resume_with));
                Arc::new(apply!(subject.stdin_prompt(if definition.stdin_prompt)).transcript(definition.transcript))
            }
            Self::ClaudeCode(definition) => build_agent!(ClaudeCode, definition),
            Self::Codex(definition) => build_agent!(Codex, definition),
        }
    }
}

impl From<ChatDefinition> for Chat {
    fn from(definition: ChatDefinition) -> Self {
        let chat = definition.tools.into_iter().fold(Self::new(), |chat, tool| {
            chat.async_tool(tool.name, tool.description, tool.parameters, move |arguments: Value| async move {
                let params = json!({"function": tool.run, "arguments": arguments});
                let response = SdkConnection::get().call::<Value>("run_tool", params, None).await;
                // Like a panic in a Rust tool, an exception fails the trial.
                response.unwrap_or_else(|error| panic!("{error}"))
            })
        });
        let chat = definition.options.into_iter().fold(chat, |chat, (name, value)| chat.option(name, value));
        let chat = apply!(chat.system(for definition.system));
        let chat = apply!(chat.template(for definition.template));
        let chat = apply!(chat.max_tokens(for definition.max_tokens));
        let chat = apply!(chat.temperature(for definition.temperature));
        let chat = apply!(chat.streamed(if definition.streamed));
        apply!(chat.responses_api(if definition.responses_api))
    }
}

impl From<SandboxDefinition> for SandboxConfig {
    fn from(definition: SandboxDefinition) -> Self {
        let config = Self::new(definition.image.map_or(Sandbox::Local, Sandbox::Container));
        let config = apply!(config.allow_read(for definition.allow_read));
        let config = apply!(config.allow_write(for definition.allow_write));
        let config = apply!(config.allow_port(for definition.allow_ports));
        let config = apply!(config.max_memory_mb(for definition.max_memory_mb));
        let config = apply!(config.max_processes(for definition.max_processes));
        let config = apply!(config.max_cpus(for definition.max_cpus));
        apply!(config.allow_network(if definition.allow_network))
    }
}
