//! Functions for serde field attributes.

use serde::{Deserialize, Deserializer};
use serde_json::Value;

/// Returns whether `value` equals its default, for `skip_serializing_if`.
pub fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

/// Deserializes a present field as `Some`, to distinguish `null` from an absent field.
pub fn present<'de, D: Deserializer<'de>>(field: D) -> Result<Option<Value>, D::Error> {
    Value::deserialize(field).map(Some)
}

/// Deserializes `null` as the default, because other languages write it for an empty list or map.
pub fn null_as_default<'de, D, T>(field: D) -> Result<T, D::Error>
where
    D: Deserializer<'de>,
    T: Deserialize<'de> + Default,
{
    Option::deserialize(field).map(Option::unwrap_or_default)
}
