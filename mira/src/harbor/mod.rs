//! Tasks in [Harbor](https://harborframework.com)'s format, as an eval.
//!
//! ```no_run
//! use mira::harbor::{TaskAgent, TaskSet};
//! use mira::{ClaudeCode, Eval, Target, eval};
//!
//! #[eval]
//! fn tasks() -> Result<Eval, mira::harbor::TaskError> {
//!     let eval = TaskSet::new("tasks").load(TaskAgent::Program(ClaudeCode::new().into()))?;
//!     Ok(eval.target(Target::anthropic("claude-sonnet-5-5")).build())
//! }
//! ```

mod config;
mod reward;
mod subject;
mod task;

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::{fs, io};

use self::subject::TaskSubject;
use self::task::{CONFIG_FILE, Task};
use crate::{CliSubject, Eval, EvalBuilder};

/// The agent that attempts each task.
#[derive(Clone, Debug)]
#[non_exhaustive]
#[expect(clippy::large_enum_variant, reason = "an eval has only one")]
pub enum TaskAgent {
    /// Runs the task's reference solution, `solution/solve.sh`. Every task should pass.
    Oracle,
    /// Does nothing. Every task should fail.
    Nop,
    /// Runs a program, such as [`ClaudeCode`](crate::ClaudeCode), in the task's sandbox instead of its own.
    Program(CliSubject),
}

/// The kind of sandbox in which tasks run.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum TaskSandbox {
    /// A container of the task's image.
    #[default]
    Container,
    /// The local sandbox. The Dockerfile is skipped, and the other files of `environment/` are copied to `/app`.
    Local,
}

/// An error from loading tasks.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum TaskError {
    /// A file or directory cannot be read, or is not valid.
    #[error("{}: {cause}", path.display())]
    Invalid {
        /// The file or directory.
        path: PathBuf,
        /// A description of the problem.
        cause: String,
    },
    /// This directory contains no task that can run.
    #[error("{} has no supported task; a task is a directory with a {CONFIG_FILE}, here or one level down", .0.display())]
    NoTasks(PathBuf),
    /// These tasks, each with the feature that it needs, cannot run.
    #[error(
        "these tasks need features that Mira lacks:\n{}leave them out with --skip-unsupported, or `TaskSet::skip_unsupported`",
        .0.iter().map(|(name, feature)| format!("  {name}: {feature}\n")).collect::<String>()
    )]
    Unsupported(Vec<(String, String)>),
}

impl TaskError {
    fn new_invalid(path: &Path, cause: impl ToString) -> Self {
        Self::Invalid { path: path.to_owned(), cause: cause.to_string() }
    }
}

/// A directory of tasks, with the options for running them.
#[derive(Clone, Debug)]
#[must_use]
pub struct TaskSet {
    directory: PathBuf,
    sandbox: TaskSandbox,
    allows_network: bool,
    skips_unsupported: bool,
}

impl TaskSet {
    /// Selects the task in `directory`, or else the tasks in its subdirectories.
    pub fn new(directory: impl Into<PathBuf>) -> Self {
        Self {
            directory: directory.into(),
            sandbox: TaskSandbox::default(),
            allows_network: false,
            skips_unsupported: false,
        }
    }

    /// Sets the kind of sandbox. The default is a container.
    pub fn sandbox(mut self, sandbox: TaskSandbox) -> Self {
        self.sandbox = sandbox;
        self
    }

    /// Gives network access to the tasks that do not set `network_mode`. By default, they have none.
    pub fn allow_network(mut self) -> Self {
        self.allows_network = true;
        self
    }

    /// Leaves out the tasks that need an unsupported feature, and names them in the eval's description. By default, they
    /// are an error.
    pub fn skip_unsupported(mut self) -> Self {
        self.skips_unsupported = true;
        self
    }

    /// Returns an eval, named after the directory, with a sample for each task. A trial passes on a reward of 1.
    pub fn load(mut self, agent: TaskAgent) -> Result<EvalBuilder, TaskError> {
        self.directory =
            self.directory.canonicalize().map_err(|error| TaskError::new_invalid(&self.directory, error))?;
        let (mut tasks, mut unsupported) = (Vec::new(), Vec::new());
        for directory in
            list_task_directories(&self.directory).map_err(|error| TaskError::new_invalid(&self.directory, error))?
        {
            let task = Task::read(directory)?;
            match task.find_unsupported_feature(self.sandbox, &agent) {
                Some(feature) => unsupported.push((task.name, feature)),
                None => tasks.push(task),
            }
        }
        if !unsupported.is_empty() && !self.skips_unsupported {
            return Err(TaskError::Unsupported(unsupported));
        }
        if tasks.is_empty() {
            return Err(TaskError::NoTasks(self.directory));
        }
        let mut eval = Eval::new(self.directory.file_name().map_or("tasks".into(), |name| name.to_string_lossy()));
        if !unsupported.is_empty() {
            let skipped: Vec<_> = unsupported.iter().map(|(name, feature)| format!("{name} ({feature})")).collect();
            eval = eval.describe(format!("Skipped as unsupported: {}", skipped.join(", ")));
        }
        let samples = tasks.iter().map(|task| task.build_sample(&self)).collect::<Result<Vec<_>, _>>()?;
        let tasks: HashMap<_, _> = tasks.into_iter().map(|task| (task.name.clone(), task)).collect();
        // As in Harbor, the reward alone decides, even if the agent exits with an error or times out.
        Ok(eval
            .dataset(samples)
            .subject(TaskSubject { tasks, set: self, agent })
            .scorer(reward::create_scorer())
            .allow_errors())
    }
}

fn list_task_directories(root: &Path) -> io::Result<Vec<PathBuf>> {
    // A directory with only an instruction is an incomplete task, which must be reported and not skipped.
    let is_task =
        |directory: &Path| [CONFIG_FILE, task::INSTRUCTION_FILE].iter().any(|name| directory.join(name).exists());
    if is_task(root) {
        return Ok(vec![root.to_owned()]);
    }
    let mut directories = fs::read_dir(root)?.map(|entry| Ok(entry?.path())).collect::<io::Result<Vec<_>>>()?;
    directories.retain(|directory| is_task(directory));
    directories.sort();
    Ok(directories)
}
