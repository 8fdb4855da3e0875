//! Project discovery: the nearest `mira.toml` and the Cargo workspace.
//!
//! `cargo metadata` is slow compared with a command like `show`, so it runs lazily.

use std::borrow::Cow;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use cargo_metadata::{Metadata, MetadataCommand};

use crate::config::Config;
use crate::error::{CommandError, Result};

#[derive(Debug, thiserror::Error)]
enum ProjectError {
    #[error("cannot read the current directory: {0}")]
    CurrentDirectory(std::io::Error),
    #[error("--manifest-path {} is not a file; pass the path of a Cargo.toml", .0.display())]
    ManifestNotFound(PathBuf),
    #[error("cargo cannot read {}:\n{}", manifest.display(), stderr.trim_end())]
    InvalidManifest { manifest: PathBuf, stderr: String },
    #[error("cannot run `cargo metadata` for {}: {cause}; check that cargo is on PATH", manifest.display())]
    Cargo { manifest: PathBuf, cause: cargo_metadata::Error },
}

impl CommandError for ProjectError {}

/// The configuration, working directory and Cargo workspace of one invocation.
#[derive(Debug)]
pub struct Project {
    pub config: Config,
    /// The value of `--manifest-path`, as given on the command line.
    pub manifest_flag: Option<PathBuf>,
    config_dir: Option<PathBuf>,
    current_dir: PathBuf,
    manifest: Option<PathBuf>,
    metadata: OnceLock<Result<Metadata>>,
}

impl Project {
    /// Searches upward from `manifest_path` if it is given, or else from the current directory.
    pub fn find(manifest_path: Option<&Path>) -> Result<Self> {
        let current_dir = std::env::current_dir().map_err(ProjectError::CurrentDirectory)?;
        let manifest = find_manifest(&current_dir, manifest_path)?;
        let start = manifest_path.and(manifest.as_deref()).and_then(Path::parent).unwrap_or(&current_dir);
        let config_path = find_in_ancestors(start, Config::FILE_NAME);
        let config = config_path.as_deref().map(Config::read).transpose()?.unwrap_or_default();
        let config_dir = config_path.as_deref().and_then(Path::parent).map(Path::to_owned);
        let manifest_flag = manifest_path.map(Path::to_owned);
        Ok(Self { config, manifest_flag, config_dir, current_dir, manifest, metadata: OnceLock::new() })
    }

    /// Returns the directory of `mira.toml`, or else the workspace root, or else the current directory.
    pub fn root(&self) -> Result<&Path> {
        match (&self.config_dir, &self.manifest) {
            (Some(dir), _) => Ok(dir),
            (None, Some(manifest)) => Ok(self.get_cached_metadata(manifest)?.workspace_root.as_std_path()),
            (None, None) => Ok(&self.current_dir),
        }
    }

    /// Returns whether there is a `mira.toml`.
    pub fn has_config_file(&self) -> bool {
        self.config_dir.is_some()
    }

    /// Returns the directory in which runs are saved.
    pub fn results_dir(&self) -> Result<PathBuf> {
        Ok(self.root()?.join(self.config.results.dir.as_deref().unwrap_or(Path::new("results"))))
    }

    /// Returns Cargo's target directory, or `None` if there is no readable workspace.
    pub fn target_dir(&self) -> Option<PathBuf> {
        Some(self.get_cached_metadata(self.manifest.as_ref()?).ok()?.target_directory.clone().into())
    }

    /// Returns the manifests of the workspace and its members, or none if there is no readable workspace.
    pub fn list_manifests(&self) -> Vec<PathBuf> {
        let metadata = self.manifest.as_ref().and_then(|manifest| self.get_cached_metadata(manifest).ok());
        let Some(metadata) = metadata else { return Vec::new() };
        let members = metadata.packages.iter().map(|package| package.manifest_path.clone());
        members.chain([metadata.workspace_root.join("Cargo.toml")]).map(Into::into).collect()
    }

    pub fn current_dir(&self) -> &Path {
        &self.current_dir
    }

    /// Returns the output of `cargo metadata --no-deps` for `manifest`.
    pub fn metadata(&self, manifest: &Path) -> Result<Cow<'_, Metadata>> {
        if self.manifest.as_deref() == Some(manifest) {
            self.get_cached_metadata(manifest).map(Cow::Borrowed)
        } else {
            run_cargo_metadata(manifest).map(Cow::Owned)
        }
    }

    fn get_cached_metadata(&self, manifest: &Path) -> Result<&Metadata> {
        self.metadata.get_or_init(|| run_cargo_metadata(manifest)).as_ref().map_err(Clone::clone)
    }
}

/// Returns the manifest that Cargo would use in `dir`, given `manifest_path` as `--manifest-path`.
pub fn find_manifest(dir: &Path, manifest_path: Option<&Path>) -> Result<Option<PathBuf>> {
    let Some(given) = manifest_path else { return Ok(find_in_ancestors(dir, "Cargo.toml")) };
    match dunce::canonicalize(dir.join(given)) {
        Ok(path) if path.is_file() => Ok(Some(path)),
        _ => Err(ProjectError::ManifestNotFound(given.to_owned()).into()),
    }
}

/// Returns the file `name` in `dir` or in the nearest ancestor that contains it.
pub fn find_in_ancestors(dir: &Path, name: &str) -> Option<PathBuf> {
    dir.ancestors().map(|dir| dir.join(name)).find(|path| path.is_file())
}

fn run_cargo_metadata(manifest: &Path) -> Result<Metadata> {
    let manifest = manifest.to_owned();
    MetadataCommand::new().manifest_path(&manifest).no_deps().exec().map_err(|error| match error {
        cargo_metadata::Error::CargoMetadata { stderr } => ProjectError::InvalidManifest { manifest, stderr }.into(),
        cause => ProjectError::Cargo { manifest, cause }.into(),
    })
}
