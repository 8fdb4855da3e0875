//! The root of an ATIF document.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::Step;
use crate::numbers::deserialize_optional_count;
use crate::{Metadata, null_as_default};

/// The schema version of new trajectories.
pub const ATIF_VERSION: &str = "ATIF-v1.8";

/// An error from parsing a trajectory.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum TrajectoryError {
    /// The document is not JSON, or does not match the ATIF schema.
    #[error("not an ATIF trajectory: {0}")]
    Shape(#[from] serde_json::Error),
    /// The document has an unsupported major version.
    #[error(
        "the trajectory's schema_version is {0:?}, and only ATIF-v1.x (JSON) and ATIF-v2.x (JSON lines that start with a `meta` record) can be read"
    )]
    Version(String),
    /// A line of an ATIF v2 document is invalid.
    #[error("line {line} is not an ATIF v2 record: {problem}")]
    Record {
        /// The one-based line number.
        line: usize,
        /// A description of the problem.
        problem: String,
    },
    /// The trajectories of an ATIF v2 document form a cycle, or a tree that is deeper than this limit.
    #[error("the trajectories' `parent_trajectory_id` values form a cycle or nest more than {0} deep")]
    Lineage(usize),
    /// An ATIF v2 document has this number of root trajectories, rather than one.
    #[error("the document has {0} trajectories without a parent; expected exactly one")]
    RootCount(usize),
    /// The document that `continued_trajectory_ref` refers to cannot be read.
    #[error("cannot read the continued_trajectory_ref {reference:?}: {problem}")]
    Continuation {
        /// The reference.
        reference: String,
        /// A description of the problem.
        problem: String,
    },
    /// A chat message does not match the format of the chat APIs.
    #[error("chat message {number} {problem}")]
    Message {
        /// The one-based message index.
        number: usize,
        /// A description of the problem.
        problem: &'static str,
    },
}

/// The record of an agent's steps in one session.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct Trajectory {
    /// The schema version, such as `ATIF-v1.8`.
    pub schema_version: String,
    /// The session's id.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub session_id: Option<String>,
    /// The id by which a parent trajectory refers to this one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub trajectory_id: Option<String>,
    /// The agent that performed the steps.
    pub agent: Agent,
    /// The steps, numbered from 1.
    pub steps: Vec<Step>,
    /// Free-form notes from the producer.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub notes: Option<String>,
    /// Totals, which override the sums over the steps.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub final_metrics: Option<FinalMetrics>,
    /// The file in which the session continues.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub continued_trajectory_ref: Option<String>,
    /// The trajectories of subagents.
    #[serde(default, deserialize_with = "null_as_default", skip_serializing_if = "Vec::is_empty")]
    pub subagent_trajectories: Vec<Trajectory>,
    /// Producer-defined extension data.
    #[serde(default, deserialize_with = "null_as_default", skip_serializing_if = "Metadata::is_empty")]
    pub extra: Metadata,
    /// Unrecognized fields, preserved unchanged.
    #[serde(flatten)]
    pub unknown: Metadata,
}

/// The agent that produced a trajectory.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct Agent {
    /// The agent's name.
    pub name: String,
    /// The agent's version.
    pub version: String,
    /// The default model, which a step may override.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub model_name: Option<String>,
    /// The available tools, in OpenAI's function format.
    #[serde(default, deserialize_with = "null_as_default", skip_serializing_if = "Vec::is_empty")]
    pub tool_definitions: Vec<Value>,
    /// Producer-defined extension data.
    #[serde(default, deserialize_with = "null_as_default", skip_serializing_if = "Metadata::is_empty")]
    pub extra: Metadata,
    /// Unrecognized fields, preserved unchanged.
    #[serde(flatten)]
    pub unknown: Metadata,
}

/// The totals of a trajectory.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct FinalMetrics {
    /// Input tokens, cached ones included.
    #[serde(default, deserialize_with = "deserialize_optional_count", skip_serializing_if = "Option::is_none")]
    pub total_prompt_tokens: Option<u64>,
    /// Output tokens.
    #[serde(default, deserialize_with = "deserialize_optional_count", skip_serializing_if = "Option::is_none")]
    pub total_completion_tokens: Option<u64>,
    /// Input tokens read from a cache.
    #[serde(default, deserialize_with = "deserialize_optional_count", skip_serializing_if = "Option::is_none")]
    pub total_cached_tokens: Option<u64>,
    /// The cost in US dollars.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub total_cost_usd: Option<f64>,
    /// The number of steps.
    #[serde(default, deserialize_with = "deserialize_optional_count", skip_serializing_if = "Option::is_none")]
    pub total_steps: Option<u64>,
    /// Producer-defined extension data.
    #[serde(default, deserialize_with = "null_as_default", skip_serializing_if = "Metadata::is_empty")]
    pub extra: Metadata,
    /// Unrecognized fields, preserved unchanged.
    #[serde(flatten)]
    pub unknown: Metadata,
}

impl Trajectory {
    /// Creates a trajectory with no steps.
    pub fn new(agent: Agent) -> Self {
        Self { schema_version: ATIF_VERSION.to_owned(), agent, ..Self::default() }
    }

    /// Sets the steps, without changing their ids.
    pub fn with_steps(self, steps: impl IntoIterator<Item = Step>) -> Self {
        Self { steps: steps.into_iter().collect(), ..self }
    }

    /// Reads an `ATIF-v1.x` document, or an `ATIF-v2.x` document with one root trajectory.
    pub fn from_json(json: &str) -> Result<Self, TrajectoryError> {
        let [root] = Self::parse_all(json)?.try_into().map_err(|all: Vec<_>| TrajectoryError::RootCount(all.len()))?;
        Ok(root)
    }

    /// Reads every root trajectory of an `ATIF-v1.x` or `ATIF-v2.x` document.
    pub fn parse_all(json: &str) -> Result<Vec<Self>, TrajectoryError> {
        #[derive(Deserialize)]
        struct Versioned {
            schema_version: String,
        }

        let json = json.trim_start_matches('\u{feff}');
        let read = crate::json::from_str::<Self>(json);
        let version = match &read {
            Ok(trajectory) => Some(trajectory.schema_version.clone()),
            Err(_) if super::v2::has_meta_record(json) => return super::v2::parse_document(json),
            // Another major version has a different schema, and may be a stream of documents.
            Err(_) => Versioned::deserialize(&mut serde_json::Deserializer::from_str(json))
                .ok()
                .map(|first| first.schema_version),
        };
        match version {
            Some(version) if !version.starts_with("ATIF-v1.") => Err(TrajectoryError::Version(version)),
            _ => Ok(vec![read?]),
        }
    }

    /// Assigns sequential step ids, starting at 1.
    pub fn renumber(&mut self) {
        for (id, step) in (1..).zip(&mut self.steps) {
            step.step_id = id;
        }
    }
}

impl Agent {
    /// Creates an agent with `name` and `version`.
    pub fn new(name: impl Into<String>, version: impl Into<String>) -> Self {
        Self { name: name.into(), version: version.into(), ..Self::default() }
    }

    /// Sets the default model.
    pub fn with_model(self, model_name: impl Into<Option<String>>) -> Self {
        Self { model_name: model_name.into(), ..self }
    }
}
