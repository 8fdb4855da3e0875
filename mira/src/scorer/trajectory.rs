//! Scorers that require a trajectory: tool call arguments, tool results and step counts.

use serde_json::Value;

use super::Scorer;
use super::budget::build_limit_scorer;
use super::check::{CheckOutcome, CheckResult, build_validated_scorer, check, compile_regex};
use super::formatting::{format_json, format_list, format_parameter, quote_text};
use super::json::is_json_equal;
use super::subagents::{collect_calls_recursively, require_observed_calls};
use super::tools::format_call_list;
use crate::{ToolInvocation, Trajectory, Transcript};

/// Passes if any call of `tool` has `value` at `pointer` in its arguments.
///
/// `pointer` is a JSON pointer, such as `/city`.
pub fn tool_called_with(
    tool: impl Into<String>,
    pointer: impl Into<String>,
    value: impl Into<Value>,
) -> Box<dyn Scorer> {
    let (tool, pointer, value) = (tool.into(), pointer.into(), value.into());
    let name = format!(
        "tool_called_with({}, {}, {})",
        format_parameter(&tool),
        format_parameter(&pointer),
        format_parameter(&value)
    );
    build_validated_scorer(name, validate_json_pointer(pointer), move |pointer, _, transcript| {
        check_any_argument(transcript, &tool, pointer, &format_json(&value), |actual| is_json_equal(&value, actual))
    })
}

/// Passes if any call of `tool` has a string at `pointer` in its arguments that matches `pattern`.
///
/// `pointer` is a JSON pointer, such as `/city`, and `pattern` is a regular expression.
pub fn tool_arg_matches(
    tool: impl Into<String>,
    pointer: impl Into<String>,
    pattern: impl Into<String>,
) -> Box<dyn Scorer> {
    let (tool, pointer, pattern) = (tool.into(), pointer.into(), pattern.into());
    let name = format!(
        "tool_arg_matches({}, {}, {})",
        format_parameter(&tool),
        format_parameter(&pointer),
        format_parameter(&pattern)
    );
    let prepared = validate_json_pointer(pointer).and_then(|pointer| Ok((pointer, compile_regex(&pattern)?)));
    build_validated_scorer(name, prepared, move |(pointer, regex), _, transcript| {
        let expected = format!("a string matching {}", quote_text(regex.as_str()));
        check_any_argument(transcript, &tool, pointer, &expected, |actual| {
            actual.as_str().is_some_and(|text| regex.is_match(text))
        })
    })
}

/// Passes if the result of any call of `tool` contains `needle`.
pub fn observation_contains(tool: impl Into<String>, needle: impl Into<String>) -> Box<dyn Scorer> {
    let (tool, needle) = (tool.into(), needle.into());
    check(
        format!("observation_contains({}, {})", format_parameter(&tool), format_parameter(&needle)),
        move |_, transcript| {
            let expected = format!("{} in a result of {}", quote_text(&needle), quote_text(&tool));
            let predicate = |call: &ToolInvocation| call.result.is_some_and(|result| result.text().contains(&needle));
            let format_call =
                |call: &ToolInvocation| call.result.map_or("no result".to_owned(), |result| quote_text(&result.text()));
            check_any_call(transcript, &tool, &expected, predicate, format_call)
        },
    )
}

/// Passes if the trajectory has at most `max` steps, counting system, user and agent steps.
pub fn steps_within(max: usize) -> Box<dyn Scorer> {
    build_limit_scorer("steps_within", max as u64, "steps", |transcript| {
        Ok(require_trajectory(transcript)?.steps.len() as u64)
    })
}

pub(super) fn require_trajectory(transcript: &Transcript) -> Result<&Trajectory, String> {
    require_observed_calls(transcript)?;
    transcript.trajectory.as_ref().ok_or_else(|| {
        "the transcript has no trajectory; have the subject return one, as with `Transcript::from_trajectory` \
         or `CliSubject::transcript`"
            .to_owned()
    })
}

fn check_any_argument(
    transcript: &Transcript,
    tool: &str,
    pointer: &str,
    expected: &str,
    is_match: impl Fn(&Value) -> bool,
) -> CheckResult {
    let expected = format!("a call of {} with {expected} at {}", quote_text(tool), quote_text(pointer));
    let predicate =
        |call: &ToolInvocation| call.arguments.and_then(|arguments| arguments.pointer(pointer)).is_some_and(&is_match);
    let format_call = |call: &ToolInvocation| {
        let arguments = call.arguments.unwrap_or(&Value::Null);
        arguments.pointer(pointer).map_or_else(|| format!("nothing there in {}", format_json(arguments)), format_json)
    };
    check_any_call(transcript, tool, &expected, predicate, format_call)
}

fn check_any_call(
    transcript: &Transcript,
    tool: &str,
    expected: &str,
    predicate: impl Fn(&ToolInvocation) -> bool,
    format_call: impl Fn(&ToolInvocation) -> String,
) -> CheckResult {
    let calls = collect_calls_recursively(require_trajectory(transcript)?);
    let tool_calls = || calls.iter().filter(|call| call.name == tool);
    Ok(if tool_calls().any(predicate) {
        CheckOutcome::pass(format!("found {expected}"))
    } else if tool_calls().any(|call| call.arguments.is_none()) {
        return Err(format!(
            "expected {expected}, and the subject reported only the call's name; have it return a trajectory"
        ));
    } else if tool_calls().next().is_some() {
        CheckOutcome::mismatch(expected, format_list(tool_calls().map(format_call)))
    } else {
        CheckOutcome::mismatch(expected, format_call_list(calls.iter().map(|call| call.name)))
    })
}

fn validate_json_pointer(pointer: String) -> Result<String, String> {
    if !pointer.is_empty() && !pointer.starts_with('/') {
        Err(format!("a JSON pointer starts with `/`; write {}", quote_text(&format!("/{pointer}"))))
    } else if pointer.split('~').skip(1).any(|escaped| !escaped.starts_with(['0', '1'])) {
        Err("a JSON pointer cannot contain an unescaped `~`; write it as `~0`".to_owned())
    } else {
        Ok(pointer)
    }
}
