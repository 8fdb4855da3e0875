//! Parsing of `mira.toml`, for `cargo mira` and the test harness.

mod error;
mod gate;
mod launcher;
mod limits;
mod toml_file;
pub mod values;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::Duration;

use mira_protocol::{Price, Settings};
use serde::Deserialize;

pub use self::error::ConfigError;
pub use self::launcher::{Launcher, StudyProgram};
pub use self::toml_file::{TomlFile, format_suggestion};
use crate::rules::ScopedGate;

/// The contents of `mira.toml`. The default value applies if the file does not exist.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Config {
    /// The launcher to use if no flag selects a study.
    pub default_launcher: Option<String>,
    /// The default of `--max-cost`, in US dollars.
    #[serde(deserialize_with = "limits::deserialize_cost")]
    pub max_cost: Option<f64>,
    /// The default of `--max-trial-cost`, in US dollars.
    #[serde(deserialize_with = "limits::deserialize_cost")]
    pub max_trial_cost: Option<f64>,
    /// The default of `--max-trial-tokens`.
    #[serde(deserialize_with = "limits::deserialize_count")]
    pub max_trial_tokens: Option<u64>,
    /// The default of `--max-trial-calls`.
    #[serde(deserialize_with = "limits::deserialize_count")]
    pub max_trial_calls: Option<u64>,
    /// The default of `--idle-timeout`.
    #[serde(deserialize_with = "values::timeout")]
    pub idle_timeout: Option<Duration>,
    /// The launchers, by name.
    pub launchers: BTreeMap<String, Launcher>,
    /// Where runs are saved.
    pub results: Results,
    /// The environment metadata to save.
    pub environment: Environment,
    /// The presets, by name.
    pub presets: BTreeMap<String, Preset>,
    /// A `genai-prices` data file. [`Config::read`] resolves the path against the directory of `mira.toml`.
    pub price_file: Option<String>,
    /// Per-target settings, keyed by target label.
    pub targets: BTreeMap<String, TargetConfig>,
    /// The gate rules.
    #[serde(deserialize_with = "gate::deserialize_gates")]
    pub gates: Vec<ScopedGate>,
}

/// `[results]`.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "a table with `dir`")]
pub struct Results {
    /// The results directory, relative to `mira.toml`.
    pub dir: Option<PathBuf>,
}

/// `[environment]`: controls the environment metadata saved with each run.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "a table with `enabled` or `labels`")]
pub struct Environment {
    /// Whether to save the metadata.
    pub enabled: bool,
    /// Additional labels.
    #[serde(deserialize_with = "values::labels")]
    pub labels: BTreeMap<String, String>,
}

impl Default for Environment {
    fn default() -> Self {
        Self { enabled: true, labels: BTreeMap::new() }
    }
}

/// `[presets.NAME]`: a named selection. An empty field applies no filter.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "a table such as `[presets.smoke]`")]
pub struct Preset {
    /// Glob patterns of eval names.
    #[serde(deserialize_with = "values::list")]
    pub evals: Vec<String>,
    /// Glob patterns of sample ids.
    #[serde(deserialize_with = "values::list")]
    pub samples: Vec<String>,
    /// Glob patterns of target labels.
    #[serde(deserialize_with = "values::list")]
    pub targets: Vec<String>,
    /// Sample tags.
    #[serde(deserialize_with = "values::list")]
    pub tag: Vec<String>,
    /// Glob patterns of values, by axis name.
    #[serde(deserialize_with = "values::axes")]
    pub axes: BTreeMap<String, Vec<String>>,
    /// The timeout of each attempt.
    #[serde(deserialize_with = "values::timeout")]
    pub timeout: Option<Duration>,
}

/// `[targets."LABEL"]`.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "a table such as `[targets.\"openai/gpt-5\"]`")]
pub struct TargetConfig {
    /// The timeout of each attempt on this target.
    #[serde(deserialize_with = "values::timeout")]
    pub timeout: Option<Duration>,
    /// The price of the target's tokens.
    #[serde(deserialize_with = "values::price")]
    pub price: Option<Price>,
}

impl Config {
    /// The name of the configuration file.
    pub const FILE_NAME: &str = "mira.toml";

    /// Reads and validates the file at `path`.
    pub fn read(path: &Path) -> Result<Self, ConfigError> {
        let file = TomlFile::read(path)?;
        let mut config: Self = file.parse()?;
        if let Some(price_file) = &mut config.price_file {
            let resolved = path.with_file_name(&price_file).canonicalize();
            let resolved = resolved
                .map_err(|error| file.error_at(&["price_file"], &format!("cannot read {price_file}: {error}")))?;
            *price_file = resolved.to_string_lossy().into_owned();
        }
        if let Some(Err(error)) = config.default_launcher.as_ref().map(|name| config.get_launcher(name)) {
            return Err(file.error_at(&["default_launcher"], &error.to_string()));
        }
        Ok(config)
    }

    /// Reads the file in `directory` or in its nearest ancestor that has one. Returns the default if there is none.
    pub fn find(directory: &Path) -> Result<Self, ConfigError> {
        let path = directory.ancestors().map(|directory| directory.join(Self::FILE_NAME)).find(|path| path.is_file());
        path.map_or_else(|| Ok(Self::default()), |path| Self::read(&path))
    }

    /// Returns `settings` with the configured prices and price file.
    pub fn apply_prices(&self, settings: Settings) -> Settings {
        let prices = self.targets.iter().filter_map(|(label, target)| Some((label.clone(), target.price?)));
        Settings { prices: prices.collect(), price_file: self.price_file.clone(), ..settings }
    }

    /// Returns the configured timeouts, by target label.
    pub fn collect_timeouts(&self) -> BTreeMap<String, Duration> {
        self.targets.iter().filter_map(|(label, target)| Some((label.clone(), target.timeout?))).collect()
    }

    /// Returns `[presets.NAME]`.
    pub fn get_preset(&self, name: &str) -> Result<&Preset, ConfigError> {
        get_named_table(&self.presets, "presets", name)
    }

    /// Returns `[launchers.NAME]`.
    pub fn get_launcher(&self, name: &str) -> Result<&Launcher, ConfigError> {
        get_named_table(&self.launchers, "launchers", name)
    }
}

fn get_named_table<'a, T>(
    tables: &'a BTreeMap<String, T>,
    section: &'static str,
    name: &str,
) -> Result<&'a T, ConfigError> {
    tables.get(name).ok_or_else(|| {
        let hint = if tables.is_empty() {
            "add it".to_owned()
        } else {
            format_suggestion(name, tables.keys().map(String::as_str))
        };
        ConfigError::MissingTable { section, name: name.to_owned(), hint }
    })
}

#[cfg(test)]
mod tests;
