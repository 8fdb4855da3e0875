//! Reads `[env]` and the runner from the files that Cargo's configuration lists under `include`.
//!
//! `cargo-config2` does not follow that key.

use std::collections::{BTreeMap, HashSet};
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use serde::Deserialize;

use crate::config::TomlFile;
use crate::error::Result;

/// The settings whose definition of highest precedence is in an included file.
#[derive(Default)]
pub struct IncludedConfig {
    /// Each variable's value, and whether it overrides the environment.
    pub env: BTreeMap<String, (OsString, bool)>,
    /// The runner's program and arguments.
    pub runner: Option<(PathBuf, Vec<OsString>)>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct ConfigFile {
    include: Vec<Include>,
    env: BTreeMap<String, EnvValue>,
    target: BTreeMap<String, TargetTable>,
}

#[derive(Deserialize)]
#[serde(untagged)]
enum Include {
    Path(PathBuf),
    Table { path: PathBuf },
}

#[derive(Deserialize)]
#[serde(untagged)]
enum EnvValue {
    Text(String),
    Table {
        value: String,
        #[serde(default)]
        force: bool,
        #[serde(default)]
        relative: bool,
    },
}

#[derive(Deserialize)]
struct TargetTable {
    runner: Option<Runner>,
}

#[derive(Deserialize)]
#[serde(untagged)]
enum Runner {
    Line(String),
    Words(Vec<String>),
}

impl IncludedConfig {
    /// Loads the configuration that applies in `dir` to the target `triple`.
    pub fn load(dir: &Path, triple: &str) -> Result<Self> {
        // A stack, so that files are visited in descending precedence: a file, then its includes from last to first.
        let mut pending: Vec<_> = cargo_config2::Walk::new(dir).map(|path| (path, false)).collect();
        pending.reverse();
        let (mut config, mut defined, mut visited) = (Self::default(), HashSet::new(), HashSet::new());
        while let Some((path, is_included)) = pending.pop() {
            // Cargo has already rejected a missing file, unless it is optional.
            if !dunce::canonicalize(&path).is_ok_and(|canonical| visited.insert(canonical)) {
                continue;
            }
            let mut file: ConfigFile = TomlFile::read(&path)?.parse()?;
            let directory = path.parent().unwrap_or(dir);
            let base = directory.parent().unwrap_or(directory);
            for (name, value) in file.env {
                if defined.insert(name.clone()) && is_included {
                    config.env.insert(name, value.resolve(base));
                }
            }
            if is_included && config.runner.is_none() {
                config.runner = file.target.remove(triple).and_then(|target| target.runner?.resolve(base));
            }
            for Include::Path(included) | Include::Table { path: included } in file.include {
                pending.push((directory.join(included), true));
            }
        }
        Ok(config)
    }
}

impl EnvValue {
    fn resolve(self, base: &Path) -> (OsString, bool) {
        match self {
            Self::Text(value) => (value.into(), false),
            Self::Table { value, force, relative: true } => (base.join(value).into(), force),
            Self::Table { value, force, relative: false } => (value.into(), force),
        }
    }
}

impl Runner {
    fn resolve(self, base: &Path) -> Option<(PathBuf, Vec<OsString>)> {
        let words = match self {
            Self::Line(line) => line.split_whitespace().map(str::to_owned).collect(),
            Self::Words(words) => words,
        };
        let (program, args) = words.split_first()?;
        let program = if program.contains(std::path::is_separator) { base.join(program) } else { program.into() };
        Some((program, args.iter().map(Into::into).collect()))
    }
}
