//! Server-sent events.

use std::num::NonZeroUsize;

use serde_json::Value;
use sse_core::{SseDecoder, SseEvent};

/// One event of a stream.
pub(crate) struct ServerSentEvent {
    pub name: Option<String>,
    pub data: String,
    /// The byte offset in the stream at which this event ends.
    pub end_offset: usize,
}

impl ServerSentEvent {
    /// Parses the data as JSON. Data that is not JSON, such as `[DONE]`, becomes a string.
    pub fn parse_data(&self) -> Value {
        mira_protocol::json::from_str(&self.data).unwrap_or_else(|_| self.data.trim().into())
    }
}

/// Parses a complete `stream`.
pub(crate) fn parse_stream(stream: &[u8]) -> Vec<ServerSentEvent> {
    iter_events(stream).collect()
}

/// Parses a complete `stream` one event at a time. The last event need not be followed by an empty line.
pub(crate) fn iter_events(stream: &[u8]) -> impl Iterator<Item = ServerSentEvent> {
    let mut decoder = SseDecoder::with_limit(NonZeroUsize::MAX);
    let mut rest = bytes::Buf::chain(stream, &b"\n\n"[..]);
    std::iter::from_fn(move || {
        loop {
            if let Ok(SseEvent::Message(event)) = decoder.next(&mut rest)? {
                let name = (event.event != "message").then(|| event.event.into_owned());
                let end_offset = stream.len() - rest.first_ref().len();
                return Some(ServerSentEvent { name, data: event.data, end_offset });
            }
        }
    })
}

/// Appends an event to `stream`.
pub(crate) fn write_event(stream: &mut String, name: Option<&str>, data: &str) {
    if let Some(name) = name {
        stream.extend(["event: ", name, "\n"]);
    }
    data.split('\n').for_each(|line| stream.extend(["data: ", line, "\n"]));
    stream.push('\n');
}
