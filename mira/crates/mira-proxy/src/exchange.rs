//! Raw HTTP requests and responses, and the outcome of a call.

use std::time::Duration;

use bytes::Bytes;
use hyper::Method;
use serde_json::Value;

use super::wire::{Api, ModelReply, ProviderUsage};
use mira_protocol::FailureCode;

/// Maximum size of a request or response body, in bytes. Providers' limits are far lower.
pub(super) const MAX_BODY_BYTES: usize = 256 << 20;

/// An HTTP request to a provider, without credentials.
#[derive(Clone, Debug)]
pub struct HttpRequest {
    /// The HTTP method.
    pub method: Method,
    /// The path and query, relative to the base URL.
    pub path: String,
    /// The `Content-Type` header.
    pub content_type: String,
    /// The raw body.
    pub body: Bytes,
}

impl HttpRequest {
    /// Returns the chat API through which the request creates or retrieves a reply, if any.
    pub fn api(&self) -> Option<Api> {
        match self.method {
            Method::POST => Api::from_path(&self.path),
            Method::GET => Api::from_retrieval_path(&self.path),
            _ => None,
        }
    }

    /// Parses the body, or returns `None` if it is not a JSON object or array.
    pub fn parse_json(&self) -> Option<Value> {
        parse_json(&self.body)
    }
}

/// A provider's raw HTTP response.
#[derive(Clone, Debug, Default)]
pub struct HttpResponse {
    /// The status code; 0 if no response was received.
    pub status: u16,
    /// The `Content-Type` header.
    pub content_type: String,
    /// The other headers that a recording keeps, with lowercase names.
    pub headers: Vec<(String, String)>,
    /// The retry delay requested in the headers.
    pub retry_after: Option<Duration>,
    /// Whether the `x-should-retry` header forbids a retry.
    pub is_retry_forbidden: bool,
    /// The raw body.
    pub body: Bytes,
    /// For each chunk, the cumulative body length and the time elapsed since the request was sent.
    pub chunk_arrivals: Vec<(usize, Duration)>,
    /// The error that prevented receiving the complete body.
    pub transport_error: Option<String>,
}

/// The parsed outcome of a call.
#[derive(Debug)]
pub enum CallOutcome {
    /// A model's reply and its time to first token.
    Reply(Box<ModelReply>, Duration),
    /// The response of a non-chat API, with its usage if it reports any, and its model name or an empty string.
    Other(Option<(String, ProviderUsage)>),
    /// The provider rejected the request as invalid. Rejections are recorded like other responses.
    Rejected(String),
    /// An infrastructure error prevented a reply.
    Outage(Outage),
}

/// An infrastructure error, which the request's content did not cause.
#[derive(Clone, Debug)]
pub struct Outage {
    /// The cause, which determines whether the call is retried.
    pub code: FailureCode,
    /// The error message.
    pub message: String,
    /// The retry delay that the provider requested.
    pub retry_after: Option<Duration>,
}

impl HttpResponse {
    /// Creates a placeholder for a call that received no response because of `reason`.
    pub fn from_transport_error(reason: String) -> Self {
        Self { transport_error: Some(reason), ..Self::default() }
    }

    /// Returns whether the body is a stream of server-sent events.
    pub fn is_stream(&self) -> bool {
        self.content_type.starts_with("text/event-stream")
    }

    /// Returns whether the provider accepted the call and started to send its response.
    pub fn has_started(&self) -> bool {
        (200..300).contains(&self.status) && (self.transport_error.is_some() || self.is_stream())
    }
}

/// Parses `bytes`, or returns `None` if they are not a JSON object or array.
pub(crate) fn parse_json(bytes: &[u8]) -> Option<Value> {
    let text = std::str::from_utf8(bytes).ok().filter(|text| text.trim_start().starts_with(['{', '[']))?;
    mira_protocol::json::from_str(text).ok()
}
