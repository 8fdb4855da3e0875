//! A mock model provider on loopback, for the endpoint's tests and benchmark.

mod responses;
mod streams;

use std::collections::HashMap;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::thread;

use serde_json::Value;

/// An HTTP request that the mock provider received.
#[derive(Clone, Debug)]
pub struct MockRequest {
    /// The request path, including the query string.
    pub path: String,
    /// The headers, keyed by lowercase name.
    pub headers: HashMap<String, String>,
    /// The parsed body, or `Value::Null` if it is not valid JSON.
    pub body: Value,
    /// The zero-based index of this request, in order of arrival.
    pub index: usize,
}

/// An HTTP response for the mock provider to send.
pub struct MockResponse {
    status: u16,
    headers: String,
    chunks: Box<dyn Iterator<Item = Vec<u8>>>,
    is_truncated: bool,
}

impl MockResponse {
    /// Creates a response that sends `body` as one chunk.
    pub fn new(status: u16, content_type: &str, body: impl Into<Vec<u8>>) -> Self {
        let chunks = Box::new([body.into()].into_iter());
        Self { status, headers: format!("content-type: {content_type}\r\n"), chunks, is_truncated: false }
    }

    /// Creates a response with a JSON body.
    pub fn json(status: u16, body: &Value) -> Self {
        Self::new(status, "application/json", body.to_string())
    }

    /// Adds a header.
    pub fn header(mut self, name: &str, value: &str) -> Self {
        self.headers += &format!("{name}: {value}\r\n");
        self
    }

    /// Splits the body into chunks with `split`. Each chunk is sent as soon as the iterator yields it.
    pub fn with_chunks<I: Iterator<Item = Vec<u8>> + 'static>(self, split: impl FnOnce(Vec<u8>) -> I) -> Self {
        Self { chunks: Box::new(split(self.chunks.flatten().collect())), ..self }
    }

    /// Closes the connection without sending the terminating chunk.
    pub fn truncate_body(self) -> Self {
        Self { is_truncated: true, ..self }
    }
}

type Handler = dyn Fn(&MockRequest) -> MockResponse + Send + Sync;

#[derive(Default)]
struct RequestLog {
    requests: Vec<MockRequest>,
    discards_bodies: bool,
}

/// A mock HTTP server for model APIs. It stops listening on drop.
pub struct MockProvider {
    address: SocketAddr,
    requests: Arc<Mutex<RequestLog>>,
    stopped: Arc<AtomicBool>,
}

impl MockProvider {
    /// Listens on a free loopback port and responds to each request with `handler`.
    pub fn start(handler: impl Fn(&MockRequest) -> MockResponse + Send + Sync + 'static) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let provider =
            Self { address: listener.local_addr().unwrap(), requests: Arc::default(), stopped: Arc::default() };
        let (handler, requests, stopped) = (Arc::new(handler), provider.requests.clone(), provider.stopped.clone());
        thread::spawn(move || {
            for stream in listener.incoming().flatten().take_while(|_| !stopped.load(Ordering::SeqCst)) {
                let (handler, requests) = (handler.clone(), requests.clone());
                thread::spawn(move || serve_connection(&stream, &*handler, &requests));
            }
        });
        provider
    }

    /// Stores requests without their bodies, which would take gigabytes for long conversations.
    pub fn discard_bodies(self) -> Self {
        self.requests.lock().unwrap().discards_bodies = true;
        self
    }

    /// Returns the base URL.
    pub fn url(&self) -> String {
        format!("http://{}", self.address)
    }

    /// Returns all requests received so far.
    pub fn requests(&self) -> Vec<MockRequest> {
        self.requests.lock().unwrap().requests.clone()
    }
}

impl Drop for MockProvider {
    fn drop(&mut self) {
        self.stopped.store(true, Ordering::SeqCst);
        let _ = TcpStream::connect(self.address);
    }
}

fn serve_connection(mut stream: &TcpStream, handler: &Handler, requests: &Mutex<RequestLog>) -> io::Result<()> {
    stream.set_nodelay(true)?;
    let mut reader = BufReader::new(stream);
    loop {
        let head: Vec<_> = (&mut reader).lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
        let Some(path) = head.first().and_then(|line| line.split(' ').nth(1)) else { return Ok(()) };
        let headers = head[1..].iter().filter_map(|line| line.split_once(": "));
        let headers: HashMap<_, _> = headers.map(|(name, value)| (name.to_lowercase(), value.to_owned())).collect();
        let mut body = vec![0; headers.get("content-length").map_or(0, |length| length.parse().unwrap())];
        reader.read_exact(&mut body)?;
        let mut request = MockRequest {
            path: path.to_owned(),
            headers,
            body: serde_json::from_slice(&body).unwrap_or_default(),
            index: 0,
        };
        {
            let mut log = requests.lock().unwrap();
            request.index = log.requests.len();
            let body = if log.discards_bodies { Value::Null } else { request.body.clone() };
            log.requests.push(MockRequest {
                path: request.path.clone(),
                headers: request.headers.clone(),
                body,
                ..request
            });
        }
        let response = handler(&request);
        let head =
            format!("HTTP/1.1 {} Status\r\n{}transfer-encoding: chunked\r\n\r\n", response.status, response.headers);
        stream.write_all(head.as_bytes())?;
        for chunk in response.chunks.filter(|chunk| !chunk.is_empty()) {
            stream.write_all(&[format!("{:x}\r\n", chunk.len()).as_bytes(), &chunk, b"\r\n"].concat())?;
        }
        if response.is_truncated {
            return Ok(());
        }
        stream.write_all(b"0\r\n\r\n")?;
    }
}
