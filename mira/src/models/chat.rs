//! The built-in chat subject, which calls the target's model and runs tools implemented as closures.

use std::pin::Pin;
use std::sync::{Arc, Mutex};

use async_trait::async_trait;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::template;
use crate::{Metadata, Part, Role, RunCx, Sample, Subject, Transcript, metadata_display};
use mira_protocol::sync::lock;
use mira_protocol::trajectory::ToolCall;
use mira_protocol::transcript::to_millis;
use mira_proxy::ProxyError;
use mira_proxy::client::{ChatClient, ChatRequestError};
use mira_proxy::wire::{ChatRequest, ModelReply, ToolSpec};

type ToolFuture = Pin<Box<dyn Future<Output = String> + Send>>;
type ToolFn = Arc<dyn Fn(Value) -> serde_json::Result<ToolFuture> + Send + Sync>;

/// A subject that sends each turn of a sample to the target's model and runs the tools that the model calls.
///
/// ```
/// use mira::serde_json::{Value, json};
///
/// let city = json!({"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]});
/// let subject = mira::Chat::new()
///     .system("You report the weather.")
///     .tool("temperature", "Degrees Celsius in a city", city, |arguments: Value| {
///         if arguments["city"] == "Oslo" { "-3" } else { "unknown" }
///     });
/// ```
#[derive(Clone, Default)]
pub struct Chat {
    system: Option<String>,
    template: Option<String>,
    tools: Vec<(ToolSpec, ToolFn)>,
    max_tokens: Option<u32>,
    temperature: Option<f64>,
    streamed: bool,
    responses: bool,
    records_tools: bool,
    options: Metadata,
}

/// The provider-format message history, including tool calls, kept between the turns of a simulated conversation.
#[derive(Default)]
struct ChatHistory(Mutex<Vec<Value>>);

#[derive(Debug, thiserror::Error)]
enum ChatError {
    #[error(transparent)]
    Request(#[from] ChatRequestError),
    #[error(transparent)]
    Template(#[from] template::UnknownPlaceholderError),
    #[error(transparent)]
    Tool(#[from] super::tools::ToolError),
    #[error("the model was still calling tools after {0} calls; raise `.max_turns(…)` to allow more")]
    TooManyCalls(usize),
}

impl Chat {
    /// Creates a chat subject with no system prompt and no tools.
    pub fn new() -> Self {
        Self::default()
    }

    /// Sets the system prompt. Its `{name}` placeholders are expanded as in [`template`](Self::template).
    pub fn system(mut self, prompt: impl Into<String>) -> Self {
        self.system = Some(prompt.into());
        self
    }

    /// Sets a template for the first user message.
    ///
    /// `{input}` expands to the original message. Any other `{name}` expands to the value of that axis or of that key
    /// in the sample's metadata. `{{name}}` produces a literal `{name}`.
    pub fn template(mut self, template: impl Into<String>) -> Self {
        self.template = Some(template.into());
        self
    }

    /// Adds a tool that the model can call.
    ///
    /// `parameters` is the JSON Schema of its arguments, and the value that `run` returns is sent to the model. If the
    /// arguments do not deserialize into `A`, the model receives an error message instead.
    pub fn tool<A: DeserializeOwned, R: Into<Value> + Send + 'static>(
        self,
        name: impl Into<String>,
        description: impl Into<String>,
        parameters: Value,
        run: impl Fn(A) -> R + Send + Sync + 'static,
    ) -> Self {
        self.async_tool(name, description, parameters, move |arguments| std::future::ready(run(arguments)))
    }

    /// Like [`tool`](Self::tool), but `run` returns a future.
    pub fn async_tool<A: DeserializeOwned, F: Future<Output: Into<Value>> + Send + 'static>(
        mut self,
        name: impl Into<String>,
        description: impl Into<String>,
        parameters: Value,
        run: impl Fn(A) -> F + Send + Sync + 'static,
    ) -> Self {
        let run: ToolFn = Arc::new(move |arguments| {
            let future = run(serde_json::from_value(arguments)?);
            Ok(Box::pin(async { metadata_display(&future.await.into()) }))
        });
        self.tools.push((ToolSpec { name: name.into(), description: description.into(), parameters }, run));
        self
    }

    /// Sets the maximum number of output tokens per reply.
    pub fn max_tokens(mut self, tokens: u32) -> Self {
        self.max_tokens = Some(tokens);
        self
    }

    /// Sets the sampling temperature. If it is not set, the provider's default applies.
    pub fn temperature(mut self, temperature: f64) -> Self {
        self.temperature = Some(temperature);
        self
    }

    /// Enables streaming, so that the time to first token is measured separately from the time to the full reply.
    pub fn streamed(mut self) -> Self {
        self.streamed = true;
        self
    }

    /// Uses the Responses API instead of Chat Completions for OpenAI-compatible providers.
    ///
    /// OpenAI models that require it, such as GPT-5.4 and later with tools, use it without this call.
    pub fn responses_api(mut self) -> Self {
        self.responses = true;
        self
    }

    /// Records the result of each tool call, so that a replay does not run the tools.
    ///
    /// Use it if a tool has side effects or calls a service.
    pub fn record_tools(mut self) -> Self {
        self.records_tools = true;
        self
    }

    /// Adds the provider-specific field `name` with `value` to the body of each request.
    ///
    /// Objects are merged with the field that `Chat` sets, and `tools` are added to its own.
    pub fn option(mut self, name: impl Into<String>, value: impl Into<Value>) -> Self {
        self.options.insert(name.into(), value.into());
        self
    }

    async fn run_conversation(&self, sample: &Sample, cx: &RunCx) -> Result<String, ChatError> {
        let mut client = ChatClient::new(&cx.scope.proxy, &cx.target, self.responses, &self.options);
        client.select_api(!self.tools.is_empty());
        let render = |template: &String, input: &str| template::render_template(template, input, sample, cx);
        let mut request = ChatRequest {
            system: self.system.as_ref().map(|system| render(system, &sample.prompt())).transpose()?,
            tools: self.tools.iter().map(|(spec, _)| spec.clone()).collect(),
            max_tokens: self.max_tokens,
            temperature: self.temperature,
            seed: cx.seed(),
            streamed: self.streamed,
            ..client.new_request()
        };
        let history = cx.state::<ChatHistory>();
        let turns = match cx.conversation.last() {
            Some(latest) => {
                request.items = std::mem::take(&mut lock(&history.0));
                vec![latest.content.clone()]
            }
            None => build_user_messages(sample),
        };
        let mut response = String::new();
        for mut parts in turns {
            if let (Some(template), true) = (&self.template, request.items.is_empty()) {
                let input = parts.iter().filter_map(Part::as_text).collect::<Vec<_>>().join("\n");
                parts.retain(|part| part.as_text().is_none());
                parts.insert(0, Part::text(render(template, &input)?));
            }
            request.items.push(client.build_message(Role::User, &parts)?);
            let reply = self.run_tool_loop(&client, &mut request, cx).await?;
            let is_finished = !reply.is_incomplete() && !reply.is_paused();
            response = reply.text;
            // The proxy fails the trial and names the stop reason.
            if !is_finished {
                break;
            }
        }
        *lock(&history.0) = request.items;
        Ok(response)
    }

    /// Calls the model until it replies without a tool call, at most `max_calls` times.
    async fn run_tool_loop(
        &self,
        client: &ChatClient<'_>,
        request: &mut ChatRequest,
        cx: &RunCx,
    ) -> Result<ModelReply, ChatError> {
        let max_calls = cx.max_turns;
        for _ in 0..max_calls {
            let mut reply = client.send_request(request).await?;
            request.items.append(&mut reply.items);
            // The tool calls of an incomplete reply may have truncated arguments.
            if reply.calls.is_empty() || reply.is_incomplete() {
                return Ok(reply);
            }
            let mut results = Vec::new();
            for call in &reply.calls {
                let result = match self.records_tools {
                    true => cx.record_tool(&call.function_name, &call.arguments, || self.call_tool(call)).await?,
                    false => self.call_tool(call).await,
                };
                results.push((call, result));
            }
            request.items.extend(client.build_tool_results(&results));
        }
        Err(ChatError::TooManyCalls(max_calls))
    }

    async fn call_tool(&self, call: &ToolCall) -> String {
        let Some((_, run)) = self.tools.iter().find(|(spec, _)| spec.name == call.function_name) else {
            return format!("error: there is no tool named {}", call.function_name);
        };
        match run(call.arguments.clone()) {
            Ok(future) => future.await,
            Err(error) => format!("error: the arguments do not fit the tool: {error}"),
        }
    }
}

/// Returns the parts of each user message of `sample`. Attachments are added to the first message.
fn build_user_messages(sample: &Sample) -> Vec<Vec<Part>> {
    let mut turns: Vec<_> = sample.input.iter().map(|text| vec![Part::text(text)]).collect();
    turns.resize_with(turns.len().max(1), Vec::new);
    turns[0].extend(sample.attachments.iter().cloned());
    turns
}

#[async_trait]
impl Subject for Chat {
    async fn run(&self, sample: &Sample, cx: &RunCx) -> Transcript {
        match self.run_conversation(sample, cx).await {
            Ok(response) => Transcript::response(response),
            Err(ChatError::Request(ChatRequestError::Outage(outage))) => Transcript {
                retry_after_ms: outage.retry_after.map(to_millis),
                ..Transcript::infra_error(outage.message).with_error_code(outage.code)
            },
            Err(ChatError::Request(ChatRequestError::NotSent(proxy_error @ ProxyError::Unavailable(_)))) => {
                Transcript::failed(cx.scope.proxy.record_error(proxy_error))
            }
            Err(error) => Transcript::failed(error.to_string()),
        }
    }
}
