//! A model-backed simulated user.

use async_trait::async_trait;

use super::{LlmJudge, template};
use crate::subject::{Reply, Responder};
use crate::{Part, Role, RunCx, Sample};
use mira_proxy::ProxyError;
use mira_proxy::client::ChatRequestError;
use mira_proxy::wire::ChatRequest;

/// The marker with which the model ends the conversation.
const DONE_MARKER: &str = "[DONE]";

/// A [`Responder`] that uses a model to simulate the user. Created by [`LlmJudge::user`].
#[derive(Clone, Debug)]
pub struct SimulatedUser {
    model: LlmJudge,
    brief: String,
}

impl LlmJudge {
    /// Returns a simulated user backed by this model, for [`simulated_user`](crate::EvalBuilder::simulated_user).
    ///
    /// `brief` describes the user and their goal. Its `{name}` placeholders are expanded as in
    /// [`Chat::template`](crate::Chat::template).
    pub fn user(&self, brief: impl Into<String>) -> SimulatedUser {
        SimulatedUser { model: self.clone(), brief: brief.into() }
    }
}

#[async_trait]
impl Responder for SimulatedUser {
    async fn respond(&self, sample: &Sample, cx: &RunCx) -> Reply {
        let brief = match template::render_template(&self.brief, &sample.prompt(), sample, cx) {
            Ok(brief) => brief,
            Err(error) => return Reply::Failed(error.to_string()),
        };
        match self.generate_message(&brief, cx).await.as_deref().map(str::trim) {
            Ok("") => {
                Reply::Outage { error: "the simulated user returned an empty message".to_owned(), retry_after: None }
            }
            Ok(text) if text.contains(DONE_MARKER) => Reply::Done,
            Ok(text) => Reply::Say(vec![Part::text(text)]),
            Err(ChatRequestError::Outage(outage)) => {
                Reply::Outage { error: outage.message.clone(), retry_after: outage.retry_after }
            }
            Err(ChatRequestError::NotSent(proxy_error @ ProxyError::Unavailable(_))) => {
                Reply::Failed(cx.scope.proxy.record_error(proxy_error.clone()))
            }
            Err(error) => Reply::Failed(error.to_string()),
        }
    }
}

impl SimulatedUser {
    async fn generate_message(&self, brief: &str, cx: &RunCx) -> Result<String, ChatRequestError> {
        let mut client = self.model.create_client(cx);
        client.is_user = true;
        let system = format!(
            "You play a person who is talking to an AI assistant.\n\n{brief}\n\nYou are given the conversation so far. \
             Reply with only the person's next message. Once they have what they came for, or cannot get it, reply with \
             only {DONE_MARKER}"
        );
        let speaker = |role| if role == Role::User { "Person" } else { "Assistant" };
        let lines: Vec<_> =
            cx.conversation.iter().map(|message| format!("{}: {}", speaker(message.role), message.text())).collect();
        let items =
            vec![client.build_message(Role::User, &[Part::text(mira_protocol::secrets::mask(&lines.join("\n\n")))])?];
        let reply =
            client.send_with_retries(&ChatRequest { system: Some(system), items, ..client.new_request() }).await?;
        let Some(cause) = reply.describe_early_stop(&serde_json::Value::Null) else { return Ok(reply.text) };
        let message = format!("the simulated user's message {cause}");
        Err(ChatRequestError::Outage(mira_proxy::Outage {
            code: crate::FailureCode::Request,
            message,
            retry_after: None,
        }))
    }
}
