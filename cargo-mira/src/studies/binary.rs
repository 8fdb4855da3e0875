//! Builds and launches a study that is a binary or example target of the workspace.

use std::path::PathBuf;

use cargo_metadata::{Metadata, Package, Target};
use mira::Launch;

use super::cargo::{BuildOutput, CargoInvoker};
use super::environment::LaunchEnvironment;
use super::packages;
use crate::config::format_suggestion;
use crate::error::{CommandError, Result};

#[derive(Debug, thiserror::Error)]
enum ExecutableError {
    #[error("cannot build the {kind} `{name}`: there is no Cargo.toml in {} or above it; pass --manifest-path", dir.display())]
    NoManifest { kind: &'static str, name: String, dir: PathBuf },
    #[error("there is no {kind} `{name}`; {hint}")]
    NotFound { kind: &'static str, name: String, hint: String },
    #[error("both {first} and {second} have the {kind} `{name}`; choose with `-p`")]
    Ambiguous { kind: &'static str, name: String, first: String, second: String },
    #[error("the {kind} `{name}` is not an executable; add a `main` function")]
    NotExecutable { kind: &'static str, name: String },
}

impl CommandError for ExecutableError {}

#[derive(Clone, Copy)]
pub enum ExecutableKind {
    Bin,
    Example,
}

impl ExecutableKind {
    fn as_str(self) -> &'static str {
        match self {
            Self::Bin => "bin",
            Self::Example => "example",
        }
    }

    fn matches_target(self, target: &Target) -> bool {
        match self {
            Self::Bin => target.is_bin(),
            Self::Example => target.is_example(),
        }
    }

    fn list_target_names(self, package: &Package) -> impl Iterator<Item = &str> {
        package.targets.iter().filter(move |target| self.matches_target(target)).map(|target| target.name.as_str())
    }
}

pub fn build_launch(cargo: &CargoInvoker, kind: ExecutableKind, name: &str) -> Result<Launch> {
    let (manifest, metadata) = cargo.find_workspace()?.ok_or_else(|| ExecutableError::NoManifest {
        kind: kind.as_str(),
        name: name.to_owned(),
        dir: cargo.dir.to_owned(),
    })?;
    let has_target = |package: &Package| kind.list_target_names(package).any(|found| found == name);
    let mut searched = packages::select_packages(&metadata, cargo.args)?;
    let mut package_flags = cargo.package_flags();
    let search_workspace = cargo.args.package.is_empty() && !searched.iter().any(|package| has_target(package));
    if search_workspace {
        searched = metadata.workspace_packages();
    }
    let package = match searched.iter().filter(|package| has_target(package)).collect::<Vec<_>>()[..] {
        [package] => *package,
        [] => {
            let hint = format_suggestion(name, searched.iter().flat_map(|package| kind.list_target_names(package)));
            return Err(ExecutableError::NotFound { kind: kind.as_str(), name: name.to_owned(), hint }.into());
        }
        [first, second, ..] => {
            let (first, second) = (first.name.to_string(), second.name.to_string());
            return Err(ExecutableError::Ambiguous { kind: kind.as_str(), name: name.to_owned(), first, second }.into());
        }
    };
    if search_workspace {
        package_flags.extend(["--package", package.name.as_str()]);
    }
    let built = cargo.run_build(
        cargo.create_build_command("build", &manifest).args(package_flags).arg(format!("--{}={name}", kind.as_str())),
    )?;
    create_launch(cargo, &metadata, &built, package, kind, name)
}

/// Returns the command that starts the executable `name` from the completed build `built`.
pub fn create_launch(
    cargo: &CargoInvoker,
    metadata: &Metadata,
    built: &BuildOutput,
    package: &Package,
    kind: ExecutableKind,
    name: &str,
) -> Result<Launch> {
    let artifact = built.artifacts.iter().find(|artifact| {
        artifact.package_id == package.id && kind.matches_target(&artifact.target) && artifact.target.name == name
    });
    let executable = artifact
        .and_then(|artifact| artifact.executable.as_ref())
        .ok_or_else(|| ExecutableError::NotExecutable { kind: kind.as_str(), name: name.to_owned() })?;
    Ok(LaunchEnvironment::new(cargo, metadata, built)?.create_launch(package, name, executable.as_std_path()))
}
