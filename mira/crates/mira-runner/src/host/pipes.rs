//! Spawns a study process and services its stdin, stdout and stderr until it exits.

use std::collections::VecDeque;
use std::pin::pin;
use std::process::Stdio;
use std::sync::Arc;
use std::time::Duration;

use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::process::{Child, ChildStderr, ChildStdin, ChildStdout, Command};
use tokio::sync::mpsc;
use tokio::task::JoinHandle;
use tokio::time::timeout;

use super::rpc_client::{NotificationListener, RpcClient, StudyNotification};
use super::{HostError, Launch};
use mira_protocol::rpc::envelope::{IncomingMessage, MAX_LINE_BYTES};
use mira_protocol::text::truncate_text;
use mira_system::process::ProcessGroup;

/// Time allowed for each shutdown step of a study: exiting, and draining each pipe.
const EXIT_TIMEOUT: Duration = Duration::from_secs(1);
/// Number of trailing stderr lines included in an error.
const STDERR_TAIL_LINES: usize = 12;
/// Maximum number of non-protocol stdout lines allowed before the first protocol message.
const MAX_STARTUP_OUTPUT_LINES: usize = 1_000;
const MAX_STDERR_LINE_BYTES: usize = 1 << 20;

/// Spawns the study. The returned task completes once the process and its descendants have exited.
pub(super) fn spawn_study(
    launch: &Launch,
    withhold_keys: bool,
    listener: NotificationListener,
) -> Result<(Arc<RpcClient>, JoinHandle<()>), HostError> {
    mira_protocol::secrets::register_secrets(&launch.env);
    mira_protocol::secrets::register_secrets(&launch.read_dotenv_variables());
    let mut command = Command::new(&launch.program);
    command.args(&launch.args).envs(launch.env.iter().cloned());
    if withhold_keys {
        let placeholders = launch.build_key_placeholders();
        tracing::debug!(variables = ?placeholders.keys(), "withholding provider keys");
        let placeholders: Vec<_> = placeholders.into_iter().map(|(name, value)| (name.into(), value.into())).collect();
        mira_protocol::secrets::register_secrets(&placeholders);
        command.envs(placeholders);
    }
    tracing::debug!(study = launch.name, directory = ?launch.dir, "starting the study");
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    if let Some(dir) = &launch.dir {
        command.current_dir(dir);
    }
    let (mut child, group) = ProcessGroup::spawn(&mut command).map_err(|error| HostError::Spawn(error.into()))?;
    let (outbox, lines) = mpsc::unbounded_channel();
    let client = Arc::new(RpcClient::new(outbox, listener));
    tokio::spawn(write_requests(child.stdin.take().expect("stdin is piped"), lines));
    Ok((client.clone(), tokio::spawn(monitor_process(child, group, client))))
}

async fn monitor_process(mut child: Child, group: ProcessGroup, client: Arc<RpcClient>) {
    let stderr = tokio::spawn(forward_stderr(child.stderr.take().expect("stderr is piped"), client.listener.clone()));
    let mut reading = pin!(read_messages(child.stdout.take().expect("stdout is piped"), &client));
    let mut group = Some(group);
    let read = tokio::select! {
        read = &mut reading => read,
        _ = child.wait() => {
            // Kill the process group, because an orphaned child could keep the pipe open.
            group = None;
            timeout(EXIT_TIMEOUT, reading).await.unwrap_or(Ok(()))
        }
        () = client.kill_signal.notified() => {
            group = None;
            Ok(())
        }
    };
    if let Err(error) = read {
        group = None;
        client.terminate(error);
    }
    let status = match timeout(EXIT_TIMEOUT, child.wait()).await {
        Ok(Ok(status)) => format!("it ended with {status}"),
        _ => "it closed its stdout".to_owned(),
    };
    drop(group);
    let tail = timeout(EXIT_TIMEOUT, stderr).await.ok().and_then(Result::ok).unwrap_or_default();
    client.terminate(HostError::Terminated(if tail.is_empty() {
        status
    } else {
        format!("{status}; its stderr ends:\n{tail}")
    }));
}

async fn write_requests(mut stdin: ChildStdin, mut outbox: mpsc::UnboundedReceiver<String>) {
    let mut lines = Vec::new();
    while outbox.recv_many(&mut lines, 256).await > 0 {
        if stdin.write_all(lines.concat().as_bytes()).await.is_err() {
            return;
        }
        lines.clear();
    }
}

async fn read_messages(stdout: ChildStdout, client: &RpcClient) -> Result<(), HostError> {
    let mut lines = BoundedLineReader::new(stdout, MAX_LINE_BYTES);
    let mut remaining_output_lines = MAX_STARTUP_OUTPUT_LINES;
    while let Some(line) = lines.next_line().await {
        if line.len() == MAX_LINE_BYTES {
            return Err(HostError::Protocol(format!("it sent a line of more than {} MiB", MAX_LINE_BYTES >> 20)));
        }
        let line = String::from_utf8_lossy(line);
        let parse = |text| {
            IncomingMessage::parse(text).filter(|message| !message.has_only_id() || !client.allows_stdout_text())
        };
        // Output without a trailing newline precedes the next message on the same line.
        let after_print = || {
            line.match_indices("{\"").take(8).find_map(|(offset, _)| Some((&line[..offset], parse(&line[offset..])?)))
        };
        let (printed, message) = match parse(&line).map(|message| ("", message)).or_else(after_print) {
            Some((printed, message)) => (printed, Some(message)),
            None => (line.trim_end(), None),
        };
        if !printed.is_empty() {
            if !client.allows_stdout_text() {
                let format_error = || {
                    format!(
                        "it wrote {:?} to stdout, which is no message; print to stderr instead",
                        truncate_text(printed, 200)
                    )
                };
                remaining_output_lines =
                    remaining_output_lines.checked_sub(1).ok_or_else(|| HostError::Protocol(format_error()))?;
            }
            (client.listener)(StudyNotification::Output(printed));
        }
        if let Some(message) = message {
            remaining_output_lines = 0;
            client.handle_message(message, &line[printed.len()..])?;
        }
    }
    Ok(())
}

/// Forwards each stderr line to `listener` and returns the last [`STDERR_TAIL_LINES`] lines.
async fn forward_stderr(stderr: ChildStderr, listener: NotificationListener) -> String {
    let (mut lines, mut tail) = (BoundedLineReader::new(stderr, MAX_STDERR_LINE_BYTES), VecDeque::new());
    while let Some(line) = lines.next_line().await {
        let line = String::from_utf8_lossy(line);
        listener(StudyNotification::Output(line.trim_end()));
        if tail.len() == STDERR_TAIL_LINES {
            tail.pop_front();
        }
        tail.push_back(truncate_text(line.trim_end(), 400));
    }
    Vec::from(tail).join("\n")
}

/// Reads lines from a pipe. Lines longer than `limit` bytes are split into chunks of that length.
struct BoundedLineReader<R> {
    reader: BufReader<R>,
    line: Vec<u8>,
    limit: usize,
}

impl<R: AsyncRead + Unpin> BoundedLineReader<R> {
    fn new(pipe: R, limit: usize) -> Self {
        Self { reader: BufReader::with_capacity(64 << 10, pipe), line: Vec::new(), limit }
    }

    async fn next_line(&mut self) -> Option<&[u8]> {
        self.line.clear();
        let read = (&mut self.reader).take(self.limit as u64).read_until(b'\n', &mut self.line).await;
        read.is_ok_and(|bytes| bytes > 0).then_some(&self.line)
    }
}
