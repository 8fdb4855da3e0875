//! The server side of the study protocol.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::sync::Arc;

use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::json;

use super::Study;
use super::catalog::{Catalog, TrialLookupError};
use super::connection::HostConnection;
use super::trial;
use super::workers;
use crate::context::LogCallback;
use crate::panic::catch_panic_async;
use crate::{RunResult, TrialId};
use mira_protocol::collect_map;
use mira_protocol::limits::MeterSettings;
use mira_protocol::rpc::envelope::{self, IncomingMessage, MAX_LINE_BYTES, parse_payload};
use mira_protocol::rpc::{
    CancelParams, CancelResult, ExecuteResult, InitializeParams, InitializeResult, ListResult, ListSamplesParams,
    ListSamplesResult, RpcError, RunParams, ScoreParams, VERSION, capability,
};
use mira_protocol::secrets::provider_keys::KeyCorrections;
use mira_protocol::trajectory::ATIF_VERSION;
use mira_runner::engine::Work;

/// The protocol capabilities of a Rust study.
const CAPABILITIES: &[&str] = &[
    capability::AXES,
    capability::EVENTS,
    capability::USAGE,
    capability::EXECUTE,
    capability::SCORE,
    capability::TRIALS,
    capability::CANCEL,
    capability::PAGINATE,
    capability::TRAJECTORY,
    capability::FULL_RUN,
    capability::CONCURRENT,
    capability::MODES,
    capability::PRICING,
    #[cfg(feature = "models")]
    capability::METER,
    #[cfg(feature = "models")]
    capability::RECORD,
];

pub(super) fn serve(study: Study, input: File, output: File) -> io::Result<()> {
    // Eval functions may create clients and tasks that require a runtime.
    let _runtime = workers::get_runtime().enter();
    let connection = Arc::new(HostConnection::new(output));
    let mut server = StudyServer {
        eval_count: study.factories.len(),
        study,
        initialize_params: InitializeParams::default(),
        catalog: None,
        connection,
    };
    let (mut input, mut line) = (BufReader::with_capacity(64 << 10, input), Vec::new());
    while input.by_ref().take(MAX_LINE_BYTES as u64).read_until(b'\n', &mut line)? > 0 {
        if line.len() == MAX_LINE_BYTES {
            return Err(io::Error::other(format!("the host sent a line of more than {} MiB", MAX_LINE_BYTES >> 20)));
        }
        let text = String::from_utf8_lossy(&line);
        match IncomingMessage::parse(&text) {
            Some(IncomingMessage { id: Some(id), method: Some(method), params, .. }) => {
                if let Err(error) = server.handle_request(id, &method, RawParams(params.as_deref())) {
                    server.connection.send_error(id, error);
                }
            }
            None if !text.trim().is_empty() => {
                server.connection.send_log(
                    0,
                    format!("ignored a line that is no request: {:?}", mira_protocol::text::truncate_text(&text, 80)),
                );
            }
            _ => {}
        }
        line.clear();
    }
    server.connection.shut_down();
    Ok(())
}

struct RawParams<'a>(Option<&'a serde_json::value::RawValue>);

impl RawParams<'_> {
    fn parse<T: DeserializeOwned>(&self) -> Result<T, RpcError> {
        parse_payload(self.0)
            .map_err(|error| RpcError::new(RpcError::INVALID_PARAMS, format!("bad parameters: {error}")))
    }
}

impl From<TrialLookupError> for RpcError {
    fn from(error: TrialLookupError) -> Self {
        Self::new(Self::INVALID_PARAMS, error)
    }
}

struct StudyServer {
    study: Study,
    eval_count: usize,
    initialize_params: InitializeParams,
    catalog: Option<Arc<Catalog>>,
    connection: Arc<HostConnection>,
}

impl StudyServer {
    fn handle_request(&mut self, id: u64, method: &str, params: RawParams<'_>) -> Result<(), RpcError> {
        let page_size = self.study.page_size;
        match method {
            "initialize" => {
                let result = self.initialize(params.parse()?)?;
                // The leading newline terminates any partial line that the program printed before serving.
                self.connection.send_line(&format!("\n{}", envelope::result(id, &result)));
            }
            "list" => {
                let evals = self.catalog().list_evals(page_size);
                self.connection
                    .send_result(id, ListResult { evals, key_corrections: KeyCorrections::from_environment() });
            }
            "list_samples" => {
                let ListSamplesParams { eval, cursor } = params.parse()?;
                let bad_cursor =
                    |_| RpcError::new(RpcError::INVALID_PARAMS, format!("{cursor:?} is not a cursor of this study"));
                let (samples, next) =
                    self.catalog().list_samples(&eval, cursor.parse().map_err(bad_cursor)?, page_size)?;
                self.connection
                    .send_result(id, ListSamplesResult { samples, next_cursor: next.map(|start| start.to_string()) });
            }
            "run" => {
                let RunParams { id: trial, full, meter } = params.parse()?;
                self.start_trial(
                    id,
                    trial,
                    Work::Run,
                    meter,
                    if full { |result| result } else { strip_transcript_detail },
                );
            }
            "execute" => {
                let RunParams { id: trial, meter, .. } = params.parse()?;
                self.start_trial(id, trial, Work::Execute, meter, |result| ExecuteResult {
                    id: result.id(),
                    input: result.input,
                    skipped: result.skipped,
                    transcript: result.transcript,
                });
            }
            "score" => {
                let ScoreParams { id: trial, transcript, meter } = params.parse()?;
                self.start_trial(id, trial, Work::Score(Box::new(transcript)), meter, strip_transcript_detail);
            }
            "compare" => {
                let mira_protocol::rpc::CompareParams { id: trial, pair, meter } = params.parse()?;
                self.start_trial(id, trial, Work::Compare(Box::new(pair)), meter, strip_transcript_detail);
            }
            "cancel" => {
                let request_id = params.parse::<CancelParams>()?.id;
                if self.study.confirm_cancel.is_none_or(|confirm_cancel| confirm_cancel(request_id)) {
                    self.connection
                        .send_result(id, CancelResult { cancelled: self.connection.cancel_request(request_id) });
                }
            }
            _ => return Err(RpcError::new(RpcError::METHOD_NOT_FOUND, format!("unknown method {method:?}"))),
        }
        Ok(())
    }

    fn initialize(&mut self, initialize_params: InitializeParams) -> Result<InitializeResult, RpcError> {
        if !mira_protocol::rpc::is_compatible(&initialize_params.protocol_version) {
            let message =
                format!("the host speaks protocol {}, and this study {VERSION}", initialize_params.protocol_version);
            return Err(RpcError::new(RpcError::INVALID_PARAMS, message));
        }
        self.initialize_params = initialize_params;
        let details = [
            (capability::EVENTS, json!({"kinds": ["started", "finished"]})),
            (capability::TRAJECTORY, json!({"format": "ATIF", "version": ATIF_VERSION.trim_start_matches("ATIF-v")})),
        ];
        Ok(InitializeResult {
            protocol_version: VERSION.to_owned(),
            study: self.study.name.clone(),
            study_version: self.study.version.clone(),
            evals: self.eval_count,
            capabilities: CAPABILITIES.iter().map(|&name| name.to_owned()).collect(),
            capability_params: collect_map(details.map(|(name, value)| (name.to_owned(), value))),
        })
    }

    /// Returns the catalog, loading it on first use so that a large dataset does not delay `initialize`.
    fn catalog(&mut self) -> &Arc<Catalog> {
        self.catalog.get_or_insert_with(|| {
            let evals = self.study.factories.drain(..).map(|factory| factory()).collect();
            Arc::new(Catalog::new(evals, self.initialize_params.settings.clone()))
        })
    }

    fn start_trial<T: Serialize + Send + 'static>(
        &mut self,
        id: u64,
        trial: TrialId,
        work: Work,
        meter: MeterSettings,
        convert_result: fn(RunResult) -> T,
    ) {
        let (catalog, connection) = (self.catalog().clone(), self.connection.clone());
        let events = (!self.initialize_params.quiet).then(|| trial.clone());
        let log: LogCallback = Arc::new({
            let connection = connection.clone();
            move |message| connection.send_log(id, message)
        });
        self.connection.spawn_request(id, |progress| async move {
            events.iter().for_each(|trial| connection.send_event(id, trial, "started"));
            // Boxed, because a debug build would copy this large future on every move to the worker thread.
            let attempt = Box::pin(trial::run_attempt(&catalog, trial, work, meter, Some(log), progress));
            let result = catch_panic_async(super::HOST_REQUEST_ID.scope(id, attempt)).await;
            events.iter().for_each(|trial| connection.send_event(id, trial, "finished"));
            let result = result.map_err(|panic| RpcError::new(0, format!("the trial {panic}")))?;
            Ok(convert_result(result?))
        });
    }
}

fn strip_transcript_detail(mut result: RunResult) -> RunResult {
    result.transcript.drop_detail();
    result
}
