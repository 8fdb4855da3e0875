//! Parses a provider's response, streamed or not, into a [`CallOutcome`].

use std::time::Duration;

use hyper::Method;
use serde_json::Value;
use serde_json::value::RawValue;

use crate::exchange::{CallOutcome, HttpRequest, HttpResponse, Outage, parse_json};
use crate::wire::errors::{self, MAX_MESSAGE_CHARS};
use crate::wire::{Api, ApiFormat, ModelReply, events, usage};
use mira_protocol::FailureCode;
use mira_protocol::text::truncate_text;

/// The result of parsing a response.
pub(crate) struct ParsedResponse {
    pub outcome: CallOutcome,
    /// Whether the status reports success, but the body is neither a reply nor a refusal. Its cost is unknown.
    pub is_unreadable: bool,
}

/// The JSON in a response body.
enum Payload<'a> {
    Document(Value),
    /// The events of a stream, each with the byte offset at which it ends. They are parsed on demand.
    Events(Box<dyn Iterator<Item = (Value, usize)> + 'a>),
}

struct ResponseParser<'a> {
    provider: &'a str,
    api: Option<Api>,
    /// Whether the request is a POST to a chat API.
    creates_reply: bool,
    response: &'a HttpResponse,
}

/// Parses the `response` of `provider` to `request`.
pub(crate) fn parse_response(provider: &str, request: &HttpRequest, response: &HttpResponse) -> ParsedResponse {
    let api = request.api();
    ResponseParser { provider, api, creates_reply: api.is_some() && request.method == Method::POST, response }.parse()
}

impl HttpResponse {
    /// Parses this response of `provider` to a POST to `api`, which is `None` for non-chat paths.
    pub fn parse_outcome(&self, provider: &str, api: Option<Api>) -> CallOutcome {
        ResponseParser { provider, api, creates_reply: api.is_some(), response: self }.parse().outcome
    }
}

/// Returns whether the stream in `response` contains any text that the model generated.
pub(crate) fn has_generated_text(request: &HttpRequest, response: &HttpResponse) -> bool {
    match (request.api(), read_payload(response)) {
        (Some(api), Payload::Events(mut events)) => events.any(|(event, _)| has_text(api.format(), &event)),
        _ => false,
    }
}

impl From<CallOutcome> for ParsedResponse {
    fn from(outcome: CallOutcome) -> Self {
        Self { outcome, is_unreadable: false }
    }
}

impl ResponseParser<'_> {
    fn parse(&self) -> ParsedResponse {
        if self.response.status >= 300 {
            return self.parse_error_status().into();
        }
        if let Some(reason) = &self.response.transport_error {
            return self.build_outage(FailureCode::Unavailable, format!("{}: {reason}", self.provider), None).into();
        }
        match self.api {
            Some(api) => self.parse_chat_response(api.format()),
            None => self.parse_other_response().into(),
        }
    }

    fn parse_chat_response(&self, format: &dyn ApiFormat) -> ParsedResponse {
        let mut first_token_offset = None;
        let body = match read_payload(self.response) {
            Payload::Document(body) => match errors::find_error(&body) {
                Some(error) => return self.parse_embedded_error(error).into(),
                None => Some(body),
            },
            Payload::Events(events) => {
                let mut assembler = format.create_assembler();
                for (event, end_offset) in events {
                    if let Some(error) = errors::find_error(&event) {
                        return self.parse_embedded_error(error).into();
                    }
                    first_token_offset = first_token_offset.or_else(|| has_text(format, &event).then_some(end_offset));
                    assembler.add_event(event);
                }
                assembler.into_body()
            }
        };
        let provider = self.provider;
        let (code, message) = match body.and_then(|body| format.parse_reply(&body)) {
            Some(reply) => match errors::classify_stop_reason(&reply.provider_stop_reason) {
                Some(code) => {
                    (code, format!("{provider} aborted the reply with stop reason {}", reply.provider_stop_reason))
                }
                None => return self.build_reply(reply, first_token_offset).into(),
            },
            None if self.response.is_stream() => {
                (FailureCode::Unavailable, format!("{provider}: the stream ended before the reply was complete"))
            }
            None => {
                (FailureCode::Unavailable, format!("{provider} sent a body that is not a reply: {}", self.quote_body()))
            }
        };
        ParsedResponse { outcome: self.build_outage(code, message, None), is_unreadable: true }
    }

    fn build_reply(&self, reply: ModelReply, first_token_offset: Option<usize>) -> CallOutcome {
        let offset = first_token_offset.unwrap_or(self.response.body.len());
        let arrival = self.response.chunk_arrivals.iter().find(|(length, _)| *length >= offset);
        CallOutcome::Reply(Box::new(reply), arrival.map_or(Duration::ZERO, |(_, elapsed)| *elapsed))
    }

    /// Parses the response of an API other than chat, such as embeddings, for an error or its usage.
    fn parse_other_response(&self) -> CallOutcome {
        let values: Box<dyn Iterator<Item = Value>> = match read_payload(self.response) {
            Payload::Document(body) => Box::new([body].into_iter()),
            Payload::Events(events) => Box::new(events.map(|(event, _)| event)),
        };
        let mut model_usage = None;
        for value in values {
            // A resource with an id, such as a batch, may have its own `error` field.
            if let Some(error) = errors::find_error(&value).filter(|_| value["id"].is_null()) {
                return self.parse_embedded_error(error);
            }
            if let Some(usage) = usage::parse_non_chat_usage(&value) {
                model_usage = Some((value["model"].as_str().unwrap_or_default().to_owned(), usage));
            }
        }
        CallOutcome::Other(model_usage)
    }

    fn parse_error_status(&self) -> CallOutcome {
        let body = parse_json(&self.response.body).unwrap_or_default();
        let error = errors::find_error(&body);
        let description = error.map_or_else(|| self.quote_body(), describe_error);
        self.classify_error(format!("{} returned HTTP {}: {description}", self.provider, self.response.status), error)
    }

    fn parse_embedded_error(&self, error: &Value) -> CallOutcome {
        let message = format!("{} sent an error instead of a reply: {}", self.provider, describe_error(error));
        self.classify_error(message, Some(error))
    }

    fn classify_error(&self, message: String, error: Option<&Value>) -> CallOutcome {
        match errors::classify_failure(self.response.status, error, self.creates_reply) {
            FailureCode::Request if self.response.transport_error.is_none() => CallOutcome::Rejected(message),
            FailureCode::Request => self.build_outage(FailureCode::Unavailable, message, error),
            code => self.build_outage(code, message, error),
        }
    }

    fn build_outage(&self, code: FailureCode, message: String, error: Option<&Value>) -> CallOutcome {
        let is_retryable = matches!(code, FailureCode::RateLimit | FailureCode::Unavailable);
        CallOutcome::Outage(Outage {
            code: if is_retryable && self.response.is_retry_forbidden { FailureCode::Request } else { code },
            message,
            retry_after: self.response.retry_after.or_else(|| errors::parse_retry_delay(error?)),
        })
    }

    fn quote_body(&self) -> String {
        truncate_text(String::from_utf8_lossy(&self.response.body).trim(), MAX_MESSAGE_CHARS)
    }
}

fn read_payload(response: &HttpResponse) -> Payload<'_> {
    let body = &response.body;
    match body.trim_ascii_start().first() {
        // Gemini streams a JSON array unless server-sent events are requested.
        Some(b'[') => {
            let items: Vec<Box<RawValue>> =
                mira_protocol::json::from_str(&String::from_utf8_lossy(body)).unwrap_or_default();
            let parse_item = |item: Box<RawValue>| (parse_json(item.get().as_bytes()).unwrap_or_default(), body.len());
            Payload::Events(Box::new(items.into_iter().map(parse_item)))
        }
        Some(first) if *first != b'{' && response.is_stream() => {
            Payload::Events(Box::new(events::iter_events(body).map(|event| (event.parse_data(), event.end_offset))))
        }
        _ => Payload::Document(parse_json(body).unwrap_or_default()),
    }
}

fn has_text(format: &dyn ApiFormat, event: &Value) -> bool {
    let fragments = format.find_text_fragments(event);
    fragments.iter().any(|fragment| event.pointer(&fragment.pointer).is_some_and(|text| text != ""))
}

fn describe_error(error: &Value) -> String {
    truncate_text(&errors::describe_error(error), MAX_MESSAGE_CHARS)
}
