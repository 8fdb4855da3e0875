//! `cargo mira doctor`: checks a project's configuration, studies and saved runs without running any case.

mod diagnostics;
mod recordings;
mod runs;
mod sandboxes;
mod studies;

use std::path::PathBuf;

use mira::Exit;

use self::diagnostics::Diagnostics;
use crate::cli::Verbosity;
use crate::config::{Config, StudyProgram};
use crate::error::{CommandError, Result};
use crate::project::{Project, find_in_ancestors};
use crate::saved_runs;
use crate::studies::StudyArgs;

#[derive(Debug, thiserror::Error)]
enum DoctorError {
    #[error("[launchers.{name}] names {}, which is not a file; correct the path", path.display())]
    LauncherFileNotFound { name: String, path: PathBuf },
    #[error("{} is a file, so no run can be saved; move it, or set [results] dir", .0.display())]
    ResultsNotDirectory(PathBuf),
    #[error("{problem}; `cargo mira run --resume {run_id}` runs that trial again")]
    CorruptTrial { problem: String, run_id: String },
    #[error(transparent)]
    InvalidRecording(Box<dyn std::error::Error>),
}

impl CommandError for DoctorError {
    fn exit_code(&self) -> Exit {
        match self {
            Self::ResultsNotDirectory(_) => Exit::Broken,
            _ => Exit::Usage,
        }
    }
}

#[derive(Debug, clap::Args)]
pub struct DoctorArgs {
    /// Remove temporary files left by killed runs, and render missing reports
    #[arg(long)]
    fix: bool,
    /// Delete the recordings that no case uses; pass the features that enable all evals
    #[arg(long)]
    remove_unused: bool,
    #[command(flatten)]
    studies: StudyArgs,
}

pub fn run(args: DoctorArgs, verbosity: Verbosity) -> Result<Exit> {
    let mut diagnostics = Diagnostics::new(verbosity);
    diagnostics.print_section(Config::FILE_NAME);
    // Every other check depends on the configuration, so they are skipped if it fails to load.
    match Project::find(args.studies.manifest_path.as_deref()) {
        Err(error) => diagnostics.report_error(error),
        Ok(project) => {
            diagnostics.run_check(|diagnostics| check_config(&project, diagnostics));
            diagnostics.print_section("studies");
            diagnostics.run_check(|diagnostics| studies::check_studies(&args, &project, verbosity, diagnostics));
            diagnostics.print_section("saved runs");
            diagnostics.run_check(|diagnostics| runs::check_runs(&project, args.fix, diagnostics));
        }
    }
    diagnostics.print_section("sandboxes");
    sandboxes::check_sandboxes(&diagnostics);
    Ok(diagnostics.print_summary())
}

fn check_config(project: &Project, diagnostics: &mut Diagnostics) -> Result<()> {
    let root = project.root()?;
    match find_in_ancestors(root, Config::FILE_NAME) {
        Some(path) => diagnostics.report_ok(format!("{} is valid", saved_runs::format_path(project, &path))),
        None => diagnostics.report_ok("there is none, so the defaults apply"),
    }
    for (name, launcher) in &project.config.launchers {
        let program = match &launcher.program {
            Some(StudyProgram::File(path) | StudyProgram::Script(path)) => Some(path),
            _ => None,
        };
        for path in program.into_iter().chain(&launcher.manifest_path).filter(|path| !root.join(path).is_file()) {
            diagnostics.report_error(DoctorError::LauncherFileNotFound { name: name.clone(), path: path.clone() });
        }
    }
    Ok(())
}
