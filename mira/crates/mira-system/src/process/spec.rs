//! A description of a command that can run directly or inside a sandbox.

use std::collections::BTreeMap;
use std::io;
use std::path::Path;
use std::time::Duration;

use mira_protocol::secrets;
use tokio::process::Command;

use super::{CommandOutput, run_command_with_timeout, system};

/// A program with its arguments, environment and input.
#[derive(Clone, Debug, Default)]
pub struct CommandSpec {
    /// A name on `PATH`, or an absolute path.
    pub program: String,
    /// The arguments.
    pub args: Vec<String>,
    /// The variables to set, or to unset if the value is `None`.
    pub env: BTreeMap<String, Option<String>>,
    /// The content of stdin, which is otherwise empty.
    pub stdin: Option<String>,
    /// The loopback ports of this machine that the command must be able to reach.
    pub ports: Vec<u16>,
    /// The time after which the command is killed.
    pub timeout: Option<Duration>,
}

impl CommandSpec {
    /// Creates a command that runs `program` without arguments.
    pub fn new(program: impl Into<String>) -> Self {
        Self { program: program.into(), ..Self::default() }
    }

    /// Creates a command that runs `script` with `sh`.
    pub fn from_script(script: impl Into<String>) -> Self {
        Self { args: vec!["-c".to_owned(), script.into()], ..Self::new("sh") }
    }

    /// Sets the environment variable `name`.
    pub fn set_env(&mut self, name: impl Into<String>, value: impl Into<String>) {
        self.env.insert(name.into(), Some(value.into()));
    }

    /// Copies the variables `names` from this process's environment. Unset ones are skipped.
    pub fn pass_env(&mut self, names: &[String]) {
        self.env.extend(names.iter().filter_map(|name| Some((name.clone(), Some(std::env::var(name).ok()?)))));
    }

    /// Runs the command in `directory` without a sandbox, and passes each stdout chunk to `on_chunk`.
    ///
    /// The command inherits this process's environment, except for credentials.
    pub async fn run_in(&self, directory: &Path, on_chunk: impl FnMut(&[u8])) -> io::Result<CommandOutput> {
        let mut command = Command::new(&self.program);
        command.args(&self.args).current_dir(directory).env("PWD", directory);
        for (name, value) in std::env::vars_os() {
            if secrets::is_credential(&name, value) {
                command.env_remove(name);
            }
        }
        for (name, value) in &self.env {
            match value {
                Some(value) => command.env(name, value),
                None => command.env_remove(name),
            };
        }
        run_command_with_timeout(&mut command, self.stdin.as_deref(), on_chunk, self.timeout, system::kill_tree).await
    }
}
