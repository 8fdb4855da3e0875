//! Identifies the API keys of paid providers, which a study does not receive unless it may spend money.

use std::collections::BTreeMap;
use std::sync::Mutex;

use serde::{Deserialize, Serialize};

use super::is_credential;
use crate::sync::lock;

/// The variable that lists, separated by commas, the keys that are never withheld.
pub const PASS_ENV_VARIABLE: &str = "MIRA_PASS_ENV";
const PLACEHOLDER_PREFIX: &str = "withheld-by-mira-";
/// A credential with one of these words in its name is a provider key, as is any `*API_KEY*`.
#[rustfmt::skip]
const PROVIDER_WORDS: [&str; 20] = [
    "OPENAI", "ANTHROPIC", "CLAUDE", "CODEX", "GEMINI", "VERTEX", "BEDROCK", "GROQ", "MISTRAL", "OPENROUTER", "TOGETHER",
    "FIREWORKS", "DEEPSEEK", "XAI", "COHERE", "PERPLEXITY", "REPLICATE", "CEREBRAS", "DEEPINFRA", "LLM",
];
const PROVIDER_KEY_PREFIXES: [&str; 4] = ["sk-", "AIza", "gsk_", "xai-"];

/// For each key variable of a target that this process has created, the number of such targets that are not free.
///
/// It is global because judges and subjects hold targets that no listing shows.
static PAID_TARGET_COUNTS: Mutex<BTreeMap<String, usize>> = Mutex::new(BTreeMap::new());

pub(crate) fn declare_paid_target(key_variable: &str) {
    *lock(&PAID_TARGET_COUNTS).entry(key_variable.to_owned()).or_default() += 1;
}

pub(crate) fn declare_target_free(key_variable: &str) {
    let mut counts = lock(&PAID_TARGET_COUNTS);
    let count = counts.entry(key_variable.to_owned()).or_default();
    *count = count.saturating_sub(1);
}

/// Returns the value that replaces the key in the variable `name`. It is masked as the key would be, so that
/// recordings and snapshots still match.
pub fn format_placeholder(name: &str) -> String {
    format!("{PLACEHOLDER_PREFIX}{name}")
}

/// Returns the value for the unset variable `name`, with which a client can be constructed. Targets treat it as unset.
pub fn format_unset_placeholder(name: &str) -> String {
    format!("{PLACEHOLDER_PREFIX}unset-{name}")
}

pub(super) fn is_placeholder(value: &str) -> bool {
    value.starts_with(PLACEHOLDER_PREFIX)
}

/// The variables that a study's own targets show to be classified wrongly by their names and values.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
#[serde(default)]
pub struct KeyCorrections {
    /// The names of variables in which the study has a real key of a paid provider.
    pub withhold: Vec<String>,
    /// The names of withheld variables that only free targets use.
    pub restore: Vec<String>,
}

impl KeyCorrections {
    /// Compares this process's environment with the targets that it has created.
    pub fn from_environment() -> Self {
        let (counts, mut corrections) = (lock(&PAID_TARGET_COUNTS).clone(), Self::default());
        for (name, value) in super::decode_variables(std::env::vars_os()) {
            match counts.get(&name) {
                Some(0) if is_placeholder(&value) => corrections.restore.push(name),
                Some(1..) if can_withhold(&name, &value) => corrections.withhold.push(name),
                None if Self::default().should_withhold(&name, &value) => corrections.withhold.push(name),
                _ => {}
            }
        }
        corrections
    }

    /// Returns whether the variable `name` is to be replaced by a placeholder.
    pub fn should_withhold(&self, name: &str, value: &str) -> bool {
        let is_listed = |names: &[String]| names.iter().any(|listed| listed == name);
        (is_listed(&self.withhold) || is_provider_key(name, value))
            && !is_listed(&self.restore)
            && can_withhold(name, value)
    }
}

fn can_withhold(name: &str, value: &str) -> bool {
    let passed = std::env::var(PASS_ENV_VARIABLE).unwrap_or_default();
    !value.trim().is_empty() && !is_placeholder(value) && !passed.split(',').any(|passed| passed.trim() == name)
}

fn is_provider_key(name: &str, value: &str) -> bool {
    let uppercase = name.to_ascii_uppercase();
    let has_provider_name = ["API_KEY", "APIKEY"].iter().any(|part| uppercase.contains(part))
        || uppercase.split('_').any(|word| PROVIDER_WORDS.contains(&word));
    // The empty value excludes a base URL that is a credential only because it contains a password.
    let is_named_key = || is_credential(name, "") || (is_credential(name, value) && !value.contains("://"));
    let has_provider_prefix = PROVIDER_KEY_PREFIXES.iter().any(|prefix| value.trim_start().starts_with(prefix));
    (has_provider_name || has_provider_prefix) && is_named_key()
}
