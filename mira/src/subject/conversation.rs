//! A conversation between a subject and a simulated user.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use async_trait::async_trait;

use super::merge::TranscriptMerger;
use super::{Subject, SubjectError};
use crate::panic::catch_panic_async;
use crate::workspace::{Stopwatch, TrialResources, WorkspaceOptions};
use crate::{Message, Part, Role, RunCx, Sample, Target, Transcript};
use mira_protocol::transcript::to_millis;

/// Simulates the user in a multi-turn conversation.
///
/// To use a closure instead, see [`EvalBuilder::responder`](crate::EvalBuilder::responder).
#[async_trait]
pub trait Responder: Send + Sync {
    /// Returns the user's reply to `cx.conversation`, which ends with the subject's latest message.
    async fn respond(&self, sample: &Sample, cx: &RunCx) -> Reply;
}

/// The next action of a simulated user.
#[derive(Clone, Debug, PartialEq)]
pub enum Reply {
    /// Sends another message.
    Say(Vec<Part>),
    /// Ends the conversation, which is then scored.
    Done,
    /// Reports a transient failure. The trial is retried, and is N/A if the retries are exhausted.
    Outage {
        /// The error message.
        error: String,
        /// The retry delay requested by the provider, if any.
        retry_after: Option<Duration>,
    },
    /// Reports a permanent failure with this error message, which fails the trial.
    Failed(String),
}

/// A [`Responder`] backed by a closure.
pub(crate) struct ClosureResponder<F>(pub F);

#[async_trait]
impl<F: Fn(&[Message]) -> Option<Vec<Part>> + Send + Sync> Responder for ClosureResponder<F> {
    async fn respond(&self, _: &Sample, cx: &RunCx) -> Reply {
        (self.0)(&cx.conversation).map_or(Reply::Done, Reply::Say)
    }
}

/// A subject that calls `subject` once per turn and merges the turns into one transcript.
pub(crate) struct ConversationSubject {
    pub subject: Arc<dyn Subject>,
    pub user: Box<dyn Responder>,
}

#[async_trait]
impl Subject for ConversationSubject {
    async fn run(&self, sample: &Sample, cx: &RunCx) -> Transcript {
        // State shared between turns, except the work directory, is dropped when the conversation ends.
        let mut cx = RunCx { states: Arc::new(Mutex::new(vec![TrialResources::get(cx)])), ..cx.clone() };
        cx.conversation = vec![Message::new(Role::User, sample.prompt_parts())];
        let mut merger = TranscriptMerger::default();
        for turn in 1.. {
            let transcript = self.run_turn(sample, &cx).await;
            let (answer, succeeded) = (transcript.build_response_parts(), transcript.succeeded());
            merger.add_turn(transcript, &cx);
            if !succeeded || turn >= cx.max_turns {
                break;
            }
            cx.conversation.push(Message::new(Role::Assistant, answer));
            match catch_panic_async(self.user.respond(sample, &cx)).await.unwrap_or_else(Reply::Failed) {
                Reply::Say(parts) => cx.conversation.push(Message::new(Role::User, parts)),
                Reply::Done => break,
                Reply::Outage { error, retry_after } => {
                    let outage = Transcript::infra_error(format!("the simulated user: {error}"));
                    return merger
                        .finish_with_error(Transcript { retry_after_ms: retry_after.map(to_millis), ..outage });
                }
                Reply::Failed(error) => {
                    return merger.finish_with_error(Transcript::broken(format!("the simulated user: {error}")));
                }
            }
        }
        merger.finish()
    }

    fn validate(&self, target: &Target) -> Result<(), SubjectError> {
        self.subject.validate(target)
    }

    fn get_workspace_options(&self) -> Option<WorkspaceOptions> {
        self.subject.get_workspace_options()
    }
}

impl ConversationSubject {
    /// Runs one turn. Panics are caught here to preserve the earlier turns and their cost.
    async fn run_turn(&self, sample: &Sample, cx: &RunCx) -> Transcript {
        let stopwatch = Stopwatch::start(cx);
        let outcome = catch_panic_async(async { self.subject.run(sample, cx).await }).await;
        let mut transcript = outcome.unwrap_or_else(|panic| Transcript::failed(format!("the subject {panic}")));
        stopwatch.set_duration(&mut transcript);
        cx.add_calls_to_transcript(&mut transcript).await;
        transcript.normalize();
        transcript
    }
}
