//! Runs one task: builds its sandbox, runs the agent, and then runs the verifier.

use std::collections::HashMap;
use std::io;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use async_trait::async_trait;
use mira_protocol::text::truncate_to_tail;
use mira_protocol::transcript::Unobserved;
use mira_system::process::{CommandSpec, WorkDirectory};
use mira_system::sandbox::{Engine, Mount, SandboxError, check_sandbox};
use mira_system::tree;

use super::config::{Variables, resolve_value};
use super::reward::{VERIFIER_OUTPUT_KEY, read_reward_metrics};
use super::task::{DOCKERFILE, SOLUTION_SCRIPT, TEST_SCRIPT, Task};
use super::{TaskAgent, TaskSandbox, TaskSet};
use crate::subject::SubjectError;
use crate::workspace::{TrialResources, Workspace, WorkspaceError, WorkspaceOptions};
use crate::{CliSubject, RunCx, Sample, Sandbox, SandboxConfig, Subject, Target, Transcript, WorkspaceChanges};

/// Harbor's default for the image build and for the verifier.
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(600);
const LOCAL_DIRECTORY: &str = "/app";
/// Where a container sees the trial's work directory. Commands run in the image's own directory instead.
const CONTAINER_MOUNT_POINT: &str = "/opt/mira/work";
const MAX_OUTPUT_CHARS: usize = 2000;

pub(super) struct TaskSubject {
    pub tasks: HashMap<String, Task>,
    pub set: TaskSet,
    pub agent: TaskAgent,
}

/// Contains the directories mounted at `/tests`, `/solution` and `/logs`, and keeps them until the trial ends.
#[derive(Default)]
struct TaskMounts(OnceLock<WorkDirectory>);

#[async_trait]
impl Subject for TaskSubject {
    async fn run(&self, sample: &Sample, cx: &RunCx) -> Transcript {
        match self.tasks.get(&sample.id) {
            Some(task) => self.run_task(task, sample, cx).await.unwrap_or_else(WorkspaceError::into_transcript),
            None => Transcript::broken(format!("the sample {:?} is not a task; remove it from this eval", sample.id)),
        }
    }

    fn validate(&self, target: &Target) -> Result<(), SubjectError> {
        let is_local = self.set.sandbox == TaskSandbox::Local;
        let sandbox = if is_local { Sandbox::Local } else { Sandbox::Container(String::new()) };
        match &self.agent {
            TaskAgent::Program(program) => program.clone().sandbox(sandbox).validate(target),
            TaskAgent::Oracle | TaskAgent::Nop => Ok(check_sandbox(&sandbox.into())?),
        }
    }
}

impl TaskSubject {
    async fn run_task(&self, task: &Task, sample: &Sample, cx: &RunCx) -> Result<Transcript, WorkspaceError> {
        let (resources, mounts) = (TrialResources::get(cx), cx.state::<TaskMounts>());
        let root = WorkDirectory::create().map(|root| mounts.0.get_or_init(|| root))?;
        let workspace = resources.exclude_from_latency(self.create_workspace(task, root, cx)).await?;
        let mut transcript = self.run_agent(task, &workspace, root, sample, cx).await?;
        transcript.workspace.get_or_insert_with(|| {
            // A container's own file system is not captured.
            let mut changes = WorkspaceChanges::default();
            (changes.sandboxed, changes.unsaved) = (true, vec![".".to_owned()]);
            Box::new(changes)
        });
        if transcript.outage().is_some() || transcript.is_broken() {
            return Ok(transcript);
        }
        if let Err(error) =
            resources.exclude_from_latency(self.run_verifier(task, &workspace, root, &mut transcript)).await
        {
            let Transcript { error, mut metadata, .. } = Transcript::broken(error.to_string());
            transcript.metadata.append(&mut metadata);
            transcript.error = error;
        }
        Ok(transcript)
    }

    async fn create_workspace(
        &self,
        task: &Task,
        root: &WorkDirectory,
        cx: &RunCx,
    ) -> Result<Arc<Workspace>, WorkspaceError> {
        let sandbox = self.build_sandbox_config(task).await?;
        let mut options = match &self.agent {
            TaskAgent::Program(program) => program.clone().sandbox(sandbox).resolve_workspace_options()?,
            TaskAgent::Oracle | TaskAgent::Nop => {
                WorkspaceOptions { sandbox: Some(sandbox), ..WorkspaceOptions::default() }
            }
        };
        let (environment, is_local) = (&task.config.environment, self.set.sandbox == TaskSandbox::Local);
        options.layout.directory = environment.workdir.clone().or_else(|| is_local.then(|| LOCAL_DIRECTORY.to_owned()));
        options.mount_point =
            options.layout.directory.clone().filter(|_| is_local).unwrap_or(CONTAINER_MOUNT_POINT.to_owned());
        options.layout.user = task.config.get_user();
        options.layout.hidden_paths.push(self.set.directory.clone());
        for name in ["tests", "solution", "logs"] {
            options.layout.mounts.push(Mount::writable(root.create_shared_directory(name)?, format!("/{name}")));
        }
        for name in ["logs/agent", "logs/artifacts", "logs/verifier"] {
            root.create_shared_directory(name)?;
        }

        // A Dockerfile copies the files of `environment/` itself.
        let (mut files, source) = (Sample::new(&task.name, ""), task.directory.join("environment"));
        if source.is_dir() && (is_local || !task.has_file(DOCKERFILE)) {
            files = files.add_directory(source);
            if task.has_file(DOCKERFILE) {
                files = files.add_hidden_files(task.directory.join(DOCKERFILE));
            }
            if !is_local {
                files = files.add_setup_command(format!("cp -RP {CONTAINER_MOUNT_POINT}/. ."));
            }
        }
        TrialResources::get(cx).create_workspace(&files, options, cx).await
    }

    /// Returns the task's sandbox, after building or pulling its image.
    async fn build_sandbox_config(&self, task: &Task) -> io::Result<SandboxConfig> {
        let environment = &task.config.environment;
        let mut config = SandboxConfig::new(Sandbox::Local);
        if self.set.sandbox == TaskSandbox::Container {
            let context = environment.docker_image.is_none().then(|| task.directory.join("environment"));
            let image = match &context {
                Some(context) => format!("localhost/mira-task:{}", tree::compute_digest(context)?),
                None => environment.docker_image.clone().unwrap_or_default(),
            };
            let timeout = environment.build_timeout.unwrap_or(DEFAULT_TIMEOUT);
            let engine = Engine::find()?;
            let failure = format!("did not finish within `build_timeout_sec`, {timeout:?}");
            let prepared = tokio::time::timeout(timeout, engine.prepare_image(&image, context.as_deref())).await;
            prepared.map_err(|_| SandboxError::EngineFailed { command: format!("{engine} build"), failure })??;
            config = SandboxConfig::new(Sandbox::Container(image)).allow_system_writes();
            config = environment.memory_mb.into_iter().fold(config, SandboxConfig::max_memory_mb);
            config = environment.cpus.into_iter().fold(config, SandboxConfig::max_cpus);
        }
        Ok(if task.has_network(&self.set) { config.allow_network() } else { config })
    }

    async fn run_agent(
        &self,
        task: &Task,
        workspace: &Workspace,
        root: &WorkDirectory,
        sample: &Sample,
        cx: &RunCx,
    ) -> io::Result<Transcript> {
        let timeout = task.config.agent.timeout;
        let mut transcript = match &self.agent {
            TaskAgent::Program(program) => {
                let variables = list_variables(&task.config.environment.env);
                let program =
                    variables.fold(program.clone(), |program, (name, value)| CliSubject::env(program, name, value));
                return Ok(program.run_in_workspace(workspace, sample, cx, timeout).await);
            }
            TaskAgent::Nop => Transcript::default(),
            TaskAgent::Oracle => {
                let spec = install_script(task, root, SOLUTION_SCRIPT, &task.config.solution.env)?;
                let output = workspace.run(&CommandSpec { timeout, ..spec }).await?;
                Transcript {
                    error: output.describe_failure().map(|failure| format!("{SOLUTION_SCRIPT} {failure}")),
                    response_truncated: output.is_stdout_truncated,
                    stderr: output.stderr,
                    unobserved: Unobserved::ALL,
                    ..Transcript::response(output.stdout.trim_end())
                }
            }
        };
        workspace.record_changes(&mut transcript);
        Ok(transcript)
    }

    /// Runs the verifier, and adds its reward to `transcript`. Every process of the agent has exited by now.
    async fn run_verifier(
        &self,
        task: &Task,
        workspace: &Workspace,
        root: &WorkDirectory,
        transcript: &mut Transcript,
    ) -> Result<(), SubjectError> {
        tree::grant_public_access(&root.join("logs")?)?;
        tree::remove_path(&root.join("logs/verifier")?)?;
        root.create_shared_directory("logs/verifier")?;
        let spec = install_script(task, root, TEST_SCRIPT, &task.config.verifier.env)?;
        let timeout = Some(task.config.verifier.timeout.unwrap_or(DEFAULT_TIMEOUT));
        let output = workspace.run(&CommandSpec { timeout, ..spec }).await?;

        let text = format!("{}{}", output.stdout, output.stderr);
        let lines = [truncate_to_tail(text.trim(), MAX_OUTPUT_CHARS).to_string(), self.describe_restrictions(task)];
        let report = lines.join("\n").trim().to_owned();
        if let Some(timeout) = output.expired_timeout {
            return Err(format!("the verifier timed out after {timeout:?}\n{report}").trim_end().into());
        }
        // As in Harbor, the verifier's exit status is ignored.
        transcript
            .metrics
            .extend(read_reward_metrics(root).map_err(|error| format!("{error}\n{report}").trim_end().to_owned())?);
        transcript.metadata.insert(VERIFIER_OUTPUT_KEY.to_owned(), report.into());
        Ok(())
    }

    /// Describes what Harbor would have given the task and this run did not, for a failure's reason.
    fn describe_restrictions(&self, task: &Task) -> String {
        let has_image = task.has_file(DOCKERFILE) || task.config.environment.docker_image.is_some();
        let restrictions = [
            ("the task's image (use --sandbox container)", self.set.sandbox == TaskSandbox::Local && has_image),
            (
                "network access (use --allow-network)",
                task.config.requests_network().is_none() && !self.set.allows_network,
            ),
        ];
        let restrictions: Vec<_> =
            restrictions.into_iter().filter_map(|(text, applies)| applies.then_some(text)).collect();
        if restrictions.is_empty() {
            String::new()
        } else {
            format!("the trial ran without {}", restrictions.join(" and without "))
        }
    }
}

fn list_variables(variables: &Variables) -> impl Iterator<Item = (&str, &str)> {
    variables.iter().filter_map(|(name, value)| Some((name.as_str(), resolve_value(value)?)))
}

/// Replaces the contents of the mount that contains `script` with the task's files, and returns the script's command.
fn install_script(task: &Task, root: &WorkDirectory, script: &str, variables: &Variables) -> io::Result<CommandSpec> {
    let (directory, _) = script.split_once('/').expect("each script is in a directory");
    tree::clear_directory(&root.join(directory)?)?;
    tree::copy_tree(&task.directory.join(directory), &root.join(directory)?, None, |_| false)?;
    // The copy may be a symbolic link, whose target must be neither required inside the sandbox nor modified.
    let content = std::fs::read(task.directory.join(script))?;
    let path = root.prepare_path(script)?;
    std::fs::write(&path, &content)?;
    tree::grant_owner_access(&path)?;
    let mut spec = match content.starts_with(b"#!") {
        true => CommandSpec::new(format!("/{script}")),
        false => CommandSpec { args: vec![format!("/{script}")], ..CommandSpec::new("bash") },
    };
    list_variables(&task.config.environment.env)
        .chain(list_variables(variables))
        .for_each(|(name, value)| spec.set_env(name, value));
    Ok(spec)
}
