//! Finds and builds the selected studies, and creates the commands that start them.

mod args;
mod binary;
mod cargo;
mod environment;
mod features;
mod included_config;
mod interpreted;
pub mod packages;
mod script;
mod sdk;
mod tasks;
mod test_targets;
pub mod trust;

use std::path::{Path, PathBuf};

use mira::Launch;

pub use self::args::StudyArgs;
use self::cargo::CargoInvoker;
pub use self::sdk::get_missing_sdk_hint;
pub use self::tasks::TaskArgs;
use crate::config::StudyProgram;
use crate::error::{CommandError, Result};
use crate::project::Project;

#[derive(Debug, thiserror::Error)]
enum StudyFlagError {
    #[error("the run was started in {}, which no longer exists; select its studies with flags", .0.display())]
    DirectoryNotFound(PathBuf),
    #[error("--package, --workspace and --test do not apply to this study; remove them")]
    CargoFlags,
    #[error("cannot determine how to run {}: a study file ends in .rs, .py, .mjs, .js or .ts; start any other program with --study-cmd", .0.display())]
    UnknownExtension(PathBuf),
    #[error("there is no study file {}", .0.display())]
    FileNotFound(PathBuf),
}

impl CommandError for StudyFlagError {}

/// Builds the selected studies and returns their commands. Restarting a study therefore never waits for Cargo.
pub fn build_launches(args: &StudyArgs, project: &Project, quiet: bool) -> Result<Vec<Launch>> {
    let mut dir: PathBuf = match &args.dir {
        Some(saved) => project.root()?.join(saved).components().collect(),
        None => project.current_dir().to_owned(),
    };
    if !dir.is_dir() {
        return Err(StudyFlagError::DirectoryNotFound(dir).into());
    }

    trust::authorize_studies(args, project)?;
    if args.tasks.directory.is_some() {
        return Ok(vec![args.tasks.build_launch(&dir)?]);
    }

    let mut args = args.clone();
    let mut program = args.get_program();
    if let Some(name) = args.resolve_launcher_name(project) {
        let (launcher, root) = (project.config.get_launcher(name)?, project.root()?);
        let manifest_path = args.manifest_path.take().map(|path| dir.join(path));
        args.manifest_path = manifest_path.or(launcher.manifest_path.as_ref().map(|path| root.join(path)));
        if args.package.is_empty() && program.as_ref().is_none_or(StudyProgram::is_cargo_target) {
            args.package.extend(launcher.package.clone());
        }
        if program.is_none() {
            program.clone_from(&launcher.program);
            root.clone_into(&mut dir);
        }
    }

    let cargo = CargoInvoker { args: &args, project, dir: &dir, quiet };
    match program {
        None => test_targets::build_launches(&cargo),
        Some(program) if args.selects_tests() || !(args.package.is_empty() || program.is_cargo_target()) => {
            Err(StudyFlagError::CargoFlags.into())
        }
        Some(program) => Ok(vec![Launch { dir: Some(dir.clone()), ..build_program_launch(&program, &cargo)? }]),
    }
}

fn build_program_launch(program: &StudyProgram, cargo: &CargoInvoker) -> Result<Launch> {
    let dir = cargo.dir;
    match program {
        StudyProgram::Bin(name) => binary::build_launch(cargo, binary::ExecutableKind::Bin, name),
        StudyProgram::Example(name) => binary::build_launch(cargo, binary::ExecutableKind::Example, name),
        StudyProgram::Command(line) => interpreted::create_command_launch(line, dir),
        StudyProgram::Python(line) => interpreted::create_python_launch(interpreted::split_command_line(line, dir)?),
        StudyProgram::Uv(line) => interpreted::create_uv_launch(interpreted::split_command_line(line, dir)?),
        StudyProgram::Script(file) => build_single_file_launch(file, dir, |path| script::build_launch(cargo, path)),
        StudyProgram::File(file) => build_single_file_launch(file, dir, |path| {
            match path.extension().unwrap_or_default().to_ascii_lowercase().to_str() {
                Some("rs") => script::build_launch(cargo, path),
                Some("py") => interpreted::create_python_file_launch(path),
                Some("mjs" | "js" | "cjs" | "ts" | "mts") => interpreted::create_node_launch(path),
                _ => Err(StudyFlagError::UnknownExtension(file.clone()).into()),
            }
        }),
    }
}

/// Returns the command for a single-file study, named after `file` so that the name does not depend on `dir`.
fn build_single_file_launch(file: &Path, dir: &Path, launch: impl FnOnce(&Path) -> Result<Launch>) -> Result<Launch> {
    let path = dir.join(file);
    match path.file_name() {
        Some(name) if path.is_file() => Ok(Launch { name: name.to_string_lossy().into_owned(), ..launch(&path)? }),
        _ => Err(StudyFlagError::FileNotFound(path).into()),
    }
}
