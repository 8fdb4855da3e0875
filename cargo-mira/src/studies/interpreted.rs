//! Studies that need no build: a command line, Python, JavaScript and TypeScript.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::{env, fs};

use mira::{Exit, Launch};
use mira_protocol::secrets::mask_command_line;

use crate::error::{CommandError, Result};

const PYTHON: &str = if cfg!(windows) { "python" } else { "python3" };

#[derive(Debug, thiserror::Error)]
enum InterpreterError {
    #[error("the study's command is empty; name a program")]
    EmptyCommand,
    #[error("cannot split `{}` into words; close its quotes", mask_command_line(.0))]
    UnclosedQuote(String),
    #[error("this study needs `{program}`, which is not on PATH; {remedy}")]
    NotInstalled { program: &'static str, remedy: &'static str },
}

impl CommandError for InterpreterError {
    fn exit_code(&self) -> Exit {
        match self {
            Self::NotInstalled { .. } => Exit::Broken,
            _ => Exit::Usage,
        }
    }
}

/// Splits `line` with shell quoting rules, unless the entire line is the path of a file relative to `dir`.
pub fn split_command_line(line: &str, dir: &Path) -> Result<Vec<String>> {
    if dir.join(line).is_file() {
        return Ok(vec![line.to_owned()]);
    }
    match shlex::split(line) {
        Some(words) if words.is_empty() => Err(InterpreterError::EmptyCommand.into()),
        Some(words) => Ok(words),
        None => Err(InterpreterError::UnclosedQuote(line.to_owned()).into()),
    }
}

pub fn create_command_launch(line: &str, dir: &Path) -> Result<Launch> {
    let mut launch = Launch::new("", split_command_line(line, dir)?);
    let program = launch.args.remove(0);
    // Platforms differ on whether a relative program path is resolved before or after changing directory.
    launch.program = if Path::new(&program).components().count() > 1 { dir.join(program).into() } else { program };
    launch.name = mask_command_line(line);
    Ok(launch)
}

pub fn create_python_launch(args: impl IntoIterator<Item = impl Into<OsString>>) -> Result<Launch> {
    if let Some(interpreter) = find_project_interpreter() {
        return Ok(Launch { program: interpreter.into(), ..Launch::new(PYTHON, args) });
    }
    require_program(PYTHON, "install Python 3.10 or later, or name another interpreter with --study-cmd")?;
    Ok(Launch::new(PYTHON, args))
}

/// Returns the interpreter of the project's virtual environment, if `mira` is installed in it and none is activated.
fn find_project_interpreter() -> Option<PathBuf> {
    let program = env::current_exe().ok().filter(|_| env::var_os("VIRTUAL_ENV").is_none())?;
    let environment = program.ancestors().nth(2).filter(|directory| directory.join("pyvenv.cfg").is_file())?;
    let is_in_project = env::current_dir().ok()?.starts_with(environment.parent()?);
    is_in_project.then(|| program.with_file_name(PYTHON).with_extension(env::consts::EXE_EXTENSION))
}

pub fn create_uv_launch(args: impl IntoIterator<Item = impl Into<OsString>>) -> Result<Launch> {
    require_program("uv", "install it (https://docs.astral.sh/uv/), or run the study with --study-python")?;
    Ok(Launch::new("uv", [OsString::from("run")].into_iter().chain(args.into_iter().map(Into::into))))
}

/// Returns the command for a Python file. Uses uv if the file declares dependencies in inline metadata (PEP 723).
pub fn create_python_file_launch(path: &Path) -> Result<Launch> {
    let has_metadata =
        read_source(path).lines().any(|line| line.trim_start_matches('\u{feff}').trim_end() == "# /// script");
    if has_metadata { create_uv_launch([path]) } else { create_python_launch([path]) }
}

/// Returns the command for a JavaScript or TypeScript file. Node.js strips the types itself.
pub fn create_node_launch(path: &Path) -> Result<Launch> {
    require_program("node", "install Node.js 26 or later (https://nodejs.org)")?;
    Ok(Launch::new("node", [path]))
}

fn require_program(program: &'static str, remedy: &'static str) -> Result<()> {
    match which::which(program) {
        Ok(_) => Ok(()),
        Err(_) => Err(InterpreterError::NotInstalled { program, remedy }.into()),
    }
}

/// Reads `path`, or returns an empty string on failure. The interpreter reports the read error later.
pub fn read_source(path: &Path) -> String {
    String::from_utf8_lossy(&fs::read(path).unwrap_or_default()).into_owned()
}

pub fn runs_successfully(command: &mut Command) -> bool {
    command.stdin(Stdio::null()).output().is_ok_and(|output| output.status.success())
}
