//! The stored form of a request to a model, a service or a tool.

use reqwest::Url;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::Masks;
use super::delta::{DeltaBase, RequestWindow};
use crate::exchange::HttpRequest;
use crate::route::Route;
use crate::wire::Api;
use mira_protocol::is_default;

/// A masked request. Exactly one of `provider`, `service` and `tool` is not empty.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct RecordedRequest {
    #[serde(skip_serializing_if = "String::is_empty")]
    pub provider: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub service: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub tool: String,
    /// The host, port and path of the target's own base URL, if it has one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub server: Option<String>,
    /// The HTTP method, or the method of a JSON-RPC request to a service.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub method: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub path: String,
    /// Whether a simulated user made the call.
    #[serde(skip_serializing_if = "is_default")]
    pub by_user: bool,
    /// The parts omitted from `body` because an earlier model call contains them.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) continues: Option<DeltaBase>,
    #[serde(rename = "request", skip_serializing_if = "Value::is_null")]
    pub body: Value,
}

impl RecordedRequest {
    /// Masks `request`, which is sent to `route`.
    pub fn from_model_request(route: &Route, request: &HttpRequest, masks: &Masks) -> Self {
        let base_url = route.target.base_url.as_deref().and_then(|url| Url::parse(url).ok());
        let server = base_url.and_then(|url| {
            let port = url.port().map(|port| format!(":{port}")).unwrap_or_default();
            let host = if url.host_str()? == "127.0.0.1" { "localhost" } else { url.host_str()? };
            Some(masks.mask_request_text(&format!("{host}{port}{}", url.path().trim_end_matches('/'))))
        });
        Self {
            provider: route.target.provider.clone(),
            server,
            method: request.method.to_string(),
            path: masks.mask_request_text(&request.path),
            body: masks.mask_request_body(request),
            ..Self::default()
        }
    }

    /// Creates the unmasked request of a call to the closure `tool`.
    pub fn from_tool_call(tool: &str, arguments: Value) -> Self {
        Self { tool: tool.to_owned(), body: arguments, ..Self::default() }
    }

    /// Creates an unmasked JSON-RPC request to `service`.
    pub fn from_json_rpc(service: &str, method: &str, params: Value) -> Self {
        Self { service: service.to_owned(), method: method.to_owned(), body: params, ..Self::default() }
    }

    /// Creates an unmasked HTTP request to `service`.
    pub fn from_service_request(service: &str, request: &HttpRequest) -> Self {
        Self {
            service: service.to_owned(),
            method: request.method.to_string(),
            path: if request.path.is_empty() { "/".to_owned() } else { request.path.clone() },
            body: super::masks::parse_request_body(request),
            ..Self::default()
        }
    }

    /// Returns a masked copy of this request to a tool or service.
    pub(super) fn to_masked(&self, masks: &Masks) -> Self {
        let mut masked = Self { path: masks.mask_request_text(&self.path), ..self.clone() };
        masks.mask_request_value(&mut masked.body);
        masked
    }

    pub(super) fn is_same_call(&self, other: &Self) -> bool {
        self.format_line() == other.format_line() && self.body == other.body
    }

    /// Returns whether the subject itself sent this request to a model.
    pub(super) fn is_subject_model_call(&self) -> bool {
        self.is_model_call() && self.method == "POST" && !self.by_user
    }

    /// Returns whether a replay must make this call. Clients probe providers and list MCP tools only at times.
    pub(super) fn is_required(&self) -> bool {
        match self.is_model_call() {
            true => self.method == "POST",
            false => !self.method.ends_with("/list") && !["initialize", "server/discover"].contains(&&*self.method),
        }
    }

    /// Returns whether the request is to a model, rather than to a service or a tool.
    pub fn is_model_call(&self) -> bool {
        !self.provider.is_empty()
    }

    /// Returns the chat API that the request targets, if any.
    pub fn get_api(&self) -> Option<Api> {
        Api::from_path(&self.path).filter(|_| self.is_model_call() && self.method == "POST")
    }

    /// Returns the callee, method and path, such as `openai POST /chat/completions` or `service orders GET /1002`.
    pub fn format_line(&self) -> String {
        self.format_line_with_path(&self.path)
    }

    /// Returns the complete body, or `None` if its delta is corrupt. `window` has decoded all earlier requests.
    pub(super) fn decode_body(&self, window: &mut RequestWindow) -> Option<Value> {
        if self.is_model_call() {
            window.decode_request(self.continues.as_ref(), &self.body)
        } else {
            Some(self.body.clone())
        }
    }

    pub(super) fn format_line_with_path(&self, path: &str) -> String {
        let Self { provider, service, tool, method, .. } = self;
        match (provider.is_empty(), service.is_empty()) {
            (false, _) => format!("{provider} {method} {path}"),
            (_, false) => format!("service {service} {method} {path}").trim_end().to_owned(),
            _ => format!("tool {tool}"),
        }
    }
}
