//! Commands that operate on saved runs, tested with the evals of the fixture module `saved`.

mod artifacts;
mod compatibility;
mod doctor;
mod early_termination;
mod failed;
mod partitions;
mod resume;
mod run_references;
mod score;
mod soak;

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Child, Stdio};

use serde_json::{Value, json};

use crate::support::{CommandOutput, HOST_BINARY, TestDirectory, build_study_command, send_signal, wait_until};

/// The eval `rows`, whose samples are in `rows.jsonl`.
const ROWS_FIXTURE: &str = "saved::from_file";
const NO_CALLS: [&str; 0] = [];

/// Creates a test directory whose `rows.jsonl` contains the `(id, prompt)` pairs in `rows`.
fn create_directory_with_rows(rows: &[(&str, &str)]) -> TestDirectory {
    let directory = TestDirectory::new();
    write_rows(&directory, rows);
    directory
}

fn write_rows(directory: &TestDirectory, rows: &[(impl AsRef<str>, &str)]) {
    let lines = rows.iter().map(|(id, prompt)| json!({"id": id.as_ref(), "input": prompt}).to_string() + "\n");
    directory.write("rows.jsonl", lines.collect::<String>());
}

/// Creates a test directory with `rows` rows, of which every fifth fails.
fn create_directory_with_row_count(rows: usize) -> TestDirectory {
    let directory = TestDirectory::new();
    let rows: Vec<_> = (0..rows).map(|row| (format!("s{row}"), if row % 5 == 4 { "no" } else { "yes" })).collect();
    write_rows(&directory, &rows);
    directory
}

/// Returns the sample id of each subject call, in call order.
fn read_calls(directory: &TestDirectory) -> Vec<String> {
    fs::read_to_string(directory.path("calls.log")).unwrap_or_default().lines().map(str::to_owned).collect()
}

/// Returns the sorted sample ids of the subject calls, and clears the call log.
fn take_calls(directory: &TestDirectory) -> Vec<String> {
    let mut calls = read_calls(directory);
    directory.write("calls.log", "");
    calls.sort();
    calls
}

fn remove_file(directory: &TestDirectory, file: impl AsRef<Path>) {
    fs::remove_file(directory.path(file)).unwrap();
}

fn get_latest_run(directory: &TestDirectory) -> PathBuf {
    directory.list_runs().pop().expect("a run was saved")
}

fn get_run_id(run: &Path) -> String {
    run.file_name().unwrap().to_str().unwrap().to_owned()
}

fn read_latest_meta(directory: &TestDirectory) -> Value {
    directory.read_json(get_latest_run(directory).join("meta.json"))
}

/// Returns the sorted trial directories of `run`.
fn list_case_directories(run: &Path) -> Vec<PathBuf> {
    let mut case_directories: Vec<_> =
        fs::read_dir(run.join("cases")).into_iter().flatten().map(|entry| entry.unwrap().path()).collect();
    case_directories.sort();
    case_directories
}

fn resume_latest_run(directory: &TestDirectory, flags: &[&str]) -> CommandOutput {
    directory.run_mira(&[&["--resume", "latest"], flags].concat())
}

/// A background `cargo mira run` process, which is killed on drop.
struct BackgroundRun(Child);

impl BackgroundRun {
    fn start(directory: &TestDirectory, args: &[&str]) -> Self {
        let stderr = fs::File::create(directory.path("stderr.log")).unwrap();
        Self(
            directory
                .build_command(HOST_BINARY)
                .arg("run")
                .args(args)
                .stdout(Stdio::null())
                .stderr(stderr)
                .spawn()
                .unwrap(),
        )
    }

    /// Runs `rows` sequentially up to the subject call for `sample`, which blocks while the file `hold` exists.
    fn start_blocked_at(directory: &TestDirectory, sample: &str, flags: &[&str]) -> Self {
        directory.write("hold", "");
        let running =
            Self::start(directory, &[&["--study-cmd", &build_study_command(ROWS_FIXTURE), "-j", "1"], flags].concat());
        wait_until(|| read_calls(directory).iter().any(|call| call == sample));
        running
    }

    fn has_exited(&mut self) -> bool {
        self.0.try_wait().unwrap().is_some()
    }
}

impl Drop for BackgroundRun {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}
