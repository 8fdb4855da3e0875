//! Locates a coding agent's native program, so that a sandbox needs neither Node.js nor the rest of the installation.

use std::fs;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use mira_system::process::find_program;
use mira_system::sandbox::Mount;

use super::CodingAgent;

/// The directory inside a sandbox in which the agent is mounted.
const AGENT_DIRECTORY: &str = "/opt/mira/agent";

/// The files of an agent, and the path of its program inside a sandbox.
pub(crate) struct Installation {
    pub mount: Mount,
    pub program: String,
}

impl CodingAgent {
    /// Returns the path of `program`, which is a path or a name on `PATH`.
    pub fn find_program(self, program: &str) -> io::Result<PathBuf> {
        let path =
            if Path::new(program).components().count() > 1 { Some(program.into()) } else { find_program(program) };
        path.and_then(|path| path.canonicalize().ok()).ok_or_else(|| {
            let package = self.get_package();
            io::Error::other(format!("`{program}` was not found; install it with `npm install --global {package}`"))
        })
    }

    /// Returns the files to mount in a sandbox in order to run `program`.
    pub fn find_installation(self, program: &str) -> io::Result<Installation> {
        let path = self.find_program(program)?;
        let native = if is_native_program(&path) { Some(path.clone()) } else { self.find_npm_program(&path) };
        let native = native.ok_or_else(|| {
            io::Error::other(format!(
                "{} is a script, and the native program of {} was not found near it; pass that program's path to \
                 `.program(…)`",
                path.display(),
                self.get_package()
            ))
        })?;
        // Codex looks for its helper programs in the parent of its `bin` directory.
        let package = native.ancestors().nth(2).filter(|package| package.join("codex-resources").is_dir());
        let program = Path::new(AGENT_DIRECTORY).join("bin").join(native.file_name().unwrap_or_default());
        let mount = match package {
            Some(package) => Mount::read_only(package, AGENT_DIRECTORY),
            None => Mount::read_only(&native, &program),
        };
        Ok(Installation { mount, program: program.to_string_lossy().into_owned() })
    }

    fn get_package(self) -> &'static str {
        match self {
            Self::ClaudeCode => "@anthropic-ai/claude-code",
            Self::Codex => "@openai/codex",
        }
    }

    /// Finds the native program in the platform package that npm installed for the script `launcher`.
    fn find_npm_program(self, launcher: &Path) -> Option<PathBuf> {
        let architecture = if cfg!(target_arch = "aarch64") { "arm64" } else { "x64" };
        let name = format!("node_modules/{}-linux-{architecture}", self.get_package());
        let package = launcher.ancestors().map(|directory| directory.join(&name)).find(|package| package.is_dir())?;
        let program = match self {
            Self::ClaudeCode => package.join("claude"),
            Self::Codex => fs::read_dir(package.join("vendor")).ok()?.next()?.ok()?.path().join("bin/codex"),
        };
        program.canonicalize().ok()
    }
}

fn is_native_program(path: &Path) -> bool {
    let mut magic = [0; 4];
    fs::File::open(path).and_then(|mut file| file.read_exact(&mut magic)).is_ok() && magic == *b"\x7fELF"
}
