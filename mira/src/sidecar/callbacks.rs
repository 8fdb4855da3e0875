//! Subjects and scorers that run in the SDK, and the requests that they make while running.

use std::collections::HashMap;

use async_trait::async_trait;
use mira_proxy::tools::{LiveToolCall, ToolCallStart};
use serde::Deserialize;
use serde_json::{Value, json};

use super::connection::SdkConnection;
use super::definition::TargetDefinition;
use crate::{RunCx, Sample, Score, Scorer, Subject, Target, Transcript};

/// A subject that is a function in the SDK.
pub(super) struct CallbackSubject {
    pub service_names: Vec<String>,
}

#[async_trait]
impl Subject for CallbackSubject {
    async fn run(&self, sample: &Sample, cx: &RunCx) -> Transcript {
        let services: HashMap<_, _> = self.service_names.iter().map(|name| (name, cx.service_url(name))).collect();
        let params = json!({
            "trial": cx.id(),
            // In a conversation, the input is only the current turn.
            "input": (!cx.conversation.is_empty()).then_some(&sample.input),
            "conversation": cx.conversation,
            "endpoint": describe_endpoint(cx, &cx.target),
            "services": services,
        });
        let response = SdkConnection::get().call("run_subject", params, Some(cx)).await;
        response.unwrap_or_else(|error| Transcript::broken(error.to_string()))
    }
}

/// Returns the trial's endpoint for `target`, and the provider's base URL, whose requests the SDK redirects to it.
fn describe_endpoint(cx: &RunCx, target: &Target) -> Value {
    let endpoint = cx.endpoint_for(target);
    json!({"url": endpoint.url, "key": endpoint.key, "provider_url": mira_proxy::resolve_base_url(target)})
}

struct CallbackScorer {
    function_index: usize,
    name: String,
}

/// Returns a scorer named `name` that calls the SDK's scorer number `function_index`.
pub(crate) fn build_callback_scorer(function_index: usize, name: String) -> Box<dyn Scorer> {
    Box::new(CallbackScorer { function_index, name })
}

#[async_trait]
impl Scorer for CallbackScorer {
    fn name(&self) -> String {
        self.name.clone()
    }

    fn calls_model(&self) -> bool {
        true
    }

    async fn score(&self, _: &Sample, _: &Transcript) -> Score {
        Score::unchecked(&self.name, "a scorer of an SDK runs only in a trial")
    }

    async fn score_in(&self, _: &Sample, transcript: &Transcript, cx: &RunCx) -> Score {
        #[derive(Deserialize)]
        struct ScorerResponse {
            score: Score,
            unchecked: bool,
        }
        let params = json!({"trial": cx.id(), "function": self.function_index, "transcript": transcript});
        match SdkConnection::get().call("run_scorer", params, Some(cx)).await {
            Ok(ScorerResponse { mut score, unchecked }) => {
                score.unchecked = unchecked;
                score
            }
            Err(error) => Score::unchecked(&self.name, error.to_string()),
        }
    }
}

/// A request from SDK code that is running for the call `call_id`.
#[derive(Deserialize)]
#[serde(tag = "method", content = "params", rename_all = "snake_case")]
enum SdkRequest {
    Log { call_id: u64, message: String },
    OpenEndpoint { call_id: u64, target: TargetDefinition },
    StartTool { call_id: u64, name: String, arguments: Value },
    FinishTool { tool_call_id: u64, result: Value },
}

#[derive(Debug, thiserror::Error)]
pub(super) enum SdkRequestError {
    #[error("the request is invalid: {0}")]
    Json(#[from] serde_json::Error),
    #[error("the trial has ended")]
    TrialEnded,
    #[error("{0}")]
    ToolNotRun(String),
}

/// Handles the SDK's requests in order, so that a tool's result is recorded before its subject's response is read.
#[derive(Default)]
pub(super) struct SdkRequestHandler {
    running_tools: HashMap<u64, LiveToolCall>,
    tool_call_count: u64,
}

impl SdkRequestHandler {
    pub fn handle_request(&mut self, method: &str, params: Value) -> Result<Value, SdkRequestError> {
        let get_context = |call_id| SdkConnection::get().get_context(call_id).ok_or(SdkRequestError::TrialEnded);
        match serde_json::from_value(json!({"method": method, "params": params}))? {
            SdkRequest::Log { call_id, message } => get_context(call_id)?.log(message),
            SdkRequest::OpenEndpoint { call_id, target } => {
                return Ok(describe_endpoint(&get_context(call_id)?, &target.into()));
            }
            SdkRequest::StartTool { call_id, name, arguments } => {
                let start = get_context(call_id)?.scope.proxy.start_tool_call(&name, arguments);
                return match start.map_err(|error| SdkRequestError::ToolNotRun(error.to_string()))? {
                    ToolCallStart::Replayed(response) => {
                        Ok(json!({"result": serde_json::from_slice::<Value>(&response.body)?}))
                    }
                    ToolCallStart::Live(call) => {
                        self.tool_call_count += 1;
                        self.running_tools.insert(self.tool_call_count, call);
                        Ok(json!({"tool_call_id": self.tool_call_count}))
                    }
                };
            }
            SdkRequest::FinishTool { tool_call_id, result } => {
                self.running_tools
                    .remove(&tool_call_id)
                    .ok_or(SdkRequestError::TrialEnded)?
                    .finish_with_json(result.to_string());
                // The SDK passes on this value, so that a live run and a replay see the same key order.
                return Ok(json!({"result": result}));
            }
        }
        Ok(Value::Null)
    }
}
