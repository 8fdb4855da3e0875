//! Launches a built executable with the environment variables, library path and runner that Cargo would use.

use std::collections::BTreeMap;
use std::env;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Command;

use cargo_config2::{Config, TargetTriple};
use cargo_metadata::{Metadata, Package};
use mira::Launch;

use super::cargo::{BuildOutput, CargoError, CargoInvoker};
use super::included_config::IncludedConfig;
use crate::error::Result;

const LIBRARY_PATH: &str = if cfg!(windows) {
    "PATH"
} else if cfg!(target_os = "macos") {
    "DYLD_FALLBACK_LIBRARY_PATH"
} else {
    "LD_LIBRARY_PATH"
};

/// The runtime environment shared by the executables of one build.
pub struct LaunchEnvironment<'a> {
    built: &'a BuildOutput,
    runner: Option<(PathBuf, Vec<OsString>)>,
    variables: BTreeMap<OsString, OsString>,
    library_directories: Vec<PathBuf>,
    metadata: &'a Metadata,
}

impl<'a> LaunchEnvironment<'a> {
    pub fn new(cargo: &CargoInvoker, metadata: &'a Metadata, built: &'a BuildOutput) -> Result<Self> {
        let config = cargo.load_config()?;
        let targets = config.build_target_for_config(None::<&str>).map_err(CargoError::Config)?;
        let [target] = targets.as_slice() else {
            return Err(CargoError::SeveralTargets.into());
        };
        let included = IncludedConfig::load(cargo.dir, target.triple())?;
        let configured = config.env.iter().map(|(name, value)| (name.clone(), (value.value.clone(), value.force)));
        let configured: BTreeMap<_, _> = configured.chain(included.env).collect();
        let mut variables: BTreeMap<OsString, _> = configured
            .into_iter()
            .filter(|(name, (_, force))| *force || env::var_os(name).is_none())
            .map(|(name, (value, _))| (name.into(), value))
            .collect();
        variables.extend(which::which(config.cargo()).map(|path| ("CARGO".into(), path.into())));
        let mut libraries = find_library_directories(metadata, built);
        libraries.extend(find_std_directory(&config, target, cargo.dir));
        let runner = config.runner(target).map_err(CargoError::Config)?;
        let runner = runner.map(|runner| (runner.path, runner.args)).or(included.runner);
        Ok(Self { built, runner, variables, library_directories: libraries, metadata })
    }

    /// Returns the command that starts `executable`, named `package/target`.
    pub fn create_launch(&self, package: &Package, target: &str, executable: &Path) -> Launch {
        let mut variables = self.variables.clone();
        for script in self.built.build_scripts.iter().filter(|script| script.package_id == package.id) {
            variables.insert("OUT_DIR".into(), script.out_dir.clone().into());
            variables.extend(script.env.iter().map(|(name, value)| (name.into(), value.into())));
        }
        for artifact in self.built.artifacts.iter().filter(|artifact| artifact.package_id == package.id) {
            if let Some(path) =
                artifact.executable.as_ref().filter(|_| artifact.target.is_bin() && !artifact.profile.test)
            {
                variables.insert(format!("CARGO_BIN_EXE_{}", artifact.target.name).into(), path.into());
            }
        }
        variables.extend(get_package_variables(package).map(|(name, value)| (name.into(), value.into())));
        variables.extend(self.build_library_path(executable).map(|path| (LIBRARY_PATH.into(), path)));

        let command = match &self.runner {
            Some((runner, args)) => Launch::new(runner, args.iter().cloned().chain([executable.into()])),
            None => Launch::new(executable, None::<OsString>),
        };
        Launch { name: format!("{}/{target}", package.name), env: variables.into_iter().collect(), ..command }
    }

    /// Returns the output directory of the profile that `executable` was built with, such as `target/debug`.
    fn find_profile_directory(&self, executable: &Path) -> Option<PathBuf> {
        let Metadata { target_directory, build_directory, .. } = self.metadata;
        let mut roots = build_directory.iter().chain([target_directory]);
        let relative = roots.find_map(|root| executable.parent()?.strip_prefix(root).ok())?;
        let profile = relative.iter().take_while(|part| !["deps", "build", "examples"].iter().any(|name| part == name));
        Some(target_directory.as_std_path().join(profile.collect::<PathBuf>()))
    }

    fn build_library_path(&self, executable: &Path) -> Option<OsString> {
        let mut directories = self.library_directories.clone();
        directories.extend(executable.parent().map(Path::to_owned));
        directories.extend(self.find_profile_directory(executable));
        match env::var_os(LIBRARY_PATH).filter(|inherited| !inherited.is_empty()) {
            Some(inherited) => directories.extend(env::split_paths(&inherited)),
            // On macOS, setting the variable replaces the loader's default paths.
            None if cfg!(target_os = "macos") => directories.extend(["/usr/local/lib".into(), "/usr/lib".into()]),
            None => {}
        }
        env::join_paths(directories).ok()
    }
}

/// Returns the directories of the dynamic libraries in `built`. Like Cargo, this excludes system directories.
fn find_library_directories(metadata: &Metadata, built: &BuildOutput) -> Vec<PathBuf> {
    let roots = [Some(&metadata.target_directory), metadata.build_directory.as_ref()];
    let linked = built.build_scripts.iter().flat_map(|script| &script.linked_paths).map(|path| {
        let without_kind = path.as_str().split_once('=').filter(|_| path.is_relative()).map(|(_, path)| path);
        Path::new(without_kind.unwrap_or(path.as_str()))
    });
    let linked = linked.filter(|path| roots.iter().flatten().any(|root| path.starts_with(root)));
    let dynamic = built.artifacts.iter().filter(|artifact| artifact.target.is_dylib() || artifact.target.is_cdylib());
    let dynamic = dynamic.flat_map(|artifact| &artifact.filenames).filter_map(|file| file.as_std_path().parent());
    let mut directories: Vec<_> = linked.chain(dynamic).map(Path::to_owned).collect();
    directories.dedup();
    directories
}

/// Returns the directory of `std`, for executables that link it dynamically.
fn find_std_directory(config: &Config, target: &TargetTriple, dir: &Path) -> Option<PathBuf> {
    let mut rustc = Command::new(config.build.rustc.as_deref().unwrap_or(Path::new("rustc")));
    let output =
        rustc.args(["--print", "target-libdir", "--target", target.triple()]).current_dir(dir).output().ok()?;
    output.status.success().then(|| String::from_utf8_lossy(&output.stdout).trim().into())
}

fn get_package_variables(package: &Package) -> impl Iterator<Item = (&'static str, String)> {
    fn or_empty(value: &Option<impl ToString>) -> String {
        value.as_ref().map(ToString::to_string).unwrap_or_default()
    }
    let version = &package.version;
    [
        ("CARGO_MANIFEST_DIR", or_empty(&package.manifest_path.parent())),
        ("CARGO_MANIFEST_PATH", package.manifest_path.to_string()),
        ("CARGO_PKG_NAME", package.name.to_string()),
        ("CARGO_PKG_VERSION", version.to_string()),
        ("CARGO_PKG_VERSION_MAJOR", version.major.to_string()),
        ("CARGO_PKG_VERSION_MINOR", version.minor.to_string()),
        ("CARGO_PKG_VERSION_PATCH", version.patch.to_string()),
        ("CARGO_PKG_VERSION_PRE", version.pre.to_string()),
        ("CARGO_PKG_AUTHORS", package.authors.join(":")),
        ("CARGO_PKG_DESCRIPTION", or_empty(&package.description)),
        ("CARGO_PKG_HOMEPAGE", or_empty(&package.homepage)),
        ("CARGO_PKG_REPOSITORY", or_empty(&package.repository)),
        ("CARGO_PKG_LICENSE", or_empty(&package.license)),
        ("CARGO_PKG_LICENSE_FILE", or_empty(&package.license_file)),
        ("CARGO_PKG_README", or_empty(&package.readme)),
        ("CARGO_PKG_RUST_VERSION", or_empty(&package.rust_version)),
    ]
    .into_iter()
}
