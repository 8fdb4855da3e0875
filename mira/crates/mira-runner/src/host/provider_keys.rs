//! Replaces the keys of paid providers with placeholders, in a study that must not spend money.
//!
//! A placeholder also takes precedence over the key in a `.env` file, because loaders keep existing variables.

use std::collections::BTreeMap;
use std::ffi::OsString;

use mira_protocol::secrets::provider_keys::{KeyCorrections, format_placeholder};
use mira_protocol::secrets::register_environment_secrets;

use super::Launch;

impl Launch {
    /// Returns a placeholder for each provider key that the study would inherit or could load from a `.env` file.
    #[doc(hidden)]
    pub fn build_key_placeholders(&self) -> BTreeMap<String, String> {
        let variables = std::env::vars_os().chain(self.env.iter().cloned()).chain(self.read_dotenv_variables());
        let is_withheld = |(name, value): &(OsString, OsString)| {
            self.key_corrections.should_withhold(&name.to_string_lossy(), &value.to_string_lossy())
        };
        let names = variables.filter(is_withheld).filter_map(|(name, _)| name.into_string().ok());
        let names = names.chain(self.key_corrections.withhold.iter().cloned());
        names.map(|name| (format_placeholder(&name), name)).map(|(placeholder, name)| (name, placeholder)).collect()
    }
}

/// Calls `load_evals`, and withholds provider keys from the current process from before that call until it exits.
///
/// This modifies the environment, so no other thread may be running C code that reads it.
#[doc(hidden)]
pub fn withhold_keys_in_process<T>(load_evals: impl FnOnce() -> T) -> T {
    let launch = Launch::default();
    let original: BTreeMap<_, _> = launch.read_dotenv_variables().into_iter().chain(std::env::vars_os()).collect();
    register_environment_secrets();
    launch.build_key_placeholders().iter().for_each(|(name, placeholder)| set_variable(name, placeholder));
    let loaded = load_evals();
    register_environment_secrets();
    let KeyCorrections { withhold, restore } = KeyCorrections::from_environment();
    withhold.iter().for_each(|name| set_variable(name, &format_placeholder(name)));
    for name in restore {
        original.get(&OsString::from(&name)).iter().for_each(|key| set_variable(&name, &key.to_string_lossy()));
    }
    loaded
}

/// Sets a variable as a `.env` loader does.
fn set_variable(name: &str, value: &str) {
    let escaped = value.replace('\\', r"\\").replace('"', "\\\"").replace('$', r"\$");
    if let Err(error) = dotenvy::from_read_override(format!("{name}=\"{escaped}\"").as_bytes()) {
        tracing::warn!(
            name,
            is_syntax_error = matches!(error, dotenvy::Error::LineParse(..)),
            "cannot set the variable"
        );
    }
}
