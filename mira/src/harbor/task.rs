//! One task's directory: `instruction.md`, `task.toml`, `environment/`, `solution/` and `tests/`.

use std::path::{Path, PathBuf};

use mira_system::{disk, tree};

use super::config::TaskConfig;
use super::{TaskAgent, TaskError, TaskSandbox, TaskSet};
use crate::Sample;

pub(super) const CONFIG_FILE: &str = "task.toml";
pub(super) const INSTRUCTION_FILE: &str = "instruction.md";
pub(super) const DOCKERFILE: &str = "environment/Dockerfile";
pub(super) const SOLUTION_SCRIPT: &str = "solution/solve.sh";
pub(super) const TEST_SCRIPT: &str = "tests/test.sh";
const COMPOSE_FILES: [&str; 2] = ["environment/docker-compose.yaml", "environment/docker-compose.yml"];
const MAX_TEXT_MIB: u64 = 16;

#[derive(Debug)]
pub(super) struct Task {
    pub name: String,
    pub directory: PathBuf,
    pub config: TaskConfig,
}

impl Task {
    pub fn read(directory: PathBuf) -> Result<Self, TaskError> {
        let path = directory.join(CONFIG_FILE);
        let config = toml::from_str(&read_text(&path)?).map_err(|error| TaskError::new_invalid(&path, error))?;
        Ok(Self { name: directory.file_name().unwrap_or_default().to_string_lossy().into_owned(), directory, config })
    }

    pub fn has_file(&self, name: &str) -> bool {
        self.directory.join(name).is_file()
    }

    /// Returns a description of the first feature that the task needs and that is not supported.
    pub fn find_unsupported_feature(&self, sandbox: TaskSandbox, agent: &TaskAgent) -> Option<String> {
        let has_image = self.config.environment.docker_image.is_some() || self.has_file(DOCKERFILE);
        let features = [
            ("several containers (docker-compose.yaml)", COMPOSE_FILES.iter().any(|name| self.has_file(name))),
            (
                "an image, as it has neither a Dockerfile nor `docker_image`",
                sandbox == TaskSandbox::Container && !has_image,
            ),
            (
                "a solution/solve.sh for the oracle",
                matches!(agent, TaskAgent::Oracle) && !self.has_file(SOLUTION_SCRIPT),
            ),
        ];
        let feature = || features.into_iter().find_map(|(feature, is_needed)| is_needed.then(|| feature.to_owned()));
        self.config.find_unsupported_feature().or_else(feature)
    }

    pub fn has_network(&self, set: &TaskSet) -> bool {
        self.config.requests_network().unwrap_or(set.allows_network)
    }

    pub fn build_sample(&self, set: &TaskSet) -> Result<Sample, TaskError> {
        if !self.has_file(TEST_SCRIPT) {
            return Err(TaskError::new_invalid(
                &self.directory,
                format!("the task has no {TEST_SCRIPT}; add its verifier"),
            ));
        }
        let path = self.directory.join(INSTRUCTION_FILE);
        let instruction = read_text(&path)?;
        // Benchmarks start their files with a canary comment, which must not reach the model.
        let is_preamble =
            |line: &&str| line.is_empty() || line.starts_with(['#', '<']) && line.to_lowercase().contains("canary");
        let instruction = instruction.lines().skip_while(is_preamble).collect::<Vec<_>>().join("\n");
        if instruction.trim().is_empty() {
            return Err(TaskError::new_invalid(&path, "the instruction is empty; describe the task"));
        }
        let mut sample = Sample::new(&self.name, instruction);
        sample.metadata = self.config.metadata.clone();
        let tags = sample.metadata.remove("tags");
        sample.tags.extend(tags.iter().filter_map(|tags| tags.as_array()).flatten().map(crate::metadata_display));
        // These identify what a result was produced with, so that `--resume` does not reuse it after a change.
        let digest =
            tree::compute_digest(&self.directory).map_err(|error| TaskError::new_invalid(&self.directory, error))?;
        let sandbox = if set.sandbox == TaskSandbox::Local { "local" } else { "container" };
        Ok(sample.meta("task_digest", digest).meta("sandbox", sandbox).meta("network", self.has_network(set)))
    }
}

fn read_text(path: &Path) -> Result<String, TaskError> {
    let bytes = disk::read_bounded(path, MAX_TEXT_MIB).map_err(|error| TaskError::new_invalid(path, error))?;
    let text =
        str::from_utf8(&bytes).map_err(|_| TaskError::new_invalid(path, "the file is not UTF-8; save it as UTF-8"))?;
    Ok(text.trim_start_matches('\u{feff}').to_owned())
}
