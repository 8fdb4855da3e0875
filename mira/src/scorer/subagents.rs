//! Lists the tool calls of an agent together with those of its subagents.

use std::collections::HashMap;

use crate::{ToolInvocation, Trajectory, Transcript};

/// Returns the calls of `trajectory` and its subagents. A subagent's calls follow the step whose result refers to it,
/// or come last if no step does.
pub(crate) fn collect_calls_recursively(trajectory: &Trajectory) -> Vec<ToolInvocation<'_>> {
    let mut subagents: Vec<_> = trajectory.subagent_trajectories.iter().map(Some).collect();
    let ids = trajectory.subagent_trajectories.iter().map(|subagent| subagent.trajectory_id.as_deref());
    let index_by_id: HashMap<_, _> = ids.zip(0..).filter_map(|(id, index)| Some((id?, index))).collect();
    let mut calls = Vec::new();
    for step in &trajectory.steps {
        calls.extend(step.tool_invocations());
        for reference in step.results().iter().flat_map(|result| &result.subagent_trajectory_ref) {
            let index: Option<&usize> = reference.trajectory_id.as_deref().and_then(|id| index_by_id.get(id));
            calls.extend(
                index.and_then(|index| subagents[*index].take()).into_iter().flat_map(collect_calls_recursively),
            );
        }
    }
    calls.extend(subagents.into_iter().flatten().flat_map(collect_calls_recursively));
    calls
}

/// The tool calls that a transcript reports, including those of subagents.
pub(super) struct ReportedCalls<'a> {
    pub names: Vec<&'a str>,
    /// The number of calls that were counted but not named.
    pub unnamed_count: usize,
}

impl<'a> ReportedCalls<'a> {
    pub fn from_transcript(transcript: &'a Transcript) -> Self {
        let get_names = |calls: Vec<ToolInvocation<'a>>| calls.into_iter().map(|call| call.name).collect::<Vec<_>>();
        let own_names = get_names(transcript.tool_invocations());
        let unnamed_count =
            transcript.tool_calls_count.saturating_sub(own_names.len().max(transcript.tool_calls.len()));
        let names = match &transcript.trajectory {
            None => own_names,
            Some(trajectory) if transcript.tool_calls.is_empty() || transcript.tool_calls == own_names => {
                get_names(collect_calls_recursively(trajectory))
            }
            // Names that the subject set take precedence over those in its steps.
            Some(trajectory) => {
                let subagent_calls = trajectory.subagent_trajectories.iter().flat_map(collect_calls_recursively);
                transcript.tool_calls.iter().map(String::as_str).chain(subagent_calls.map(|call| call.name)).collect()
            }
        };
        Self { names, unnamed_count }
    }
}

/// Returns `Err` if the subject had no way to report its tool calls.
pub(super) fn require_observed_calls(transcript: &Transcript) -> Result<(), String> {
    super::budget::require_observed(transcript.unobserved.tool_calls, "tool calls")
}

/// Returns the tool name of each call. Returns `Err` if some calls may be missing, because an incomplete list cannot
/// prove that a tool was not called.
pub(super) fn require_all_tool_names(transcript: &Transcript) -> Result<Vec<&str>, String> {
    require_observed_calls(transcript)?;
    let ReportedCalls { names, unnamed_count } = ReportedCalls::from_transcript(transcript);
    if unnamed_count > 0 {
        let count = transcript.tool_calls_count;
        return Err(format!(
            "the subject counted {count} tool calls but named {}; set `tool_calls`",
            count - unnamed_count
        ));
    }
    Ok(names)
}
