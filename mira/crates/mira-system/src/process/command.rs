//! Runs a command to completion with bounded memory, then kills its remaining descendants.

use std::io;
use std::pin::pin;
use std::process::{ExitStatus, Stdio};
use std::time::Duration;

use tokio::io::{AsyncRead, AsyncReadExt, AsyncWriteExt};
use tokio::process::{Child, Command};
use tokio::time::timeout;

use super::system::{self, WatchdogGuard};
use super::{ProcessGroup, TruncatingBuffer};
use mira_protocol::text::truncate_to_tail;

const MAX_STDOUT_BYTES: usize = 4 << 20;
const MAX_STDERR_BYTES: usize = 256 << 10;
/// Number of trailing stderr characters included in a failure message.
const STDERR_EXCERPT_CHARS: usize = 600;
/// How long a descendant such as `tee` may keep writing after the command has exited.
const OUTPUT_GRACE_PERIOD: Duration = Duration::from_millis(100);
/// Timeout for the pipes to close once the group is killed. Only a process that left the group keeps them open.
const DRAIN_TIMEOUT: Duration = Duration::from_secs(1);
/// Timeout for a command to exit once its own timeout has expired and it has been killed.
const KILL_TIMEOUT: Duration = Duration::from_secs(30);

/// A command's exit status and output. Long output is truncated in the middle, with a marker line.
pub struct CommandOutput {
    /// The exit status.
    pub status: ExitStatus,
    /// The captured stdout; empty when it was streamed.
    pub stdout: String,
    /// The captured stderr.
    pub stderr: String,
    /// Whether the middle of `stdout` was removed.
    pub is_stdout_truncated: bool,
    /// The timeout, if it expired and the command was killed.
    pub expired_timeout: Option<Duration>,
}

/// Collects a command's stdout in bounded memory.
pub struct StdoutBuffer(TruncatingBuffer);

impl Default for StdoutBuffer {
    fn default() -> Self {
        Self(TruncatingBuffer::new(MAX_STDOUT_BYTES))
    }
}

impl StdoutBuffer {
    /// Appends a chunk.
    pub fn push(&mut self, bytes: &[u8]) {
        self.0.push(bytes);
    }

    /// Returns `output` with the collected stdout.
    pub fn add_to_output(self, output: CommandOutput) -> CommandOutput {
        CommandOutput { is_stdout_truncated: self.0.is_truncated(), stdout: self.0.into_text(), ..output }
    }
}

impl CommandOutput {
    /// Returns a message such as `exited with status 3: <tail of stderr>`, or `None` on success.
    pub fn describe_failure(&self) -> Option<String> {
        let exit_description = match (self.expired_timeout, self.status.code()) {
            (Some(timeout), _) => format!("timed out after {timeout:?}"),
            (None, Some(0)) => return None,
            (None, Some(code)) => format!("exited with status {code}"),
            (None, None) => format!("was terminated by {}", self.status),
        };
        let stderr = truncate_to_tail(self.stderr.trim(), STDERR_EXCERPT_CHARS);
        Some(if stderr.is_empty() { exit_description } else { format!("{exit_description}: {stderr}") })
    }
}

/// Runs `command`. Its descendants are killed when it exits or when this future is dropped.
pub async fn run_command(command: &mut Command, stdin: Option<&str>) -> io::Result<CommandOutput> {
    let mut stdout = StdoutBuffer::default();
    let output = run_command_with_timeout(command, stdin, |bytes| stdout.push(bytes), None, drop).await?;
    Ok(stdout.add_to_output(output))
}

/// Like [`run_command`], but passes each stdout chunk to `on_chunk` instead of buffering it. If `time_limit` expires,
/// calls `kill` with the process id and waits for the command to exit.
pub(crate) async fn run_command_with_timeout(
    command: &mut Command,
    stdin: Option<&str>,
    on_chunk: impl FnMut(&[u8]),
    time_limit: Option<Duration>,
    kill: impl FnOnce(u32),
) -> io::Result<CommandOutput> {
    command.stdin(stdin.map_or_else(Stdio::null, |_| Stdio::piped())).stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut running = RunningCommand::spawn(command)?;
    let RunningCommand { child, group, .. } = &mut running;
    let (out, err) = (child.stdout.take().expect("it is piped"), child.stderr.take().expect("it is piped"));
    let mut stderr = TruncatingBuffer::new(MAX_STDERR_BYTES);
    let mut expired_timeout = None;
    let status = {
        let mut reading =
            pin!(async { tokio::join!(drain_pipe(out, on_chunk), drain_pipe(err, |bytes| stderr.push(bytes))) });
        let mut exit = pin!(async {
            let Some(time_limit) = time_limit else { return write_stdin_and_wait(child, stdin).await };
            if let Ok(status) = timeout(time_limit, write_stdin_and_wait(child, stdin)).await {
                return status;
            }
            expired_timeout = Some(time_limit);
            kill(child.id().expect("the child has not been waited for"));
            timeout(KILL_TIMEOUT, child.wait()).await?
        });
        tokio::select! {
            _ = &mut reading => exit.await,
            status = &mut exit => {
                if timeout(OUTPUT_GRACE_PERIOD, &mut reading).await.is_err() {
                    *group = None;
                    let _ = timeout(DRAIN_TIMEOUT, reading).await;
                }
                status
            }
        }
    };
    let (stdout, stderr) = (String::new(), stderr.into_text());
    Ok(CommandOutput { status: status?, stdout, stderr, is_stdout_truncated: false, expired_timeout })
}

struct RunningCommand {
    child: Child,
    group: Option<ProcessGroup>,
    _watchdog_guard: WatchdogGuard,
}

impl RunningCommand {
    fn spawn(command: &mut Command) -> io::Result<Self> {
        system::initialize_process();
        let (child, group) = ProcessGroup::spawn(command)?;
        Ok(Self { child, _watchdog_guard: WatchdogGuard::for_process_group(group.leader), group: Some(group) })
    }
}

impl Drop for RunningCommand {
    fn drop(&mut self) {
        // Agents spawn tools in separate process groups, which are discoverable only while the agent is alive.
        if let Some(pid) = self.child.id() {
            system::kill_tree(pid);
        }
    }
}

async fn write_stdin_and_wait(child: &mut Child, input: Option<&str>) -> io::Result<ExitStatus> {
    if let Some((mut pipe, input)) = child.stdin.take().zip(input) {
        // A command need not read its stdin, so a full or closed pipe is not an error.
        tokio::select! {
            _ = pipe.write_all(input.as_bytes()) => {}
            status = child.wait() => return status,
        }
    }
    child.wait().await
}

async fn drain_pipe(mut pipe: impl AsyncRead + Unpin, mut on_chunk: impl FnMut(&[u8])) {
    let mut buffer = Vec::with_capacity(32 << 10);
    while let Ok(1..) = pipe.read_buf(&mut buffer).await {
        on_chunk(&buffer);
        buffer.clear();
    }
}
