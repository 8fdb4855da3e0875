//! The stored form of a response: its exact bytes, except for masked values.

use std::borrow::Cow;
use std::collections::HashMap;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::Masks;
use super::uuids::UuidBindings;
use crate::exchange::HttpResponse;
use crate::wire::{Api, events};
use mira_protocol::is_default;
use mira_protocol::transcript::to_millis;

/// A masked response, with the measurements of its call.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct RecordedResponse {
    pub status: u16,
    pub content_type: String,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub headers: Vec<(String, String)>,
    pub body: String,
    /// Whether `body` is base64-encoded, because it is not UTF-8.
    #[serde(skip_serializing_if = "is_default")]
    pub is_base64: bool,
    /// Absent if no price was known.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cost_usd: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub first_token_ms: Option<u64>,
    #[serde(skip_serializing_if = "is_default")]
    pub duration_ms: u64,
    /// The local and UTC dates of the call, as `YYYY-MM-DD`.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub dates: Vec<String>,
    /// Whether the request was built and masked as for version 1 of the format.
    #[serde(skip_serializing_if = "is_default")]
    pub is_format_1: bool,
}

impl RecordedResponse {
    /// Masks `response`, which is in the format of `api`.
    pub fn new(response: &HttpResponse, api: Option<Api>, masks: &Masks) -> Self {
        let stream_api = api.filter(|_| response.is_stream());
        let (body, is_base64) = match std::str::from_utf8(&response.body) {
            Ok(text) => (rewrite_body(text, stream_api, |text| masks.mask_text(text).into()), false),
            Err(_) => (BASE64_STANDARD.encode(&response.body), true),
        };
        Self {
            status: response.status,
            content_type: response.content_type.clone(),
            headers: response.headers.iter().map(|(name, value)| (name.clone(), masks.mask_text(value))).collect(),
            body,
            is_base64,
            duration_ms: response.chunk_arrivals.last().map_or(0, |(_, elapsed)| to_millis(*elapsed)),
            dates: masks.list_current_dates().iter().map(ToString::to_string).collect(),
            ..Self::default()
        }
    }

    /// Rebuilds the response with this run's masked values and UUIDs, or returns `None` if the base64 is invalid.
    pub(super) fn restore_with_uuids(
        &self,
        api: Option<Api>,
        masks: &Masks,
        uuids: &UuidBindings,
    ) -> Option<HttpResponse> {
        let restore = |text: &str| masks.unmask_text(uuids.substitute_uuids(text).into_owned());
        let mut response = HttpResponse {
            status: self.status,
            content_type: self.content_type.clone(),
            headers: self.headers.iter().map(|(name, value)| (name.clone(), restore(value))).collect(),
            ..HttpResponse::default()
        };
        response.body = if self.is_base64 {
            BASE64_STANDARD.decode(&self.body).ok()?.into()
        } else if uuids.has_substitutions() {
            let stream_api = api.filter(|_| response.is_stream());
            masks.unmask_text(rewrite_body(&self.body, stream_api, |text| uuids.substitute_uuids(text))).into()
        } else {
            masks.unmask_text(self.body.clone()).into()
        };
        response.chunk_arrivals.push((response.body.len(), Duration::from_millis(self.duration_ms)));
        Some(response)
    }
}

/// Applies `rewrite` to `body`. In a stream of `stream_api`, a value may be split across events, so each streamed text
/// that `rewrite` would change is first moved into its first event.
fn rewrite_body(body: &str, stream_api: Option<Api>, rewrite: impl Fn(&str) -> Cow<'_, str>) -> String {
    let Some(format) = stream_api.map(Api::format) else { return rewrite(body).into_owned() };
    let mut texts: HashMap<String, String> = HashMap::new();
    for event in events::iter_events(body.as_bytes()) {
        let data = event.parse_data();
        for fragment in format.find_text_fragments(&data) {
            let text = data.pointer(&fragment.pointer).and_then(Value::as_str).unwrap_or_default();
            texts.entry(fragment.text_id).or_default().push_str(text);
        }
    }
    texts.retain(|_, text| rewrite(text) != *text);
    if texts.is_empty() {
        return rewrite(body).into_owned();
    }
    let mut stream = String::with_capacity(body.len());
    for event in events::iter_events(body.as_bytes()) {
        let (mut data, mut is_changed) = (event.parse_data(), false);
        for fragment in format.find_text_fragments(&data) {
            if let (Some(text), Some(Value::String(field))) =
                (texts.get_mut(&fragment.text_id), data.pointer_mut(&fragment.pointer))
            {
                (*field, is_changed) = (std::mem::take(text), true);
            }
        }
        let data = if is_changed { data.to_string() } else { event.data.to_string() };
        events::write_event(&mut stream, event.name.as_deref(), &data);
    }
    rewrite(&stream).into_owned()
}
