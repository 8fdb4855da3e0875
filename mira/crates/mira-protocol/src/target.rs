//! The model or agent that a case runs on.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::Metadata;
use super::secrets::provider_keys::{declare_paid_target, declare_target_free, format_unset_placeholder};
use super::usage::Usage;

/// The label, provider and model of the offline target.
pub(crate) const SIM: &str = "sim";

/// Returns whether calls to a target of `provider` can cost money. Every target can, unless it is declared free.
pub(crate) fn can_cost_money(provider: &str, is_declared_free: bool) -> bool {
    !is_declared_free && provider != SIM
}

/// The variables from which Anthropic's clients read a credential, in order of precedence.
pub const ANTHROPIC_KEY_VARS: &[&str] = &["ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN"];
/// The variables from which Azure OpenAI's clients read a credential, in order of precedence.
pub const AZURE_KEY_VARS: &[&str] = &["AZURE_OPENAI_API_KEY", "AZURE_OPENAI_AD_TOKEN"];
/// The variables from which Gemini's clients read an API key, in order of precedence.
pub const GEMINI_KEY_VARS: &[&str] = &["GEMINI_API_KEY", "GOOGLE_API_KEY"];

/// Returns the first of `key_vars` that is set and not empty, or else the first one.
pub fn select_key_var<'a>(key_vars: &[&'a str]) -> &'a str {
    let is_set = |name: &&str| std::env::var(name).is_ok_and(|key| !key.trim().is_empty());
    key_vars.iter().copied().find(is_set).unwrap_or(key_vars[0])
}

/// A model's prices, in US dollars per million tokens.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
pub struct Price {
    /// The price of input tokens.
    pub input: f64,
    /// The price of output tokens, including reasoning tokens.
    pub output: f64,
    /// The price of input tokens read from the provider's cache; defaults to `input`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cache_read: Option<f64>,
    /// The price of input tokens written to the provider's cache; defaults to `input`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cache_write: Option<f64>,
}

impl Price {
    /// Returns the cost of `usage` in US dollars. `cache_write_tokens` of its input tokens were written to the cache.
    pub fn cost(&self, usage: &Usage, cache_write_tokens: u64) -> f64 {
        let fresh = usage.input_tokens.saturating_sub(usage.cache_read_tokens).saturating_sub(cache_write_tokens);
        let read = usage.cache_read_tokens as f64 * self.cache_read.unwrap_or(self.input);
        let written = cache_write_tokens as f64 * self.cache_write.unwrap_or(self.input);
        (fresh as f64 * self.input + read + written + usage.output_tokens as f64 * self.output) / 1e6
    }
}

/// One column of the matrix: a model, or an agent.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Target {
    /// The name used in keys and reports.
    pub label: String,
    /// The provider's name. Targets of one provider share its rate limit.
    pub provider: String,
    /// The provider's name for the model.
    pub model: String,
    /// The cases of an unavailable target are skipped.
    pub available: bool,
    /// Why the target is unavailable, and how to fix that.
    pub skip_reason: Option<String>,
    /// Free-form metadata, available to `--group-by`.
    pub metadata: Metadata,
    /// Whether calls are free of charge, so that `cargo test` runs the target without `MIRA_LIVE=1`.
    pub free: bool,
    /// The environment variable that contains the API key.
    pub key_var: Option<String>,
    /// The API's base URL, if it differs from the provider's public one.
    pub base_url: Option<String>,
    /// The token prices.
    pub price: Option<Price>,
}

impl Target {
    /// Creates the offline target, which is always available and free.
    pub fn sim() -> Self {
        Self::new(SIM, SIM, SIM).free()
    }

    /// Creates a target that requires no API key.
    pub fn new(label: impl Into<String>, provider: impl Into<String>, model: impl Into<String>) -> Self {
        Self { label: label.into(), provider: provider.into(), model: model.into(), available: true, ..Self::default() }
    }

    /// Creates a target for an agent program rather than a model.
    pub fn cli(label: impl Into<String>) -> Self {
        Self::new(label, "cli", "")
    }

    /// Creates an Anthropic target, available if `ANTHROPIC_API_KEY` or `ANTHROPIC_AUTH_TOKEN` is set.
    pub fn anthropic(model: impl Into<String>) -> Self {
        Self::cloud("anthropic", model, select_key_var(ANTHROPIC_KEY_VARS))
    }

    /// Creates an OpenAI target, available if `OPENAI_API_KEY` is set.
    pub fn openai(model: impl Into<String>) -> Self {
        Self::cloud("openai", model, "OPENAI_API_KEY")
    }

    /// Creates a target for an Azure OpenAI `deployment` of the resource in `AZURE_OPENAI_ENDPOINT`.
    /// It is available if `AZURE_OPENAI_API_KEY` or `AZURE_OPENAI_AD_TOKEN` is set.
    pub fn azure(deployment: impl Into<String>) -> Self {
        Self::cloud("azure", deployment, select_key_var(AZURE_KEY_VARS))
    }

    /// Creates a Gemini target, available if `GEMINI_API_KEY` or `GOOGLE_API_KEY` is set.
    pub fn gemini(model: impl Into<String>) -> Self {
        Self::cloud("gemini", model, select_key_var(GEMINI_KEY_VARS))
    }

    /// Creates a target labelled `provider/model`, available if the variable `key_var` is set and not empty.
    pub fn cloud(provider: impl Into<String>, model: impl Into<String>, key_var: impl Into<String>) -> Self {
        let (provider, model) = (provider.into(), model.into());
        let mut target = Self::new(format!("{provider}/{model}"), provider, model);
        declare_paid_target(target.key_var.insert(key_var.into()));
        target.available = target.missing_key().is_none();
        target
    }

    /// Sets the label.
    pub fn label(mut self, label: impl Into<String>) -> Self {
        self.label = label.into();
        self
    }

    /// Sets the model without changing the label.
    pub fn with_model(mut self, model: impl Into<String>) -> Self {
        self.model = model.into();
        self
    }

    /// Sets whether the target is available.
    pub fn available(mut self, available: bool) -> Self {
        self.available = available;
        self
    }

    /// Marks the target as unavailable. `reason` appears in reports.
    pub fn skipped(mut self, reason: impl Into<String>) -> Self {
        self.skip_reason = Some(reason.into());
        self.available(false)
    }

    /// Adds a metadata entry.
    pub fn meta(mut self, key: impl Into<String>, value: impl Into<Value>) -> Self {
        self.metadata.insert(key.into(), value.into());
        self
    }

    /// Marks the target as free of charge, so that `cargo test` runs it.
    pub fn free(mut self) -> Self {
        self.key_var.iter().filter(|_| !self.free).for_each(|name| declare_target_free(name));
        self.free = true;
        self
    }

    /// Sets the base URL, for a proxy or a compatible server.
    pub fn base_url(mut self, url: impl Into<String>) -> Self {
        self.base_url = Some(url.into());
        self
    }

    /// Sets the prices, in US dollars per million input and output tokens.
    pub fn price(mut self, input: f64, output: f64) -> Self {
        self.price = Some(Price { input, output, cache_read: None, cache_write: None });
        self
    }

    /// Returns whether this is the offline target.
    pub fn is_sim(&self) -> bool {
        self.provider == SIM
    }

    /// Returns whether calls to this target can cost money.
    pub fn is_paid(&self) -> bool {
        can_cost_money(&self.provider, self.free)
    }

    /// Returns the name of the API key variable, if that variable is unset or empty.
    #[doc(hidden)]
    pub fn missing_key(&self) -> Option<&str> {
        let is_unset = |name: &str, key: String| key.trim().is_empty() || key == format_unset_placeholder(name);
        self.key_var.as_deref().filter(|name| is_unset(name, std::env::var(name).unwrap_or_default()))
    }
}
