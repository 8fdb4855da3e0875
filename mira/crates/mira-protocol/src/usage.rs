//! Token counts and cost.

use serde::{Deserialize, Serialize};

use crate::is_default;
use crate::numbers::{deserialize_count, null_as_nan};

/// Tokens and cost, summed over all turns.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
#[serde(default)]
pub struct Usage {
    /// All input tokens, cached ones included.
    #[serde(deserialize_with = "deserialize_count")]
    pub input_tokens: u64,
    /// All output tokens, reasoning included.
    #[serde(deserialize_with = "deserialize_count")]
    pub output_tokens: u64,
    /// The input tokens read from the provider's cache.
    #[serde(deserialize_with = "deserialize_count", skip_serializing_if = "is_default")]
    pub cache_read_tokens: u64,
    /// The output tokens used for reasoning.
    #[serde(deserialize_with = "deserialize_count", skip_serializing_if = "is_default")]
    pub reasoning_tokens: u64,
    /// The cost in US dollars.
    #[serde(deserialize_with = "null_as_nan")]
    pub cost_usd: f64,
}

impl Usage {
    /// Returns the sum of input and output tokens.
    pub fn total_tokens(&self) -> u64 {
        self.input_tokens.saturating_add(self.output_tokens)
    }
}

impl std::ops::AddAssign for Usage {
    fn add_assign(&mut self, other: Self) {
        self.input_tokens = self.input_tokens.saturating_add(other.input_tokens);
        self.output_tokens = self.output_tokens.saturating_add(other.output_tokens);
        self.cache_read_tokens = self.cache_read_tokens.saturating_add(other.cache_read_tokens);
        self.reasoning_tokens = self.reasoning_tokens.saturating_add(other.reasoning_tokens);
        self.cost_usd += other.cost_usd;
    }
}
