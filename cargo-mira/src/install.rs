//! Resolves the dependency source of Mira's libraries. The default is the source this binary was installed from.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use cargo_metadata::Dependency;
use serde::Deserialize;
use toml_edit::{InlineTable, Item, Value};

use crate::config::TomlFile;
use crate::error::{CommandError, Result};

#[derive(Debug, thiserror::Error)]
enum SourceError {
    #[error("cannot determine where cargo-mira was installed from; pass `--git URL` or `--path CHECKOUT`")]
    UnknownInstallation,
    #[error("{} is not a checkout of Mira; pass the directory that contains {}/", .0.display(), HARNESS.directory)]
    InvalidCheckout(PathBuf),
    #[error("Mira was installed from the registry {0}; add it to [registries] in cargo's configuration")]
    UnknownRegistry(String),
}

impl CommandError for SourceError {}

/// One of the packages that evals depend on.
#[derive(Clone, Copy)]
pub struct Library {
    pub name: &'static str,
    /// The package's directory in Mira's repository.
    directory: &'static str,
}

pub const CORE: Library = Library { name: "mira-core", directory: "mira" };
pub const HARNESS: Library = Library { name: "mira-harness", directory: "mira-harness" };

/// A Cargo dependency source for Mira's packages.
#[derive(Clone, Debug, PartialEq)]
pub enum DependencySource {
    /// The root of a checkout.
    Path(PathBuf),
    /// A git repository, with an optional `rev`, `branch` or `tag` key and its value.
    Git { url: String, reference: Option<(String, String)> },
    /// A version, and the registry's index URL (`None` for crates.io).
    Registry { version: String, index: Option<String> },
}

impl DependencySource {
    /// Returns the source that `cargo install` recorded for this binary, or else the checkout it was built in.
    pub fn from_installation() -> Result<Self> {
        // The release workflow sets this variable, since its binaries are not installed by `cargo install`.
        let source_id = option_env!("MIRA_SOURCE_ID").map(str::to_owned).or_else(read_installed_source_id);
        let recorded = source_id.and_then(|id| Self::from_id(&id, env!("CARGO_PKG_VERSION")));
        let build_directory = Path::new(env!("CARGO_MANIFEST_DIR"));
        // `.cargo-ok` marks a copy in Cargo's cache, which Cargo may delete at any time.
        let is_persistent = !build_directory.ancestors().any(|dir| dir.join(".cargo-ok").exists());
        recorded
            .or_else(|| Self::from_checkout(build_directory).ok().filter(|_| is_persistent))
            .ok_or_else(|| SourceError::UnknownInstallation.into())
    }

    /// Returns the checkout at `path`, which may be its root or one of its package directories.
    pub fn from_checkout(path: &Path) -> Result<Self> {
        let has_libraries = |root: &&Path| {
            [CORE, HARNESS].iter().all(|library| root.join(library.directory).join("Cargo.toml").is_file())
        };
        let canonical_path = dunce::canonicalize(path).ok();
        let root =
            canonical_path.as_deref().and_then(|canonical_path| canonical_path.ancestors().take(2).find(has_libraries));
        root.map(|root| Self::Path(root.to_owned())).ok_or_else(|| SourceError::InvalidCheckout(path.to_owned()).into())
    }

    /// Returns the source of an existing `dependency` on one of the libraries.
    pub fn from_dependency(dependency: &Dependency) -> Option<Self> {
        match &dependency.path {
            Some(path) => Self::from_checkout(path.as_std_path()).ok(),
            None => Self::from_id(&dependency.source.as_ref()?.repr, &dependency.req.to_string()),
        }
    }

    /// Returns the source of `requirement`, a dependency entry of the manifest in `dir`.
    pub fn from_requirement(requirement: &Item, dir: &Path) -> Option<Self> {
        let field = |key: &str| requirement.get(key).and_then(Item::as_str).map(str::to_owned);
        if let Some(path) = field("path") {
            return Self::from_checkout(&dir.join(path)).ok();
        }
        if let Some(url) = field("git") {
            let reference = ["rev", "tag", "branch"].into_iter().find_map(|key| Some((key.to_owned(), field(key)?)));
            return Some(Self::Git { url, reference });
        }
        let version = field("version").or(requirement.as_str().map(str::to_owned))?;
        let index = match field("registry") {
            Some(name) => Some(cargo_config2::Config::load().ok()?.registries.remove(&name)?.index?),
            None => None,
        };
        Some(Self::Registry { version, index })
    }

    /// Parses a Cargo source id, such as `git+https://host/mira?branch=next#0a1b2c`.
    fn from_id(id: &str, version: &str) -> Option<Self> {
        let (kind, location) = id.split_once('+')?;
        if kind == "git" {
            let (location, commit) = location.split_once('#').unwrap_or((location, ""));
            let (url, query) = location.split_once('?').unwrap_or((location, ""));
            let reference = if commit.is_empty() { query.split_once('=') } else { Some(("rev", commit)) };
            let reference = reference.map(|(key, value)| (key.to_owned(), value.to_owned()));
            return Some(Self::Git { url: strip_credentials(url), reference });
        }
        let index = match kind {
            "registry" => location,
            "sparse" => id,
            _ => return None,
        };
        let index = (!index.contains("crates.io")).then(|| index.to_owned());
        Some(Self::Registry { version: version.to_owned(), index })
    }

    /// Returns the manifest value that declares a dependency on `library` from this source.
    pub fn to_requirement(&self, library: Library) -> Result<Value> {
        let fields = match self {
            Self::Path(root) => {
                let path = root.join(library.directory).to_string_lossy().replace(std::path::MAIN_SEPARATOR, "/");
                vec![("path".to_owned(), path)]
            }
            Self::Git { url, reference } => {
                [("git".to_owned(), url.clone())].into_iter().chain(reference.clone()).collect()
            }
            Self::Registry { version, index: None } => return Ok(version.into()),
            Self::Registry { version, index: Some(index) } => {
                vec![("version".to_owned(), version.clone()), ("registry".to_owned(), find_registry_name(index)?)]
            }
        };
        Ok(InlineTable::from_iter(fields).into())
    }
}

/// Reads this binary's source id from `.crates.toml`, which `cargo install` writes next to its `bin` directory.
fn read_installed_source_id() -> Option<String> {
    #[derive(Deserialize)]
    struct Installed {
        v1: BTreeMap<String, Vec<String>>,
    }

    let program = dunce::canonicalize(std::env::current_exe().ok()?).ok()?;
    let installed: Installed = TomlFile::read(&program.parent()?.parent()?.join(".crates.toml")).ok()?.parse().ok()?;
    let package_prefix = concat!(env!("CARGO_PKG_NAME"), " ", env!("CARGO_PKG_VERSION"), " (");
    installed.v1.keys().find_map(|package| Some(package.strip_prefix(package_prefix)?.strip_suffix(')')?.to_owned()))
}

/// Removes credentials from an HTTP(S) `url`, to keep tokens out of manifests. SSH user names are required, and kept.
fn strip_credentials(url: &str) -> String {
    let Some((scheme @ ("http" | "https"), rest)) = url.split_once("://") else { return url.to_owned() };
    let authority = rest.split('/').next().unwrap_or(rest);
    format!("{scheme}://{}", &rest[authority.rfind('@').map_or(0, |at| at + 1)..])
}

fn find_registry_name(index: &str) -> Result<String> {
    let registries = cargo_config2::Config::load().map(|config| config.registries).unwrap_or_default();
    let matches_index = |known: &str| known.trim_end_matches('/') == index.trim_end_matches('/');
    let found = registries.into_iter().find(|(_, registry)| registry.index.as_deref().is_some_and(matches_index));
    found.map(|(name, _)| name).ok_or_else(|| {
        let index = strip_credentials(index.trim_start_matches("sparse+"));
        SourceError::UnknownRegistry(index).into()
    })
}
