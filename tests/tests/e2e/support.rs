//! Test helpers: a temporary directory in which to run the built binaries, and assertions on their output.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use serde_json::Value;
use tempfile::TempDir;

/// Path of the `cargo mira` binary.
pub const HOST_BINARY: &str = env!("CARGO_BIN_EXE_host");
/// Path of the fixture study binary. Its arguments are the paths of the eval functions or modules to serve.
pub const STUDY_BINARY: &str = env!("CARGO_BIN_EXE_study");

/// Returns the root directory of this repository.
pub fn get_repository_root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap()
}

/// Resolves `path` against `MIRA_REFERENCE_DATA`. Tests that call this are `#[ignore]`d.
pub fn get_reference_path(path: &str) -> PathBuf {
    let root = std::env::var_os("MIRA_REFERENCE_DATA").expect("MIRA_REFERENCE_DATA names the reference data");
    Path::new(&root).join(path)
}

/// Returns a `--study-cmd` value that serves the fixture evals under the space-separated `paths`.
pub fn build_study_command(paths: &str) -> String {
    format!("'{STUDY_BINARY}' {paths}")
}

/// Polls until `condition` returns true. The timeout only prevents a broken test from hanging.
#[track_caller]
pub fn wait_until(mut condition: impl FnMut() -> bool) {
    let started = Instant::now();
    while !condition() {
        assert!(started.elapsed() < Duration::from_secs(180), "timed out after 180s waiting for the condition");
        std::thread::sleep(Duration::from_millis(5));
    }
}

/// Sends the signal `name` (such as `INT`, or `0` to only check existence) to `pid`. Returns whether `pid` existed.
pub fn send_signal(name: &str, pid: impl std::fmt::Display) -> bool {
    CommandOutput::from_command(Command::new("sh").args(["-c", &format!("kill -s {name} {pid}")])).exit_code == Some(0)
}

/// A temporary working directory and the environment variables for commands that run in it.
pub struct TestDirectory {
    temp_dir: TempDir,
    env: Vec<(String, String)>,
}

impl TestDirectory {
    pub fn new() -> Self {
        Self { temp_dir: tempfile::tempdir().unwrap(), env: Vec::new() }
    }

    /// Sets an environment variable for all subsequent commands.
    pub fn env(&mut self, name: &str, value: impl ToString) -> &mut Self {
        self.env.push((name.to_owned(), value.to_string()));
        self
    }

    /// Undoes [`Self::env`] for `name`.
    pub fn remove_env(&mut self, name: &str) {
        self.env.retain(|(variable, _)| variable != name);
    }

    pub fn path(&self, path: impl AsRef<Path>) -> PathBuf {
        self.temp_dir.path().join(path)
    }

    pub fn write(&self, path: impl AsRef<Path>, content: impl AsRef<[u8]>) {
        let path = self.path(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content).unwrap();
    }

    pub fn read(&self, path: impl AsRef<Path>) -> String {
        let path = self.path(path);
        fs::read_to_string(&path).unwrap_or_else(|error| panic!("{}: {error}", path.display()))
    }

    pub fn read_json(&self, path: impl AsRef<Path>) -> Value {
        serde_json::from_str(&self.read(path)).unwrap()
    }

    /// Builds a command that runs `program` in this directory, without API keys or test runner and CI variables.
    pub fn build_command(&self, program: impl AsRef<std::ffi::OsStr>) -> Command {
        let mut command = Command::new(program);
        for (name, _) in std::env::vars() {
            let prefixes = ["NEXTEST", "CARGO_PKG_", "CARGO_MANIFEST_", "INSTA_", "RUST_TEST_", "MIRA_LIVE", "GITHUB_"];
            if name == "CI" || name.ends_with("_API_KEY") || prefixes.iter().any(|prefix| name.starts_with(prefix)) {
                command.env_remove(name);
            }
        }
        command.env("XDG_STATE_HOME", Path::new(env!("CARGO_TARGET_TMPDIR")).join("state"));
        command.current_dir(self.temp_dir.path()).stdin(Stdio::null()).envs(self.env.iter().cloned());
        command
    }

    /// Runs `cargo mira` with `args`.
    pub fn run_mira(&self, args: &[&str]) -> CommandOutput {
        CommandOutput::from_command(self.build_command(HOST_BINARY).args(args))
    }

    /// Runs `cargo mira run` with `args` on the fixture evals under the space-separated paths in `fixtures`.
    pub fn run_fixtures(&self, fixtures: &str, args: &[&str]) -> CommandOutput {
        CommandOutput::from_command(
            self.build_command(HOST_BINARY).args(["run", "--study-cmd", &build_study_command(fixtures)]).args(args),
        )
    }

    /// Returns the directories of the saved runs, oldest first.
    pub fn list_runs(&self) -> Vec<PathBuf> {
        let run_directories =
            fs::read_dir(self.path("results")).into_iter().flatten().map(|entry| entry.unwrap().path());
        let mut runs: Vec<_> = run_directories.filter(|run| run.join("meta.json").exists()).collect();
        runs.sort_by_cached_key(|run| self.read_json(run.join("meta.json"))["started_unix_ms"].as_u64());
        runs
    }

    /// Reads the `report.json` of the latest run.
    pub fn read_latest_report(&self) -> Value {
        self.read_json(self.list_runs().last().expect("a run was saved").join("report.json"))
    }
}

/// The exit code and captured output of a finished command.
pub struct CommandOutput {
    pub exit_code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl CommandOutput {
    pub fn from_command(command: &mut Command) -> Self {
        let output = command.output().unwrap_or_else(|error| panic!("{command:?}: {error}"));
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        Self { exit_code: output.status.code(), stdout: text(&output.stdout), stderr: text(&output.stderr) }
    }

    /// Returns stdout followed by stderr.
    pub fn combine_streams(&self) -> String {
        format!("{}{}", self.stdout, self.stderr)
    }

    #[track_caller]
    pub fn assert_exit_code(self, code: i32) -> Self {
        assert_eq!(self.exit_code, Some(code), "\n{}", self.combine_streams());
        self
    }

    /// Asserts that the output contains `text`. A number at either end of `text` must be a whole number of the output.
    #[track_caller]
    pub fn assert_output_contains(self, text: &str) -> Self {
        let output = self.combine_streams();
        assert!(contains_at_number_boundaries(&output, text), "{text:?} is not in:\n{output}");
        self
    }

    #[track_caller]
    pub fn assert_output_excludes(self, text: &str) -> Self {
        assert!(!self.combine_streams().contains(text), "{text:?} is in:\n{}", self.combine_streams());
        self
    }

    /// Parses stdout as JSON.
    #[track_caller]
    pub fn parse_json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|error| panic!("{error}:\n{}", self.combine_streams()))
    }
}

fn contains_at_number_boundaries(output: &str, text: &str) -> bool {
    let is_digit = |c: char| c.is_ascii_digit();
    let splits_number = |index: usize| output[..index].ends_with(is_digit) && output[index..].starts_with(is_digit);
    output.match_indices(text).any(|(start, _)| !splits_number(start) && !splits_number(start + text.len()))
}

#[test]
fn expected_text_cannot_match_part_of_a_number() {
    assert!(contains_at_number_boundaries("11 passed, 1 passed", "1 passed"));
    assert!(!contains_at_number_boundaries("11 passed", "1 passed"));
    assert!(!contains_at_number_boundaries("1 passed / 20", "passed / 2"));
}
