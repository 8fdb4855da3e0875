//! Runs an MCP server that uses the stdio transport, and pairs its responses with their requests.

use std::collections::HashMap;
use std::io;
use std::process::Stdio;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::process::{ChildStdout, Command};
use tokio::sync::{mpsc, oneshot};

use super::json_rpc::Message;
use crate::exchange::HttpResponse;
use mira_protocol::sync::lock;

/// How long a server may take to exit after its stdin is closed, before it is killed.
const EXIT_TIMEOUT: Duration = Duration::from_secs(2);

/// The senders of the outstanding requests, by id. `None` after the server has closed its stdout.
type PendingRequests = Arc<Mutex<Option<HashMap<String, oneshot::Sender<Vec<u8>>>>>>;

/// A running server. Dropping it stops the server.
pub(super) struct StdioServer {
    input: mpsc::UnboundedSender<Vec<u8>>,
    pending: PendingRequests,
}

impl StdioServer {
    /// Starts `command`, which is a program and its arguments, with this process's environment.
    pub fn start(command: &[String]) -> io::Result<Self> {
        let (program, arguments) = command.split_first().ok_or(io::ErrorKind::InvalidInput)?;
        let mut command = Command::new(program);
        let mut child =
            command.args(arguments).stdin(Stdio::piped()).stdout(Stdio::piped()).kill_on_drop(true).spawn()?;
        let (mut stdin, stdout) = child.stdin.take().zip(child.stdout.take()).expect("both are piped");
        let (input, mut messages) = mpsc::unbounded_channel::<Vec<u8>>();
        let pending = Arc::new(Mutex::new(Some(HashMap::new())));
        tokio::spawn(read_messages(stdout, input.downgrade(), pending.clone()));
        tokio::spawn(async move {
            while let Some(mut message) = messages.recv().await {
                // A line break in valid JSON is whitespace, and the transport allows none inside a message.
                message.retain(|byte| !matches!(byte, b'\r' | b'\n'));
                message.push(b'\n');
                let _ = stdin.write_all(&message).await;
            }
            drop(stdin);
            let _ = tokio::time::timeout(EXIT_TIMEOUT, child.wait()).await;
        });
        Ok(Self { input, pending })
    }

    /// Sends the JSON-RPC message `json`. If it is a request, waits for the response.
    pub async fn send_message(&self, json: &[u8]) -> Result<HttpResponse, String> {
        let message = Message::parse(json).ok_or("a stdio MCP server accepts only JSON-RPC 2.0 messages")?;
        let (sender, receiver) = oneshot::channel();
        let request_id = message.id.filter(|_| message.method.is_some());
        // Without a pending entry, `sender` is dropped here and `receiver` fails.
        lock(&self.pending).as_mut().zip(request_id).map(move |(pending, id)| pending.insert(id.to_string(), sender));
        let _ = self.input.send(json.to_vec());
        if request_id.is_none() {
            return Ok(HttpResponse { status: 202, ..HttpResponse::default() });
        }
        let body = receiver.await.map_err(|_| "the MCP server exited without a response; see its stderr")?;
        let content_type = "application/json".to_owned();
        Ok(HttpResponse { status: 200, content_type, body: body.into(), ..HttpResponse::default() })
    }
}

/// Delivers the server's responses, answers its own requests, and discards its notifications.
async fn read_messages(stdout: ChildStdout, input: mpsc::WeakUnboundedSender<Vec<u8>>, pending: PendingRequests) {
    let mut lines = BufReader::new(stdout).split(b'\n');
    while let Ok(Some(line)) = lines.next_segment().await {
        let Some(message @ Message { id: Some(id), .. }) = Message::parse(&line) else { continue };
        if message.method.is_some() {
            let _ = input.upgrade().map(|input| input.send(message.build_local_response().into_bytes()));
        } else if let Some(sender) = lock(&pending).as_mut().and_then(|pending| pending.remove(id.get())) {
            let _ = sender.send(line.trim_ascii_end().to_vec());
        }
    }
    *lock(&pending) = None;
}
