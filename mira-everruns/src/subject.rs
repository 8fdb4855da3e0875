//! Runs a trial in an Everruns session.

use everruns::{
    Agent, AgentBuilder, ContentPart, Engine, ImageContentPart, InputMessage, RunError, Session, Turn, TurnHandle,
    TurnStopReason,
};
use mira::{Part, RunCx, Sample, Source, Subject, Transcript, async_trait};
use tokio::runtime::Handle;
use tokio::sync::Mutex;

use crate::events::TranscriptBuilder;

/// An error from configuring an agent. It fails the trial.
pub type SetupError = Box<dyn std::error::Error + Send + Sync>;

type Configure = dyn Fn(AgentBuilder, &Sample, &RunCx) -> Result<AgentBuilder, SetupError> + Send + Sync;

/// Runs each trial in its own Everruns session and converts the session's events to a trajectory.
///
/// The sample's turns are sent sequentially. With a responder, one session is used for the whole conversation.
pub struct RuntimeSubject {
    configure: Box<Configure>,
}

struct Conversation {
    session: Session,
    /// The sequence number of the last event that an earlier turn reported.
    last_reported_sequence: i32,
}

/// Cancels the turn, which runs in a separate task, when its trial times out or is cancelled.
struct CancelOnDrop(Option<TurnHandle>);

impl Drop for CancelOnDrop {
    fn drop(&mut self) {
        if let (Some(turn), Ok(runtime)) = (self.0.take(), Handle::try_current()) {
            runtime.spawn(async move { turn.cancel().await });
        }
    }
}

impl Conversation {
    async fn run_turn(&self, content: Vec<ContentPart>) -> Result<Turn, RunError> {
        let sent = self.session.send(InputMessage { content, ..InputMessage::user("") }).await?;
        let mut cancel_guard = CancelOnDrop(Some(sent.turn()));
        let turn = sent.wait().await;
        cancel_guard.0 = None;
        turn
    }
}

impl RuntimeSubject {
    /// Creates a subject. `configure` adds the instructions, the model and the tools. The builder passed to it already
    /// contains the sample's files and has the eval's `max_turns` as its iteration limit.
    pub fn new(
        configure: impl Fn(AgentBuilder, &Sample, &RunCx) -> Result<AgentBuilder, SetupError> + Send + Sync + 'static,
    ) -> Self {
        Self { configure: Box::new(configure) }
    }

    fn start_conversation(&self, sample: &Sample, cx: &RunCx) -> Result<Conversation, SetupError> {
        let agent = Agent::builder().max_iterations(cx.max_turns);
        let agent = sample.files.iter().fold(agent, |agent, (path, text)| agent.file(path, text));
        let agent = (self.configure)(agent, sample, cx)?.build()?;
        Ok(Conversation { session: Engine::new().create(agent), last_reported_sequence: 0 })
    }

    async fn try_run(&self, sample: &Sample, cx: &RunCx) -> Result<Transcript, SetupError> {
        let shared = cx.state::<Mutex<Option<Conversation>>>();
        let mut shared = shared.lock().await;
        let conversation = match &mut *shared {
            Some(conversation) if cx.conversation.len() > 1 => conversation,
            slot => slot.insert(self.start_conversation(sample, cx)?),
        };
        let mut transcript = Transcript::default();
        for parts in get_pending_messages(sample, cx) {
            let content = parts.iter().map(convert_part).collect::<Result<_, _>>()?;
            let turn = conversation.run_turn(content).await;
            transcript = turn.map_or_else(|error| Transcript::failed(error.to_string()), convert_turn);
            if !transcript.succeeded() {
                break;
            }
        }
        let mut builder = TranscriptBuilder::new(cx);
        for event in conversation.session.events_after(conversation.last_reported_sequence).await? {
            conversation.last_reported_sequence = event.sequence().unwrap_or(conversation.last_reported_sequence);
            builder.record_event(&event);
        }
        Ok(builder.finish(transcript))
    }
}

#[async_trait]
impl Subject for RuntimeSubject {
    async fn run(&self, sample: &Sample, cx: &RunCx) -> Transcript {
        let outcome = self.try_run(sample, cx).await;
        outcome.unwrap_or_else(|error| Transcript::broken(format!("could not run the Everruns agent: {error}")))
    }
}

/// Returns the simulated user's latest message, or else the sample's turns with its attachments added to the last.
fn get_pending_messages(sample: &Sample, cx: &RunCx) -> Vec<Vec<Part>> {
    if let Some(latest) = cx.conversation.last() {
        return vec![latest.content.clone()];
    }
    let mut messages: Vec<_> = sample.input.iter().map(|turn| vec![Part::text(turn)]).collect();
    let mut last = messages.pop().unwrap_or_default();
    last.extend_from_slice(&sample.attachments);
    messages.push(last);
    messages
}

fn convert_part(part: &Part) -> Result<ContentPart, SetupError> {
    Ok(match part {
        Part::Text { text } => ContentPart::text(text),
        Part::Json { json } => ContentPart::text(json.to_string()),
        Part::Image { source: Source::Uri(url), .. } => ContentPart::Image(ImageContentPart::from_url(url)),
        Part::Image { source: Source::Data(data), media_type } => {
            ContentPart::Image(ImageContentPart::from_base64(data, media_type))
        }
        other => return Err(format!("only text, JSON and images can be sent; remove the {} part", other.kind()).into()),
    })
}

fn convert_turn(turn: Turn) -> Transcript {
    let error = match turn.stop_reason {
        TurnStopReason::MaxTurnRequests => {
            Some(format!("the agent had not finished after {} iterations; raise `max_turns`", turn.iterations))
        }
        _ if turn.success => None,
        reason => Some(turn.error.unwrap_or_else(|| format!("the turn stopped: {reason:?}"))),
    };
    Transcript { error, ..Transcript::response(turn.response) }
}
