//! OpenAI reports the usage of a streamed completion only on request, in an extra event without choices. The proxy
//! requests it on the agent's behalf, and filters that event out for an agent that does not expect it.

use bytes::Bytes;
use serde::Deserialize;
use serde::de::IgnoredAny;

/// Returns `request` with `include_usage` set, or `None` unless it is a streaming request without `stream_options`.
pub(crate) fn add_usage_option(request: &[u8]) -> Option<Bytes> {
    #[derive(Deserialize)]
    struct Request {
        stream: bool,
        #[serde(default, deserialize_with = "mira_protocol::present")]
        stream_options: Option<serde_json::Value>,
    }
    let Request { stream: true, stream_options: None } = serde_json::from_slice(request).ok()? else { return None };
    let fields = request.trim_ascii_start().strip_prefix(b"{")?;
    Some([br#"{"stream_options":{"include_usage":true},"#, fields].concat().into())
}

/// Filters the usage event out of a stream, line by line.
#[derive(Default)]
pub(crate) struct UsageFilter {
    line: Vec<u8>,
}

impl UsageFilter {
    /// Returns the lines that `chunk` completes, excluding the usage event.
    pub fn filter_chunk(&mut self, chunk: &[u8]) -> Bytes {
        let mut output = Vec::with_capacity(chunk.len());
        for segment in chunk.split_inclusive(|byte| *byte == b'\n') {
            self.line.extend_from_slice(segment);
            if segment.ends_with(b"\n") {
                if !is_usage_event(&self.line) {
                    output.extend_from_slice(&self.line);
                }
                self.line.clear();
            }
        }
        output.into()
    }

    /// Returns the final unterminated line, if any.
    pub fn into_remainder(self) -> Bytes {
        self.line.into()
    }
}

fn is_usage_event(line: &[u8]) -> bool {
    #[derive(Deserialize)]
    struct Event {
        choices: Vec<IgnoredAny>,
        usage: Option<IgnoredAny>,
    }
    let event = line.strip_prefix(b"data:").and_then(|data| serde_json::from_slice::<Event>(data).ok());
    event.is_some_and(|event| event.choices.is_empty() && event.usage.is_some())
}
