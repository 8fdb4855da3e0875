//! Forwards a request to its provider, and streams the response back to the caller.

use std::error::Error;
use std::io;
use std::net::IpAddr;
use std::pin::Pin;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::task::{Context, Poll};
use std::time::{Duration, Instant};

use bytes::Bytes;
use hyper::body::Frame;
use hyper::header::{CONTENT_LENGTH, CONTENT_TYPE, HeaderMap, HeaderValue};
use hyper::{Response, StatusCode};
use reqwest::{Client, ClientBuilder, Url, redirect};
use tokio::sync::{mpsc, oneshot};
use tokio::time::timeout;

use super::error::ProxyError;
use super::exchange::{HttpRequest, HttpResponse, MAX_BODY_BYTES};
use super::route::Route;
use super::wire::errors;
use super::wire::stream_usage::UsageFilter;

/// A longer chunk is assumed to contain data rather than keep-alives.
const MAX_KEEP_ALIVE_BYTES: usize = 1024;
const CONNECT_TIMEOUT: Duration = Duration::from_secs(30);
/// The response headers of Gemini's resumable uploads, which a replay must repeat.
const UPLOAD_HEADERS: [&str; 2] = ["x-goog-upload-status", "x-goog-upload-url"];
/// Hop-by-hop headers, and `accept-encoding` so that responses are uncompressed and can be parsed.
const STRIPPED_HEADERS: [&str; 11] = [
    "accept-encoding",
    "connection",
    "expect",
    "host",
    "keep-alive",
    "proxy-authorization",
    "proxy-connection",
    "te",
    "trailer",
    "transfer-encoding",
    "upgrade",
];

/// A request that is ready to be sent to its provider.
pub(super) struct UpstreamRequest {
    request: reqwest::Request,
    /// The real API key, to be masked if an error response contains it.
    key: Option<String>,
}

impl UpstreamRequest {
    /// Builds the request for `route`, with the real API key in `key_header` or else in the provider's default header.
    pub fn new(
        route: &Route,
        request: HttpRequest,
        mut headers: HeaderMap,
        key_header: Option<&'static str>,
    ) -> Result<Self, ProxyError> {
        let mut upstream_request = reqwest::Request::new(request.method, route.build_url(&request.path)?);
        let key = route.read_api_key()?;
        if let (Some(key), Some(variable)) = (&key, &route.key_var) {
            let name = route.select_key_header(key_header);
            let value = if name == "authorization" { format!("Bearer {key}") } else { key.clone() };
            let mut value = HeaderValue::try_from(value).map_err(|_| {
                ProxyError::Misconfigured(format!("{variable} contains characters that are invalid in an HTTP header"))
            })?;
            value.set_sensitive(true);
            headers.insert(name, value);
        }
        strip_headers(&mut headers);
        headers.remove(CONTENT_LENGTH);
        *upstream_request.headers_mut() = headers;
        *upstream_request.body_mut() = Some(request.body.into());
        Ok(Self { request: upstream_request, key })
    }
}

/// Relays a response to the waiting HTTP client.
pub(super) struct ResponseRelay {
    pub response_sender: oneshot::Sender<Response<ChannelBody>>,
    pub filter: Option<UsageFilter>,
}

impl ResponseRelay {
    /// Sends `response`, whose body is complete.
    pub fn send_complete_response(self, response: &HttpResponse) {
        let body = match self.filter {
            Some(mut filter) => [filter.filter_chunk(&response.body), filter.into_remainder()].concat().into(),
            None => response.body.clone(),
        };
        let mut relayed = build_response(response.status, &response.content_type, body);
        relayed.headers_mut().extend(parse_headers(response));
        let _ = self.response_sender.send(relayed);
    }

    /// Sends the provider's error `response` with its `headers`, or a 502 if there was no response.
    pub fn send_failure(self, response: &HttpResponse, mut headers: HeaderMap) {
        let relayed = if let (0, Some(reason)) = (response.status, &response.transport_error) {
            build_error_response(502, reason)
        } else {
            let mut relayed = build_response(response.status, &response.content_type, response.body.clone());
            strip_headers(&mut headers);
            headers.insert(CONTENT_LENGTH, response.body.len().into());
            *relayed.headers_mut() = headers;
            relayed
        };
        let _ = self.response_sender.send(relayed);
    }

    /// Sends the reason why the proxy did not forward the request, with a status that clients do not retry.
    pub fn send_refusal(self, message: &str) {
        let _ = self.response_sender.send(build_error_response(400, message));
    }

    /// Returns whether the client has stopped waiting for the response.
    pub fn is_disconnected(&self) -> bool {
        self.response_sender.is_closed()
    }

    /// Sends the head of the successful `response`, and returns the relay for its body.
    fn start_body(self, response: &reqwest::Response) -> BodyRelay {
        let (chunks, receiver) = mpsc::unbounded_channel();
        let mut head = Response::new(ChannelBody(receiver));
        (*head.status_mut(), *head.headers_mut()) = (response.status(), response.headers().clone());
        strip_headers(head.headers_mut());
        // Without a length, the client sees the end of the body only when the `BodyRelay` is dropped.
        head.headers_mut().remove(CONTENT_LENGTH);
        let _ = self.response_sender.send(head);
        BodyRelay { chunks, filter: self.filter, error: None }
    }
}

/// Relays the chunks of a response body to the HTTP client. Dropping it ends the body.
pub(super) struct BodyRelay {
    chunks: mpsc::UnboundedSender<io::Result<Bytes>>,
    filter: Option<UsageFilter>,
    error: Option<String>,
}

impl BodyRelay {
    fn send_chunk(&mut self, chunk: Bytes) {
        let _ = self.chunks.send(Ok(self.filter.as_mut().map(|filter| filter.filter_chunk(&chunk)).unwrap_or(chunk)));
    }
}

impl Drop for BodyRelay {
    fn drop(&mut self) {
        let _ = self.chunks.send(match self.error.take() {
            Some(reason) => Err(io::Error::other(reason)),
            None => Ok(self.filter.take().map(UsageFilter::into_remainder).unwrap_or_default()),
        });
    }
}

/// A response body whose chunks are received from a channel.
pub struct ChannelBody(mpsc::UnboundedReceiver<io::Result<Bytes>>);

impl hyper::body::Body for ChannelBody {
    type Data = Bytes;
    type Error = io::Error;

    fn poll_frame(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<io::Result<Frame<Bytes>>>> {
        self.0.poll_recv(cx).map_ok(Frame::data)
    }
}

/// Builds a response from a complete `body`.
pub(super) fn build_response(status: u16, content_type: &str, body: Bytes) -> Response<ChannelBody> {
    let (chunks, receiver) = mpsc::unbounded_channel();
    let mut response = Response::new(ChannelBody(receiver));
    *response.status_mut() = StatusCode::from_u16(status).unwrap_or(StatusCode::BAD_GATEWAY);
    response.headers_mut().insert(CONTENT_LENGTH, body.len().into());
    if let Ok(content_type) = content_type.parse() {
        response.headers_mut().insert(CONTENT_TYPE, content_type);
    }
    let _ = chunks.send(Ok(body));
    response
}

/// Builds a response for a proxy error, in a format that all providers' clients display.
pub(super) fn build_error_response(status: u16, message: &str) -> Response<ChannelBody> {
    let body = serde_json::json!({"type": "error", "error": {"type": "mira_endpoint", "message": message}});
    build_response(status, "application/json", mira_protocol::secrets::to_json(&body).into())
}

/// The result of sending one request.
#[derive(Default)]
pub(super) struct Forwarded {
    pub response: HttpResponse,
    pub headers: HeaderMap,
    /// Whether the request was abandoned after the idle timeout.
    pub is_idle: bool,
    /// Set if the response is being relayed. Drop it once the call is journalled.
    pub body_guard: Option<BodyRelay>,
}

/// Sends the request. Takes `relay` only for a successful response, so that a rejected request can be repeated.
///
/// The response is read completely even if the client disconnects, because it is billed anyway.
pub(super) async fn forward_request(
    UpstreamRequest { request, key }: &UpstreamRequest,
    relay: &mut Option<ResponseRelay>,
    idle_timeout: Duration,
    chunk_count: &AtomicU64,
) -> Forwarded {
    let (host, started) = (request.url().host_str().unwrap_or_default(), Instant::now());
    let sent = async {
        let client = get_http_client(request.url()).as_ref().map_err(String::clone)?;
        client.execute(request.try_clone().expect("the body is not a stream")).await.map_err(format_error_chain)
    };
    let fail = |reason| Forwarded { response: HttpResponse::from_transport_error(reason), ..Forwarded::default() };
    let response = match timeout(idle_timeout, sent).await {
        Ok(Ok(response)) => crate::decompress::decompress_response(response),
        Ok(Err(reason)) => return fail(format!("could not reach {host}: {reason}")),
        Err(_) => return Forwarded { is_idle: true, ..fail(format_idle_error(idle_timeout)) },
    };
    let is_success = response.status().is_success();
    let body_relay = relay.take_if(|_| is_success).map(|relay| relay.start_body(&response));
    let mut forwarded = receive_response(response, started, body_relay, idle_timeout, chunk_count).await;
    if let Some(key) = key.as_ref().filter(|key| !is_success && key.len() >= mira_protocol::secrets::MIN_SECRET_LENGTH)
    {
        forwarded.response.body = String::from_utf8_lossy(&forwarded.response.body).replace(key, "[key]").into();
    }
    forwarded
}

async fn receive_response(
    mut response: reqwest::Response,
    started: Instant,
    mut body_relay: Option<BodyRelay>,
    idle_timeout: Duration,
    chunk_count: &AtomicU64,
) -> Forwarded {
    let headers = std::mem::take(response.headers_mut());
    let mut captured = HttpResponse {
        status: response.status().as_u16(),
        content_type: get_content_type(&headers),
        headers: format_headers(&headers).filter(|(name, _)| UPLOAD_HEADERS.contains(&&**name)).collect(),
        retry_after: errors::parse_retry_after_headers(&headers),
        is_retry_forbidden: errors::is_retry_forbidden(&headers),
        ..HttpResponse::default()
    };
    let (mut body, mut is_idle, mut last_data_time) = (Vec::new(), false, Instant::now());
    captured.transport_error = loop {
        let remaining_time = idle_timeout.saturating_sub(last_data_time.elapsed());
        match timeout(remaining_time, response.chunk()).await {
            Ok(Ok(None)) => break None,
            Ok(Ok(Some(_))) if body.len() > MAX_BODY_BYTES => {
                break Some(format!("the response exceeds {} MiB", MAX_BODY_BYTES >> 20));
            }
            Ok(Ok(Some(chunk))) => {
                if !is_keep_alive(&chunk) {
                    last_data_time = Instant::now();
                    chunk_count.fetch_add(1, Relaxed);
                }
                body.extend_from_slice(&chunk);
                captured.chunk_arrivals.push((body.len(), started.elapsed()));
                if let Some(body_relay) = &mut body_relay {
                    body_relay.send_chunk(chunk);
                }
            }
            Ok(Err(error)) => break Some(format!("the response broke off: {}", format_error_chain(error))),
            Err(_) => {
                is_idle = true;
                break Some(format_idle_error(idle_timeout));
            }
        }
    };
    body_relay.iter_mut().for_each(|relay| relay.error.clone_from(&captured.transport_error));
    Forwarded { response: HttpResponse { body: body.into(), ..captured }, headers, is_idle, body_guard: body_relay }
}

/// Returns whether `chunk` has only whitespace, event stream comments and ping events.
fn is_keep_alive(chunk: &[u8]) -> bool {
    let is_ping = |name: &str| matches!(name.trim(), "ping" | "keepalive");
    let is_keep_alive_line = |line: &str| match line.split_once(':') {
        None => line.trim().is_empty(),
        Some(("", _)) => true,
        Some(("event", name)) => is_ping(name),
        Some(("data", data)) => data.split('"').nth(3).is_some_and(is_ping),
        Some(_) => false,
    };
    chunk.len() <= MAX_KEEP_ALIVE_BYTES && str::from_utf8(chunk).is_ok_and(|text| text.lines().all(is_keep_alive_line))
}

fn format_idle_error(idle_timeout: Duration) -> String {
    format!("the provider sent no data for {idle_timeout:?}; allow more with --idle-timeout")
}

pub(super) fn get_content_type(headers: &HeaderMap) -> String {
    headers.get(CONTENT_TYPE).and_then(|value| value.to_str().ok()).unwrap_or_default().to_ascii_lowercase()
}

/// Returns the name and value of each header whose value is text.
pub(crate) fn format_headers(headers: &HeaderMap) -> impl Iterator<Item = (String, String)> {
    headers.iter().filter_map(|(name, value)| Some((name.to_string(), value.to_str().ok()?.to_owned())))
}

/// Returns the valid headers of `response`, other than its content type.
pub(crate) fn parse_headers(response: &HttpResponse) -> HeaderMap {
    response.headers.iter().filter_map(|(name, value)| Some((name.parse().ok()?, value.parse().ok()?))).collect()
}

pub(crate) fn strip_headers(headers: &mut HeaderMap) {
    for name in STRIPPED_HEADERS {
        headers.remove(name);
    }
}

/// Returns the shared client for `url`. Loopback HTTP skips the system proxy and the slow-loading root certificates.
pub(crate) fn get_http_client(url: &Url) -> &'static Result<Client, String> {
    static LOCAL: LazyLock<Result<Client, String>> =
        LazyLock::new(|| build_http_client(|client| client.no_proxy().tls_certs_only([])));
    static REMOTE: LazyLock<Result<Client, String>> = LazyLock::new(|| build_http_client(|client| client));
    let host = url.host_str().unwrap_or_default().trim_matches(['[', ']']);
    let is_local = host == "localhost" || host.parse().is_ok_and(|address: IpAddr| address.is_loopback());
    if is_local && url.scheme() == "http" { &LOCAL } else { &REMOTE }
}

fn build_http_client(configure: impl FnOnce(ClientBuilder) -> ClientBuilder) -> Result<Client, String> {
    // Following a redirect would send the API key to an unconfigured host.
    let client =
        Client::builder().redirect(redirect::Policy::none()).connect_timeout(CONNECT_TIMEOUT).tcp_nodelay(true);
    configure(client).build().map_err(format_error_chain)
}

/// Formats `error` and its sources, omitting the URL, which may contain a password.
pub(crate) fn format_error_chain(error: reqwest::Error) -> String {
    let error = error.without_url();
    let chain = std::iter::successors(Some(&error as &dyn Error), |error| (*error).source());
    chain.map(ToString::to_string).collect::<Vec<_>>().join(": ")
}
