//! Free-form values and axis parameters.

use std::collections::BTreeMap;

use serde_json::Value;

/// Free-form values attached to evals, samples, targets and transcripts.
pub type Metadata = BTreeMap<String, Value>;

/// The value that a case has on each axis, by axis name.
pub type Params = BTreeMap<String, String>;

/// Formats `value` for display: a string without quotes, anything else as compact JSON.
pub fn metadata_display(value: &Value) -> String {
    match value {
        Value::String(text) => text.clone(),
        other => other.to_string(),
    }
}

/// Collects `entries` into a `BTreeMap`. Unlike `collect`, does not monomorphize a sort for each entry type.
pub fn collect_map<K: Ord, V>(entries: impl IntoIterator<Item = (K, V)>) -> BTreeMap<K, V> {
    let mut map = BTreeMap::new();
    map.extend(entries);
    map
}
