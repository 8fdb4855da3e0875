//! Reads and writes version 2 of the recording format.
//!
//! A file has an indented part for reviewers, with each request and a summary of its response, and one last line,
//! `replay_data`, with everything that changes on each recording: raw responses, measurements, ids and times. The
//! indented part refers to those ids and times by placeholders such as `[id#1]`, so a diff shows what changed in
//! behaviour.

use std::collections::{BTreeMap, HashMap};
use std::sync::LazyLock;

use jiff::Timestamp;
use regex::{Captures, Regex};
use serde::de::Error;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::dates::DateMatcher;
use super::{RecordedCall, RecordedRequest, RecordedResponse, Recording};
use crate::recording_files::MAX_RECORDING_MIB;
use mira_protocol::{TrialId, secrets};

/// The length of the longest placeholder that is recognized, without its opening bracket.
const MAX_PLACEHOLDER_LENGTH: usize = 16;

#[derive(Deserialize)]
struct File<'a> {
    trial: TrialId,
    #[serde(borrow)]
    subject: &'a RawValue,
    #[serde(borrow)]
    scorers: &'a RawValue,
    replay_data: ReplayData<RecordedResponse>,
}

#[derive(Serialize, Deserialize)]
struct ReplayData<Response> {
    duration_ms: u64,
    /// The value of each placeholder, by kind and number.
    values: BTreeMap<String, Vec<String>>,
    subject: Vec<Response>,
    scorers: Vec<Response>,
}

#[derive(Serialize)]
struct ReadableCall<'a> {
    #[serde(flatten)]
    request: &'a RecordedRequest,
    /// Replay ignores this summary.
    response: Vec<String>,
}

pub(super) fn parse_recording(text: &str) -> serde_json::Result<Recording> {
    let File { trial, subject, scorers, replay_data } = serde_json::from_str(text)?;
    let parse_calls = |requests: &RawValue, responses: Vec<RecordedResponse>| {
        let requests: Vec<_> = serde_json::from_str(&expand_placeholders(requests.get(), &replay_data.values)?)?;
        if requests.len() != responses.len() {
            let (request_count, response_count) = (requests.len(), responses.len());
            return Err(Error::custom(format!("it has {request_count} requests and {response_count} responses")));
        }
        Ok(requests.into_iter().zip(responses).map(|(request, response)| RecordedCall { request, response }).collect())
    };
    Ok(Recording {
        trial,
        duration_ms: replay_data.duration_ms,
        subject: parse_calls(subject, replay_data.subject)?,
        scorers: parse_calls(scorers, replay_data.scorers)?,
    })
}

pub(super) fn format_recording(recording: &Recording) -> String {
    let mut placeholders = Placeholders::new(recording);
    let [subject, scorers] = [&recording.subject, &recording.scorers].map(|calls| {
        let calls =
            calls.iter().map(|call| ReadableCall { request: &call.request, response: call.summarize_response() });
        placeholders.replace_values(&secrets::to_json_pretty(&calls.collect::<Vec<_>>())).replace('\n', "\n  ")
    });
    let replay_data = secrets::to_json(&ReplayData {
        duration_ms: recording.duration_ms,
        values: placeholders.values,
        subject: recording.subject.iter().map(|call| &call.response).collect(),
        scorers: recording.scorers.iter().map(|call| &call.response).collect(),
    });
    let trial = secrets::to_json(&recording.trial);
    format!(
        "{{\n  \"format\": 2,\n  \"trial\": {trial},\n  \"subject\": {subject},\n  \"scorers\": {scorers},\n  \"replay_data\": {replay_data}\n}}\n"
    )
}

/// Replaces the values that change on each recording with numbered placeholders.
pub(super) struct Placeholders {
    dates: DateMatcher,
    values: BTreeMap<String, Vec<String>>,
    placeholder_by_value: HashMap<String, String>,
}

impl Placeholders {
    pub fn new(recording: &Recording) -> Self {
        let dates = recording.subject.iter().chain(&recording.scorers).flat_map(RecordedCall::parse_dates);
        let dates = DateMatcher::new(dates.collect(), Timestamp::now());
        Self { dates, values: BTreeMap::new(), placeholder_by_value: HashMap::new() }
    }

    /// Replaces the ids, UUIDs, and dates and times of the recording day in `text`, which may be JSON.
    pub fn replace_values(&mut self, text: &str) -> String {
        // An escape sequence is matched first, so that no value starts inside one. The `text` group escapes text that
        // is already a placeholder.
        static VALUE: LazyLock<Regex> = LazyLock::new(|| {
            let pattern = r#"(?x)
                \\u[0-9a-f]{4} | \\[\\bf]
                | (?<text>\[(?:text|uuid|id|time|date)\#[0-9]+\])
                | (?<uuid>[0-9a-fA-F]{8}(?:-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12})
                | (?<time>[0-9]{4}-[0-9]{2}-[0-9]{2}[T\x20][0-9]{2}:[0-9]{2}[0-9:.]*)
                | (?<key>"(?:[a-z_]+_id|id|signature|thoughtSignature|encrypted_content)":\x20")
                  (?<id>(?:call|toolu)_[A-Za-z0-9_-]+|[A-Za-z0-9_+/=-]{16,})""#;
            Regex::new(pattern).expect("the pattern is fixed")
        });
        let text = VALUE.replace_all(text, |found: &Captures| {
            let find_group = |kind| Some((kind, found.name(kind)?.as_str()));
            match ["text", "uuid", "time", "id"].into_iter().find_map(find_group) {
                Some(("id", id)) => format!("{}{}\"", &found["key"], self.get_placeholder("id", id)),
                Some(("time", time)) if self.dates.find_dates(time).is_empty() => time.to_owned(),
                Some((kind, value)) => self.get_placeholder(kind, value),
                None => found[0].to_owned(),
            }
        });
        let (mut output, mut offset) = (String::with_capacity(text.len()), 0);
        for range in self.dates.find_dates(&text) {
            output.extend([&text[offset..range.start], &self.get_placeholder("date", &text[range.clone()])]);
            offset = range.end;
        }
        output + &text[offset..]
    }

    fn get_placeholder(&mut self, kind: &str, value: &str) -> String {
        let placeholder = self.placeholder_by_value.entry(value.to_owned()).or_insert_with(|| {
            let values = self.values.entry(kind.to_owned()).or_default();
            values.push(value.to_owned());
            format!("[{kind}#{}]", values.len())
        });
        placeholder.clone()
    }
}

fn expand_placeholders(text: &str, values: &BTreeMap<String, Vec<String>>) -> serde_json::Result<String> {
    let mut segments = text.split('[');
    let mut output = segments.next().unwrap_or_default().to_owned();
    for segment in segments {
        let expanded = segment.bytes().take(MAX_PLACEHOLDER_LENGTH).position(|byte| byte == b']').and_then(|end| {
            let (kind, number) = segment[..end].split_once('#').filter(|(_, number)| !number.starts_with('+'))?;
            let value = values.get(kind)?.get(number.parse::<usize>().ok()?.checked_sub(1)?)?;
            Some([value, &segment[end + 1..]])
        });
        output.extend(expanded.unwrap_or(["[", segment]));
        if output.len() as u64 > MAX_RECORDING_MIB << 20 {
            return Err(Error::custom(format!("its placeholders expand to more than {MAX_RECORDING_MIB} MiB")));
        }
    }
    Ok(output)
}
