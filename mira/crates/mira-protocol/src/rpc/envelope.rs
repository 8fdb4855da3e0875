//! Encodes and decodes protocol lines, for both host and study. Every encoded line has its secrets masked.

use serde::de::{DeserializeOwned, IgnoredAny};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::RpcError;
use crate::json;
use crate::secrets::to_json;
use crate::text::truncate_text;

/// Maximum length in bytes of a line that either peer reads.
pub const MAX_LINE_BYTES: usize = 128 << 20;

/// A received request, notification or response. Use [`parse_response`] to read a response's payload.
#[derive(Default, Deserialize)]
pub struct IncomingMessage {
    /// The request id; `None` for a notification.
    pub id: Option<u64>,
    /// The method name; `None` for a response.
    pub method: Option<String>,
    /// The unparsed parameters.
    pub params: Option<Box<RawValue>>,
    result: Option<IgnoredAny>,
    error: Option<IgnoredAny>,
}

impl IncomingMessage {
    /// Parses `line`, or returns `None` if it is not a protocol message.
    pub fn parse(line: &str) -> Option<Self> {
        // Fast path: most input is results, so recognize the canonical form without scanning the payload.
        let canonical =
            line.strip_prefix(r#"{"id":"#).filter(|_| line.ends_with("}}\n")).and_then(|rest| rest.split_once(','));
        if let Some((id, rest)) = canonical
            && rest.starts_with(r#""result":{"#)
            && let Ok(id) = id.parse()
        {
            return Some(Self { id: Some(id), result: Some(IgnoredAny), ..Self::default() });
        }
        let message: Self = line.trim_start().starts_with('{').then(|| json::from_str(line).ok())??;
        (message.id.is_some() || message.method.is_some()).then_some(message)
    }

    /// Returns whether `id` is the only protocol field, which is common in unrelated JSON that subjects print.
    pub fn has_only_id(&self) -> bool {
        self.method.is_none() && self.result.is_none() && self.error.is_none()
    }
}

/// Parses a response line. A missing `result` is treated as an empty object.
pub fn parse_response<T: DeserializeOwned>(line: &str) -> serde_json::Result<Result<T, RpcError>> {
    #[derive(Deserialize)]
    struct Response<T> {
        result: Option<T>,
        error: Option<Box<RawValue>>,
    }
    match json::from_str(line)? {
        Response { error: Some(error), .. } => Ok(Err(parse_error(&error))),
        Response { result, .. } => result.map_or_else(|| parse_payload(None), Ok).map(Ok),
    }
}

/// Parses `raw`, treating `None` as an empty object.
pub fn parse_payload<T: DeserializeOwned>(raw: Option<&RawValue>) -> serde_json::Result<T> {
    json::from_str(raw.map_or("{}", RawValue::get))
}

/// Parses the `error` field. A malformed error fails only its own request.
fn parse_error(raw: &RawValue) -> RpcError {
    parse_payload(Some(raw)).unwrap_or_else(|_| {
        let message = parse_payload(Some(raw)).unwrap_or_else(|_| truncate_text(raw.get(), 1_000));
        RpcError { message, ..RpcError::default() }
    })
}

/// Encodes a request as a newline-terminated line.
pub fn encode_request(id: u64, method: &str, params: &impl Serialize) -> String {
    format!("{{\"id\":{id},\"method\":\"{method}\",\"params\":{}}}\n", to_json(params))
}

/// Encodes a notification as a newline-terminated line.
pub fn encode_notification(method: &str, params: &impl Serialize) -> String {
    format!("{{\"method\":\"{method}\",\"params\":{}}}\n", to_json(params))
}

/// Encodes a success response to request `id` as a newline-terminated line.
pub fn result(id: u64, result: &impl Serialize) -> String {
    format!("{{\"id\":{id},\"result\":{}}}\n", to_json(result))
}

/// Encodes an error response to request `id` as a newline-terminated line.
pub fn error(id: u64, error: &RpcError) -> String {
    format!("{{\"id\":{id},\"error\":{}}}\n", to_json(error))
}
