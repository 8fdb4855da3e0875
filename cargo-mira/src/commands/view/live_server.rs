//! The read-only loopback server of `view --live`. It serves one run's page and its updates under a random path.

use std::convert::Infallible;
use std::io;
use std::net::Ipv4Addr;
use std::sync::Arc;
use std::time::Duration;

use http_body_util::Full;
use hyper::body::{Bytes, Incoming};
use hyper::header::{CACHE_CONTROL, CONTENT_TYPE, ETAG, HeaderValue, IF_NONE_MATCH, X_CONTENT_TYPE_OPTIONS};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{Method, Request, Response, StatusCode};
use hyper_util::rt::TokioIo;
use mira::store::{RunDirectory, SavedRun};
use mira::{Exit, report};
use tokio::net::TcpListener;

use crate::error::CommandError;

/// The delay after a failed `accept`, which fails until a file descriptor is released.
const ACCEPT_RETRY_DELAY: Duration = Duration::from_millis(100);
const PLAIN_TEXT: &str = "text/plain; charset=utf-8";

#[derive(Debug, thiserror::Error)]
#[error("--live: cannot listen on 127.0.0.1: {0}; run `cargo mira view` without --live")]
pub struct ListenError(#[from] io::Error);

impl CommandError for ListenError {
    fn exit_code(&self) -> Exit {
        Exit::Broken
    }
}

pub struct LiveServer {
    listener: std::net::TcpListener,
    routes: Routes,
    /// The URL of the page.
    pub url: String,
}

struct Routes {
    directory: RunDirectory,
    /// The path of the page: 128 random bits between slashes.
    page_path: String,
}

impl LiveServer {
    /// Binds a free loopback port.
    pub fn bind(directory: RunDirectory) -> Result<Self, ListenError> {
        let mut token = [0; 16];
        getrandom::fill(&mut token).map_err(|error| io::Error::other(error.to_string()))?;
        let page_path = format!("/{:032x}/", u128::from_le_bytes(token));
        let listener = std::net::TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
        listener.set_nonblocking(true)?;
        let url = format!("http://{}{page_path}", listener.local_addr()?);
        Ok(Self { listener, routes: Routes { directory, page_path }, url })
    }

    /// Serves requests until the process is interrupted.
    pub fn serve(self) -> Result<Infallible, ListenError> {
        // The single thread renders one response at a time, which bounds memory use.
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        runtime.block_on(async {
            let (listener, routes) = (TcpListener::from_std(self.listener)?, Arc::new(self.routes));
            loop {
                let Ok((stream, _)) = listener.accept().await else {
                    tokio::time::sleep(ACCEPT_RETRY_DELAY).await;
                    continue;
                };
                let routes = routes.clone();
                let service =
                    service_fn(move |request| std::future::ready(Ok::<_, Infallible>(routes.handle_request(&request))));
                tokio::spawn(http1::Builder::new().serve_connection(TokioIo::new(stream), service));
            }
        })
    }
}

impl Routes {
    fn handle_request(&self, request: &Request<Incoming>) -> Response<Full<Bytes>> {
        let response = match (request.uri().path().strip_prefix(&self.page_path), request.method()) {
            (Some(""), &Method::GET) => self.render_page(),
            (Some("data"), &Method::GET) => self.render_update(request.headers().get(IF_NONE_MATCH)),
            (Some("" | "data"), _) => {
                Ok(build_response(StatusCode::METHOD_NOT_ALLOWED, PLAIN_TEXT, "only GET is allowed"))
            }
            _ => Ok(build_response(StatusCode::NOT_FOUND, PLAIN_TEXT, "not found")),
        };
        response
            .unwrap_or_else(|error| build_response(StatusCode::INTERNAL_SERVER_ERROR, PLAIN_TEXT, error.to_string()))
    }

    fn render_page(&self) -> io::Result<Response<Full<Bytes>>> {
        // The lock is checked first, so that a run that is reported as ended is read with all its results.
        let (is_running, mut body) = (self.directory.is_live(), Vec::new());
        report::write_live_html(&SavedRun::open(self.directory.clone())?, is_running, &mut body)?;
        Ok(build_response(StatusCode::OK, "text/html; charset=utf-8", body))
    }

    fn render_update(&self, client_version: Option<&HeaderValue>) -> io::Result<Response<Full<Bytes>>> {
        let (is_running, mut body) = (self.directory.is_live(), Vec::new());
        let version = format!("\"{}-{is_running}\"", self.directory.compute_revision()?);
        if client_version.is_some_and(|client_version| *client_version == *version) {
            return Ok(build_response(StatusCode::NOT_MODIFIED, PLAIN_TEXT, body));
        }
        report::write_live_update(&SavedRun::open(self.directory.clone())?, is_running, &mut body)?;
        let mut response = build_response(StatusCode::OK, PLAIN_TEXT, body);
        response.headers_mut().insert(ETAG, version.try_into().map_err(io::Error::other)?);
        Ok(response)
    }
}

fn build_response(status: StatusCode, content_type: &str, body: impl Into<Bytes>) -> Response<Full<Bytes>> {
    let response = Response::builder().status(status).header(CONTENT_TYPE, content_type);
    let response = response.header(CACHE_CONTROL, "no-store").header(X_CONTENT_TYPE_OPTIONS, "nosniff");
    response.body(Full::new(body.into())).expect("the headers are valid")
}
