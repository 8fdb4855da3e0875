//! Replaces secrets and run-specific values in recordings with placeholders.

use std::borrow::Cow;
use std::path::Path;
use std::sync::LazyLock;

use jiff::Timestamp;
use jiff::civil::Date;
use regex::{Captures, NoExpand, Regex};
use serde_json::Value;

use super::dates::{self, DateMatcher};
use crate::exchange::HttpRequest;
use crate::wire::SESSION_FIELDS;
use mira_protocol::secrets;

const SECRET_PLACEHOLDER_PREFIX: &str = "[masked:";
const PATTERN_PLACEHOLDER: &str = "[…]";

/// The substitutions applied to recorded requests and responses.
#[derive(Debug)]
pub struct Masks {
    /// Each literal with its placeholder, in insertion order.
    literals: Vec<(String, String)>,
    /// The name and value of each provider API key and service credential. A replay never restores these.
    keys: Vec<(String, Option<String>)>,
    /// User-defined patterns, applied only to requests.
    patterns: Vec<Regex>,
    /// JSON Pointers to the request fields that are neither recorded nor compared.
    ignored_fields: Vec<String>,
    /// When the trial started, which determines today's date.
    started: Timestamp,
}

impl Default for Masks {
    fn default() -> Self {
        Self::new(Vec::new())
    }
}

impl Masks {
    /// Creates masks with the user-defined request `patterns`.
    pub fn new(patterns: Vec<Regex>) -> Self {
        Self { literals: Vec::new(), keys: Vec::new(), patterns, ignored_fields: Vec::new(), started: Timestamp::now() }
    }

    /// Masks the matches of `pattern` in requests, including those of existing recordings.
    pub fn add_pattern(&mut self, pattern: Regex) {
        if !self.patterns.iter().any(|known| known.as_str() == pattern.as_str()) {
            self.patterns.push(pattern);
        }
    }

    /// Excludes the request field at the JSON Pointer `pointer` from recordings and from matching. The segment `*`
    /// matches every item or field, as in `/input/*/id`.
    pub fn ignore_field(&mut self, pointer: &str) {
        if !self.ignored_fields.iter().any(|known| known == pointer) {
            self.ignored_fields.push(pointer.to_owned());
        }
    }

    /// Masks the literal `text` as `[name]`.
    pub fn add_literal(&mut self, text: &str, name: &str) {
        self.literals.push((text.to_owned(), format!("[{name}]")));
    }

    /// Masks the API `key` read from `variable`, unless that variable is already registered.
    pub fn add_key(&mut self, variable: &str, key: Option<String>) {
        if !self.keys.iter().any(|(known, _)| known == variable) {
            // A local server's key may be a short common word, which is not a secret.
            self.keys.push((variable.to_owned(), key.filter(|key| key.len() >= secrets::MIN_SECRET_LENGTH)));
        }
    }

    /// Masks `value`, which a tool or service sent or received in the field or header `name`.
    pub(crate) fn add_credential(&mut self, name: &str, value: &str) {
        let is_known = self.keys.iter().any(|(_, known)| known.as_deref() == Some(value));
        if value.len() >= secrets::MIN_SECRET_LENGTH && !is_known && !secrets::is_masked(value) {
            self.keys.push((name.replace(|c: char| !c.is_ascii_alphanumeric(), "_"), Some(value.to_owned())));
        }
    }

    /// Masks `directory` in its given and canonical forms, including with JSON-escaped backslashes.
    pub fn add_directory(&mut self, directory: &Path) {
        let path_forms = directory.canonicalize().into_iter().chain([directory.to_owned()]);
        for path in path_forms.filter(|path| path.is_absolute() && path.parent().is_some()) {
            let path = path.to_string_lossy();
            for depth in 0..if path.contains('\\') { 3 } else { 1 } {
                let name = format!("workdir{}", "+".repeat(depth));
                self.add_literal(&path.replace('\\', &"\\".repeat(1 << depth)), &name);
            }
        }
    }

    /// Returns `text` with secrets, literals and API keys replaced by placeholders.
    pub fn mask_text(&self, text: &str) -> String {
        let mut text = secrets::mask(text).into_owned();
        let mut found: Vec<_> = self.literals.iter().filter(|(literal, _)| text.contains(literal)).collect();
        found.sort_by_key(|(literal, _)| std::cmp::Reverse(literal.len()));
        for (literal, name) in found {
            text = text.replace(literal, name);
        }
        for (variable, key) in &self.keys {
            if let Some(key) = key.as_ref().filter(|key| text.contains(*key)) {
                text = text.replace(key, &format!("{SECRET_PLACEHOLDER_PREFIX}{variable}]"));
            }
        }
        text
    }

    /// Replaces the placeholders in a recorded response with this run's literals and known secrets.
    pub fn unmask_text(&self, mut text: String) -> String {
        static SECRET: LazyLock<Regex> =
            LazyLock::new(|| Regex::new(r"\[masked:([^\]=]+)\]").expect("the pattern is fixed"));
        for (literal, name) in self.literals.iter().rev() {
            if text.contains(name) {
                text = text.replace(name, literal);
            }
        }
        if !text.contains(SECRET_PLACEHOLDER_PREFIX) {
            return text;
        }
        let known = |found: &Captures| {
            let is_key = self.keys.iter().any(|(variable, _)| *variable == found[1]);
            let value = std::env::var(&found[1]).ok().filter(|value| !is_key && secrets::mask(value) != *value);
            let value = value.or_else(|| secrets::find_masked_value(&found[1]));
            value.map_or_else(|| found[0].to_owned(), |value| secrets::escape_json_string(value.trim()))
        };
        SECRET.replace_all(&text, known).into_owned()
    }

    /// Like [`Self::mask_text`], but also applies the user-defined patterns.
    pub fn mask_request_text(&self, text: &str) -> String {
        self.mask_patterns(self.mask_text(text))
    }

    /// Returns the masked body of the model call `request`, with sorted keys.
    pub fn mask_request_body(&self, request: &HttpRequest) -> Value {
        let mut body = parse_request_body(request);
        self.mask_request_value(&mut body);
        for pointer in SESSION_FIELDS {
            body.pointer_mut(pointer).into_iter().for_each(|field| *field = PATTERN_PLACEHOLDER.into());
        }
        body
    }

    /// Masks the strings and numbers of `value`, and removes its ignored fields.
    pub(crate) fn mask_request_value(&self, value: &mut Value) {
        self.remove_ignored_fields(value);
        rewrite_json(value, &|text| self.mask_request_text(text), &|name| self.mask_text(&name));
        value.sort_all_objects();
    }

    /// Returns the number of patterns and ignored fields, which only increases.
    pub(super) fn count_request_rules(&self) -> usize {
        self.patterns.len() + self.ignored_fields.len()
    }

    /// Applies the patterns and ignored fields to a recorded `body`, because they may be newer than the recording.
    pub(super) fn apply_request_rules(&self, body: &mut Value) {
        self.remove_ignored_fields(body);
        if !self.patterns.is_empty() {
            rewrite_json(body, &|text| self.mask_patterns(text.to_owned()), &|name| name);
        }
    }

    /// Replaces each match of a pattern in `text` with `[…]`.
    pub fn mask_patterns(&self, text: String) -> String {
        self.patterns
            .iter()
            .fold(text, |text, pattern| pattern.replace_all(&text, NoExpand(PATTERN_PLACEHOLDER)).into_owned())
    }

    /// Returns the local and UTC dates since the trial started.
    pub(super) fn list_current_dates(&self) -> Vec<Date> {
        dates::list_current_dates(self.started)
    }

    pub(super) fn create_date_matcher(&self, recorded_dates: Vec<Date>) -> DateMatcher {
        DateMatcher::new(recorded_dates, self.started)
    }

    /// Returns whether any string in `value` contains a masked secret.
    pub(super) fn contains_secret(value: &Value) -> bool {
        match value {
            Value::String(text) => text.contains(SECRET_PLACEHOLDER_PREFIX),
            Value::Array(items) => items.iter().any(Self::contains_secret),
            Value::Object(fields) => fields.values().any(Self::contains_secret),
            _ => false,
        }
    }

    /// Returns whether `actual` matches `recorded`, allowing for secrets that are unset or different in this run.
    pub(super) fn matches_with_secrets(recorded: &Value, actual: &Value) -> bool {
        match (recorded, actual) {
            (Value::Array(recorded), Value::Array(actual)) => {
                recorded.len() == actual.len()
                    && recorded
                        .iter()
                        .zip(actual)
                        .all(|(recorded, actual)| Self::matches_with_secrets(recorded, actual))
            }
            (Value::Object(recorded), Value::Object(actual)) => {
                let field_matches = |(name, recorded)| {
                    actual.get::<String>(name).is_some_and(|actual| Self::matches_with_secrets(recorded, actual))
                };
                recorded.len() == actual.len() && recorded.iter().all(field_matches)
            }
            (Value::String(recorded), Value::String(_) | Value::Null)
                if recorded.contains(SECRET_PLACEHOLDER_PREFIX) =>
            {
                matches_with_secret_wildcards(recorded, actual.as_str().unwrap_or_default())
            }
            _ => recorded == actual,
        }
    }

    fn remove_ignored_fields(&self, body: &mut Value) {
        for pointer in &self.ignored_fields {
            remove_field(body, &pointer.split('/').skip(1).collect::<Vec<_>>());
        }
    }
}

/// Returns the body of `request` as JSON, or else as text, or else as its length and hash.
pub(super) fn parse_request_body(request: &HttpRequest) -> Value {
    if let Some(body) = request.parse_json() {
        return body;
    }
    // Clients generate multipart boundaries randomly.
    let boundary =
        request.content_type.split_once("boundary=").map(|(_, boundary)| regex::escape(boundary.trim_matches('"')));
    let boundary = boundary.and_then(|boundary| regex::bytes::Regex::new(&boundary).ok());
    let body = boundary.map_or(Cow::Borrowed(&*request.body), |found| found.replace_all(&request.body, b"[boundary]"));
    match std::str::from_utf8(&body) {
        Ok("") => Value::Null,
        Ok(text) => text.into(),
        Err(_) => format!("[{} bytes, {:016x}]", body.len(), xxhash_rust::xxh64::xxh64(&body, 0)).into(),
    }
}

/// Removes the fields at the JSON Pointer `segments` from `value`. The segment `*` matches every item or field.
fn remove_field(value: &mut Value, segments: &[&str]) {
    match (value, segments) {
        (Value::Object(fields), [name]) => fields.retain(|key, _| key != name && *name != "*"),
        (Value::Object(fields), [name, rest @ ..]) => {
            let matching = fields.iter_mut().filter(|(key, _)| key == name || *name == "*");
            matching.for_each(|(_, field)| remove_field(field, rest));
        }
        (Value::Array(items), [position, rest @ ..]) => {
            let matching =
                items.iter_mut().enumerate().filter(|(index, _)| *position == "*" || position.parse() == Ok(*index));
            matching.for_each(|(_, item)| remove_field(item, rest));
        }
        _ => {}
    }
}

/// Applies `rewrite_text` to each string and number of `value`, and `rewrite_key` to each key.
fn rewrite_json(value: &mut Value, rewrite_text: &dyn Fn(&str) -> String, rewrite_key: &dyn Fn(String) -> String) {
    match value {
        Value::String(text) => *text = rewrite_text(text),
        Value::Number(number) => {
            let digits = number.to_string();
            let rewritten = rewrite_text(&digits);
            if rewritten != digits {
                *value = rewritten.into();
            }
        }
        Value::Array(items) => items.iter_mut().for_each(|item| rewrite_json(item, rewrite_text, rewrite_key)),
        Value::Object(fields) => {
            let fields = std::mem::take(fields).into_iter().map(|(name, mut field)| {
                rewrite_json(&mut field, rewrite_text, rewrite_key);
                (rewrite_key(name), field)
            });
            *value = fields.collect();
        }
        Value::Null | Value::Bool(_) => {}
    }
}

/// Matches `actual` against `recorded`, where each masked secret matches zero or more non-whitespace characters.
fn matches_with_secret_wildcards(recorded: &str, actual: &str) -> bool {
    let mut segments = recorded.split(SECRET_PLACEHOLDER_PREFIX);
    let first = segments.next().unwrap_or_default();
    let mut offsets = Vec::from_iter(actual.starts_with(first).then_some(first.len()));
    for segment in segments {
        let literal = segment.split_once(']').map_or(segment, |(_, after)| after);
        let mut next = Vec::new();
        let mut word_end = None;
        for start in offsets {
            if word_end.is_some_and(|end| start <= end) {
                continue;
            }
            let end = actual[start..].find(char::is_whitespace).map_or(actual.len(), |length| start + length);
            let found =
                (start..=end).filter(|offset| actual.get(*offset..).is_some_and(|rest| rest.starts_with(literal)));
            next.extend(found.map(|offset| offset + literal.len()));
            word_end = Some(end);
        }
        offsets = next;
    }
    offsets.contains(&actual.len())
}

#[cfg(test)]
mod tests {
    use super::matches_with_secret_wildcards;

    #[test]
    fn masked_secret_matches_at_most_one_word() {
        let recorded = "Use [masked:A_KEY]. Then [masked:B_KEY]";
        for actual in ["Use . Then ", "Use None. Then a.b", "Use a.b.c. Then é"] {
            assert!(matches_with_secret_wildcards(recorded, actual), "{actual}");
        }
        for actual in ["Use no key. Then x", "Use x. Then x and more", "Try x. Then x"] {
            assert!(!matches_with_secret_wildcards(recorded, actual), "{actual}");
        }
    }
}
