//! Recorded tools: closures, HTTP services and MCP servers.

mod credentials;
mod json_rpc;
mod service;
mod stdio_server;
pub mod stdio_wrapper;
mod upstream;

use std::sync::Arc;
use std::time::Instant;

pub(crate) use self::service::{ServiceLease, find_service};
use crate::error::ProxyError;
use crate::exchange::HttpResponse;
use crate::recording::RecordedRequest;
use crate::session::ProxySession;

/// The state of a call to a tool or service after its lookup in the recording.
pub enum ToolCallStart {
    /// The call is replayed with this response.
    Replayed(HttpResponse),
    /// The caller must run the tool, and then finish this call.
    Live(LiveToolCall),
}

/// A running call to a tool or service. A call that is dropped unfinished is not recorded.
pub struct LiveToolCall {
    session: Arc<ProxySession>,
    request: RecordedRequest,
    index: usize,
    started: Instant,
}

impl LiveToolCall {
    /// Stores `json` as the result of a closure.
    pub fn finish_with_json(self, json: String) {
        let content_type = "application/json".to_owned();
        self.finish(HttpResponse { status: 200, content_type, body: json.into(), ..HttpResponse::default() });
    }

    fn finish(self, mut response: HttpResponse) {
        response.chunk_arrivals = vec![(response.body.len(), self.started.elapsed())];
        let recorder = &mut self.session.lock_state().recorder;
        credentials::register_response_credentials(&response.body, &mut recorder.masks);
        recorder.tools.set_response(self.index, &self.request, response);
    }
}

/// Looks `request` up in the recording of `session`. An error is also stored for the trial's result.
pub(crate) fn start_call(
    session: &Arc<ProxySession>,
    mut request: RecordedRequest,
) -> Result<ToolCallStart, ProxyError> {
    let started = session.lock_open_state().and_then(|mut state| {
        credentials::remove_request_credentials(&mut request, &mut state.recorder.masks);
        state.recorder.start_tool_call(request.clone())
    });
    Ok(match started.inspect_err(|error| drop(session.record_error(error.clone())))? {
        (_, Some(response)) => ToolCallStart::Replayed(response),
        (index, None) => {
            ToolCallStart::Live(LiveToolCall { session: session.clone(), request, index, started: Instant::now() })
        }
    })
}
