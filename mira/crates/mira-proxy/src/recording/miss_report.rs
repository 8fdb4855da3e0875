//! Describes a replay miss: its cause, its remedy, and a diff against the most similar recorded request.

use std::collections::HashSet;
use std::path::Path;
use std::time::Duration;

use regex::Regex;
use serde_json::Value;
use similar::{ChangeTag, TextDiff};

use super::dates::DateMatcher;
use super::normalize::{Variable, normalize_request, replace_variables, sort_tool_results, visit_strings};
use super::uuids::{UuidBindings, format_uuid};
use super::{Masks, RecordedRequest};

const MAX_DIFF_LINES: usize = 60;
const MAX_LINE_CHARS: usize = 160;
const CONTEXT_LINES: usize = 2;
const FRESH_UUID: &str = "[fresh UUID]";
const TODAY: &str = "[today]";
/// Kinds of values that differ on every run, each with a pattern for `mask_requests`.
const VARYING_VALUES: [(&str, &str); 7] = [
    ("a UUID", r"[0-9a-fA-F]{8}(-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}"),
    ("a time", r"\d\d?:\d\d(:\d\d(\.\d+)?)?"),
    ("a Unix timestamp", r"\b[12]\d{9}(\d{3}|\.\d+)?\b"),
    ("a random id", r"[0-9a-f]{16,}"),
    ("a temporary path", r"/tmp/[\w.-]+"),
    ("a local port", r"(localhost|127\.0\.0\.1):\d+"),
    ("a duration", r"\d+(\.\d+)? ?(ms|µs)\b|\d+\.\d+ ?s\b"),
];

/// Collects the recorded requests, and describes how the nearest one differs from the actual request.
pub(super) struct MissReport<'a> {
    request: &'a RecordedRequest,
    dates: &'a DateMatcher,
    uuids: &'a UuidBindings,
    actual_lines: Vec<String>,
    nearest: Option<Candidate>,
    /// Whether an equal request has already been replayed.
    is_repeat: bool,
}

struct Candidate {
    /// Whether the call was replayed, and its count of differing lines. The lowest rank is the nearest.
    rank: (bool, usize),
    /// The call line and the body.
    request: Value,
    /// The recorded server, if it differs from the actual one.
    other_server: Option<String>,
}

impl<'a> MissReport<'a> {
    pub fn new(request: &'a RecordedRequest, dates: &'a DateMatcher, uuids: &'a UuidBindings) -> Self {
        let mut report = Self { request, dates, uuids, actual_lines: Vec::new(), nearest: None, is_repeat: false };
        report.actual_lines = report.render_request(report.build_actual_request(), false);
        report
    }

    pub fn add_candidate(&mut self, line: String, body: Value, is_replayed: bool, other_server: Option<String>) {
        let request = Value::Array(vec![line.into(), body]);
        let lines = self.render_request(request.clone(), true);
        self.is_repeat |= is_replayed && lines == self.actual_lines;
        let [actual, recorded] = [&self.actual_lines, &lines].map(|lines| lines.iter().collect::<HashSet<_>>());
        let rank = (is_replayed, actual.symmetric_difference(&recorded).count());
        if self.nearest.as_ref().is_none_or(|nearest| rank < nearest.rank) {
            self.nearest = Some(Candidate { rank, request, other_server });
        }
    }

    pub fn describe_miss(self, path: &Path) -> String {
        let (call, path) = (self.request.format_line(), super::format_path(path));
        let Some(nearest) = &self.nearest else {
            let kind = if self.request.is_model_call() { "model" } else { "tool" };
            return format!("the call `{call}` is not in the recording {path}, which has no {kind} call for it");
        };
        if let (Some(recorded), Some(actual)) = (&nearest.other_server, &self.request.server) {
            return format!(
                "the recording {path} is from the server {recorded}, but the target's base URL is now {actual}\nif both serve the same model, add `.mask_requests(r\"{}|{}\")` to the eval",
                regex::escape(recorded),
                regex::escape(actual)
            );
        }
        if self.is_repeat {
            return format!("the call `{call}` was made more often than in the recording {path}");
        }
        let recorded_lines = self.render_request(nearest.request.clone(), true);
        let diff = if recorded_lines == self.actual_lines {
            format_diff(&split_into_lines(&nearest.request), &split_into_lines(&self.build_actual_request()))
        } else {
            format_diff(&recorded_lines, &self.actual_lines)
        };
        let cause =
            self.describe_varying_values(&nearest.request).map(|cause| format!("\n{cause}")).unwrap_or_default();
        format!(
            "a call is not in the recording {path}\nthe nearest recorded call (-), and this one (+):\n{diff}{cause}"
        )
    }

    fn build_actual_request(&self) -> Value {
        Value::Array(vec![self.request.format_line().into(), self.request.body.clone()])
    }

    /// Splits `request` into lines in which the values that match across runs are equal on both sides.
    fn render_request(&self, mut request: Value, is_recorded: bool) -> Vec<String> {
        sort_tool_results(&mut request[1]);
        visit_strings(&mut request, &mut |text| {
            replace_variables(text, self.dates, |variable, _| match variable {
                Variable::Date(_) => TODAY.to_owned(),
                Variable::Uuid(uuid) if is_recorded => {
                    self.uuids.get_expected(uuid).map_or_else(|| FRESH_UUID.to_owned(), format_uuid)
                }
                Variable::Uuid(uuid) if self.uuids.is_fresh(uuid) => FRESH_UUID.to_owned(),
                Variable::Uuid(uuid) => format_uuid(uuid),
            });
        });
        split_into_lines(&request)
    }

    /// Names the varying values and their masks, if those values are the only difference from `recorded`.
    fn describe_varying_values(&self, recorded: &Value) -> Option<String> {
        let actual = self.build_actual_request();
        let are_equal = |kinds: &[(&str, Regex)]| {
            let masks = Masks::new(kinds.iter().map(|(_, pattern)| pattern.clone()).collect());
            let [recorded, actual] = [recorded, &actual].map(|request| {
                let mut request = request.clone();
                masks.apply_request_rules(&mut request);
                normalize_request(request[0].take().as_str().unwrap_or_default(), request[1].take(), self.dates).0
            });
            recorded == actual
        };
        let compile = |(kind, pattern)| (kind, Regex::new(pattern).expect("the pattern is fixed"));
        let mut kinds = VARYING_VALUES.map(compile).to_vec();
        if !are_equal(&kinds) {
            return None;
        }
        for index in (0..kinds.len()).rev() {
            let kind = kinds.remove(index);
            if !are_equal(&kinds) {
                kinds.insert(index, kind);
            }
        }
        let (recorded_text, actual_text) = (recorded.to_string(), actual.to_string());
        let descriptions = kinds.iter().filter_map(|(kind, pattern)| {
            let mut pairs = pattern.find_iter(&recorded_text).zip(pattern.find_iter(&actual_text));
            let (recorded, actual) = pairs.find(|(recorded, actual)| recorded.as_str() != actual.as_str())?;
            Some(format!("{kind} ({}, recorded as {})", actual.as_str(), recorded.as_str()))
        });
        let descriptions = Some(descriptions.collect::<Vec<_>>().join(" and ")).filter(|text| !text.is_empty())?;
        let masks: String = kinds.iter().map(|(_, pattern)| format!(".mask_requests(r\"{pattern}\")")).collect();
        Some(format!(
            "the only difference is {descriptions}; if that varies between runs, recording again cannot help\nrecord the tool that returns it (`add_service` or `record_tool`), or add `{masks}` to the eval"
        ))
    }
}

/// Splits `request` into lines for diffing. A prompt is one long JSON string, so it is split at newlines and sentences.
fn split_into_lines(request: &Value) -> Vec<String> {
    let mut lines = vec![request[0].as_str().unwrap_or_default().to_owned()];
    let body = &request[1];
    for line in format!("{body:#}").lines().flat_map(|line| line.split_inclusive("\\n")) {
        if line.len() <= MAX_LINE_CHARS {
            lines.push(line.to_owned());
            continue;
        }
        for sentence in line.split_inclusive(". ") {
            lines.extend(sentence.chars().collect::<Vec<_>>().chunks(MAX_LINE_CHARS).map(String::from_iter));
        }
    }
    lines
}

fn format_diff(recorded: &[String], request: &[String]) -> String {
    let [recorded, request] = [recorded, request].map(|lines| lines.iter().map(String::as_str).collect::<Vec<_>>());
    let diff = TextDiff::configure().timeout(Duration::from_secs(1)).diff_slices(&recorded, &request);
    let mut output_lines = Vec::new();
    for group in diff.grouped_ops(CONTEXT_LINES) {
        output_lines.extend((!output_lines.is_empty()).then(|| "  …".to_owned()));
        for change in group.iter().flat_map(|operation| diff.iter_changes(operation)) {
            let sign = match change.tag() {
                ChangeTag::Delete => '-',
                ChangeTag::Insert => '+',
                ChangeTag::Equal => ' ',
            };
            output_lines.push(format!("{sign} {}", change.value()));
        }
    }
    if output_lines.len() > MAX_DIFF_LINES {
        let omitted_count = output_lines.drain(MAX_DIFF_LINES..).count();
        output_lines.push(format!("  … and {omitted_count} more lines"));
    }
    output_lines.join("\n")
}
