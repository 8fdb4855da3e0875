//! `--tasks`: the flags that run tasks in Harbor's format, and the built-in study that serves them.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use mira::harbor::{TaskAgent, TaskError, TaskSandbox, TaskSet};
use mira::{ClaudeCode, Codex, Eval, Exit, Launch, Study, Target};
use mira_runner::store::TaskSelection;

use crate::error::{CommandError, Result};

const HEADING: &str = "Harbor tasks";
/// The hidden subcommand that serves the tasks.
const SERVE_COMMAND: &str = "serve-tasks";

#[derive(Debug, thiserror::Error)]
enum TaskFlagError {
    #[error("--agent {agent} requires --model PROVIDER/MODEL, such as {provider}/MODEL")]
    MissingModel { agent: String, provider: &'static str },
    #[error(
        "--model is {model:?}, and --agent {agent} takes {provider}/MODEL; for a compatible server, also set {variable}"
    )]
    WrongProvider { model: String, agent: String, provider: &'static str, variable: String },
    #[error("--agent {0} calls no model; remove --model")]
    UnusedModel(String),
    #[error("the saved run has the unknown agent {0:?}; pass --tasks and --agent")]
    UnknownAgent(String),
    #[error(transparent)]
    Tasks(#[from] TaskError),
    #[error("cannot serve the tasks: {0}")]
    Io(#[from] std::io::Error),
}

impl CommandError for TaskFlagError {}

/// Which tasks to run, with which agent and in which sandbox.
#[derive(clap::Args, Clone, Debug, Default, PartialEq)]
#[command(about = None, long_about = None)]
pub struct TaskArgs {
    /// Run the Harbor task in this directory, or the tasks in its subdirectories
    #[arg(id = "tasks", long, value_name = "DIRECTORY", requires = "agent", help_heading = HEADING)]
    pub directory: Option<PathBuf>,
    /// The agent that attempts the tasks; `oracle` runs their solutions, and `nop` does nothing
    #[arg(long, requires = "tasks", value_parser = ["oracle", "nop", "claude-code", "codex"], help_heading = HEADING)]
    agent: Option<String>,
    /// The agent's model
    #[arg(long, value_name = "PROVIDER/MODEL", requires = "tasks", help_heading = HEADING)]
    model: Option<String>,
    /// The sandbox; `local` skips the Dockerfile [default: container]
    #[arg(long, requires = "tasks", value_parser = ["local", "container"], help_heading = HEADING)]
    sandbox: Option<String>,
    /// Give network access to the tasks that do not set `network_mode`
    #[arg(long, requires = "tasks", help_heading = HEADING)]
    allow_network: bool,
    /// Leave out the tasks that need an unsupported feature, such as a GPU
    #[arg(long, requires = "tasks", help_heading = HEADING)]
    skip_unsupported: bool,
}

impl From<TaskArgs> for Option<TaskSelection> {
    fn from(TaskArgs { directory, agent, model, sandbox, allow_network, skip_unsupported }: TaskArgs) -> Self {
        Some(TaskSelection { directory: directory?, agent: agent?, model, sandbox, allow_network, skip_unsupported })
    }
}

impl From<Option<TaskSelection>> for TaskArgs {
    fn from(saved: Option<TaskSelection>) -> Self {
        let Some(TaskSelection { directory, agent, model, sandbox, allow_network, skip_unsupported }) = saved else {
            return Self::default();
        };
        Self { directory: Some(directory), agent: Some(agent), model, sandbox, allow_network, skip_unsupported }
    }
}

impl TaskArgs {
    /// Returns these flags with `directory` as the value of `--tasks`.
    pub(super) fn with_directory(&self, directory: Option<PathBuf>) -> Self {
        Self { directory, ..self.clone() }
    }

    /// Returns the flags that have a value.
    pub(super) fn list_flags(&self) -> Vec<(&'static str, String)> {
        let directory = self.directory.as_ref().map(|path| path.to_string_lossy().into_owned());
        let flags =
            [("--tasks", &directory), ("--agent", &self.agent), ("--model", &self.model), ("--sandbox", &self.sandbox)];
        flags.into_iter().filter_map(|(flag, value)| Some((flag, value.clone()?))).collect()
    }

    /// Validates the tasks, and returns the command that serves them from `current_directory`.
    pub(super) fn build_launch(&self, current_directory: &Path) -> Result<Launch> {
        let directory = current_directory.join(self.directory.as_deref().unwrap_or(Path::new(".")));
        let eval = self.load_eval(&directory)?;
        if !eval.description.is_empty() {
            crate::console::print_note(&eval.description);
        }
        let mut args: Vec<OsString> = vec![SERVE_COMMAND.into()];
        args.extend(self.list_flags().into_iter().map(|(flag, value)| format!("{flag}={value}").into()));
        args.extend(self.allow_network.then(|| "--allow-network".into()));
        args.extend(self.skip_unsupported.then(|| "--skip-unsupported".into()));
        let program = std::env::current_exe().map_err(TaskFlagError::Io)?;
        // Otherwise `mira` and `cargo mira`, which are two programs, would keep separate recordings.
        let env = vec![(mira_proxy::recording_files::STUDY_NAME_VARIABLE.into(), "tasks".into())];
        Ok(Launch {
            name: "tasks".to_owned(),
            env,
            dir: Some(current_directory.to_owned()),
            ..Launch::new(program, args)
        })
    }

    /// Serves the tasks as a study, until stdin is closed.
    pub fn serve(&self) -> Result<Exit> {
        let eval = self.load_eval(self.directory.as_deref().unwrap_or(Path::new(".")))?;
        Study::new().named("tasks").eval(eval).serve_blocking().map_err(TaskFlagError::Io)?;
        Ok(Exit::Success)
    }

    fn load_eval(&self, directory: &Path) -> Result<Eval, TaskFlagError> {
        let name = self.agent.as_deref().unwrap_or_default();
        let (agent, target) = match name {
            "oracle" | "nop" if self.model.is_some() => return Err(TaskFlagError::UnusedModel(name.to_owned())),
            "oracle" => (TaskAgent::Oracle, Target::cli(name).free()),
            "nop" => (TaskAgent::Nop, Target::cli(name).free()),
            "claude-code" => {
                (TaskAgent::Program(ClaudeCode::new().into()), Target::anthropic(self.parse_model(name, "anthropic")?))
            }
            "codex" => (TaskAgent::Program(Codex::new().into()), Target::openai(self.parse_model(name, "openai")?)),
            _ => return Err(TaskFlagError::UnknownAgent(name.to_owned())),
        };
        let mut set = TaskSet::new(directory);
        if self.sandbox.as_deref() == Some("local") {
            set = set.sandbox(TaskSandbox::Local);
        }
        if self.allow_network {
            set = set.allow_network();
        }
        if self.skip_unsupported {
            set = set.skip_unsupported();
        }
        Ok(set.load(agent)?.target(target.meta("agent", name)).build())
    }

    /// Returns the model's name from `--model`, which must start with `provider`.
    fn parse_model(&self, agent: &str, provider: &'static str) -> Result<&str, TaskFlagError> {
        let agent = agent.to_owned();
        let Some(model) = &self.model else { return Err(TaskFlagError::MissingModel { agent, provider }) };
        model
            .split_once('/')
            .filter(|(given, name)| *given == provider && !name.is_empty())
            .map(|(_, name)| name)
            .ok_or_else(|| {
                let variable = format!("{}_BASE_URL", provider.to_uppercase());
                TaskFlagError::WrongProvider { model: model.clone(), agent, provider, variable }
            })
    }
}
