//! Run-wide settings that a host sends to a study.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::is_default;
use super::target::Price;

/// The source of model responses.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
#[serde(rename_all = "lowercase")]
pub enum Mode {
    /// Call the providers.
    #[default]
    Live,
    /// Call the providers, and save their responses as recordings.
    Record,
    /// Replay recordings. Only free targets run without one, so no cost is incurred.
    Replay,
    /// Replay the calls that match a recording, make the others, and save the recordings that changed.
    #[serde(rename = "record_missing")]
    RecordMissing,
    /// Call the providers, but replay the calls to tools and services.
    #[serde(rename = "replay_tools")]
    ReplayTools,
}

impl Mode {
    /// Returns whether the mode saves recordings.
    pub fn is_recording(self) -> bool {
        matches!(self, Self::Record | Self::RecordMissing)
    }
}

/// Run-wide settings that the host sends in `initialize`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
#[serde(default)]
pub struct Settings {
    /// The source of model responses.
    #[serde(skip_serializing_if = "is_default")]
    pub mode: Mode,
    /// Prices by target label, which override the targets' own prices.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub prices: BTreeMap<String, Price>,
    /// The absolute path of a `genai-prices` data file, whose list prices override the bundled ones.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub price_file: Option<String>,
}
