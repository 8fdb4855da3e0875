//! Converts a row whose fields are named after `Sample` fields to a sample.

use std::collections::HashMap;
use std::fmt;

use rapidfuzz::distance::osa;
use serde::de::{self, DeserializeOwned, MapAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::Value;
use serde_json::value::RawValue;

use super::error::{DatasetErrorKind, format_names};
use crate::{Metadata, Sample};
use mira_protocol::sample::is_must_pass_tag;
use mira_protocol::text::truncate_text;

pub(super) const SAMPLE_FIELDS: [&str; 7] = ["input", "id", "expected", "tags", "metadata", "files", "attachments"];

/// A row's fields in source order, including duplicates.
pub(super) struct RawRow(Vec<(String, Value)>);

impl<'de> Deserialize<'de> for RawRow {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(RowVisitor)
    }
}

struct RowVisitor;

impl<'de> Visitor<'de> for RowVisitor {
    type Value = RawRow;

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("an object with an `input`")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<RawRow, A::Error> {
        let mut fields = Vec::with_capacity(4);
        while let Some(name) = map.next_key::<String>()? {
            let is_exact = {
                let name = name.trim();
                name.eq_ignore_ascii_case("id") || name.eq_ignore_ascii_case("expected")
            };
            let value = if is_exact { parse_lossless(map.next_value()?)? } else { map.next_value()? };
            fields.push((name, value));
        }
        Ok(RawRow(fields))
    }
}

/// Parses `raw`. An integer that exceeds 64 bits becomes a string, because `f64` would round it.
fn parse_lossless<E: de::Error>(raw: &RawValue) -> Result<Value, E> {
    let is_integer = |digits: &str| digits.len() > 1 && digits.bytes().all(|byte| byte.is_ascii_digit());
    match serde_json::from_str::<Value>(raw.get()) {
        Ok(value) if !value.is_f64() => Ok(value),
        _ if is_integer(raw.get().trim_start_matches('-')) => Ok(raw.get().into()),
        read => read.map_err(|error| E::custom(mira_protocol::json::format_error_without_position(&error))),
    }
}

/// Maps the names in a row to [`SAMPLE_FIELDS`]. The mapping is cached, because most rows repeat the previous names.
#[derive(Default)]
pub(super) struct RowReader {
    names: Vec<String>,
    fields: Vec<Option<&'static str>>,
    /// For each unknown name seen so far, the field of which it is a likely misspelling.
    misspelling_cache: HashMap<String, Option<&'static str>>,
}

impl RowReader {
    pub fn read_sample(&mut self, RawRow(row): RawRow) -> Result<Sample, DatasetErrorKind> {
        if row.is_empty() || !row.iter().map(|(name, _)| name).eq(&self.names) {
            self.resolve_fields(row.iter().map(|(name, _)| name.clone()).collect())?;
        }
        build_sample(row.into_iter().zip(self.fields.iter().copied()))
    }

    /// Validates the field names of the following rows, and returns the `Sample` field for each name.
    pub fn resolve_fields(&mut self, raw: Vec<String>) -> Result<&[Option<&'static str>], DatasetErrorKind> {
        let field = |name: &String| SAMPLE_FIELDS.into_iter().find(|field| field.eq_ignore_ascii_case(name.trim()));
        let fields: Vec<_> = raw.iter().map(field).collect();
        let found = || format_names(raw.iter().map(String::as_str));
        let mut present = Vec::new();
        for field in fields.iter().flatten() {
            if present.contains(field) {
                return Err(DatasetErrorKind::InvalidRow(format!(
                    "`{field}` occurs twice among the fields {}",
                    found()
                )));
            }
            present.push(field);
        }
        for (name, _) in raw.iter().zip(&fields).filter(|(_, field)| field.is_none()) {
            let similar_field = *self.misspelling_cache.entry(name.clone()).or_insert_with(|| find_similar_field(name));
            if let Some(field) = similar_field.filter(|field| !present.contains(field)) {
                return Err(DatasetErrorKind::MisspelledField { name: name.clone(), field, found: found() });
            }
        }
        if !present.contains(&"input") {
            return Err(DatasetErrorKind::MissingInput { found: found() });
        }
        (self.names, self.fields) = (raw, fields);
        Ok(&self.fields)
    }
}

/// Builds a sample from a row's `(name, value)` pairs, each with the `Sample` field that it maps to.
pub(super) fn build_sample(
    row: impl IntoIterator<Item = ((String, Value), Option<&'static str>)>,
) -> Result<Sample, DatasetErrorKind> {
    let mut sample = Sample::default();
    for ((name, value), field) in row {
        match field {
            Some("expected") => sample.expected = Some(value),
            Some(_) if value.is_null() => {}
            Some("id") => {
                sample.id =
                    convert_to_string(value).map_err(|found| build_type_error("id", "text or a number", &found))?
            }
            Some("input") => sample.input = convert_to_strings("input", value)?,
            Some("tags") => sample.tags = parse_tags(value)?,
            Some("files") => sample.files = deserialize_field("files", value)?,
            Some("attachments") => sample.attachments = deserialize_field("attachments", value)?,
            Some(field) => {
                for (name, value) in deserialize_field::<Metadata>(field, value)? {
                    add_metadata(&mut sample, name, value)?;
                }
            }
            None => add_metadata(&mut sample, name, value)?,
        }
    }
    if sample.input.is_empty() && sample.attachments.is_empty() {
        Err(DatasetErrorKind::EmptyInput)
    } else {
        Ok(sample)
    }
}

/// Returns the field of which `name` is a likely misspelling. Short fields allow a smaller edit distance, because many
/// valid names (`uid`, `miles`) are close to them.
fn find_similar_field(name: &str) -> Option<&'static str> {
    let name = name.trim().to_lowercase();
    SAMPLE_FIELDS.into_iter().find(|field| {
        let max_distance = match field.len() {
            8.. => 2,
            4.. if *field == "input" || name.starts_with(&field[..1]) => 1,
            _ => return false,
        };
        name.len().abs_diff(field.len()) <= max_distance && osa::distance(name.chars(), field.chars()) <= max_distance
    })
}

fn add_metadata(sample: &mut Sample, name: String, value: Value) -> Result<(), DatasetErrorKind> {
    if sample.metadata.get(&name).is_some_and(|earlier| *earlier != value) {
        return Err(DatasetErrorKind::InvalidRow(format!(
            "the metadata {:?} has two values",
            truncate_text(&name, 60)
        )));
    }
    sample.metadata.insert(name, value);
    Ok(())
}

/// Converts a string or number to text. Strips `.0`, because a dataframe writes the id 7 as `7.0` if any id is missing.
fn convert_to_string(value: Value) -> Result<String, Value> {
    match value {
        Value::String(text) => Ok(text),
        Value::Number(number) => Ok(number.to_string().trim_end_matches(".0").to_owned()),
        other => Err(other),
    }
}

fn convert_to_strings(field: &str, value: Value) -> Result<Vec<String>, DatasetErrorKind> {
    let texts = match value {
        Value::Array(items) => items.into_iter().map(convert_to_string).collect(),
        single => convert_to_string(single).map(|text| vec![text]),
    };
    texts.map_err(|found| build_type_error(field, "text or a list of texts", &found))
}

/// Splits text at separators. Spaces separate tags only next to `must-pass`; elsewhere they are ambiguous, unless the
/// text has a separator.
fn parse_tags(value: Value) -> Result<Vec<String>, DatasetErrorKind> {
    const SEPARATORS: [char; 4] = [',', ';', '|', '\n'];
    let Value::String(text) = value else { return convert_to_strings("tags", value) };
    let mut tags = Vec::new();
    for tag in text.split(SEPARATORS).map(str::trim).filter(|tag| !tag.is_empty()) {
        if tag.split_whitespace().any(is_must_pass_tag) {
            tags.extend(tag.split_whitespace().map(str::to_owned));
        } else if tag.contains(char::is_whitespace) && !is_must_pass_tag(tag) && !text.contains(SEPARATORS) {
            return Err(DatasetErrorKind::AmbiguousTags(truncate_text(tag, 100)));
        } else {
            tags.push(tag.to_owned());
        }
    }
    Ok(tags)
}

fn deserialize_field<T: DeserializeOwned>(field: &str, value: Value) -> Result<T, DatasetErrorKind> {
    mira_protocol::json::deserialize_with_path(value)
        .map_err(|cause| DatasetErrorKind::InvalidRow(format!("in `{field}`: {cause}")))
}

fn build_type_error(field: &str, expected: &str, found: &Value) -> DatasetErrorKind {
    DatasetErrorKind::InvalidRow(format!(
        "`{field}` must be {expected}, but contains {}",
        truncate_text(&found.to_string(), 100)
    ))
}
