//! The study's connection to the host: the original stdout and the pending requests.

use std::collections::HashMap;
use std::fs::File;
use std::io::Write;
use std::sync::{Arc, Condvar, Mutex, PoisonError};
use std::time::Duration;

use serde::Serialize;

use super::trial::AttemptProgress;
use super::workers::{self, WorkerCancelGuard};
use crate::{Transcript, TrialId};
use mira_protocol::json;
use mira_protocol::rpc::envelope::{self, MAX_LINE_BYTES};
use mira_protocol::rpc::{EventParams, LogParams, RpcError};
use mira_protocol::sync::lock;

/// How long pending requests may continue after stdin is closed.
const SHUTDOWN_GRACE_PERIOD: Duration = Duration::from_secs(2);
/// How long to wait for cancelled trials to drop their futures. A blocked thread never does.
const CLEANUP_TIMEOUT: Duration = Duration::from_millis(200);

pub(super) struct HostConnection {
    output: Mutex<File>,
    pending: Mutex<PendingWork>,
    state_changed: Condvar,
}

#[derive(Default)]
struct PendingWork {
    /// Pending requests. The caller that removes an entry sends its response. The guard is set after the thread starts.
    requests: HashMap<u64, (Option<WorkerCancelGuard>, AttemptProgress)>,
    /// The number of trials whose futures have not been dropped, including cancelled ones.
    thread_count: usize,
    is_shutting_down: bool,
}

/// Decrements the thread count when the trial's future is dropped.
struct ThreadCountGuard(Arc<HostConnection>);

impl Drop for ThreadCountGuard {
    fn drop(&mut self) {
        let mut state = lock(&self.0.pending);
        state.thread_count -= 1;
        if state.is_shutting_down {
            self.0.state_changed.notify_all();
        }
    }
}

impl HostConnection {
    pub fn new(output: File) -> Self {
        Self { output: Mutex::new(output), pending: Mutex::default(), state_changed: Condvar::new() }
    }

    pub fn send_line(&self, line: &str) {
        // Write errors are ignored: a host that exited has also closed stdin, which ends the study.
        let _ = lock(&self.output).write_all(line.as_bytes());
    }

    pub fn send_result(&self, id: u64, result: impl Serialize) {
        self.send_response(id, &envelope::result(id, &result));
    }

    pub fn send_error(&self, id: u64, error: RpcError) {
        self.send_response(id, &envelope::error(id, &error));
    }

    /// Sends `line`. If it exceeds the host's line limit, fails only this request instead of the entire run.
    fn send_response(&self, id: u64, line: &str) {
        if line.len() < MAX_LINE_BYTES {
            return self.send_line(line);
        }
        let message = format!("the answer has {} MiB, and the limit is {} MiB", line.len() >> 20, MAX_LINE_BYTES >> 20);
        self.send_error(id, RpcError::new(0, message));
    }

    pub fn send_log(&self, request_id: u64, message: String) {
        self.send_line(&envelope::encode_notification("log", &LogParams { request_id, message }));
    }

    pub fn send_event(&self, request_id: u64, trial: &TrialId, kind: &str) {
        let TrialId { eval, sample, target, params, .. } = trial.clone();
        let params =
            EventParams { request_id, eval, sample, target, params, kind: kind.to_owned(), ..EventParams::default() };
        self.send_line(&envelope::encode_notification("event", &params));
    }

    /// Runs `work` on a dedicated thread and sends its response, unless request `id` is cancelled first.
    pub fn spawn_request<T: Serialize, F>(self: &Arc<Self>, id: u64, work: impl FnOnce(AttemptProgress) -> F)
    where
        F: Future<Output = Result<T, RpcError>> + Send + 'static,
    {
        let progress = AttemptProgress::default();
        let (work, count_guard) = (work(progress.clone()), ThreadCountGuard(self.clone()));
        let mut state = lock(&self.pending);
        state.thread_count += 1;
        state.requests.insert(id, (None, progress));
        drop(state);
        let cancel_guard = workers::spawn_worker(async move {
            let (outcome, ThreadCountGuard(connection)) = (work.await, &count_guard);
            let request = lock(&connection.pending).requests.remove(&id);
            match outcome {
                _ if request.is_none() => {}
                Ok(result) => connection.send_result(id, result),
                Err(error) => connection.send_error(id, error),
            }
        });
        lock(&self.pending).requests.entry(id).and_modify(|request| request.0 = Some(cancel_guard));
    }

    /// Cancels request `id` and responds immediately, even if its thread is blocked. Returns `false` if not pending.
    pub fn cancel_request(&self, id: u64) -> bool {
        let Some((_cancel_guard, progress)) = lock(&self.pending).requests.remove(&id) else { return false };
        // Report the partial transcript, because its cost counts against the host's budget.
        let partial_transcript = progress.abandon();
        let data = if partial_transcript == Transcript::default() {
            None
        } else {
            json::convert_via_text(&partial_transcript)
        };
        self.send_error(id, RpcError { data, ..RpcError::new(RpcError::CANCELLED, "cancelled") });
        true
    }

    pub fn shut_down(&self) {
        let mut state = lock(&self.pending);
        state.is_shutting_down = true;
        let waited =
            self.state_changed.wait_timeout_while(state, SHUTDOWN_GRACE_PERIOD, |state| !state.requests.is_empty());
        let (mut state, _) = waited.unwrap_or_else(PoisonError::into_inner);
        state.requests.clear();
        drop(self.state_changed.wait_timeout_while(state, CLEANUP_TIMEOUT, |state| state.thread_count > 0));
    }
}
