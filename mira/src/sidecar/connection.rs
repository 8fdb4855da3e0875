//! The private connection to the SDK: one JSON message per line, with requests in both directions.

use std::collections::HashMap;
use std::io::{self, BufRead, BufReader, Write};
use std::net::{Ipv4Addr, TcpStream};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Mutex, OnceLock, mpsc};
use std::time::Duration;

use mira_protocol::sync::lock;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::value::RawValue;
use serde_json::{Value, json};
use tokio::sync::oneshot;

use super::callbacks::SdkRequestHandler;
use crate::RunCx;
use crate::study::HOST_REQUEST_ID;

/// The version of this private protocol. The SDK refuses a sidecar with another one.
const VERSION: u32 = 1;
/// The variable that contains the SDK's loopback port, a space, and the token that authenticates this process.
const ADDRESS_VARIABLE: &str = "MIRA_SIDECAR";
/// Longer than the host waits for a cancellation, so that the host restarts a study whose SDK does not respond.
const CANCEL_TIMEOUT: Duration = Duration::from_secs(3);

static CONNECTION: OnceLock<SdkConnection> = OnceLock::new();

/// A failed call to the SDK.
#[derive(Debug, thiserror::Error)]
pub(super) enum SdkError {
    #[error("{0}")]
    Rejected(String),
    #[error("the SDK's response cannot be read: {0}")]
    Json(#[from] serde_json::Error),
}

type Response = Result<Box<RawValue>, SdkError>;

pub(super) struct SdkConnection {
    output: Mutex<TcpStream>,
    next_id: AtomicU64,
    calls: Mutex<HashMap<u64, PendingCall>>,
}

struct PendingCall {
    on_response: Box<dyn FnOnce(Response) + Send>,
    /// The id of the host's request that this call is part of.
    host_request_id: Option<u64>,
    cx: Option<RunCx>,
}

#[derive(Deserialize)]
struct Message {
    id: Option<u64>,
    method: Option<String>,
    #[serde(default)]
    params: Value,
    result: Option<Box<RawValue>>,
    error: Option<ErrorObject>,
}

#[derive(Deserialize)]
struct ErrorObject {
    message: String,
}

/// The read half of the connection, before its thread starts.
pub(super) struct SdkReader(BufReader<TcpStream>);

/// Forgets a call whose future is dropped.
struct CallGuard(u64);

impl Drop for CallGuard {
    fn drop(&mut self) {
        lock(&SdkConnection::get().calls).remove(&self.0);
    }
}

impl SdkConnection {
    /// Connects to the SDK, and returns its first line, which defines the study.
    pub fn connect() -> io::Result<(SdkReader, String)> {
        let address = std::env::var(ADDRESS_VARIABLE).unwrap_or_default();
        let parsed = address.split_once(' ').and_then(|(port, token)| Some((port.parse::<u16>().ok()?, token)));
        let (port, token) =
            parsed.ok_or_else(|| io::Error::other("only the Python and TypeScript SDKs start the sidecar"))?;
        let stream = TcpStream::connect((Ipv4Addr::LOCALHOST, port))?;
        stream.set_nodelay(true)?;
        let (mut reader, mut first_line) = (BufReader::with_capacity(64 << 10, stream.try_clone()?), String::new());
        let connection = Self { output: stream.into(), next_id: 1.into(), calls: Mutex::default() };
        CONNECTION.get_or_init(|| connection).send_message(&json!({"token": token, "version": VERSION}));
        reader.read_line(&mut first_line)?;
        Ok((SdkReader(reader), first_line))
    }

    pub fn get() -> &'static Self {
        CONNECTION.get().expect("only the sidecar has SDK callbacks")
    }

    /// Calls `method` in the SDK. While the call is pending, the SDK's own requests can refer to `cx`.
    pub async fn call<T: DeserializeOwned>(
        &self,
        method: &str,
        params: Value,
        cx: Option<&RunCx>,
    ) -> Result<T, SdkError> {
        let (sender, receiver) = oneshot::channel();
        let on_response = Box::new(|response| drop(sender.send(response)));
        let call = PendingCall { on_response, host_request_id: HOST_REQUEST_ID.try_get().ok(), cx: cx.cloned() };
        let _guard = CallGuard(self.send_request(method, params, call));
        // A cancelled call never completes; the host's cancellation drops this future.
        let Ok(response) = receiver.await else { return std::future::pending().await };
        Ok(mira_protocol::json::from_str(response?.get())?)
    }

    /// Cancels the SDK's calls for the host's request `host_request_id`, and returns whether the SDK acknowledged that.
    ///
    /// An SDK withholds the acknowledgement if another trial blocked its event loop, so that the host retries the
    /// trial in isolation instead of failing it.
    pub fn confirm_cancel(&self, host_request_id: u64) -> bool {
        let is_cancelled = |_: &u64, call: &mut PendingCall| call.host_request_id == Some(host_request_id);
        let cancelled_calls: Vec<_> = lock(&self.calls).extract_if(is_cancelled).collect();
        cancelled_calls.into_iter().all(|(id, _)| {
            let (sender, acknowledgement) = mpsc::channel();
            let on_response = Box::new(move |_| _ = sender.send(()));
            self.send_request(
                "cancel",
                json!({"id": id}),
                PendingCall { on_response, host_request_id: None, cx: None },
            );
            acknowledgement.recv_timeout(CANCEL_TIMEOUT).is_ok()
        })
    }

    /// Returns the context of the pending call `id`.
    pub fn get_context(&self, id: u64) -> Option<RunCx> {
        lock(&self.calls).get(&id)?.cx.clone()
    }

    fn send_request(&self, method: &str, params: Value, call: PendingCall) -> u64 {
        let id = self.next_id.fetch_add(1, Ordering::Relaxed);
        lock(&self.calls).insert(id, call);
        self.send_message(&json!({"id": id, "method": method, "params": params}));
        id
    }

    fn send_message(&self, message: &Value) {
        // A write error means that the SDK has exited, which the reader thread handles.
        let _ = lock(&self.output).write_all(format!("{message}\n").as_bytes());
    }

    fn handle_message(&self, Message { id, method, params, result, error }: Message, handler: &mut SdkRequestHandler) {
        if let Some(method) = method {
            let response = handler.handle_request(&method, params);
            id.inspect(|id| match response {
                Ok(result) => self.send_message(&json!({"id": id, "result": result})),
                Err(error) => self.send_message(&json!({"id": id, "error": {"message": error.to_string()}})),
            });
        } else if let Some(call) = id.and_then(|id| lock(&self.calls).remove(&id)) {
            let result = result.unwrap_or_else(|| RawValue::NULL.to_owned());
            (call.on_response)(error.map_or(Ok(result), |error| Err(SdkError::Rejected(error.message))));
        }
    }
}

impl SdkReader {
    /// Handles the SDK's messages on a new thread. The process exits when the SDK does, so that the host sees a crash.
    pub fn start_reader(self) {
        std::thread::spawn(move || {
            let mut handler = SdkRequestHandler::default();
            for line in self.0.lines().map_while(Result::ok) {
                match mira_protocol::json::from_str(&line) {
                    Ok(message) => SdkConnection::get().handle_message(message, &mut handler),
                    Err(error) => {
                        eprintln!("mira: the SDK sent a message that cannot be read: {error}");
                        break;
                    }
                }
            }
            std::process::exit(1);
        });
    }
}
