//! Builds a single-file Rust study on the stable toolchain.
//!
//! Stable rustc rejects frontmatter, so this builds a copy with those lines blanked, in a package cached between
//! runs. Symlinks next to the copy make `mod` and `include_str!` work, and rustc reports the original paths.

mod frontmatter;
mod manifest;

use std::ffi::OsString;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::{fs, iter};

use mira::{Exit, Launch};

use self::frontmatter::{FrontmatterError, ScriptParts};
use self::manifest::BinaryTarget;
use super::StudyArgs;
use super::binary::{self, ExecutableKind};
use super::cargo::CargoInvoker;
use crate::config::TomlFile;
use crate::error::{CommandError, Error, Result};
use crate::install::{CORE, DependencySource};
use crate::project::find_in_ancestors;

#[derive(Debug, thiserror::Error)]
enum ScriptError {
    #[error("there is no home directory to build the study in; set CARGO_TARGET_DIR")]
    NoTargetDirectory,
    #[error("cannot read {}: {cause}", path.display())]
    Read { path: PathBuf, cause: io::Error },
    #[error("{}:{cause}", path.display())]
    Frontmatter { path: PathBuf, cause: FrontmatterError },
    #[error("cannot write to {}: {cause}; set CARGO_TARGET_DIR to build elsewhere", path.display())]
    Write { path: PathBuf, cause: io::Error },
    #[error("{} uses `mira`, but lists no dependencies. Add this at the top of the file:\n\n---\n[dependencies]\n{} = {requirement}\n\
         tokio = {{ version = \"1\", features = [\"macros\", \"rt-multi-thread\"] }}\n---", path.display(), CORE.name)]
    NoDependencies { path: PathBuf, requirement: String },
}

impl CommandError for ScriptError {
    fn exit_code(&self) -> Exit {
        match self {
            Self::NoTargetDirectory | Self::Write { .. } => Exit::Broken,
            _ => Exit::Usage,
        }
    }
}

pub fn build_launch(cargo: &CargoInvoker, file: &Path) -> Result<Launch> {
    let script = RustScript::read(file)?;
    let target_dir = find_target_dir(cargo)?;
    let package_dir = target_dir.join("mira-scripts").join(&script.unique_name);
    let manifest = script.write_package(&package_dir)?;

    // Remap paths relative to the project root, as in a workspace, because they appear in saved runs.
    let root = cargo.project.root().ok().filter(|root| script.path.starts_with(root));
    let remapped_prefix = root
        .and_then(|root| pathdiff::diff_paths(script.source_root(), root))
        .unwrap_or(script.source_root().to_owned());
    let mut remap = OsString::from("--remap-path-prefix=");
    remap.extend([script.mirror_directory().as_os_str(), "=".as_ref(), remapped_prefix.as_os_str()]);
    // Ignore `--locked`: the lock file belongs to the generated package, and the first build must write it.
    let cargo = &CargoInvoker { args: &StudyArgs { locked: false, ..cargo.args.clone() }, ..*cargo };
    let build = cargo.create_build_command("rustc", &manifest).target_dir(&target_dir).bin(&script.unique_name);
    let built = cargo.run_build(build.arg("--").arg(remap))?;

    let mut metadata = cargo.project.metadata(&manifest)?.into_owned();
    metadata.target_directory = target_dir.to_string_lossy().as_ref().into();
    // The study resolves datasets and recordings relative to its manifest path, so set that to the user's file.
    metadata.packages[0].manifest_path = script.path.to_string_lossy().as_ref().into();
    binary::create_launch(cargo, &metadata, &built, &metadata.packages[0], ExecutableKind::Bin, &script.unique_name)
}

/// Returns the target directory shared by all single-file studies, so that their dependencies are built once.
fn find_target_dir(cargo: &CargoInvoker) -> Result<PathBuf> {
    let config = cargo.load_config()?;
    let known = config.build.target_dir.clone().or_else(|| cargo.project.target_dir());
    known.or_else(|| Some(config.cargo_home()?.join("target"))).ok_or_else(|| ScriptError::NoTargetDirectory.into())
}

struct RustScript {
    path: PathBuf,
    parts: ScriptParts,
    name: String,
    /// `name` plus a hash of `path`, which distinguishes the executables of files with the same name.
    unique_name: String,
    /// The maximum number of `../` levels in the code's relative paths.
    parent_depth: usize,
}

impl RustScript {
    fn read(file: &Path) -> Result<Self> {
        let to_read_error = |cause| ScriptError::Read { path: file.to_owned(), cause };
        let path = dunce::canonicalize(file).map_err(to_read_error)?;
        let parts = frontmatter::split_source(&fs::read_to_string(&path).map_err(to_read_error)?)
            .map_err(|cause| ScriptError::Frontmatter { path: path.clone(), cause })?;
        if parts.manifest.is_none() && parts.code.lines().any(|line| line.starts_with("use mira::")) {
            return Err(build_missing_frontmatter_error(&path));
        }

        let stem = path.file_stem().unwrap_or_default().to_string_lossy().to_lowercase();
        let name = stem
            .split(|c: char| !c.is_ascii_alphanumeric())
            .filter(|word| !word.is_empty())
            .collect::<Vec<_>>()
            .join("-");
        let name = if name.starts_with(|c: char| c.is_ascii_alphabetic()) { name } else { format!("study{name}") };
        let mut hasher = DefaultHasher::new();
        path.hash(&mut hasher);
        let unique_name = format!("{}-{:016x}", name, hasher.finish());
        let levels = path.ancestors().count() - 2;
        let parent_depth = (1..=levels).take_while(|&level| parts.code.contains(&"../".repeat(level))).count();
        Ok(Self { path, parts, name, unique_name, parent_depth })
    }

    fn dir(&self) -> &Path {
        self.path.parent().expect("a file is in a directory")
    }

    /// Returns the highest ancestor directory that the code's relative paths refer to.
    fn source_root(&self) -> &Path {
        self.dir().ancestors().nth(self.parent_depth).expect("`parent_depth` is at most the depth of the path")
    }

    /// Returns the directory that mirrors [`Self::source_root`] in the package. Each `parent_depth` has its own, so
    /// that no path is both a directory and a symlink.
    fn mirror_directory(&self) -> PathBuf {
        format!("source-{}", self.parent_depth).into()
    }

    /// Returns the file name of the build script, if one is needed to override `env!("CARGO_MANIFEST_DIR")`. The name
    /// is unique, because Cargo would otherwise share the script between studies.
    fn build_script_name(&self) -> Option<String> {
        self.parts.code.contains("CARGO_MANIFEST_DIR").then(|| format!("{}.rs", self.unique_name))
    }

    /// Writes the generated package to `package_dir`, and returns the path of its manifest.
    fn write_package(&self, package_dir: &Path) -> Result<PathBuf> {
        let copy = self
            .mirror_directory()
            .join(self.path.strip_prefix(self.source_root()).expect("the source root is an ancestor of the file"));
        let frontmatter = TomlFile::new(&self.path, self.parts.manifest.clone().unwrap_or_default());
        let binary = BinaryTarget {
            package: &self.name,
            name: &self.unique_name,
            path: &copy,
            build_script: self.build_script_name(),
        };
        let manifest = manifest::generate_manifest(&frontmatter, self.dir(), &binary)?;
        self.write_files(package_dir, &package_dir.join(&copy), &manifest)
            .map_err(|cause| ScriptError::Write { path: package_dir.to_owned(), cause })?;
        Ok(package_dir.join("Cargo.toml"))
    }

    fn write_files(&self, package_dir: &Path, copy: &Path, manifest: &str) -> io::Result<()> {
        write_if_changed(copy, &self.parts.code)?;
        write_if_changed(&package_dir.join("Cargo.toml"), manifest)?;
        for (original, mirror) in iter::zip(self.path.ancestors(), copy.ancestors()).skip(1).take(self.parent_depth + 1)
        {
            link_entries(original, mirror);
        }
        if let Some(name) = self.build_script_name() {
            let lines =
                format!("cargo::rerun-if-changed={name}\ncargo::rustc-env=CARGO_MANIFEST_DIR={}", self.dir().display());
            write_if_changed(&package_dir.join(name), &format!("fn main() {{ println!(\"{{}}\", {lines:?}); }}\n"))?;
        }
        // Start from the enclosing workspace's lock file, to reuse the dependencies it has already built.
        let lock = package_dir.join("Cargo.lock");
        match find_in_ancestors(self.dir(), "Cargo.lock") {
            Some(workspace_lock) if !lock.exists() => write_if_changed(&lock, &fs::read_to_string(workspace_lock)?),
            _ => Ok(()),
        }
    }
}

/// Writes `text` to `path` only if the content differs, since Cargo detects changes by modification time.
fn write_if_changed(path: &Path, text: &str) -> io::Result<()> {
    if fs::read(path).is_ok_and(|old| old == text.as_bytes()) {
        return Ok(());
    }
    let dir = path.parent().expect("a file is in a directory");
    fs::create_dir_all(dir)?;
    let mut file = tempfile::NamedTempFile::new_in(dir)?;
    file.write_all(text.as_bytes())?;
    file.persist(path)?;
    Ok(())
}

/// Symlinks each entry of `original` into `mirror`. Errors are ignored: existing names are expected to fail, and rustc
/// reports any missing link that matters.
fn link_entries(original: &Path, mirror: &Path) {
    for entry in fs::read_dir(original).into_iter().flatten().flatten() {
        let (target, link) = (entry.path(), mirror.join(entry.file_name()));
        #[cfg(unix)]
        let _ = std::os::unix::fs::symlink(target, link);
        #[cfg(windows)]
        let _ = if target.is_dir() {
            std::os::windows::fs::symlink_dir(target, link)
        } else {
            std::os::windows::fs::symlink_file(target, link)
        };
    }
}

fn build_missing_frontmatter_error(path: &Path) -> Error {
    let core = DependencySource::from_installation().and_then(|source| source.to_requirement(CORE));
    let core = core.map_or_else(|_| r#"{ path = "<a checkout of Mira>/mira" }"#.to_owned(), |value| value.to_string());
    ScriptError::NoDependencies { path: path.to_owned(), requirement: core }.into()
}
