//! The model calls of one trial attempt. Each goes through [`ProxySession::start_call`], which alone decides whether
//! it may reach a provider.

use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use hyper::{HeaderMap, Response};
use tokio::sync::{oneshot, watch};
use tokio::task::AbortHandle;
use tokio::time::{Instant, timeout_at};
use tracing::Instrument;

use crate::accounting::CallAccounts;
use crate::call::{CallRequest, CompletedCall, ResponseSource};
use crate::config::TrialConfig;
use crate::error::ProxyError;
use crate::exchange::HttpRequest;
use crate::forward::{ChannelBody, ResponseRelay, UpstreamRequest};
use crate::journal::Journal;
use crate::live_call::LiveCall;
use crate::meter::TrialMeter;
use crate::recording::TrialRecorder;
use crate::request_store::RequestStore;
use crate::route::Route;
use crate::runtime::get_runtime;
use crate::wire::Api;
use crate::wire::stream_usage::{UsageFilter, add_usage_option};
use mira_protocol::sync::lock;
use mira_system::ledger::JournalPhase;

/// How long a call may continue after its caller has finished, such as when an agent stops reading a stream.
const CALL_GRACE_PERIOD: Duration = Duration::from_secs(10);

/// Receives a call once it is complete.
type CallReceiver = watch::Receiver<Option<Arc<CompletedCall>>>;

/// Forwards, replays and tracks the model calls of one trial attempt.
pub(crate) struct ProxySession {
    pub config: Arc<TrialConfig>,
    pub meter: Arc<TrialMeter>,
    /// Shared with the forwarding tasks, which journal their calls.
    state: Arc<Mutex<SessionState>>,
}

/// The mutable state of a [`ProxySession`].
pub(crate) struct SessionState {
    pub recorder: TrialRecorder,
    pub accounts: CallAccounts,
    /// The first replay miss, or else the first other error that prevented a call.
    pub error: Option<ProxyError>,
    journal: Journal,
    /// The current scorer's live calls, which are journalled once it has used them; `None` before scoring.
    scorer_calls: Option<Vec<Arc<CompletedCall>>>,
    requests: RequestStore,
    pending: Vec<PendingCall>,
    is_closed: bool,
}

/// The caller-specific parameters of a call.
#[derive(Default)]
pub(crate) struct CallerContext {
    /// The request headers to forward.
    pub headers: HeaderMap,
    /// The header that contained the placeholder key, and that receives the real key.
    pub key_header: Option<&'static str>,
    /// The channel on which an HTTP caller receives the response.
    pub response_sender: Option<oneshot::Sender<Response<ChannelBody>>>,
    /// Whether the caller is a simulated user.
    pub is_user: bool,
    /// Whether the proxy retries the call after an outage, so that the whole trial need not run again.
    pub retries_outages: bool,
}

/// A call that is not yet added to a transcript or a score. Dropping it aborts the call.
struct PendingCall {
    receiver: CallReceiver,
    /// The call's index in the recording, if it is replayed.
    replay_index: Option<usize>,
    /// The forwarding task; `None` for a call that is answered from a recording or the journal.
    task: Option<(AbortHandle, Arc<LiveCall>)>,
}

impl ProxySession {
    pub fn new(config: TrialConfig) -> Self {
        let config = Arc::new(config);
        let state = SessionState {
            recorder: TrialRecorder::new(config.clone()),
            accounts: CallAccounts::default(),
            error: None,
            journal: Journal::new(&config, JournalPhase::Subject),
            scorer_calls: None,
            requests: RequestStore::default(),
            pending: Vec::new(),
            is_closed: false,
        };
        Self { meter: Arc::new(TrialMeter::new(config.clone())), config, state: Arc::new(Mutex::new(state)) }
    }

    pub fn lock_state(&self) -> MutexGuard<'_, SessionState> {
        lock(&self.state)
    }

    /// Like [`Self::lock_state`], but fails if the trial has ended.
    pub fn lock_open_state(&self) -> Result<MutexGuard<'_, SessionState>, ProxyError> {
        Some(self.lock_state()).filter(|state| !state.is_closed).ok_or_else(build_closed_error)
    }

    /// Answers `request` from the recording or else from the journal, or starts forwarding it to the provider.
    pub fn start_call(
        &self,
        route: &Arc<Route>,
        request: HttpRequest,
        caller: CallerContext,
    ) -> Result<CallReceiver, ProxyError> {
        let mut state = self.lock_open_state()?;
        self.meter.admit_call()?;
        let needs_usage_option = route.needs_usage_option(&request.path) && request.api() == Some(Api::Completions);
        let body_with_usage = needs_usage_option.then(|| add_usage_option(&request.body)).flatten();
        let CallerContext { headers, key_header, response_sender, is_user, retries_outages } = caller;
        let relay = response_sender.map(|response_sender| ResponseRelay {
            response_sender,
            filter: body_with_usage.is_some().then(UsageFilter::default),
        });
        let SessionState { recorder, journal, requests, .. } = &mut *state;
        let recorded = recorder.replay_call(route, &request)?;
        let replay_index = recorded.as_ref().map(|(_, metadata)| metadata.index);
        let stored = recorded.or_else(|| journal.find_response(&self.config, route, &request, &recorder.masks));
        let call = CallRequest { route: route.clone(), request: requests.store_request(&request), by_user: is_user };
        let (sender, receiver) = watch::channel(None);
        let mut pending = PendingCall { receiver: receiver.clone(), replay_index, task: None };
        if let Some((response, metadata)) = stored {
            let call = CompletedCall::new(call, response, ResponseSource::Recording(metadata));
            // A journalled call counts as live: it is part of this run's spend, and of a new recording.
            let call = CompletedCall { replayed: replay_index.is_some(), ..call };
            if !call.replayed {
                self.meter.add_reused_call(&call);
            }
            self.meter.add_call(&call);
            relay.into_iter().for_each(|relay| relay.send_complete_response(&call.response));
            sender.send_replace(Some(Arc::new(call)));
        } else {
            let request = HttpRequest { body: body_with_usage.unwrap_or_else(|| request.body.clone()), ..request };
            let upstream_request = UpstreamRequest::new(route, request.clone(), headers, key_header)?;
            let live_call = Arc::new(LiveCall::new(call, &request, self.meter.clone()));
            let (meter, shared_state, task_call) = (self.meter.clone(), self.state.clone(), live_call.clone());
            let finish = move |call: Arc<CompletedCall>| {
                meter.add_call(&call);
                // Publish the call under the lock, so that it is journalled before it is seen to be complete.
                let mut state = lock(&shared_state);
                state.add_live_call(&call);
                sender.send_replace(Some(call));
            };
            let span = tracing::debug_span!("call", trial = self.config.id.key(), target = route.target.label);
            let task = async move { task_call.run(upstream_request, relay, retries_outages, finish).await };
            pending.task = Some((get_runtime().spawn(task.instrument(span)).abort_handle(), live_call));
        }
        state.pending.push(pending);
        Ok(receiver)
    }

    /// Makes a call for an in-process caller, and waits for it to complete.
    pub async fn send_request(
        &self,
        route: &Arc<Route>,
        request: HttpRequest,
        caller: CallerContext,
    ) -> Result<Arc<CompletedCall>, ProxyError> {
        let mut receiver = self.start_call(route, request, caller).inspect_err(|error| {
            if matches!(error, ProxyError::ReplayMiss(_)) {
                self.record_error(error.clone());
            }
        })?;
        let call = receiver.wait_for(Option::is_some).await.ok().and_then(|call| call.clone());
        call.ok_or_else(build_closed_error)
    }

    /// Stores `error` for the trial's result, because the caller may discard it, and returns its message.
    pub fn record_error(&self, error: ProxyError) -> String {
        tracing::debug!(trial = self.config.id.key(), %error, "call refused");
        let (message, stored_error) = (error.to_string(), &mut self.lock_state().error);
        if stored_error.as_ref().is_none_or(|stored_error| {
            matches!(error, ProxyError::ReplayMiss(_)) && !matches!(stored_error, ProxyError::ReplayMiss(_))
        }) {
            *stored_error = Some(error);
        }
        message
    }

    /// Completes and returns the calls started since the previous invocation. Replayed calls are in recorded order.
    pub async fn complete_pending_calls(&self) -> Vec<Arc<CompletedCall>> {
        let receivers: Vec<_> = self.lock_state().pending.iter().map(|call| call.receiver.clone()).collect();
        let (deadline, call_count) = (Instant::now() + CALL_GRACE_PERIOD, receivers.len());
        for mut receiver in receivers {
            let _ = timeout_at(deadline, receiver.wait_for(Option::is_some)).await;
        }
        let mut state = self.lock_state();
        // `close` may have taken the calls in the meantime.
        let call_count = call_count.min(state.pending.len());
        let mut pending: Vec<_> = state.pending.drain(..call_count).collect();
        pending.sort_by_key(|call| (call.replay_index.is_none(), call.replay_index));
        pending.into_iter().map(PendingCall::complete_now).collect()
    }

    /// Rejects further calls, so that a finished trial incurs no more cost. Aborts and returns the pending calls.
    pub fn close(&self) -> Vec<Arc<CompletedCall>> {
        let mut state = self.lock_state();
        state.is_closed = true;
        state.journal_scorer_calls(true);
        state.pending.drain(..).map(PendingCall::complete_now).collect()
    }
}

impl SessionState {
    /// Switches to the scorers' journal.
    pub fn begin_scorer_journal(&mut self, config: &TrialConfig) {
        (self.journal, self.scorer_calls) = (Journal::new(config, JournalPhase::Scorers), Some(Vec::new()));
    }

    /// Journals the current scorer's calls if they `are_reusable`, and otherwise discards them.
    pub fn journal_scorer_calls(&mut self, are_reusable: bool) {
        for call in self.scorer_calls.iter_mut().flat_map(std::mem::take).filter(|_| are_reusable) {
            self.journal.append_call(&call, &self.recorder.masks);
        }
    }

    fn add_live_call(&mut self, call: &Arc<CompletedCall>) {
        match &mut self.scorer_calls {
            Some(calls) => calls.push(call.clone()),
            None => self.journal.append_call(call, &self.recorder.masks),
        }
    }
}

impl PendingCall {
    /// Completes the call without waiting. A response that has not fully arrived is reported as an outage.
    fn complete_now(self) -> Arc<CompletedCall> {
        let completed = self.receiver.borrow().clone();
        completed.unwrap_or_else(|| {
            let (task, live_call) = self.task.as_ref().expect("only a forwarded call can be incomplete");
            task.abort();
            Arc::new(live_call.abort())
        })
    }
}

impl Drop for PendingCall {
    fn drop(&mut self) {
        self.task.iter().for_each(|(task, _)| task.abort());
    }
}

fn build_closed_error() -> ProxyError {
    ProxyError::Misconfigured("the trial has ended".to_owned())
}
