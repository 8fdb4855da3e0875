//! Reads version 1 of the recording format, which stored each response as formatted JSON beside its request.

use serde::Deserialize;
use serde::de::Error;
use serde_json::value::RawValue;

use super::{RecordedCall, RecordedResponse, Recording};
use crate::wire::events;
use mira_protocol::TrialId;

#[derive(Deserialize)]
struct File<'a> {
    trial: TrialId,
    #[serde(default)]
    duration_ms: u64,
    #[serde(default, borrow)]
    subject: Vec<&'a RawValue>,
    #[serde(default, borrow)]
    scorers: Vec<&'a RawValue>,
}

/// The fields of a call other than those of its request, which version 2 kept.
#[derive(Deserialize)]
struct Call {
    response: Response,
    cost_usd: Option<f64>,
    first_token_ms: Option<u64>,
}

/// Exactly one of `body`, `events`, `text` and `base64` is set.
#[derive(Deserialize)]
struct Response {
    status: u16,
    content_type: String,
    body: Option<Box<RawValue>>,
    /// Each event is `[data]` or `[name, data]`.
    #[serde(default)]
    events: Vec<Vec<Box<RawValue>>>,
    text: Option<String>,
    base64: Option<String>,
}

pub(super) fn parse_recording(text: &str) -> serde_json::Result<Recording> {
    let File { trial, duration_ms, subject, scorers } = serde_json::from_str(text)?;
    let parse_calls = |calls: Vec<&RawValue>| calls.into_iter().map(parse_call).collect::<Result<_, _>>();
    Ok(Recording { trial, duration_ms, subject: parse_calls(subject)?, scorers: parse_calls(scorers)? })
}

fn parse_call(json: &RawValue) -> serde_json::Result<RecordedCall> {
    let Call { response, cost_usd, first_token_ms } = serde_json::from_str(json.get())?;
    let Response { status, content_type, body, events, text, base64 } = response;
    let is_base64 = base64.is_some();
    let body = body.map(|body| body.get().to_owned()).or(text).or(base64);
    let body = body.map_or_else(|| rebuild_stream(&events), Ok)?;
    let response = RecordedResponse {
        status,
        content_type,
        body,
        is_base64,
        cost_usd,
        first_token_ms,
        is_format_1: true,
        ..Default::default()
    };
    Ok(RecordedCall { request: serde_json::from_str(json.get())?, response })
}

fn rebuild_stream(events: &[Vec<Box<RawValue>>]) -> serde_json::Result<String> {
    let mut stream = String::new();
    for event in events {
        let (data, name) = event.split_last().ok_or_else(|| Error::custom("an event is empty"))?;
        let name: Option<String> = name.first().map(|name| serde_json::from_str(name.get())).transpose()?;
        // A JSON formatter may have split the data across lines.
        let data = serde_json::from_str(data.get()).unwrap_or_else(|_| data.get().replace(['\r', '\n'], ""));
        events::write_event(&mut stream, name.as_deref(), &data);
    }
    Ok(stream)
}
