//! `mira libtest`: runs a study's cases under the rules of `cargo test`, for pytest and `node --test`.

use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::{env, fs, io};

use mira::Exit;
use mira_harness::LaunchedStudy;
use mira_runner::driver::get_mode_from_env;

use super::sidecar::add_sdk_variables;
use crate::config::Config;
use crate::error::{CommandError, Result, WriteError};
use crate::project::{Project, find_in_ancestors};
use crate::saved_runs::SDK_TEST_RUNS_DIRECTORY;
use crate::studies::{StudyArgs, build_launches, get_missing_sdk_hint};

#[derive(Debug, clap::Args)]
pub struct LibtestArgs {
    /// The study file
    study: PathBuf,
    /// Run only the tests named on stdin, one per line
    #[arg(long)]
    names_from_stdin: bool,
    /// Print the list of tests and an empty line before reading their names
    #[arg(long, requires = "names_from_stdin")]
    list_first: bool,
    /// The arguments of a test target, such as `--list` or `--format json`
    #[arg(last = true)]
    arguments: Vec<String>,
}

#[derive(Debug, thiserror::Error)]
#[error("cannot open the study {}: {cause}", path.display())]
struct StudyPathError {
    path: PathBuf,
    cause: io::Error,
}

impl CommandError for StudyPathError {}

pub fn run(args: LibtestArgs) -> Result<Exit> {
    let path = enter_project(&args.study).map_err(|cause| StudyPathError { path: args.study.clone(), cause })?;
    let project = Project::find(None)?;
    let launch = build_launches(&StudyArgs { study: Some(path), ..StudyArgs::default() }, &project, true)?.remove(0);
    let launch = add_sdk_variables(launch, get_mode_from_env());
    let runs_directory = project.root()?.join(SDK_TEST_RUNS_DIRECTORY);
    if args.names_from_stdin {
        create_ignored_directory(&runs_directory)?;
    }
    let study =
        LaunchedStudy { launch, runs_directory, lists_first: args.list_first, reads_test_names: args.names_from_stdin };
    if study.run_tests(&args.arguments) == ExitCode::SUCCESS {
        return Ok(Exit::Success);
    }
    if args.list_first || args.arguments.iter().any(|argument| argument == "--list") {
        get_missing_sdk_hint(&study.launch).into_iter().for_each(crate::console::print_note);
    }
    Ok(Exit::Failed)
}

/// Changes to the directory of the `mira.toml` above `study`, where launchers also run. Returns the absolute path.
fn enter_project(study: &Path) -> io::Result<PathBuf> {
    let path = dunce::canonicalize(study)?;
    if let Some(root) = find_in_ancestors(&path, Config::FILE_NAME).as_deref().and_then(Path::parent) {
        env::set_current_dir(root)?;
    }
    Ok(path)
}

/// Creates `runs_directory`, and a `.gitignore` that excludes all of its parent directory.
fn create_ignored_directory(runs_directory: &Path) -> Result<(), WriteError> {
    let path = runs_directory.with_file_name(".gitignore");
    let created = fs::create_dir_all(runs_directory).and_then(|()| fs::write(&path, "*\n"));
    created.map_err(|cause| WriteError { path, cause })
}
