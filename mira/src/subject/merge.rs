//! Merges the turns of a conversation into one transcript, whose trajectory has both user and agent steps.

use std::mem::take;

use super::program_run::ProgramSession;
use crate::{Message, Role, RunCx, Transcript};
use mira_protocol::trajectory::{Agent, Step, StepContent, StepSource, Trajectory};

#[derive(Default)]
pub(super) struct TranscriptMerger {
    merged: Transcript,
    trajectory: Option<Trajectory>,
}

impl TranscriptMerger {
    /// Adds `turn`, the subject's response to the last message of `cx.conversation`.
    pub fn add_turn(&mut self, mut turn: Transcript, cx: &RunCx) {
        remove_previous_turns(&mut turn, &cx.conversation);
        self.add_steps(&mut turn, cx);
        let merged = &mut self.merged;
        merged.iterations = merged.iterations.saturating_add(turn.iterations.max(1));
        merged.tool_calls_count = merged.tool_calls_count.saturating_add(turn.tool_calls_count);
        merged.tool_calls.append(&mut turn.tool_calls);
        merged.usage += turn.usage;
        merged.timing.duration_ms = merged.timing.duration_ms.saturating_add(turn.timing.duration_ms);
        merged.timing.time_to_first_token_ms =
            merged.timing.time_to_first_token_ms.or(turn.timing.time_to_first_token_ms);
        merged.replayed |= turn.replayed;
        merged.cost_unknown |= turn.cost_unknown;
        merged.unobserved |= turn.unobserved;
        merged.response_truncated = turn.response_truncated;
        for (reason, count) in take(&mut turn.incomplete_replies) {
            let total = merged.incomplete_replies.entry(reason).or_default();
            *total = total.saturating_add(count);
        }
        merged.metrics.append(&mut turn.metrics);
        merged.retrieved.append(&mut turn.retrieved);
        merged.events.append(&mut turn.events);
        merged.stderr.push_str(&turn.stderr);
        // A `CliSubject` turn captures the entire working directory, so a file missing from it was deleted.
        if cx.state::<ProgramSession>().has_workspace() {
            merged.files.clear();
            merged.seeded_files = take(&mut turn.seeded_files);
            merged.truncated_files = turn.truncated_files.take();
            merged.workspace = turn.workspace.take();
        }
        merged.files.append(&mut turn.files);
        merged.final_response = take(&mut turn.final_response);
        merged.output = take(&mut turn.output);
        self.apply_final_status(turn);
    }

    /// Returns the merged transcript with `error`, which occurred between two turns.
    pub fn finish_with_error(mut self, error: Transcript) -> Transcript {
        self.apply_final_status(error);
        self.finish()
    }

    pub fn finish(mut self) -> Transcript {
        if let Some(trajectory) = &mut self.trajectory {
            trajectory.renumber();
            trajectory.final_metrics = Some(self.merged.usage.into());
        }
        Transcript { trajectory: self.trajectory, ..self.merged }
    }

    fn apply_final_status(&mut self, mut last_turn: Transcript) {
        self.merged.metadata.append(&mut last_turn.metadata);
        self.merged.error = last_turn.error;
        self.merged.error_kind = last_turn.error_kind;
        self.merged.error_code = last_turn.error_code;
        self.merged.retry_after_ms = last_turn.retry_after_ms;
    }

    fn add_steps(&mut self, turn: &mut Transcript, cx: &RunCx) {
        let mut turn_trajectory =
            turn.trajectory.take().unwrap_or_else(|| Trajectory::new(Agent::new(&cx.target.label, "")));
        let (mut steps, subagents) =
            (take(&mut turn_trajectory.steps), take(&mut turn_trajectory.subagent_trajectories));
        let merged = self.trajectory.get_or_insert(turn_trajectory);

        let preamble = steps.iter().take_while(|step| step.source == StepSource::System).count();
        for step in steps.drain(..preamble) {
            if !merged.steps.iter().any(|earlier| earlier.source == step.source && earlier.message == step.message) {
                merged.steps.push(step);
            }
        }
        if steps.first().is_none_or(|first| first.source != StepSource::User) {
            let user_parts = cx.conversation.last().map_or(&[][..], |message| &message.content);
            merged.steps.push(Step::new(0, StepSource::User, StepContent::from_parts(user_parts)));
        }
        // The trajectory must contain the final response, even if the subject reported it outside its steps.
        match steps.iter().rfind(|step| step.source == StepSource::Agent) {
            None => steps.extend(turn.synthesize_steps()),
            Some(last) if last.message.text().is_empty() && !turn.final_response.is_empty() => {
                steps.push(Step::new(0, StepSource::Agent, &turn.final_response));
            }
            Some(_) => {}
        }
        for mut subagent in subagents {
            if merged.subagent_trajectories.iter().any(|earlier| earlier.trajectory_id == subagent.trajectory_id) {
                rename_subagent(&mut subagent, &mut steps, cx.conversation.len().div_ceil(2));
            }
            merged.subagent_trajectories.push(subagent);
        }
        merged.steps.append(&mut steps);
    }
}

fn rename_subagent(subagent: &mut Trajectory, steps: &mut [Step], turn: usize) {
    let new_id = subagent.trajectory_id.as_ref().map(|id| format!("{id}-turn-{turn}"));
    let references =
        steps.iter_mut().flat_map(Step::results_mut).flat_map(|result| &mut result.subagent_trajectory_ref);
    for reference in references.filter(|reference| reference.trajectory_id == subagent.trajectory_id) {
        reference.trajectory_id.clone_from(&new_id);
    }
    subagent.trajectory_id = new_id;
}

/// Removes the steps of earlier turns from `turn`. Many agents report their entire session on every turn, which would
/// otherwise be counted repeatedly.
fn remove_previous_turns(turn: &mut Transcript, conversation: &[Message]) {
    let Some(trajectory) = &mut turn.trajectory else { return };
    let mut previous_step_count = 0;
    for answer in conversation.iter().filter(|message| message.role == Role::Assistant).map(Message::text) {
        let is_answered = |pair: &[Step]| {
            pair[0].source == StepSource::Agent
                && pair[1].source == StepSource::User
                && pair[0].message.text() == answer
        };
        previous_step_count +=
            trajectory.steps[previous_step_count..].windows(2).position(is_answered).map_or(0, |index| index + 1);
    }
    if previous_step_count == 0 {
        return;
    }
    let mut derived = Transcript::default();
    trajectory.project_into(&mut derived);
    for step in trajectory.steps.drain(..previous_step_count) {
        if step.metrics.is_some() {
            trajectory.final_metrics = None;
        }
        let started: Vec<_> = step.results().iter().flat_map(|result| &result.subagent_trajectory_ref).collect();
        trajectory.subagent_trajectories.retain(|sub| started.iter().all(|old| old.trajectory_id != sub.trajectory_id));
    }
    // Values set by the subject describe this turn. Values derived from the trajectory include earlier turns.
    clear_if_equal(&mut turn.tool_calls, &derived.tool_calls);
    clear_if_equal(&mut turn.tool_calls_count, &derived.tool_calls_count);
    clear_if_equal(&mut turn.iterations, &derived.iterations);
    clear_if_equal(&mut turn.usage, &derived.usage);
    turn.project_trajectory();
}

fn clear_if_equal<T: Default + PartialEq>(field: &mut T, derived: &T) {
    if field == derived {
        *field = T::default();
    }
}
