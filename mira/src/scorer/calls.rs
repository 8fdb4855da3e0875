//! Scorers that match the actual tool calls against a list of expected calls.

use std::collections::{HashMap, VecDeque};

use serde::{Deserialize, Deserializer, Serialize};
use serde_json::Value;

use super::Scorer;
use super::call_index::ToolCallIndex;
use super::check::{CheckOutcome, CheckResult, check, get_expected, require_expected};
use super::formatting::{format_json, format_parameter};
use super::json::{decode_json_string, describe_first_mismatch, is_subset};
use super::subagents::{collect_calls_recursively, require_all_tool_names};
use super::tools::format_call_list;
use super::trajectory::require_trajectory;
use crate::{ToolInvocation, Transcript};
use mira_protocol::text::truncate_text;

/// How [`tool_calls_match`] compares the actual calls with the expected calls.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Order {
    /// The expected calls must occur in order, with no other calls.
    Exact,
    /// The expected calls must occur in order. Other calls are allowed.
    InOrder,
    /// The expected calls may occur in any order. Other calls are allowed.
    Any,
}

/// A tool call that the agent is expected to make. A string converts into a call of that tool with any arguments.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct ExpectedCall {
    name: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    arguments: Option<Value>,
}

impl ExpectedCall {
    /// Expects a call of the tool `name`, with any arguments.
    pub fn new(name: impl Into<String>) -> Self {
        Self { name: name.into(), arguments: None }
    }

    /// Requires the call's arguments to include `arguments`. Additional object fields are allowed.
    pub fn with_arguments(self, arguments: impl Into<Value>) -> Self {
        Self { arguments: Some(arguments.into()), ..self }
    }

    /// Parses a tool name or a `{"name", "arguments"}` object. Unknown fields are rejected, because a misspelled
    /// `arguments` would match every call.
    fn from_json(call: &Value) -> Option<Self> {
        let Value::Object(fields) = call else { return call.as_str().map(Self::new) };
        let arguments = fields.get("arguments").filter(|arguments| !arguments.is_null()).cloned();
        let known = fields.keys().all(|field| field == "name" || field == "arguments");
        known.then_some(Self { name: fields.get("name")?.as_str()?.to_owned(), arguments })
    }

    fn matches_call(&self, call: &ToolInvocation) -> bool {
        self.name == call.name
            && self
                .arguments
                .as_ref()
                .is_none_or(|expected_calls| call.arguments.is_some_and(|actual| is_subset(expected_calls, actual)))
    }
}

impl<'de> Deserialize<'de> for ExpectedCall {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Self::from_json(&Value::deserialize(deserializer)?)
            .ok_or_else(|| serde::de::Error::custom("expected a tool name, or an object with `name` and `arguments`"))
    }
}

impl<T: Into<String>> From<T> for ExpectedCall {
    fn from(name: T) -> Self {
        Self::new(name)
    }
}

/// Passes if each of `calls` matches a distinct call of the agent or a subagent, in the sequence that `order` requires.
///
/// If `calls` is empty, passes only if the agent made no tool calls.
///
/// ```
/// use mira::scorer::{ExpectedCall, Order, tool_calls_match};
/// use mira::serde_json::json;
///
/// let by_name = tool_calls_match(Order::InOrder, ["search", "book"]);
/// let paris = tool_calls_match(Order::Any, [ExpectedCall::new("search").with_arguments(json!({"city": "Paris"}))]);
/// ```
pub fn tool_calls_match(order: Order, calls: impl IntoIterator<Item = impl Into<ExpectedCall>>) -> Box<dyn Scorer> {
    let calls: Vec<ExpectedCall> = calls.into_iter().map(Into::into).collect();
    let name = format!("tool_calls_match({order:?}, {})", format_parameter(&calls));
    check(name, move |_, transcript| compare_calls(order, &calls, transcript))
}

/// Like [`tool_calls_match`], but reads the expected calls from the sample's expected answer, for example
/// `["search", {"name": "book", "arguments": {"seats": 2}}]`.
pub fn tool_calls_match_expected(order: Order) -> Box<dyn Scorer> {
    require_expected(check(format!("tool_calls_match_expected({order:?})"), move |sample, transcript| {
        let expected = decode_json_string(get_expected(sample)?);
        let calls: Option<Vec<_>> =
            expected.as_array().and_then(|calls| calls.iter().map(ExpectedCall::from_json).collect());
        let calls = calls.ok_or_else(|| {
            let actual = format_json(&expected);
            format!(
                "the sample's expected answer is {actual}; make it a list of names, or of {{\"name\", \"arguments\"}}"
            )
        })?;
        compare_calls(order, &calls, transcript)
    }))
}

fn compare_calls(order: Order, expected_calls: &[ExpectedCall], transcript: &Transcript) -> CheckResult {
    let with_arguments = expected_calls.iter().any(|call| call.arguments.is_some());
    let actual_calls: Vec<_> = if with_arguments {
        collect_calls_recursively(require_trajectory(transcript)?)
    } else {
        require_all_tool_names(transcript)?.into_iter().map(ToolInvocation::from_name).collect()
    };
    let unmatched = match order {
        Order::Exact => (0..expected_calls.len()).find(|&expected_index| {
            !actual_calls.get(expected_index).is_some_and(|call| expected_calls[expected_index].matches_call(call))
        }),
        Order::InOrder => {
            let mut rest = actual_calls.iter();
            expected_calls.iter().position(|expected| !rest.any(|call| expected.matches_call(call)))
        }
        Order::Any => find_first_unmatched(expected_calls, &actual_calls),
    };
    if let Some(outcome) =
        unmatched.and_then(|expected_index| describe_closest_call(expected_index, expected_calls, &actual_calls))
    {
        return Ok(outcome);
    }
    let actual = |from: usize| {
        format_call_list(actual_calls.iter().skip(from).map(|call| format_call(call.name, call.arguments)))
    };
    Ok(match unmatched {
        Some(expected_index) => {
            let call =
                format_call(&expected_calls[expected_index].name, expected_calls[expected_index].arguments.as_ref());
            match order {
                Order::Exact => CheckOutcome::mismatch(
                    format!("{call} as call {}", expected_index + 1),
                    actual(expected_index) + " from there on",
                ),
                _ => CheckOutcome::mismatch(
                    format!("{call} (number {} of {} expected)", expected_index + 1, expected_calls.len()),
                    actual(0),
                ),
            }
        }
        None if actual_calls.len() > expected_calls.len() && (order == Order::Exact || expected_calls.is_empty()) => {
            CheckOutcome::mismatch(
                format!("no call beyond the {} expected", expected_calls.len()),
                actual(expected_calls.len()),
            )
        }
        None => CheckOutcome::pass("found every expected call"),
    })
}

/// If the tool of `expected_calls[expected_index]` was called but never with the expected arguments, returns a failure
/// that describes how the closest call differs.
fn describe_closest_call(
    expected_index: usize,
    expected_calls: &[ExpectedCall],
    actual_calls: &[ToolInvocation],
) -> Option<CheckOutcome> {
    let expected = Some(&expected_calls[expected_index])
        .filter(|expected| !actual_calls.iter().any(|call| expected.matches_call(call)))?;
    let arguments = expected.arguments.as_ref()?;
    let (candidates, mut is_matched) = (ToolCallIndex::new(actual_calls), vec![false; actual_calls.len()]);
    for other in expected_calls.iter().filter(|other| other.name == expected.name) {
        for &call in candidates.find_candidates(&other.name, other.arguments.as_ref()).1 {
            is_matched[call] = is_matched[call] || other.matches_call(&actual_calls[call]);
        }
    }
    let unmatched_calls =
        (1..).zip(actual_calls).filter(|(number, call)| call.name == expected.name && !is_matched[number - 1]);
    let (number, nearest) =
        unmatched_calls.filter_map(|(number, call)| Some((number, call.arguments?))).min_by_key(|(_, actual)| {
            arguments.as_object().into_iter().flatten().filter(|(name, value)| !is_subset(value, &actual[name])).count()
        })?;
    let (value, actual) = describe_first_mismatch(arguments, nearest)?;
    Some(CheckOutcome::mismatch(
        format!(
            "{} with {value} (number {} of {} expected)",
            truncate_text(&expected.name, 100),
            expected_index + 1,
            expected_calls.len()
        ),
        format!("{actual} there in call {number}, the nearest"),
    ))
}

fn format_call(name: &str, arguments: Option<&Value>) -> String {
    truncate_text(name, 100) + &arguments.map(|arguments| format!("({})", format_json(arguments))).unwrap_or_default()
}

/// Returns the index of the first expected call that cannot be matched to a distinct actual call, under any assignment
/// of the earlier expected calls.
///
/// Uses bipartite matching with augmenting paths: if all matching calls are assigned, a breadth-first search looks for
/// an earlier expected call that can be reassigned.
fn find_first_unmatched(expected_calls: &[ExpectedCall], actual_calls: &[ToolInvocation]) -> Option<usize> {
    let candidates = ToolCallIndex::new(actual_calls);
    // The current assignment of expected calls to actual calls, and its inverse.
    let (mut assigned_calls, mut owners) = (Vec::with_capacity(expected_calls.len()), vec![None; actual_calls.len()]);
    // The length of each bucket's assigned prefix. An assigned call can be reassigned, but never becomes unassigned.
    let mut assigned_prefix: HashMap<u64, usize> = HashMap::new();
    (0..expected_calls.len()).find(|&root| {
        let mut predecessors = HashMap::new();
        let mut queue = VecDeque::from([root]);
        while let Some(mut current) = queue.pop_front() {
            let expected = &expected_calls[current];
            let (bucket_key, calls) = candidates.find_candidates(&expected.name, expected.arguments.as_ref());
            let assigned_prefix = assigned_prefix.entry(bucket_key).or_default();
            *assigned_prefix += calls[*assigned_prefix..].iter().take_while(|&&call| owners[call].is_some()).count();
            let free = calls[*assigned_prefix..]
                .iter()
                .find(|&&call| owners[call].is_none() && expected.matches_call(&actual_calls[call]));
            if let Some(mut call) = free.copied() {
                while current != root {
                    owners[call] = Some(current);
                    call = std::mem::replace(&mut assigned_calls[current], call);
                    current = predecessors[&current];
                }
                owners[call] = Some(root);
                assigned_calls.push(call);
                return false;
            }
            for &call in calls {
                // An identical expected call has the same candidates, so it cannot be reassigned either.
                if let Some(owner) = owners[call].filter(|&owner| expected_calls[owner] != *expected)
                    && !predecessors.contains_key(&owner)
                    && expected.matches_call(&actual_calls[call])
                {
                    predecessors.insert(owner, current);
                    queue.push_back(owner);
                }
            }
        }
        true
    })
}
