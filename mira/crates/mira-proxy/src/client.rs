//! The client that the chat subject, the judge and the simulated user share.

mod compatibility;

use std::sync::Arc;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use hyper::Method;
use hyper::header::{CONTENT_TYPE, HeaderValue};
use serde_json::Value;

use super::error::ProxyError;
use super::exchange::{CallOutcome, HttpRequest, Outage};
use super::route::Route;
use super::session::{CallerContext, ProxySession};
use super::trial::TrialProxy;
use super::wire::{Api, ChatRequest, CompletionsDialect, MessageContent, ModelReply};
use compatibility::{inline_text_file, remove_streamed_signatures, requires_responses_api, translate_responses_option};
use mira_protocol::trajectory::ToolCall;
use mira_protocol::{Metadata, Mode, Part, Role, Source, Target};

const JSON_CONTENT_TYPE: &str = "application/json";
/// The delay before the first retrieval of a background reply. It doubles up to `MAX_POLL_DELAY`.
const INITIAL_POLL_DELAY: Duration = Duration::from_millis(250);
const MAX_POLL_DELAY: Duration = Duration::from_secs(8);
/// The maximum number of requests that continue one paused reply.
const MAX_CONTINUATIONS: usize = 20;

/// The error of a chat request that produced no reply.
#[derive(Debug, thiserror::Error)]
pub enum ChatRequestError {
    /// The proxy did not send the request.
    #[error(transparent)]
    NotSent(#[from] ProxyError),
    /// The provider rejected the request as invalid.
    #[error("{0}")]
    Rejected(String),
    /// An infrastructure error prevented a reply.
    #[error("{}", .0.message)]
    Outage(Outage),
}

/// Sends chat requests to one target through a [`TrialProxy`].
pub struct ChatClient<'a> {
    session: &'a ProxySession,
    route: Arc<Route>,
    api: Api,
    /// Fields merged verbatim into each request body.
    options: &'a Metadata,
    /// Whether a recording of format 1 is being replayed. It matches only requests that are built as it stored them.
    replays_format_1: bool,
    /// Whether the calls are made for a simulated user.
    pub is_user: bool,
}

impl<'a> ChatClient<'a> {
    /// Creates a client. If `use_responses_api` is set, OpenAI-compatible targets use the Responses API.
    pub fn new(proxy: &'a TrialProxy, target: &Target, use_responses_api: bool, options: &'a Metadata) -> Self {
        let route = Arc::new(Route::new(target));
        let api = if use_responses_api && route.provider.api == Api::Completions {
            Api::Responses
        } else {
            route.provider.api
        };
        let replays_format_1 = proxy.session.lock_state().recorder.is_format_1();
        Self { session: &proxy.session, route, api, options, replays_format_1, is_user: false }
    }

    /// Switches to the Responses API if OpenAI rejects the model, or its use with tools, on Chat Completions.
    pub fn select_api(&mut self, has_tools: bool) {
        let is_openai = self.api == Api::Completions && (self.route.is_openai() || self.route.is_azure());
        let reasons = self.options.get("reasoning_effort").is_none_or(|effort| effort != "none");
        if is_openai && !self.replays_format_1 && requires_responses_api(&self.route.target.model, has_tools && reasons)
        {
            self.api = Api::Responses;
        }
    }

    /// Returns an empty request for the target's model.
    pub fn new_request(&self) -> ChatRequest {
        let Target { provider, model, .. } = &self.route.target;
        let dialect = match provider.as_str() {
            _ if self.route.is_openai() => CompletionsDialect::OpenAi,
            _ if self.replays_format_1 => CompletionsDialect::Compatible,
            _ if self.route.is_azure() => CompletionsDialect::OpenAi,
            "mistral" => CompletionsDialect::Mistral,
            _ if model.trim_start_matches("models/").starts_with("gemini") => CompletionsDialect::Gemini,
            _ => CompletionsDialect::Compatible,
        };
        ChatRequest { model: model.clone(), dialect, ..ChatRequest::default() }
    }

    /// Builds the conversation items that return tool `results` to the model.
    pub fn build_tool_results(&self, results: &[(&ToolCall, String)]) -> Vec<Value> {
        self.api.request_builder().build_tool_results(results)
    }

    /// Builds a conversation item. Local files are inlined as base64, because the provider cannot read them.
    pub fn build_message(&self, role: Role, parts: &[Part]) -> Result<Value, ChatRequestError> {
        let mut contents: Vec<_> = parts.iter().map(MessageContent::from).collect();
        for content in &mut contents {
            if let MessageContent::Media { source, .. } = content
                && let Source::Uri(uri) = source
            {
                let path = uri.strip_prefix("file://").or((!uri.contains("://")).then_some(uri));
                if let Some((_, data)) = uri.strip_prefix("data:").and_then(|rest| rest.split_once(";base64,")) {
                    *source = Source::Data(data.to_owned());
                } else if let Some(path) = path {
                    let to_read_error =
                        |error| ProxyError::Misconfigured(format!("cannot read the attachment {path}: {error}"));
                    *source = Source::Data(BASE64_STANDARD.encode(std::fs::read(path).map_err(to_read_error)?));
                }
            }
        }
        // These APIs accept only PDF as a base64 document.
        if matches!(self.api, Api::Anthropic | Api::Completions) && !self.replays_format_1 {
            contents.iter_mut().for_each(inline_text_file);
        }
        Ok(self.api.request_builder().build_message(role, &contents))
    }

    /// Sends `chat_request` once and returns the model's reply.
    pub async fn send_request(&self, chat_request: &ChatRequest) -> Result<ModelReply, ChatRequestError> {
        self.send(chat_request, false).await
    }

    /// Sends `chat_request` with a bounded number of retries after outages, to avoid re-running the whole trial.
    pub async fn send_with_retries(&self, chat_request: &ChatRequest) -> Result<ModelReply, ChatRequestError> {
        self.send(chat_request, true).await
    }

    /// Sends `chat_request`, and continues a paused reply until the model has finished.
    async fn send(&self, chat_request: &ChatRequest, retries_outages: bool) -> Result<ModelReply, ChatRequestError> {
        let mut reply = self.create_reply(chat_request, retries_outages).await?;
        for _ in 0..MAX_CONTINUATIONS {
            if !reply.is_paused() {
                break;
            }
            let mut request = chat_request.clone();
            // Gemini resumes the same request from a token. Anthropic resumes from the reply so far.
            match reply.continuation_token.take() {
                Some(token) => request.continuation_token = Some(token),
                None => request.items.extend(reply.items.iter().cloned()),
            }
            let mut next = self.create_reply(&request, retries_outages).await?;
            if request.continuation_token.is_some() {
                next.text.insert_str(0, &reply.text);
                next.calls.splice(..0, reply.calls);
            }
            next.items.splice(..0, reply.items);
            reply = next;
        }
        Ok(reply)
    }

    /// Sends `request` once. If the provider replies in the background, polls until the reply is finished.
    async fn create_reply(&self, request: &ChatRequest, retries_outages: bool) -> Result<ModelReply, ChatRequestError> {
        let (path, mut body) = self.api.request_builder().build_request(request);
        self.apply_options(&mut body);
        let mut reply = self.send_http(Method::POST, path.clone(), body.to_string(), retries_outages).await?;
        let mut delay = INITIAL_POLL_DELAY;
        while reply.is_pending {
            if self.session.config.settings.mode != Mode::Replay || !self.route.target.is_paid() {
                tokio::time::sleep(delay).await;
            }
            delay = MAX_POLL_DELAY.min(delay * 2);
            reply = self.send_http(Method::GET, format!("{path}/{}", reply.id), String::new(), true).await?;
        }
        if self.replays_format_1 && request.streamed {
            reply.items.iter_mut().for_each(remove_streamed_signatures);
        }
        Ok(reply)
    }

    fn apply_options(&self, body: &mut Value) {
        for (name, value) in self.options {
            let translated = translate_responses_option(name, value).filter(|_| self.api == Api::Responses);
            match (translated, body.get_mut(name), value) {
                (Some(fields), ..) => merge_option(body, &fields),
                (_, Some(Value::Array(tools)), Value::Array(added)) if name == "tools" && !self.replays_format_1 => {
                    tools.extend(added.iter().cloned());
                }
                _ => merge_option(&mut body[name], value),
            }
        }
    }

    async fn send_http(
        &self,
        method: Method,
        path: String,
        body: String,
        retries_outages: bool,
    ) -> Result<ModelReply, ChatRequestError> {
        let request = HttpRequest { method, path, content_type: JSON_CONTENT_TYPE.to_owned(), body: body.into() };
        let mut caller = CallerContext { is_user: self.is_user, retries_outages, ..CallerContext::default() };
        caller.headers.insert(CONTENT_TYPE, HeaderValue::from_static(JSON_CONTENT_TYPE));
        if self.api == Api::Anthropic {
            caller.headers.insert("anthropic-version", HeaderValue::from_static("2023-06-01"));
        }
        match &self.session.send_request(&self.route, request, caller).await?.outcome {
            CallOutcome::Reply(reply, _) => Ok((**reply).clone()),
            CallOutcome::Outage(outage) => Err(ChatRequestError::Outage(outage.clone())),
            CallOutcome::Rejected(reason) => Err(ChatRequestError::Rejected(reason.clone())),
            CallOutcome::Other(_) => {
                Err(ChatRequestError::Rejected("the provider reused the id of an earlier reply".into()))
            }
        }
    }
}

/// Merges objects recursively, so that setting one key of Gemini's `generationConfig` preserves the others.
fn merge_option(field: &mut Value, option: &Value) {
    match option {
        Value::Object(options) if field.is_object() => {
            options.iter().for_each(|(name, value)| merge_option(&mut field[name], value))
        }
        _ => *field = option.clone(),
    }
}
