//! Serves one trial's requests to a service, from the recording or from the real service.

use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, LazyLock, Mutex, Weak};

use hyper::header::ACCEPT;
use hyper::{HeaderMap, Method, Response};
use serde_json::value::RawValue;

use super::json_rpc::{Message, replace_response_id};
use super::upstream::{REPLAYED_SESSION_ID, SESSION_HEADER, Upstream};
use super::{ToolCallStart, credentials};
use crate::error::ProxyError;
use crate::exchange::{HttpRequest, HttpResponse};
use crate::forward::{ChannelBody, build_error_response, build_response, parse_headers};
use crate::recording::RecordedRequest;
use crate::runtime::generate_token;
use crate::service_config::Service;
use crate::session::ProxySession;
use mira_protocol::sync::lock;

/// The JSON-RPC error code for a call that the proxy refused or could not deliver.
const INTERNAL_ERROR: i32 = -32603;

/// The registered services, keyed by the first path segment of their URL.
static SERVICES: LazyLock<Mutex<HashMap<String, Arc<ServiceHandler>>>> = LazyLock::new(Mutex::default);

/// A registered service, unregistered on drop.
pub(crate) struct ServiceLease {
    pub name: String,
    pub url: String,
    token: String,
}

/// Handles the requests of one trial to one service.
pub(crate) struct ServiceHandler {
    name: String,
    session: Weak<ProxySession>,
    upstream: Upstream,
    /// Whether the service has received a JSON-RPC request.
    is_json_rpc: AtomicBool,
}

impl ServiceLease {
    pub fn open(session: &Arc<ProxySession>, service: &Service, port: u16) -> Self {
        let (name, token) = (service.name.clone(), generate_token());
        let url = format!("http://127.0.0.1:{port}/{token}");
        let handler = ServiceHandler {
            name: name.clone(),
            session: Arc::downgrade(session),
            upstream: Upstream::new(service.backend.clone(), url.clone()),
            is_json_rpc: AtomicBool::new(false),
        };
        lock(&SERVICES).insert(token.clone(), Arc::new(handler));
        Self { name, url, token }
    }
}

impl Drop for ServiceLease {
    fn drop(&mut self) {
        lock(&SERVICES).remove(&self.token);
    }
}

/// Returns the service whose URL starts with the path segment `token`.
pub(crate) fn find_service(token: &str) -> Option<Arc<ServiceHandler>> {
    lock(&SERVICES).get(token).cloned()
}

impl ServiceHandler {
    /// Answers `request`, whose path is relative to the service's URL.
    pub async fn handle_request(&self, request: HttpRequest, headers: HeaderMap) -> Response<ChannelBody> {
        let Some(session) = self.session.upgrade() else { return build_error_response(404, "the trial has ended") };
        credentials::register_header_credentials(&headers, &mut session.lock_state().recorder.masks);
        let message = Message::parse(&request.body).filter(|_| request.method == Method::POST);
        self.is_json_rpc.fetch_or(message.is_some(), Relaxed);
        if let Some(response) = self.handle_mcp_transport(&request, &headers, message.as_ref()).await {
            return response;
        }
        let message = message.filter(|message| message.id.is_some());
        let recorded_request = match &message {
            Some(message) => {
                let method = message.method.as_deref().unwrap_or_default();
                RecordedRequest::from_json_rpc(&self.name, method, message.get_significant_params())
            }
            None => RecordedRequest::from_service_request(&self.name, &request),
        };
        let id = message.as_ref().and_then(|message| message.id);
        let (status, cause) = match self.make_call(&session, recorded_request, id, &request, headers).await {
            Ok(HttpResponse { transport_error: Some(cause), .. }) => (502, cause),
            Ok(response) => return convert_response(response),
            // Clients do not retry a 400.
            Err(error) => (400, error.to_string()),
        };
        match message {
            Some(message) => build_json_response(message.build_error(INTERNAL_ERROR, &cause)),
            None => build_error_response(status, &cause),
        }
    }

    /// Answers the MCP messages that are not recorded, because their number or timing varies between runs.
    async fn handle_mcp_transport(
        &self,
        request: &HttpRequest,
        headers: &HeaderMap,
        message: Option<&Message<'_>>,
    ) -> Option<Response<ChannelBody>> {
        let accepts_stream = headers
            .get(ACCEPT)
            .and_then(|value| value.to_str().ok())
            .is_some_and(|value| value.contains("event-stream"));
        let status = match message.map(|message| (message, message.method.as_deref())) {
            Some((message, Some("ping" | "subscriptions/listen"))) => {
                return Some(build_json_response(message.build_local_response()));
            }
            Some((_, method)) if method.is_none_or(|method| method.starts_with("notifications/")) => 202,
            None if request.method == Method::DELETE && headers.contains_key(SESSION_HEADER) => 200,
            // The specification lets a server refuse the stream for its own messages.
            None if request.method == Method::GET && accepts_stream && self.is_json_rpc.load(Relaxed) => {
                return Some(build_response(405, "text/plain", "".into()));
            }
            _ => return None,
        };
        self.upstream.send_or_defer(request, headers).await;
        Some(build_response(status, "application/json", "".into()))
    }

    async fn make_call(
        &self,
        session: &Arc<ProxySession>,
        recorded_request: RecordedRequest,
        json_rpc_id: Option<&RawValue>,
        request: &HttpRequest,
        headers: HeaderMap,
    ) -> Result<HttpResponse, ProxyError> {
        let is_handshake = json_rpc_id.is_some() && recorded_request.method == "initialize";
        let start = super::start_call(session, recorded_request)?;
        if is_handshake {
            self.upstream.reset_connection().await;
        }
        match start {
            ToolCallStart::Replayed(mut response) => {
                if is_handshake {
                    self.upstream.send_or_defer(request, &headers).await;
                }
                json_rpc_id.into_iter().for_each(|id| replace_response_id(&mut response, id));
                Ok(response)
            }
            ToolCallStart::Live(call) => {
                let response = self.upstream.send_request(request, headers).await;
                let response = response.inspect_err(|error| drop(session.record_error(error.clone())))?;
                call.finish(remove_private_headers(response.clone(), session));
                Ok(response)
            }
        }
    }
}

/// Returns `response` without credentials and the session id, whose values become masks.
fn remove_private_headers(mut response: HttpResponse, session: &ProxySession) -> HttpResponse {
    credentials::register_header_credentials(&parse_headers(&response), &mut session.lock_state().recorder.masks);
    response.headers.retain(|(name, _)| !credentials::is_credential_name(name));
    for (_, value) in response.headers.iter_mut().filter(|(name, _)| name == SESSION_HEADER) {
        REPLAYED_SESSION_ID.clone_into(value);
    }
    response
}

fn convert_response(response: HttpResponse) -> Response<ChannelBody> {
    let mut converted = build_response(response.status, &response.content_type, response.body.clone());
    converted.headers_mut().extend(parse_headers(&response));
    converted
}

fn build_json_response(json: String) -> Response<ChannelBody> {
    build_response(200, "application/json", json.into())
}
