//! Lenient number deserializers: other languages may write a count as a float, and NaN as `null`.

use serde::de::Error;
use serde::{Deserialize, Deserializer};
use serde_json::Number;

/// Far above any real cost, and low enough that a run's total cost stays finite.
const MAX_COST_USD: f64 = 1e9;

/// Returns whether `usd` is between 0 and `MAX_COST_USD`. Other values would corrupt budget accounting.
pub(crate) fn is_valid_cost(usd: f64) -> bool {
    (0.0..=MAX_COST_USD).contains(&usd)
}

/// Deserializes a count, rounding floats. `null` means that it was not reported.
pub(crate) fn deserialize_optional_count<'de, D: Deserializer<'de>, T: TryFrom<u64>>(
    field: D,
) -> Result<Option<T>, D::Error> {
    let Some(number) = Option::<Number>::deserialize(field)? else { return Ok(None) };
    let rounded = || number.as_f64().filter(|number| *number >= 0.0).map(|number| number.round() as u64);
    let count = number.as_u64().or_else(rounded).and_then(|count| T::try_from(count).ok());
    count.map(Some).ok_or_else(|| D::Error::custom(format_args!("{number} is out of range for a count or a time")))
}

/// Like [`deserialize_optional_count`], with 0 for `null`.
pub(crate) fn deserialize_count<'de, D: Deserializer<'de>, T: TryFrom<u64> + Default>(field: D) -> Result<T, D::Error> {
    deserialize_optional_count(field).map(Option::unwrap_or_default)
}

/// Deserializes `null` as NaN.
pub(crate) fn null_as_nan<'de, D: Deserializer<'de>>(field: D) -> Result<f64, D::Error> {
    Ok(Option::deserialize(field)?.unwrap_or(f64::NAN))
}

/// Deserializes log probabilities. `null` encodes negative infinity (probability 0), and becomes `f64::MIN`.
pub(crate) fn deserialize_logprobs<'de, D: Deserializer<'de>>(field: D) -> Result<Option<Vec<f64>>, D::Error> {
    let logarithms = Option::<Vec<Option<f64>>>::deserialize(field)?;
    Ok(logarithms.map(|all| all.into_iter().map(|logarithm| logarithm.unwrap_or(f64::MIN)).collect()))
}
