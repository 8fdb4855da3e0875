//! The loopback HTTP server for all endpoints of this process. It starts when the first endpoint is opened.

use std::collections::HashMap;
use std::convert::Infallible;
use std::net::Ipv4Addr;
use std::sync::{Arc, LazyLock, Mutex, Weak};
use std::time::Duration;

use http_body_util::{BodyExt, Limited};
use hyper::body::Incoming;
use hyper::header::CONTENT_TYPE;
use hyper::http::request::Parts;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{HeaderMap, Response};
use hyper_util::rt::TokioIo;
use tokio::net::{TcpListener, TcpSocket};
use tokio::sync::oneshot;

use super::exchange::{HttpRequest, MAX_BODY_BYTES};
use super::forward::{ChannelBody, build_error_response};
use super::route::Route;
use super::runtime::{generate_token, get_runtime};
use super::session::{CallerContext, ProxySession};
use mira_protocol::sync::lock;

/// The headers in which clients send an API key.
const KEY_HEADERS: [&str; 4] = ["authorization", "x-api-key", "x-goog-api-key", "api-key"];
/// Large enough for every trial of a highly concurrent run to connect at once.
const BACKLOG: u32 = 4096;

/// The registered endpoints, keyed by the first path segment of their URL.
static ENDPOINTS: LazyLock<Mutex<HashMap<String, EndpointEntry>>> = LazyLock::new(Mutex::default);

#[derive(Clone)]
struct EndpointEntry {
    session: Weak<ProxySession>,
    route: Arc<Route>,
    key: String,
}

/// A registered endpoint, unregistered on drop.
#[derive(Debug)]
pub(crate) struct EndpointLease {
    /// The random path segment that identifies the endpoint.
    pub token: String,
    /// The base URL for clients.
    pub url: String,
    /// The placeholder API key that clients send.
    pub key: String,
    /// The route to which requests are forwarded.
    pub route: Arc<Route>,
}

impl EndpointLease {
    /// Registers an endpoint for `route` in `session`, starting the server if necessary.
    pub fn open(session: &Arc<ProxySession>, route: Arc<Route>) -> Self {
        let (token, key) = (generate_token(), format!("mira-{}", generate_token()));
        let endpoint = EndpointEntry { session: Arc::downgrade(session), route: route.clone(), key: key.clone() };
        lock(&ENDPOINTS).insert(token.clone(), endpoint);
        Self { url: format!("http://127.0.0.1:{}/{token}{}", get_port(), route.provider.url_suffix), token, key, route }
    }
}

impl Drop for EndpointLease {
    fn drop(&mut self) {
        lock(&ENDPOINTS).remove(&self.token);
    }
}

/// Returns the server's port, starting the server if necessary.
pub(crate) fn get_port() -> u16 {
    static PORT: LazyLock<u16> =
        LazyLock::new(|| start_listener().expect("the system lets a process listen on 127.0.0.1"));
    *PORT
}

fn start_listener() -> std::io::Result<u16> {
    let _context = get_runtime().enter();
    let socket = TcpSocket::new_v4()?;
    socket.bind((Ipv4Addr::LOCALHOST, 0).into())?;
    let listener = socket.listen(BACKLOG)?;
    let port = listener.local_addr()?.port();
    get_runtime().spawn(accept_connections(listener));
    Ok(port)
}

async fn accept_connections(listener: TcpListener) {
    loop {
        let Ok((stream, _)) = listener.accept().await else {
            // File descriptors are exhausted until a trial finishes.
            tokio::time::sleep(Duration::from_millis(20)).await;
            continue;
        };
        let _ = stream.set_nodelay(true);
        let service = service_fn(|request| async { Ok::<_, Infallible>(handle_request(request).await) });
        tokio::spawn(http1::Builder::new().serve_connection(TokioIo::new(stream), service));
    }
}

async fn handle_request(request: hyper::Request<Incoming>) -> Response<ChannelBody> {
    let not_found =
        || build_error_response(404, "no running trial has this endpoint; ask `cx.endpoint()` in each trial");
    let (mut head, body) = request.into_parts();
    let path = head.uri.path().strip_prefix('/').unwrap_or_default();
    let (token, path) = path.split_at(path.find('/').unwrap_or(path.len()));
    let Some(endpoint) = lock(&ENDPOINTS).get(token).cloned() else {
        let Some(service) = crate::tools::find_service(token) else { return not_found() };
        let path = path.to_owned() + &head.uri.query().map(|query| format!("?{query}")).unwrap_or_default();
        return match read_request(&head, path, body).await {
            Ok(request) => service.handle_request(request, head.headers).await,
            Err(message) => build_error_response(413, &message),
        };
    };

    let (query, key_in_query) = take_key_from_query(head.uri.query(), &endpoint.key);
    let key_header = take_key_from_headers(&mut head.headers, &endpoint.key);
    // Gemini's clients send no key to an upload URL, because the URL itself authorizes the upload.
    let is_upload = head.headers.contains_key("x-goog-upload-command") && query.contains("upload_id=");
    if endpoint.route.key_var.is_some() && key_header.is_none() && !key_in_query && !is_upload {
        return build_error_response(
            401,
            "the request lacks this trial's stand-in key; send the key of `cx.endpoint()`",
        );
    }
    let relative_path =
        path.strip_prefix(endpoint.route.provider.url_suffix).filter(|rest| rest.starts_with('/')).unwrap_or(path);
    let request = match read_request(&head, [relative_path, &query].concat(), body).await {
        Ok(request) => request,
        Err(message) => return build_error_response(413, &message),
    };

    let (sender, response) = oneshot::channel();
    let caller =
        CallerContext { headers: head.headers, key_header, response_sender: Some(sender), ..CallerContext::default() };
    match endpoint
        .session
        .upgrade()
        .map(|session| session.start_call(&endpoint.route, request, caller).map_err(|why| session.record_error(why)))
    {
        None => not_found(),
        // Clients do not retry a 400.
        Some(Err(why)) => build_error_response(400, &why),
        Some(Ok(_)) => response.await.map_or_else(|_| not_found(), |response| redirect_upload(response, token)),
    }
}

async fn read_request(head: &Parts, path: String, body: Incoming) -> Result<HttpRequest, String> {
    let body = Limited::new(body, MAX_BODY_BYTES).collect().await.map_err(|error| {
        format!("cannot read the request body, whose limit is {} MiB: {error}", MAX_BODY_BYTES >> 20)
    })?;
    let content_type = head.headers.get(CONTENT_TYPE).and_then(|value| value.to_str().ok()).unwrap_or_default();
    Ok(HttpRequest { method: head.method.clone(), path, content_type: content_type.to_owned(), body: body.to_bytes() })
}

/// Points Gemini's upload URL at the endpoint `token`, so that the file's content is recorded and replayed too.
fn redirect_upload(mut response: Response<ChannelBody>, token: &str) -> Response<ChannelBody> {
    if let Some(value) = response.headers_mut().get_mut("x-goog-upload-url")
        && let Some((_, path)) = value.to_str().unwrap_or_default().split_once("/upload/")
        && let Ok(url) = format!("http://127.0.0.1:{}/{token}/upload/{path}", get_port()).parse()
    {
        *value = url;
    }
    response
}

/// Removes the headers that contain the placeholder `key`, and returns the name of the last one.
fn take_key_from_headers(headers: &mut HeaderMap, key: &str) -> Option<&'static str> {
    let mut found = None;
    for name in KEY_HEADERS {
        if headers.get(name).is_some_and(|value| value.as_bytes().ends_with(key.as_bytes())) {
            headers.remove(name);
            found = Some(name);
        }
    }
    found
}

/// Returns `query`, prefixed with `?` and without Gemini's `key` parameter, and whether that parameter matched `key`.
fn take_key_from_query(query: Option<&str>, key: &str) -> (String, bool) {
    let pairs = query.into_iter().flat_map(|query| query.split('&'));
    let (keys, others): (Vec<_>, Vec<_>) = pairs.partition(|pair| pair.starts_with("key="));
    let rest = if others.is_empty() { String::new() } else { format!("?{}", others.join("&")) };
    (rest, keys.iter().any(|pair| pair.ends_with(key)))
}
