//! Conversions between a transcript's flat fields and the steps of a trajectory.

use serde_json::json;

use crate::trajectory::{
    NAME_ONLY_KEY, Recorder, Step, StepContent, StepSource, ToolCall, Trajectory, count_incomplete_replies,
};
use crate::{Part, Transcript, Usage, collect_map};

impl Transcript {
    /// Returns the response as content parts, including its text.
    #[doc(hidden)]
    pub fn build_response_parts(&self) -> Vec<Part> {
        let has_text = self.output.iter().any(|part| part.as_text().is_some());
        let needs_text_part = self.output.is_empty() || !(has_text || self.final_response.is_empty());
        needs_text_part
            .then(|| Part::text(&self.final_response))
            .into_iter()
            .chain(self.output.iter().cloned())
            .collect()
    }

    /// Builds steps from the flat fields: one with the names of the called tools, then one with the response.
    #[doc(hidden)]
    pub fn synthesize_steps(&self) -> Vec<Step> {
        let call = |(number, name)| ToolCall {
            extra: collect_map([(NAME_ONLY_KEY.to_owned(), true.into())]),
            ..ToolCall::new(format!("call_{number}"), name, json!({}))
        };
        let tool_calls: Vec<_> = (1..).zip(&self.tool_calls).map(call).collect();
        let calls = (!tool_calls.is_empty()).then(|| Step { tool_calls, ..Step::default() });
        calls
            .into_iter()
            .chain([Step::new(0, StepSource::Agent, StepContent::from_parts(&self.build_response_parts()))])
            .collect()
    }
}

impl Trajectory {
    /// Fills the transcript's flat fields that are still empty.
    #[doc(hidden)]
    pub fn project_into(&self, transcript: &mut Transcript) {
        let agent_steps = || self.steps.iter().filter(|step| step.source == StepSource::Agent);
        if transcript.final_response.is_empty()
            && let Some(last) = agent_steps().next_back()
        {
            transcript.final_response = last.message.text().into_owned();
        }
        if transcript.tool_calls.is_empty() {
            let calls = self.steps.iter().flat_map(|step| &step.tool_calls);
            transcript.tool_calls = calls.map(|call| call.function_name.clone()).collect();
        }
        if transcript.tool_calls_count == 0 {
            transcript.tool_calls_count = transcript.tool_calls.len();
        }
        if transcript.iterations == 0 {
            transcript.iterations = agent_steps().filter(|step| step.llm_call_count != Some(0)).count();
        }
        if transcript.incomplete_replies.is_empty() {
            transcript.incomplete_replies = count_incomplete_replies(self.steps.iter().filter_map(Step::stop_reason));
        }
        if transcript.usage == Usage::default() {
            transcript.usage = self.usage();
        }
    }
}

impl Recorder {
    /// Returns a transcript of the trajectory recorded so far.
    pub fn transcript(&self) -> Transcript {
        Transcript::from_trajectory(self.trajectory())
    }
}
