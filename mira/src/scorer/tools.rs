//! Scorers for the names and number of tool calls, including those of subagents.

use std::collections::BTreeSet;

use super::Scorer;
use super::budget::build_limit_scorer;
use super::check::{CheckOutcome, CheckResult, check};
use super::formatting::{format_list, format_parameter, quote_text};
use super::subagents::{ReportedCalls, require_all_tool_names, require_observed_calls};
use crate::Transcript;

/// Passes if the agent or any of its subagents called `tool`.
pub fn tool_called(tool: impl Into<String>) -> Box<dyn Scorer> {
    let tool = tool.into();
    check(format!("tool_called({})", format_parameter(&tool)), move |_, transcript| {
        check_tool_called(transcript, &tool, true)
    })
}

/// Passes if neither the agent nor any of its subagents called `tool`.
pub fn tool_not_called(tool: impl Into<String>) -> Box<dyn Scorer> {
    let tool = tool.into();
    check(format!("tool_not_called({})", format_parameter(&tool)), move |_, transcript| {
        check_tool_called(transcript, &tool, false)
    })
}

/// Passes if the agent and its subagents made at most `max` tool calls.
pub fn tool_calls_within(max: usize) -> Box<dyn Scorer> {
    build_limit_scorer("tool_calls_within", max as u64, "tool calls", |transcript| {
        require_observed_calls(transcript)?;
        let ReportedCalls { names, unnamed_count } = ReportedCalls::from_transcript(transcript);
        Ok(names.len().saturating_add(unnamed_count) as u64)
    })
}

/// Passes if the agent and its subagents called each of `tools` and no other tool. Order and repetition are ignored.
pub fn tools_used_exactly(tools: impl IntoIterator<Item = impl Into<String>>) -> Box<dyn Scorer> {
    let expected: BTreeSet<String> = tools.into_iter().map(Into::into).collect();
    check(format!("tools_used_exactly({})", format_parameter(&expected)), move |_, transcript| {
        let used = BTreeSet::from_iter(require_all_tool_names(transcript)?);
        Ok(CheckOutcome::from_comparison(
            used.iter().eq(&expected),
            format!("exactly these tools: {}", format_list(&expected)),
            format_list(&used),
        ))
    })
}

/// Passes if both tools were called, and the first call of `first` preceded the first call of `second`.
pub fn tool_called_before(first: impl Into<String>, second: impl Into<String>) -> Box<dyn Scorer> {
    let (first, second) = (first.into(), second.into());
    check(
        format!("tool_called_before({}, {})", format_parameter(&first), format_parameter(&second)),
        move |_, transcript| {
            let names = require_all_tool_names(transcript)?;
            let find_index = |tool: &str| names.iter().position(|name| *name == tool);
            let ordered = find_index(&first).zip(find_index(&second)).is_some_and(|(first, second)| first < second);
            Ok(CheckOutcome::from_comparison(
                ordered,
                format!("{} before {}", quote_text(&first), quote_text(&second)),
                format_call_list(&names),
            ))
        },
    )
}

fn check_tool_called(transcript: &Transcript, tool: &str, expected: bool) -> CheckResult {
    let is_called = ReportedCalls::from_transcript(transcript).names.contains(&tool);
    let is_own_call = || {
        transcript.tool_calls.iter().any(|name| name == tool)
            || transcript.tool_invocations().iter().any(|call| call.name == tool)
    };
    let actual = match is_called {
        true if is_own_call() => "a call of it".to_owned(),
        true => "a subagent's call of it".to_owned(),
        false => format_call_list(&require_all_tool_names(transcript)?),
    };
    Ok(CheckOutcome::from_comparison(
        is_called == expected,
        format!("{} call of {}", if expected { "a" } else { "no" }, quote_text(tool)),
        actual,
    ))
}

pub(super) fn format_call_list(calls: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    let mut calls = calls.into_iter().peekable();
    if calls.peek().is_none() { "no tool calls".to_owned() } else { format!("these calls: {}", format_list(calls)) }
}
