//! Runs Cargo with the user's flags, and collects the build output.

use std::borrow::Cow;
use std::io::BufReader;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anstream::ColorChoice;
use cargo_metadata::{Artifact, BuildScript, Message, Metadata};
use escargot::CargoBuild;
use mira::Exit;

use super::StudyArgs;
use crate::error::{CommandError, Result};
use crate::project::{Project, find_manifest};

#[derive(Debug, thiserror::Error)]
pub enum CargoError {
    #[error("cannot run cargo: {0}; install Rust from https://rustup.rs")]
    Spawn(std::io::Error),
    #[error("the evals did not build; see cargo's errors above")]
    BuildFailed,
    #[error("cannot read cargo's configuration: {0}{cause}", cause = format_cause(.0))]
    Config(cargo_config2::Error),
    #[error("cargo's `build.target` lists several targets; choose one with CARGO_BUILD_TARGET")]
    SeveralTargets,
}

impl CommandError for CargoError {
    fn exit_code(&self) -> Exit {
        match self {
            Self::Spawn(_) | Self::BuildFailed => Exit::Broken,
            _ => Exit::Usage,
        }
    }
}

/// Invokes Cargo in `dir` with the flags in `args`.
pub struct CargoInvoker<'a> {
    pub args: &'a StudyArgs,
    pub project: &'a Project,
    pub dir: &'a Path,
    pub quiet: bool,
}

/// The output of one Cargo invocation, including artifacts that were already up to date.
#[derive(Default)]
pub struct BuildOutput {
    pub artifacts: Vec<Artifact>,
    pub build_scripts: Vec<BuildScript>,
}

impl CargoInvoker<'_> {
    /// Returns the manifest path and workspace metadata, or `None` if there is no manifest.
    pub fn find_workspace(&self) -> Result<Option<(PathBuf, Cow<'_, Metadata>)>> {
        let Some(manifest) = find_manifest(self.dir, self.args.manifest_path.as_deref())? else { return Ok(None) };
        let metadata = self.project.metadata(&manifest)?;
        Ok(Some((manifest, metadata)))
    }

    /// Loads Cargo's configuration from `.cargo/config.toml` and the equivalent environment variables.
    pub fn load_config(&self) -> Result<cargo_config2::Config> {
        Ok(cargo_config2::Config::load_with_cwd(self.dir).map_err(CargoError::Config)?)
    }

    /// Returns the user's package flags, unchanged. Narrowing them would alter feature unification and cause a rebuild.
    pub fn package_flags(&self) -> Vec<&str> {
        let mut flags = Vec::from_iter(self.args.workspace.then_some("--workspace"));
        flags.extend(self.args.package.iter().flat_map(|spec| ["--package", spec]));
        flags.extend(self.args.exclude.iter().flat_map(|spec| ["--exclude", spec]));
        flags
    }

    /// Returns the flags that affect dependency and feature resolution.
    pub fn resolution_flags(&self) -> Vec<&str> {
        let args = self.args;
        let switches = [
            (args.all_features, "--all-features"),
            (args.no_default_features, "--no-default-features"),
            (args.locked, "--locked"),
            (args.offline, "--offline"),
        ];
        let switches = switches.into_iter().filter_map(|(on, flag)| on.then_some(flag));
        args.features.iter().flat_map(|features| ["--features", features]).chain(switches).collect()
    }

    /// Creates a build command for `subcommand`, with all the user's flags except the package selection.
    pub fn create_build_command(&self, subcommand: &str, manifest: &Path) -> CargoBuild {
        let color = match ColorChoice::global() {
            ColorChoice::Auto => None,
            ColorChoice::Never => Some("--color=never"),
            ColorChoice::Always | ColorChoice::AlwaysAnsi => Some("--color=always"),
        };
        escargot::Cargo::new()
            .build_with(subcommand)
            .arg("--message-format=json-render-diagnostics")
            .manifest_path(manifest)
            .args(self.resolution_flags())
            .args(self.args.release.then_some("--release"))
            .args(self.args.profile.iter().flat_map(|profile| ["--profile", profile]))
            .args(self.quiet.then_some("--quiet"))
            .args(color)
    }

    /// Runs `build`. Cargo prints its progress and diagnostics to this process's stderr.
    pub fn run_build(&self, build: CargoBuild) -> Result<BuildOutput> {
        // Escargot's own `exec` pipes stderr without reading it, which hangs once the pipe is full of warnings.
        let mut child = self
            .configure_command(&mut build.into_command())
            .stdout(Stdio::piped())
            .spawn()
            .map_err(CargoError::Spawn)?;
        let stdout = BufReader::new(child.stdout.take().expect("stdout is piped"));
        let mut built = BuildOutput::default();
        for message in Message::parse_stream(stdout) {
            match message {
                Ok(Message::CompilerArtifact(artifact)) => built.artifacts.push(artifact),
                Ok(Message::BuildScriptExecuted(script)) => built.build_scripts.push(script),
                // A procedural macro may print arbitrary text to stdout.
                Ok(_) | Err(_) => {}
            }
        }
        if !child.wait().map_err(CargoError::Spawn)?.success() {
            return Err(CargoError::BuildFailed.into());
        }
        Ok(built)
    }

    /// Runs a Cargo `command` that builds nothing, and returns its stdout.
    pub fn capture_stdout(&self, command: &mut Command) -> Result<String> {
        let output = self.configure_command(command).output().map_err(CargoError::Spawn)?;
        if !output.status.success() {
            return Err(CargoError::BuildFailed.into());
        }
        Ok(String::from_utf8_lossy(&output.stdout).into_owned())
    }

    fn configure_command<'c>(&self, command: &'c mut Command) -> &'c mut Command {
        tracing::debug!(?command, "running cargo");
        command.current_dir(self.dir).stdin(Stdio::null()).stderr(Stdio::inherit())
    }
}

fn format_cause(error: &cargo_config2::Error) -> String {
    std::error::Error::source(error).map(|cause| format!(": {cause}")).unwrap_or_default()
}
