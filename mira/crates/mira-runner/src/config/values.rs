//! Deserializers for TOML values. Each validates while deserializing, so that errors include a line number.

use std::collections::BTreeMap;
use std::num::NonZeroUsize;
use std::time::Duration;

use mira_protocol::Price;
use serde::de::Error;
use serde::{Deserialize, Deserializer};
use serde_json::Value;

/// Deserializes a list, or a comma-separated string as accepted by the flags.
pub fn list<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<String>, D::Error> {
    to_list(Value::deserialize(deserializer)?).map_err(Error::custom)
}

/// Deserializes `{ effort = ["low", "high"] }`, `"effort=low,high"`, or a list of such strings.
pub fn axes<'de, D: Deserializer<'de>>(deserializer: D) -> Result<BTreeMap<String, Vec<String>>, D::Error> {
    to_axes(Value::deserialize(deserializer)?).map_err(Error::custom)
}

/// Deserializes a table of strings. Numbers and booleans are converted to strings.
pub fn labels<'de, D: Deserializer<'de>>(deserializer: D) -> Result<BTreeMap<String, String>, D::Error> {
    let table = BTreeMap::<String, Value>::deserialize(deserializer)?;
    table.into_iter().map(|(name, value)| Ok((name, to_scalar_string(value).map_err(Error::custom)?))).collect()
}

/// Deserializes a positive integer.
pub fn count<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<NonZeroUsize>, D::Error> {
    let count = to_scalar_string(Value::deserialize(deserializer)?).ok().and_then(|text| text.trim().parse().ok());
    count.map(Some).ok_or_else(|| Error::custom("expected a whole number above 0"))
}

/// Deserializes a positive number of seconds.
pub fn timeout<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Duration>, D::Error> {
    let seconds = to_number(&Value::deserialize(deserializer)?);
    match seconds.and_then(|seconds| Duration::try_from_secs_f64(seconds).ok()) {
        Some(timeout) if !timeout.is_zero() => Ok(Some(timeout)),
        _ => Err(Error::custom("a timeout is a number of seconds above 0, such as `timeout = 90`")),
    }
}

/// Deserializes `{ input = 3, output = 15 }`, with optional `cache_read` and `cache_write`.
pub fn price<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Price>, D::Error> {
    #[derive(Deserialize)]
    #[serde(deny_unknown_fields, expecting = "a table such as `{ input = 3.0, output = 15.0 }`")]
    struct Table {
        input: Dollars,
        output: Dollars,
        cache_read: Option<Dollars>,
        cache_write: Option<Dollars>,
    }

    let table = Table::deserialize(deserializer)?;
    Ok(Some(Price {
        input: table.input.0,
        output: table.output.0,
        cache_read: table.cache_read.map(|dollars| dollars.0),
        cache_write: table.cache_write.map(|dollars| dollars.0),
    }))
}

#[derive(Deserialize)]
#[serde(try_from = "Value")]
struct Dollars(f64);

impl TryFrom<Value> for Dollars {
    type Error = &'static str;

    fn try_from(value: Value) -> Result<Self, Self::Error> {
        let dollars = to_number(&value).filter(|dollars| *dollars >= 0.0);
        dollars.map(Self).ok_or("a price is a number of US dollars per million tokens, 0 or more")
    }
}

/// Converts a number or a numeric string to a finite `f64`.
pub(super) fn to_number(value: &Value) -> Option<f64> {
    value.as_f64().or_else(|| value.as_str()?.trim().parse().ok()).filter(|number| number.is_finite())
}

fn to_scalar_string(value: Value) -> Result<String, String> {
    match value {
        Value::String(text) => Ok(text),
        Value::Number(_) | Value::Bool(_) => Ok(value.to_string()),
        _ => Err("expected a string".to_owned()),
    }
}

fn to_list(value: Value) -> Result<Vec<String>, String> {
    let items: Vec<String> = match value {
        Value::Array(items) => items.into_iter().map(to_scalar_string).collect::<Result<_, _>>()?,
        Value::Object(_) => return Err("expected a string or a list of strings".to_owned()),
        one => to_scalar_string(one)?
            .split(',')
            .map(str::trim)
            .filter(|item| !item.is_empty())
            .map(str::to_owned)
            .collect(),
    };
    // Treating an empty list as "no filter" would run every case, at full cost.
    if items.is_empty() {
        return Err("this selects nothing; give a value, or omit the key to select everything".to_owned());
    }
    Ok(items)
}

fn to_axes(value: Value) -> Result<BTreeMap<String, Vec<String>>, String> {
    let split = |value| match to_scalar_string(value)?.split_once('=') {
        Some((name, values)) if !name.trim().is_empty() => Ok((name.trim().to_owned(), Value::from(values))),
        _ => Err(r#"an axis is written "name=a,b", or as a table: { name = ["a", "b"] }"#.to_owned()),
    };
    let pairs: Vec<_> = match value {
        Value::Object(table) => table.into_iter().collect(),
        Value::Array(items) => items.into_iter().map(split).collect::<Result<_, String>>()?,
        one => vec![split(one)?],
    };
    let mut axes = BTreeMap::new();
    for (name, values) in pairs {
        if axes.insert(name.clone(), to_list(values)?).is_some() {
            return Err(format!("the axis `{name}` is given twice; list its values once, as \"{name}=a,b\""));
        }
    }
    Ok(axes)
}
