//! The RPC client for one study process. It matches responses to in-flight requests.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard};

use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::value::RawValue;
use tokio::sync::{Notify, mpsc, oneshot};

use super::{HostError, recovery};
use mira_protocol::Transcript;
use mira_protocol::rpc::envelope::{self, IncomingMessage, parse_payload, parse_response};
use mira_protocol::rpc::{EventParams, LogParams};
use mira_protocol::sync::lock;

/// Output or a notification from a study. Secrets in its text are not yet masked.
#[derive(Debug)]
pub enum StudyNotification<'a> {
    /// A line that the study printed.
    Output(&'a str),
    /// A `log` notification: the key of the related trial, if any, and the message.
    Log(Option<&'a str>, &'a str),
    /// An `event` notification.
    Event(&'a EventParams),
}

/// A callback that receives a study's output and notifications.
pub type NotificationListener = Arc<dyn Fn(StudyNotification<'_>) + Send + Sync>;

/// The raw line of a response, or the error that ended the connection.
type RawResponse = Result<String, HostError>;

struct PendingRequest {
    response_sender: oneshot::Sender<RawResponse>,
    /// Dropped once the study is known to be working on the request.
    start_sender: Option<oneshot::Sender<()>>,
    key: Option<String>,
}

#[derive(Default)]
struct RpcClientState {
    last_id: u64,
    pending: BTreeMap<u64, PendingRequest>,
    outbox: Option<mpsc::UnboundedSender<String>>,
    termination_error: Option<HostError>,
    allows_stdout_text: bool,
    has_sent_notification: bool,
}

pub(super) struct RpcClient {
    lock_state: Mutex<RpcClientState>,
    pub listener: NotificationListener,
    pub kill_signal: Notify,
}

/// A request that has been sent.
pub struct RpcCall {
    /// The request id.
    pub id: u64,
    /// Completes when the study starts processing the request, as far as the host can tell.
    pub started: oneshot::Receiver<()>,
    receive_response: oneshot::Receiver<RawResponse>,
}

impl RpcCall {
    /// Waits for the response. Cancel-safe: it may be called again if its future is dropped before completion.
    pub async fn receive_response<T: DeserializeOwned>(&mut self) -> Result<T, HostError> {
        self.receive_response_or_recover(|_, _| None).await
    }

    /// Waits for a trial's response. If its data is malformed, the inner `Err` contains a substitute failed transcript.
    pub async fn receive_trial_response<T: DeserializeOwned>(
        &mut self,
    ) -> Result<Result<T, Box<Transcript>>, HostError> {
        let mut failed = None;
        let read = self.receive_response_or_recover(|answer, error| {
            failed = recovery::recover_transcript(answer, error);
            None
        });
        let read = read.await;
        failed.map_or(read.map(Ok), |failed| Ok(Err(Box::new(failed))))
    }

    /// Like [`Self::receive_response`], but calls `recover` if the response cannot be deserialized.
    pub(super) async fn receive_response_or_recover<T: DeserializeOwned>(
        &mut self,
        recover: impl FnOnce(&str, &str) -> Option<T>,
    ) -> Result<T, HostError> {
        let line =
            (&mut self.receive_response).await.map_err(|_| HostError::Terminated("it was shut down".to_owned()))??;
        if let Ok(answer) = parse_response(&line) {
            return Ok(answer?);
        }
        let invalid = |cause| HostError::Protocol(format!("its answer to request {} is not valid: {cause}", self.id));
        let raw: Box<RawValue> = parse_response(&line).map_err(|error| invalid(error.to_string()))??;
        parse_payload(Some(&raw)).or_else(|error| {
            let cause = mira_protocol::json::describe_error::<T>(raw.get()).unwrap_or_else(|| error.to_string());
            recover(raw.get(), &cause).ok_or_else(|| invalid(cause))
        })
    }
}

impl RpcClient {
    pub fn new(outbox: mpsc::UnboundedSender<String>, listener: NotificationListener) -> Self {
        Self {
            lock_state: Mutex::new(RpcClientState { outbox: Some(outbox), ..RpcClientState::default() }),
            listener,
            kill_signal: Notify::new(),
        }
    }

    pub fn call(&self, method: &str, params: impl Serialize, key: Option<String>) -> RpcCall {
        let ((answer, response_receiver), (start_sender, started)) = (oneshot::channel(), oneshot::channel());
        let mut state = self.lock_state();
        state.last_id += 1;
        let id = state.last_id;
        if let Some(ended) = &state.termination_error {
            let _ = answer.send(Err(ended.clone()));
        } else {
            // If the pipe is closed, this request fails when the study's exit is detected.
            let _ = state.outbox.as_ref().map(|outbox| outbox.send(envelope::encode_request(id, method, &params)));
            let start_sender = (!state.pending.is_empty()).then_some(start_sender);
            state.pending.insert(id, PendingRequest { response_sender: answer, start_sender, key });
        }
        RpcCall { id, started, receive_response: response_receiver }
    }

    /// Returns whether the study has sent a notification, which shows that it implements the protocol.
    pub fn has_sent_notification(&self) -> bool {
        self.lock_state().has_sent_notification
    }

    pub fn handle_message(&self, message: IncomingMessage, line: &str) -> Result<(), HostError> {
        let (Some(id), None) = (message.id, &message.method) else {
            self.lock_state().has_sent_notification = true;
            self.dispatch_notification(&message);
            return Ok(());
        };
        let mut state = self.lock_state();
        let Some(pending) = state.pending.remove(&id) else {
            let violation = if (1..=state.last_id).contains(&id) { "twice" } else { "before it was asked" };
            return Err(HostError::Protocol(format!("it answered request {id} {violation}")));
        };
        // Even a sequential study is now processing its oldest pending request.
        state.pending.values_mut().take(1).for_each(|oldest| oldest.start_sender = None);
        let _ = pending.response_sender.send(Ok(line.to_owned()));
        Ok(())
    }

    /// Forwards a notification to the listener. Notifications are best-effort, so malformed ones are dropped.
    fn dispatch_notification(&self, message: &IncomingMessage) {
        let params = message.params.as_deref();
        if message.method.as_deref() == Some("event")
            && let Ok(event) = parse_payload::<EventParams>(params)
        {
            self.lock_state().pending.entry(event.request_id).and_modify(|pending| pending.start_sender = None);
            (self.listener)(StudyNotification::Event(&event));
        } else if message.method.as_deref() == Some("log")
            && let Ok(log) = parse_payload::<LogParams>(params)
        {
            let key = self.lock_state().pending.get(&log.request_id).and_then(|pending| pending.key.clone());
            (self.listener)(StudyNotification::Log(key.as_deref(), &log.message));
        }
    }

    /// Returns the ids of the trial requests that have no response yet.
    pub fn list_trial_request_ids(&self) -> Vec<u64> {
        self.lock_state().pending.iter().filter(|(_, pending)| pending.key.is_some()).map(|(id, _)| *id).collect()
    }

    pub fn last_request_id(&self) -> u64 {
        self.lock_state().last_id
    }

    pub fn close_stdin(&self) {
        self.lock_state().outbox = None;
    }

    /// Fails all pending and future requests. If called more than once, the first `cause` is kept.
    pub fn terminate(&self, cause: HostError) {
        let mut state = self.lock_state();
        let cause = state.termination_error.get_or_insert(cause).clone();
        state.outbox = None;
        for pending in std::mem::take(&mut state.pending).into_values() {
            let _ = pending.response_sender.send(Err(cause.clone()));
        }
    }

    pub fn get_termination_error(&self) -> Option<HostError> {
        self.lock_state().termination_error.clone()
    }

    pub fn allow_stdout_text(&self) {
        self.lock_state().allows_stdout_text = true;
    }

    /// Returns whether non-protocol text on stdout is treated as subject output rather than a malformed response.
    pub fn allows_stdout_text(&self) -> bool {
        self.lock_state().allows_stdout_text
    }

    fn lock_state(&self) -> MutexGuard<'_, RpcClientState> {
        lock(&self.lock_state)
    }
}
