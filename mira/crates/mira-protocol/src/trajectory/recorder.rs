//! Builds a trajectory while an agent runs.

use std::collections::{HashMap, VecDeque};
use std::sync::{Arc, Mutex, MutexGuard};

use serde_json::Value;

use super::{Agent, ObservationResult, Step, StepContent, StepSource, ToolCall, Trajectory};
use crate::sync::lock;
use crate::usage::Usage;

/// Records an agent's messages, tool calls and results as they happen. Clones share one trajectory.
///
/// ```
/// # use mira_protocol::trajectory::Recorder;
/// use serde_json::json;
///
/// let recorder = Recorder::new("forecaster", "1.0");
/// recorder.user("Do I need a coat in Oslo?");
/// recorder.tool("weather", json!({"city": "Oslo"}), "-3 °C");
/// recorder.agent("Yes, it is freezing.");
///
/// let transcript = recorder.transcript();
/// assert_eq!(transcript.final_response, "Yes, it is freezing.");
/// assert_eq!(transcript.tool_calls, ["weather"]);
/// ```
#[derive(Clone, Debug)]
pub struct Recorder(Arc<Mutex<RecorderState>>);

#[derive(Debug)]
struct RecorderState {
    trajectory: Trajectory,
    /// For each call id, the indices of the steps awaiting its result. Models reuse ids.
    pending_calls: HashMap<String, VecDeque<usize>>,
    call_count: usize,
}

impl Recorder {
    /// Creates a recorder for the agent with `name` and `version`.
    pub fn new(name: impl Into<String>, version: impl Into<String>) -> Self {
        Self::for_agent(Agent::new(name, version))
    }

    /// Creates a recorder for `agent`, which may also specify a model and tools.
    pub fn for_agent(agent: Agent) -> Self {
        Self(Arc::new(Mutex::new(RecorderState {
            trajectory: Trajectory::new(agent),
            pending_calls: HashMap::new(),
            call_count: 0,
        })))
    }

    /// Records the system prompt.
    pub fn system(&self, message: impl Into<StepContent>) {
        self.step(Step::new(0, StepSource::System, message));
    }

    /// Records a user message.
    pub fn user(&self, message: impl Into<StepContent>) {
        self.step(Step::new(0, StepSource::User, message));
    }

    /// Records a model reply. The last one is the final response.
    pub fn agent(&self, message: impl Into<StepContent>) {
        self.step(Step::new(0, StepSource::Agent, message));
    }

    /// Records `step` with the next step id. Supply the results of its tool calls with [`Self::tool_result`].
    pub fn step(&self, step: Step) {
        self.lock_state().push_step(step);
    }

    /// Records a tool call together with its result.
    pub fn tool(&self, name: impl Into<String>, arguments: Value, result: impl Into<StepContent>) {
        self.tool_result(self.tool_call(name, arguments), result);
    }

    /// Records a tool call and returns its id. Adds it to the latest reply, or to a new one if that has results.
    pub fn tool_call(&self, name: impl Into<String>, arguments: Value) -> String {
        let mut state = self.lock_state();
        state.call_count += 1;
        let id = format!("call_{}", state.call_count);
        let index = state.get_or_push_agent_step(|step| step.observation.is_none());
        state.trajectory.steps[index].tool_calls.push(ToolCall::new(&id, name, arguments));
        state.register_pending_call(&id, index);
        id
    }

    /// Records the result of the tool call `id`.
    pub fn tool_result(&self, id: impl Into<String>, result: impl Into<StepContent>) {
        let (source_call_id, content) = (Some(id.into()), Some(result.into()));
        self.record_observation(ObservationResult { source_call_id, content, ..ObservationResult::default() });
    }

    /// Adds tokens and cost to the latest reply.
    pub fn usage(&self, mut usage: Usage) {
        let mut state = self.lock_state();
        let index = state.get_or_push_agent_step(|_| true);
        let metrics = &mut state.trajectory.steps[index].metrics;
        usage += metrics.as_ref().map(|earlier| earlier.usage()).unwrap_or_default();
        *metrics = Some(usage.into());
    }

    /// Returns the trajectory recorded so far.
    pub fn trajectory(&self) -> Trajectory {
        self.lock_state().trajectory.clone()
    }

    /// Attaches `result` to the step that made its call. An unmatched result gets a new system step, because ATIF
    /// stores results only in steps.
    #[doc(hidden)]
    pub fn record_observation(&self, mut result: ObservationResult) {
        let mut state = self.lock_state();
        let caller = result.source_call_id.as_ref().and_then(|id| state.pending_calls.get_mut(id)?.pop_front());
        let index = caller.unwrap_or_else(|| {
            result.source_call_id = None;
            state.push_step(Step::new(0, StepSource::System, ""))
        });
        state.trajectory.steps[index].observation.get_or_insert_default().results.push(result);
    }

    fn lock_state(&self) -> MutexGuard<'_, RecorderState> {
        lock(&self.0)
    }
}

impl RecorderState {
    fn push_step(&mut self, step: Step) -> usize {
        let index = self.trajectory.steps.len();
        for call in &step.tool_calls {
            self.register_pending_call(&call.tool_call_id, index);
        }
        self.trajectory.steps.push(Step { step_id: index as u64 + 1, ..step });
        index
    }

    fn register_pending_call(&mut self, id: &str, index: usize) {
        let steps = self.pending_calls.entry(id.to_owned()).or_default();
        // An unanswered call in an earlier step must not receive this call's result.
        if steps.back() != Some(&index) {
            steps.clear();
        }
        steps.push_back(index);
    }

    /// Returns the index of the last step if it is an agent step satisfying `predicate`, or else appends a new one.
    fn get_or_push_agent_step(&mut self, predicate: impl Fn(&Step) -> bool) -> usize {
        match self.trajectory.steps.last() {
            Some(last) if last.source == StepSource::Agent && predicate(last) => self.trajectory.steps.len() - 1,
            _ => self.push_step(Step::default()),
        }
    }
}
