//! Sends a service's live calls to its HTTP server or its stdio MCP server.

use std::sync::Arc;

use hyper::HeaderMap;
use hyper::header::{CONTENT_LENGTH, CONTENT_TYPE, DATE, HeaderValue};
use reqwest::Url;
use tokio::sync::Mutex;

use super::stdio_server::StdioServer;
use crate::error::ProxyError;
use crate::exchange::{HttpRequest, HttpResponse, MAX_BODY_BYTES};
use crate::forward::{format_error_chain, format_headers, get_http_client, strip_headers};
use crate::service_config::ServiceBackend;

pub(super) const SESSION_HEADER: &str = "mcp-session-id";
/// The session id that a recording stores in place of the real one.
pub(super) const REPLAYED_SESSION_ID: &str = "replayed";

/// The real service. It is contacted only when a call is not replayed.
pub(super) struct Upstream {
    backend: ServiceBackend,
    /// The URL at which the subject reaches the service.
    proxy_url: String,
    connection: Mutex<Connection>,
}

#[derive(Default)]
struct Connection {
    is_open: bool,
    /// The replayed MCP handshake, which the server must receive before the first live call.
    deferred_requests: Vec<(HttpRequest, HeaderMap)>,
    /// The session id that the deferred handshake received.
    session_id: Option<HeaderValue>,
    stdio_server: Option<Arc<StdioServer>>,
}

impl Upstream {
    pub fn new(backend: ServiceBackend, proxy_url: String) -> Self {
        Self { backend, proxy_url, connection: Mutex::default() }
    }

    /// Forgets the MCP session and stops a stdio server, because a new client has connected.
    pub async fn reset_connection(&self) {
        *self.connection.lock().await = Connection::default();
    }

    /// Sends an unrecorded `request` now if a call has been live, and otherwise before the first live call.
    pub async fn send_or_defer(&self, request: &HttpRequest, headers: &HeaderMap) {
        let mut connection = self.connection.lock().await;
        if connection.is_open {
            drop(connection);
            let _ = self.send_request(request, headers.clone()).await;
        } else {
            connection.deferred_requests.push((request.clone(), headers.clone()));
        }
    }

    /// Sends `request`. A failure to reach the service is the response's `transport_error`.
    pub async fn send_request(&self, request: &HttpRequest, headers: HeaderMap) -> Result<HttpResponse, ProxyError> {
        let mut connection = self.connection.lock().await;
        if let (ServiceBackend::Stdio(command), None) = (&self.backend, &connection.stdio_server) {
            match StdioServer::start(command) {
                Ok(server) => connection.stdio_server = Some(Arc::new(server)),
                Err(error) => {
                    return Ok(HttpResponse::from_transport_error(format!("cannot start {command:?}: {error}")));
                }
            }
        }
        connection.is_open = true;
        let server = connection.stdio_server.clone();
        for (request, headers) in std::mem::take(&mut connection.deferred_requests) {
            let response = self.deliver_request(&request, headers, server.as_deref(), &connection.session_id).await?;
            let session_header = response.headers.iter().find(|(name, _)| name == SESSION_HEADER);
            connection.session_id = session_header.and_then(|(_, id)| id.parse().ok()).or(connection.session_id.take());
        }
        let session_id = connection.session_id.clone();
        drop(connection);
        self.deliver_request(request, headers, server.as_deref(), &session_id).await
    }

    async fn deliver_request(
        &self,
        request: &HttpRequest,
        mut headers: HeaderMap,
        server: Option<&StdioServer>,
        session_id: &Option<HeaderValue>,
    ) -> Result<HttpResponse, ProxyError> {
        let response = match (&self.backend, server) {
            (ServiceBackend::Http(base_url), _) => {
                if let Some(id) = session_id.clone().filter(|_| headers.contains_key(SESSION_HEADER)) {
                    headers.insert(SESSION_HEADER, id);
                }
                let base_url = Url::parse(base_url).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
                let base_url = base_url.ok_or_else(|| {
                    ProxyError::Unavailable("the URL passed to `add_service` is not an http or https URL".to_owned())
                })?;
                self.send_http_request(base_url, request, headers).await
            }
            (ServiceBackend::Stdio(_), server) => {
                server.expect("the caller started it").send_message(&request.body).await
            }
        };
        Ok(response.unwrap_or_else(HttpResponse::from_transport_error))
    }

    async fn send_http_request(
        &self,
        base_url: Url,
        request: &HttpRequest,
        mut headers: HeaderMap,
    ) -> Result<HttpResponse, String> {
        let link_prefix =
            format!("{}{}", base_url.origin().ascii_serialization(), base_url.path().trim_end_matches('/'));
        let url = join_path(base_url, &request.path);
        strip_headers(&mut headers);
        headers.remove(CONTENT_LENGTH);
        let client = get_http_client(&url).as_ref()?;
        let request = client.request(request.method.clone(), url).headers(headers).body(request.body.clone());
        let mut response = request.send().await.map_err(format_error_chain)?;
        let mut body = Vec::new();
        while let Some(chunk) = response.chunk().await.map_err(format_error_chain)? {
            body.extend_from_slice(&chunk);
            if body.len() > MAX_BODY_BYTES {
                return Err(format!("the response exceeds {} MiB", MAX_BODY_BYTES >> 20));
            }
        }
        let mut headers = response.headers().clone();
        strip_headers(&mut headers);
        let [content_type, ..] = [CONTENT_TYPE, CONTENT_LENGTH, DATE].map(|name| headers.remove(name));
        // An agent that follows a link to the service itself must stay on the proxy.
        let rewrite_links = |text: &str| replace_links(text, &link_prefix, &self.proxy_url);
        let headers = format_headers(&headers).map(|(name, value)| (name, rewrite_links(&value)));
        Ok(HttpResponse {
            status: response.status().as_u16(),
            content_type: content_type.and_then(|value| value.to_str().ok().map(str::to_owned)).unwrap_or_default(),
            headers: headers.collect(),
            body: String::from_utf8(body)
                .map_or_else(|error| error.into_bytes().into(), |text| rewrite_links(&text).into()),
            ..HttpResponse::default()
        })
    }
}

/// Appends `path`, which may have a query, to `url`. The result is always under `url`.
fn join_path(mut url: Url, path: &str) -> Url {
    let (path, query) = path.split_once('?').map_or((path, None), |(path, query)| (path, Some(query)));
    if !path.is_empty() {
        let root = url.path().trim_end_matches('/').to_owned();
        // Normalize `path` separately first, so that `..` cannot escape the base path.
        url.set_path(path);
        url.set_path(&format!("{root}{}", url.path()));
    }
    let query = url.query().into_iter().chain(query).collect::<Vec<_>>().join("&");
    url.set_query(Some(query.as_str()).filter(|query| !query.is_empty()));
    url
}

/// Replaces `prefix` in `text` where it is followed by a path or a query.
fn replace_links(text: &str, prefix: &str, replacement: &str) -> String {
    let replace =
        |text: String, separator| text.replace(&format!("{prefix}{separator}"), &format!("{replacement}{separator}"));
    ['/', '?'].into_iter().fold(text.to_owned(), replace)
}
