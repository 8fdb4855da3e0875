//! Evals as tests: under `cargo test`, nextest and editors, and with snapshots.

mod command_line;
mod configuration;
mod editors;
mod macros;
mod nextest;
#[cfg(unix)]
mod provider_keys;
mod saved_runs;
mod snapshots;
mod verdicts;

use std::collections::BTreeMap;
use std::ops::{Deref, DerefMut};
use std::path::{Path, PathBuf};

use serde_json::Value;

use crate::project::build_package_table;
use crate::support::{CommandOutput, TestDirectory};

const HARNESS_BINARY: &str = env!("CARGO_BIN_EXE_harness");
const SECRET: &str = "sk-0123456789abcdef";

/// A package in which the prebuilt harness runs as its test target.
struct HarnessPackage(TestDirectory);

impl HarnessPackage {
    fn new() -> Self {
        let mut directory = TestDirectory::new();
        directory.write("Cargo.toml", build_package_table("prebuilt", "2024"));
        directory.write("src/lib.rs", "");
        directory.write("calls/.keep", "");
        let (root, target, calls) = (directory.path(""), directory.path("target"), directory.path("calls"));
        directory.env("CARGO_MANIFEST_DIR", root.display()).env("CARGO_TARGET_DIR", target.display());
        directory.env("CALLS", calls.display()).env("MY_API_KEY", SECRET);
        Self(directory)
    }

    fn run_tests(&self, args: &[&str]) -> CommandOutput {
        CommandOutput::from_command(self.build_command(HARNESS_BINARY).args(args))
    }

    /// Runs the test `name` in its own process, as nextest does.
    fn run_as_nextest(&self, name: &str) -> CommandOutput {
        let variables = [("NEXTEST_RUN_ID", self.path("").display().to_string()), ("NEXTEST_TEST_NAME", name.into())];
        CommandOutput::from_command(
            self.build_command(HARNESS_BINARY).args(["--exact", name, "--nocapture"]).envs(variables),
        )
    }

    fn list_tests(&self, args: &[&str]) -> Vec<String> {
        let listed = self.run_tests(&[&["--list", "--format", "terse"], args].concat()).assert_exit_code(0);
        listed.stdout.lines().map(|line| line.strip_suffix(": test").expect(line).to_owned()).collect()
    }

    /// Returns the number of trials that called a subject.
    fn count_calls(&self) -> usize {
        list_entries(&self.path("calls")).len() - 1
    }

    fn list_test_runs(&self) -> Vec<PathBuf> {
        list_entries(&self.path("target/mira/runs"))
    }
}

impl Deref for HarnessPackage {
    type Target = TestDirectory;

    fn deref(&self) -> &TestDirectory {
        &self.0
    }
}

impl DerefMut for HarnessPackage {
    fn deref_mut(&mut self) -> &mut TestDirectory {
        &mut self.0
    }
}

fn list_entries(parent_directory: &Path) -> Vec<PathBuf> {
    let mut paths: Vec<_> =
        std::fs::read_dir(parent_directory).into_iter().flatten().map(|entry| entry.unwrap().path()).collect();
    paths.sort();
    paths
}

/// Maps each test name in `output` to `ok`, `FAILED` or `ignored`.
fn parse_test_results(output: &CommandOutput) -> BTreeMap<&str, &str> {
    let lines = output.stdout.lines().filter_map(|line| line.strip_prefix("test ")?.split_once(" ... "));
    lines.map(|(name, result)| (name.trim_end(), result.split(' ').next().unwrap())).collect()
}

/// Parses stdout as libtest JSON events.
fn parse_events(output: &CommandOutput) -> Vec<Value> {
    output.stdout.lines().map(|line| serde_json::from_str(line).expect(line)).collect()
}

/// Extracts the run id from the `cargo mira show` hint in a failure message.
fn extract_run_id(output: &CommandOutput) -> String {
    let all = output.combine_streams();
    all.split_once("cargo mira show ").expect(&all).1.split(' ').next().unwrap().to_owned()
}
