//! The contents of `task.toml`. As in Harbor, unknown keys are ignored.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::de::{Error, IgnoredAny};
use serde::{Deserialize, Deserializer};
use serde_json::Value;

use crate::{Metadata, metadata_display};

pub(super) type Variables = BTreeMap<String, String>;

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub(super) struct TaskConfig {
    pub metadata: Metadata,
    pub environment: EnvironmentConfig,
    pub agent: PhaseConfig,
    pub verifier: PhaseConfig,
    pub solution: PhaseConfig,
    steps: Vec<IgnoredAny>,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "kebab-case")]
enum NetworkMode {
    NoNetwork,
    Public,
    Allowlist,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub(super) struct EnvironmentConfig {
    #[serde(rename = "build_timeout_sec", deserialize_with = "deserialize_seconds")]
    pub build_timeout: Option<Duration>,
    pub docker_image: Option<String>,
    pub workdir: Option<String>,
    pub cpus: Option<f64>,
    #[serde(alias = "memory", deserialize_with = "deserialize_megabytes")]
    pub memory_mb: Option<u64>,
    pub env: Variables,
    network_mode: Option<NetworkMode>,
    allow_internet: Option<bool>,
    os: Option<String>,
    gpus: u32,
    tpu: Option<IgnoredAny>,
    mcp_servers: Vec<IgnoredAny>,
    skills_dir: Option<IgnoredAny>,
    healthcheck: Option<IgnoredAny>,
}

/// The `[agent]`, `[verifier]` or `[solution]` table.
#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub(super) struct PhaseConfig {
    #[serde(rename = "timeout_sec", deserialize_with = "deserialize_seconds")]
    pub timeout: Option<Duration>,
    pub env: Variables,
    user: Option<Value>,
    network_mode: Option<NetworkMode>,
    environment_mode: Option<String>,
    environment: Option<IgnoredAny>,
    collect: Vec<IgnoredAny>,
}

fn deserialize_seconds<'de, D: Deserializer<'de>>(field: D) -> Result<Option<Duration>, D::Error> {
    Duration::try_from_secs_f64(f64::deserialize(field)?).map(Some).map_err(D::Error::custom)
}

/// Deserializes a number of MiB, or a size such as `"2G"`, which older tasks use.
fn deserialize_megabytes<'de, D: Deserializer<'de>>(field: D) -> Result<Option<u64>, D::Error> {
    let size = metadata_display(&Value::deserialize(field)?).to_uppercase();
    let (number, factor) = size.strip_suffix('G').map_or((size.trim_end_matches('M'), 1.0), |number| (number, 1024.0));
    let megabytes = number.parse::<f64>().ok().map(|number| number * factor).filter(|megabytes| *megabytes >= 1.0);
    megabytes
        .map(|megabytes| Some(megabytes as u64))
        .ok_or_else(|| D::Error::custom("expected a size such as 2048 or \"2G\""))
}

impl TaskConfig {
    /// Returns the network mode of `phase`, or `None` if the task does not set one.
    fn get_network_mode(&self, phase: &PhaseConfig) -> Option<NetworkMode> {
        let legacy_mode = self
            .environment
            .allow_internet
            .map(|allow| if allow { NetworkMode::Public } else { NetworkMode::NoNetwork });
        phase.network_mode.or(self.environment.network_mode).or(legacy_mode)
    }

    /// Returns whether the task requests network access, or `None` if it does not say.
    pub fn requests_network(&self) -> Option<bool> {
        self.get_network_mode(&self.agent).map(|mode| mode == NetworkMode::Public)
    }

    /// Returns the container's user, or `None` for the image's.
    pub fn get_user(&self) -> Option<String> {
        self.agent.user.as_ref().map(metadata_display)
    }

    /// Returns a description of the first feature that the task needs and that is not supported.
    pub fn find_unsupported_feature(&self) -> Option<String> {
        let Self { environment, agent, verifier, .. } = self;
        let modes = [agent, verifier].map(|phase| self.get_network_mode(phase));
        let features = [
            ("a GPU", environment.gpus > 0),
            ("a TPU", environment.tpu.is_some()),
            (
                "an operating system other than Linux",
                environment.os.as_ref().is_some_and(|os| !os.eq_ignore_ascii_case("linux")),
            ),
            ("several steps", !self.steps.is_empty()),
            ("MCP servers", !environment.mcp_servers.is_empty()),
            ("a skills directory", environment.skills_dir.is_some()),
            ("a health check on a running service", environment.healthcheck.is_some()),
            (
                "a separate verifier environment",
                verifier.environment.is_some() || verifier.environment_mode.as_deref() == Some("separate"),
            ),
            ("`verifier.collect` commands", !verifier.collect.is_empty()),
            ("a network allowlist", modes.contains(&Some(NetworkMode::Allowlist))),
            ("different network modes for the agent and the verifier", modes[0] != modes[1]),
            ("different users for the agent and the verifier", agent.user != verifier.user),
        ];
        let feature = features.into_iter().find_map(|(feature, is_needed)| is_needed.then(|| feature.to_owned()));
        let mut values =
            [environment.env.values(), verifier.env.values(), self.solution.env.values()].into_iter().flatten();
        feature
            .or_else(|| Some(format!("the host's variable {}", values.find(|value| resolve_value(value).is_none())?)))
    }
}

/// Returns a variable's value. A task may not read the host's environment, which has credentials, so `${NAME:-default}`
/// is its default, and `${NAME}` has no value.
pub(super) fn resolve_value(value: &str) -> Option<&str> {
    match value.strip_prefix("${").and_then(|reference| reference.strip_suffix('}')) {
        Some(reference) => reference.split_once(":-").map(|(_, default)| default),
        None => Some(value),
    }
}
