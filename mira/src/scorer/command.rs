//! Scorers that run commands in the subject's work directory.

use std::io;

use async_trait::async_trait;

use super::formatting::{format_list, format_parameter, quote_text};
use super::{Scorer, ScorerError};
use crate::subject::Placeholders;
use crate::workspace::{CheckDirectory, CheckDirectoryError, TrialResources, Workspace};
use crate::{RunCx, Sample, Score, Target, Transcript};
use mira_protocol::text::truncate_to_tail;
use mira_system::process::CommandSpec;

/// Maximum number of trailing stdout characters included in a failure reason.
const MAX_STDOUT_CHARS: usize = 2000;

/// Passes if `program`, run with `args`, exits with status 0 in the subject's work directory.
///
/// The sample's hidden files are added first. The command runs in the subject's sandbox, if it has one, and inherits no
/// credentials; see [`CommandCheck`]. It takes the same placeholders as [`CliSubject`](crate::CliSubject). If `program`
/// cannot be started, the score is an outage, because the subject is not the cause.
///
/// ```
/// let tests_pass = mira::scorer::command_succeeds("cargo", ["test", "--quiet"]);
/// ```
pub fn command_succeeds(
    program: impl Into<String>,
    args: impl IntoIterator<Item = impl Into<String>>,
) -> Box<dyn Scorer> {
    CommandCheck::new(program, args).build()
}

/// A builder for [`command_succeeds`] with environment variables.
///
/// ```
/// let migrates = mira::scorer::CommandCheck::new("sqlx", ["migrate", "run"]).pass_env("DATABASE_URL").build();
/// ```
#[derive(Clone, Debug)]
#[must_use = "finish the scorer with `.build()`"]
pub struct CommandCheck {
    program: String,
    args: Vec<String>,
    passed_env: Vec<String>,
}

impl CommandCheck {
    /// Creates a check that runs `program` with `args`.
    pub fn new(program: impl Into<String>, args: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { program: program.into(), args: args.into_iter().map(Into::into).collect(), passed_env: Vec::new() }
    }

    /// Passes the study's environment variable `name` to the command, even if it is a credential.
    pub fn pass_env(mut self, name: impl Into<String>) -> Self {
        self.passed_env.push(name.into());
        self
    }

    /// Returns the scorer.
    pub fn build(self) -> Box<dyn Scorer> {
        Box::new(self)
    }
}

#[async_trait]
impl Scorer for CommandCheck {
    fn name(&self) -> String {
        format!("command_succeeds({}, {})", format_parameter(&self.program), format_parameter(&self.args))
    }

    async fn score(&self, sample: &Sample, transcript: &Transcript) -> Score {
        self.score_in(sample, transcript, &RunCx::new(Target::sim())).await
    }

    async fn score_in(&self, sample: &Sample, transcript: &Transcript, cx: &RunCx) -> Score {
        let build_commands = |workspace: &Workspace| {
            let placeholders = Placeholders { prompt: &sample.prompt(), workspace, sample, cx };
            let mut spec = placeholders.build_command(&self.program, &self.args)?;
            spec.pass_env(&self.passed_env);
            Ok(vec![("the command".to_owned(), spec)])
        };
        run_checks(self.name(), sample, transcript, cx, build_commands).await
    }

    fn check(&self) -> Result<(), ScorerError> {
        if self.program.trim().is_empty() {
            return Err(ScorerError { scorer: self.name(), cause: "`program` is empty; name one".to_owned() });
        }
        Ok(())
    }
}

/// Runs the check commands of each sample. It is added to every eval that has such a sample.
pub(crate) struct SampleChecks;

#[async_trait]
impl Scorer for SampleChecks {
    fn name(&self) -> String {
        "check_commands".to_owned()
    }

    async fn score(&self, sample: &Sample, transcript: &Transcript) -> Score {
        self.score_in(sample, transcript, &RunCx::new(Target::sim())).await
    }

    async fn score_in(&self, sample: &Sample, transcript: &Transcript, cx: &RunCx) -> Score {
        if sample.workspace.checks.is_empty() {
            return Score::na(self.name(), "the sample has no check command");
        }
        let build_commands = |workspace: &Workspace| {
            let build = |script: &String| (format!("`{script}`"), workspace.build_sample_command(script));
            Ok(sample.workspace.checks.iter().map(build).collect())
        };
        run_checks(self.name(), sample, transcript, cx, build_commands).await
    }
}

/// Runs the commands from `build_commands`, each with its description, until one fails.
async fn run_checks(
    name: String,
    sample: &Sample,
    transcript: &Transcript,
    cx: &RunCx,
    build_commands: impl FnOnce(&Workspace) -> io::Result<Vec<(String, CommandSpec)>>,
) -> Score {
    let directory = TrialResources::get(cx).get_check_directory(sample, transcript, cx).await;
    let CheckDirectory { workspace, missing_paths } = match directory {
        Ok(directory) => directory,
        Err(CheckDirectoryError::Workspace(error)) => return Score::outage(name, error.to_string()),
        Err(error) => return Score::unchecked(name, error.to_string()),
    };
    // The subject controls the directory, so a failure here must not become an outage, which would hide a failed check.
    let commands = match workspace.add_hidden_files().await.and_then(|()| build_commands(&workspace)) {
        Ok(commands) => commands,
        Err(error) => return Score::unchecked(name, format!("cannot prepare the command: {error}")),
    };
    let mut passed = Vec::new();
    for (description, mut spec) in commands {
        // With a target directory shared between cases, Cargo could reuse the artifacts of a different case.
        for variable in ["CARGO_TARGET_DIR", "CARGO_BUILD_BUILD_DIR"] {
            spec.set_env(variable, workspace.get_file_path("target"));
        }
        let output = match workspace.run(&spec).await {
            Ok(output) => output,
            Err(error) => {
                let reason = format!("cannot run {}: {error}", quote_text(&spec.program));
                let is_subject_file = spec.program.starts_with(&workspace.get_current_directory());
                return match error.kind() {
                    _ if is_subject_file || !workspace.directory.path().is_dir() => Score::unchecked(name, reason),
                    io::ErrorKind::NotFound => Score::outage(name, format!("{reason}; install it, or give its path")),
                    _ => Score::outage(name, reason),
                };
            }
        };
        let Some(failure) = output.describe_failure() else {
            passed.push(description);
            continue;
        };
        let reason = match output.stdout.trim() {
            "" => format!("{description} {failure}"),
            stdout => format!("{description} {failure}\nstdout:\n{}", truncate_to_tail(stdout, MAX_STDOUT_CHARS)),
        };
        if missing_paths.is_empty() {
            return Score::fail(name, reason);
        }
        let paths = format_list(missing_paths.iter());
        return Score::unchecked(name, format!("{reason}\nit ran without these paths, which were not saved: {paths}"));
    }
    Score::pass(name, format!("{} exited with status 0", passed.join(" and ")))
}
