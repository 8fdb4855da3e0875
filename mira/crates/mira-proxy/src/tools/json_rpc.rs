//! The JSON-RPC messages of MCP.

use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};

use crate::exchange::HttpResponse;

/// The JSON-RPC error code for an unsupported method.
const METHOD_NOT_FOUND: i32 = -32601;

/// A request (`method` and `id`), a notification (only `method`) or a response (only `id`).
#[derive(Deserialize)]
pub(super) struct Message<'a> {
    jsonrpc: String,
    #[serde(borrow)]
    pub id: Option<&'a RawValue>,
    pub method: Option<String>,
    #[serde(default)]
    params: Value,
}

impl<'a> Message<'a> {
    /// Parses `json`, or returns `None` if it is not a JSON-RPC 2.0 message.
    pub fn parse(json: &'a [u8]) -> Option<Self> {
        let is_object = json.trim_ascii_start().starts_with(b"{");
        serde_json::from_slice(json).ok().filter(|message: &Self| is_object && message.jsonrpc == "2.0")
    }

    /// Returns the parameters without the details of the client, which do not affect the result.
    pub fn get_significant_params(&self) -> Value {
        let mut params = self.params.clone();
        if let Some(fields) = params.as_object_mut() {
            let is_handshake = self.method.as_deref() == Some("initialize");
            fields.retain(|name, _| name != "_meta" && (!is_handshake || name == "protocolVersion"));
            if fields.is_empty() {
                return Value::Null;
            }
        }
        params
    }

    /// Answers a request that the proxy does not pass on: `ping` succeeds, and any other method is unsupported.
    pub fn build_local_response(&self) -> String {
        match self.method.as_deref() {
            Some("ping") => json!({"jsonrpc": "2.0", "id": self.id, "result": {}}).to_string(),
            _ => self.build_error(METHOD_NOT_FOUND, "Mira does not record this method"),
        }
    }

    pub fn build_error(&self, code: i32, message: &str) -> String {
        json!({"jsonrpc": "2.0", "id": self.id, "error": {"code": code, "message": message}}).to_string()
    }
}

/// Replaces the id in the recorded `response`, which is JSON or an event stream, and keeps all other bytes.
pub(super) fn replace_response_id(response: &mut HttpResponse, id: &RawValue) {
    let replace_id = |json: &str| match Message::parse(json.as_bytes()) {
        Some(Message { id: Some(recorded), method: None, .. }) => {
            let start = recorded.get().as_ptr().addr() - json.as_ptr().addr();
            [&json[..start], id.get(), &json[start + recorded.get().len()..]].concat()
        }
        _ => json.to_owned(),
    };
    let Ok(body) = std::str::from_utf8(&response.body) else { return };
    let replace_in_line = |line: &str| {
        line.strip_prefix("data:").map_or_else(|| line.to_owned(), |data| "data:".to_owned() + &replace_id(data))
    };
    let body =
        if response.is_stream() { body.split_inclusive('\n').map(replace_in_line).collect() } else { replace_id(body) };
    response.body = body.into();
}
