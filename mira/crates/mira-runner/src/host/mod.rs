//! The host (client) side of the study protocol.

mod error;
mod launch;
mod original;
mod pipes;
mod provider_keys;
mod recovery;
mod rpc_client;

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::sync::Mutex;
use tokio::task::JoinHandle;
use tokio::time::timeout;

pub use error::{HostError, StudyError};
pub use launch::Launch;
pub use provider_keys::withhold_keys_in_process;
pub use rpc_client::RpcCall;
use rpc_client::RpcClient;
pub use rpc_client::{NotificationListener, StudyNotification};

use mira_protocol::limits::MeterSettings;
use mira_protocol::rpc::{
    CancelParams, EvalInfo, ExecuteResult, InitializeParams, InitializeResult, ListResult, ListSamplesParams,
    ListSamplesResult, RpcError, RunParams, Settings, VERSION, capability, is_compatible,
};
use mira_protocol::{Mode, RunResult, Transcript, TrialId};

/// Default timeout for `initialize`, in seconds. `MIRA_START_TIMEOUT` overrides it.
const START_TIMEOUT_SECONDS: u64 = 30;
/// Timeout multiplier for listing requests, which load the datasets.
const LIST_TIMEOUT_FACTOR: u64 = 20;
/// Time allowed for a study to exit after its stdin is closed.
const SHUTDOWN_TIMEOUT: Duration = Duration::from_secs(3);

/// The settings that a host sends in `initialize`, and the listener for the study's output and notifications.
#[derive(Clone)]
pub struct HostOptions {
    /// Run-wide settings sent to the study.
    pub settings: Settings,
    /// Whether to request `event` notifications.
    pub events: bool,
    /// Receives the study's output and notifications. The default writes its output to stderr.
    pub listener: NotificationListener,
}

impl Default for HostOptions {
    fn default() -> Self {
        let listener = |notice: StudyNotification<'_>| {
            if let StudyNotification::Output(line) = notice {
                eprintln!("{}", mira_protocol::text::sanitize_text(line));
            }
        };
        Self { settings: Settings::default(), events: false, listener: Arc::new(listener) }
    }
}

impl HostOptions {
    fn withholds_keys(&self, launch: &Launch) -> bool {
        launch.withhold_keys || self.settings.mode == Mode::Replay
    }
}

/// A handle to one study process. It supports concurrent requests, and dropping it kills the study.
pub struct Host {
    client: Arc<RpcClient>,
    monitor_task: Mutex<Option<JoinHandle<()>>>,
    info: InitializeResult,
}

impl Host {
    /// Starts a study and sends it `initialize`.
    pub async fn start(launch: &Launch, options: &HostOptions) -> Result<Self, HostError> {
        let (client, monitor_task) =
            pipes::spawn_study(launch, options.withholds_keys(launch), options.listener.clone())?;
        let mut host = Self { client, monitor_task: Mutex::new(Some(monitor_task)), info: InitializeResult::default() };
        let params = InitializeParams {
            protocol_version: VERSION.to_owned(),
            host: concat!("mira ", env!("CARGO_PKG_VERSION")).to_owned(),
            quiet: !options.events,
            settings: options.settings.clone(),
        };
        host.info = host.send_request("initialize", params, 1, |_| None).await?;
        if !is_compatible(&host.info.protocol_version) {
            return Err(HostError::Version(host.info.protocol_version.clone()));
        }
        host.tolerate_sdk_output();
        tracing::debug!(study = launch.name, capabilities = ?host.info.capabilities, "initialized the study");
        Ok(host)
    }

    /// Starts a study and lists its evals. If the study corrects the withheld keys, updates `launch` and restarts it.
    pub(crate) async fn start_and_list(
        launch: &mut Launch,
        options: &HostOptions,
    ) -> Result<(Self, Vec<EvalInfo>), HostError> {
        let mut host = Self::start(launch, options).await?;
        let mut listing = host.list_first_pages().await?;
        if options.withholds_keys(launch) && listing.key_corrections != launch.key_corrections {
            tracing::debug!(study = launch.name, corrections = ?listing.key_corrections, "restarting the study");
            host.close().await?;
            launch.key_corrections = listing.key_corrections;
            host = Self::start(launch, options).await?;
            listing = host.list_first_pages().await?;
        }
        let mut evals = host.list_remaining_pages(listing.evals).await?;
        if options.settings.mode == Mode::Replay {
            host.skip_targets_without_replay(&mut evals);
        }
        Ok((host, evals))
    }

    /// Returns the study's `initialize` response.
    pub fn info(&self) -> &InitializeResult {
        &self.info
    }

    /// Returns whether the study advertises the given [`capability`].
    pub fn has_capability(&self, capability: &str) -> bool {
        self.info.capabilities.iter().any(|name| name == capability)
    }

    /// Returns the study's evals, each with all its samples.
    pub async fn list(&self) -> Result<Vec<EvalInfo>, HostError> {
        self.list_remaining_pages(self.list_first_pages().await?.evals).await
    }

    async fn list_remaining_pages(&self, mut evals: Vec<EvalInfo>) -> Result<Vec<EvalInfo>, HostError> {
        for eval in &mut evals {
            let mut cursors = HashSet::new();
            while let Some(cursor) = eval.next_cursor.take() {
                if !cursors.insert(cursor.clone()) {
                    return Err(HostError::Protocol(format!(
                        "`list_samples` returned the cursor {cursor:?} twice for the eval {:?}",
                        eval.name
                    )));
                }
                let params = ListSamplesParams { eval: eval.name.clone(), cursor };
                match self.send_request("list_samples", params, LIST_TIMEOUT_FACTOR, |_| None).await {
                    Ok(ListSamplesResult { samples, next_cursor }) => {
                        eval.samples.extend(samples);
                        eval.next_cursor = next_cursor;
                    }
                    Err(HostError::Protocol(cause) | HostError::Rejected(RpcError { message: cause, .. }))
                        if self.get_termination_error().is_none() =>
                    {
                        eval.error = Some(format!("its samples cannot be listed: {cause}"));
                    }
                    Err(error) => return Err(error),
                }
            }
        }
        Ok(evals)
    }

    /// Executes and scores a trial. The transcript is complete if the study has the `full_run` capability.
    pub async fn run(&self, id: &TrialId) -> Result<RunResult, HostError> {
        self.call_run(id, &MeterSettings::default()).receive_response().await
    }

    /// Runs only a trial's subject.
    pub async fn execute(&self, id: &TrialId) -> Result<ExecuteResult, HostError> {
        self.call_execute(id, &MeterSettings::default()).receive_response().await
    }

    /// Runs only a trial's scorers.
    pub async fn score(&self, id: &TrialId, transcript: &Transcript) -> Result<RunResult, HostError> {
        self.call_score(id, transcript, &MeterSettings::default()).receive_response().await
    }

    /// Cancels in-flight trials and shuts the study down. Returns an error if it ever violated the protocol.
    pub async fn close(&self) -> Result<(), HostError> {
        if self.has_capability(capability::CANCEL) {
            self.client.list_trial_request_ids().into_iter().for_each(|id| drop(self.call_cancel(id)));
        } else if !self.client.list_trial_request_ids().is_empty() {
            self.kill();
        }
        self.client.close_stdin();
        if let Some(mut monitor_task) = self.monitor_task.lock().await.take()
            && timeout(SHUTDOWN_TIMEOUT, &mut monitor_task).await.is_err()
        {
            self.kill();
            let _ = monitor_task.await;
        }
        self.client.get_termination_error().filter(|cause| matches!(cause, HostError::Protocol(_))).map_or(Ok(()), Err)
    }

    pub(crate) async fn list_first_pages(&self) -> Result<ListResult, HostError> {
        self.send_request("list", serde_json::Map::new(), LIST_TIMEOUT_FACTOR, recovery::recover_listing).await
    }

    pub(crate) fn call_run(&self, id: &TrialId, meter: &MeterSettings) -> RpcCall {
        let (full, meter) = (self.has_capability(capability::FULL_RUN), self.select_meter(meter));
        self.client.call("run", RunParams { id: id.clone(), full, meter }, Some(id.key()))
    }

    pub(crate) fn call_execute(&self, id: &TrialId, meter: &MeterSettings) -> RpcCall {
        let params = RunParams { id: id.clone(), full: false, meter: self.select_meter(meter) };
        self.client.call("execute", params, Some(id.key()))
    }

    /// Returns `meter` if the study supports it, or else the default, which is not sent.
    fn select_meter(&self, meter: &MeterSettings) -> MeterSettings {
        if self.has_capability(capability::METER) { meter.clone() } else { MeterSettings::default() }
    }

    pub(crate) fn call_score(&self, id: &TrialId, transcript: &Transcript, meter: &MeterSettings) -> RpcCall {
        /// A borrowed form of `ScoreParams`, which avoids copying the transcript.
        #[derive(Serialize)]
        struct BorrowedScoreParams<'a> {
            #[serde(flatten)]
            id: &'a TrialId,
            transcript: &'a Transcript,
            #[serde(skip_serializing_if = "mira_protocol::is_default")]
            meter: MeterSettings,
        }
        self.client.call(
            "score",
            BorrowedScoreParams { id, transcript, meter: self.select_meter(meter) },
            Some(id.key()),
        )
    }

    pub(crate) fn call_compare(
        &self,
        id: &TrialId,
        pair: &mira_protocol::rpc::TranscriptPair,
        meter: &MeterSettings,
    ) -> RpcCall {
        let params =
            mira_protocol::rpc::CompareParams { id: id.clone(), pair: pair.clone(), meter: self.select_meter(meter) };
        self.client.call("compare", params, Some(id.key()))
    }

    pub(crate) fn call_cancel(&self, id: u64) -> RpcCall {
        self.client.call("cancel", CancelParams { id }, None)
    }

    pub(crate) fn count_trials_in_flight(&self) -> usize {
        self.client.list_trial_request_ids().len()
    }

    pub(crate) fn last_request_id(&self) -> u64 {
        self.client.last_request_id()
    }

    pub(crate) fn get_termination_error(&self) -> Option<HostError> {
        self.client.get_termination_error()
    }

    pub(crate) fn kill(&self) {
        self.client.terminate(HostError::Terminated("it stopped responding and was killed".to_owned()));
        self.client.kill_signal.notify_one();
    }

    async fn send_request<T: DeserializeOwned>(
        &self,
        method: &'static str,
        params: impl Serialize,
        timeout_factor: u64,
        recover: fn(&str) -> Option<T>,
    ) -> Result<T, HostError> {
        let configured_seconds = std::env::var("MIRA_START_TIMEOUT").ok().and_then(|seconds| seconds.parse().ok());
        let mut seconds = configured_seconds.unwrap_or(START_TIMEOUT_SECONDS).saturating_mul(timeout_factor);
        let mut call = self.client.call(method, params, None);
        let mut response = std::pin::pin!(call.receive_response_or_recover(|response, _| recover(response)));
        let mut received = timeout(Duration::from_secs(seconds), &mut response).await;
        // An SDK loads its datasets before it responds to `initialize`, and announces that with a notification.
        if received.is_err() && timeout_factor < LIST_TIMEOUT_FACTOR && self.client.has_sent_notification() {
            seconds = seconds.saturating_mul(LIST_TIMEOUT_FACTOR);
            received = timeout(Duration::from_secs(seconds), response).await;
        }
        received.map_err(|_| HostError::Timeout { method, seconds })?
    }
}

impl Drop for Host {
    fn drop(&mut self) {
        self.kill();
    }
}
