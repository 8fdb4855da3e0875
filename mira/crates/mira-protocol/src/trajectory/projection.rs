//! Derives tool invocations and usage from a trajectory.

use std::collections::HashMap;

use serde_json::Value;

use super::{FinalMetrics, Step, StepContent, StepMetrics, Trajectory};
use crate::usage::Usage;
use crate::{Metadata, collect_map};

/// The `extra` key that marks a tool call for which the subject reported only the name.
pub(crate) const NAME_ONLY_KEY: &str = "mira.name_only";

/// A tool call paired with its result.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct ToolInvocation<'a> {
    /// The tool's name.
    pub name: &'a str,
    /// The arguments, if the transcript has a trajectory.
    pub arguments: Option<&'a Value>,
    /// The tool's result.
    pub result: Option<&'a StepContent>,
}

impl<'a> ToolInvocation<'a> {
    /// Creates a call of which only the tool's `name` is known.
    pub fn from_name(name: &'a str) -> Self {
        Self { name, arguments: None, result: None }
    }
}

impl Step {
    /// Returns this step's tool calls, each paired with its result by id. Ids are not unique across steps.
    pub fn tool_invocations(&self) -> Vec<ToolInvocation<'_>> {
        let mut results: HashMap<&str, Vec<_>> = HashMap::new();
        for result in self.results().iter().rev() {
            if let Some(id) = &result.source_call_id {
                results.entry(id).or_default().push(result.content.as_ref());
            }
        }
        let calls = self.tool_calls.iter().map(|call| ToolInvocation {
            name: &call.function_name,
            arguments: (!call.extra.contains_key(NAME_ONLY_KEY)).then_some(&call.arguments),
            result: results.get_mut(call.tool_call_id.as_str()).and_then(Vec::pop).flatten(),
        });
        calls.collect()
    }
}

impl Trajectory {
    /// Returns this agent's tool calls in order, each with its result.
    pub fn tool_invocations(&self) -> Vec<ToolInvocation<'_>> {
        self.steps.iter().flat_map(Step::tool_invocations).collect()
    }

    /// Returns tokens and cost, from `final_metrics` where present and otherwise summed over the steps.
    pub fn usage(&self) -> Usage {
        let mut usage = Usage::default();
        for metrics in self.steps.iter().filter_map(|step| step.metrics.as_ref()) {
            usage += metrics.usage();
        }
        let Some(totals) = &self.final_metrics else { return usage };
        Usage {
            input_tokens: totals.total_prompt_tokens.unwrap_or(usage.input_tokens),
            output_tokens: totals.total_completion_tokens.unwrap_or(usage.output_tokens),
            cache_read_tokens: totals.total_cached_tokens.unwrap_or(usage.cache_read_tokens),
            reasoning_tokens: get_reasoning_tokens(&totals.extra),
            cost_usd: totals.total_cost_usd.unwrap_or(usage.cost_usd),
        }
    }
}

impl StepMetrics {
    /// Converts the metrics to [`Usage`], with 0 for absent values.
    pub fn usage(&self) -> Usage {
        Usage {
            input_tokens: self.prompt_tokens.unwrap_or(0),
            output_tokens: self.completion_tokens.unwrap_or(0),
            cache_read_tokens: self.cached_tokens.unwrap_or(0),
            reasoning_tokens: get_reasoning_tokens(&self.extra),
            cost_usd: self.cost_usd.unwrap_or(0.0),
        }
    }
}

impl From<Usage> for StepMetrics {
    fn from(usage: Usage) -> Self {
        let reasoning =
            none_if_zero(usage.reasoning_tokens).map(|tokens| ("reasoning_tokens".to_owned(), tokens.into()));
        Self {
            prompt_tokens: none_if_zero(usage.input_tokens),
            completion_tokens: none_if_zero(usage.output_tokens),
            cached_tokens: none_if_zero(usage.cache_read_tokens),
            cost_usd: none_if_zero(usage.cost_usd),
            extra: collect_map(reasoning),
            ..Self::default()
        }
    }
}

impl From<Usage> for FinalMetrics {
    fn from(usage: Usage) -> Self {
        let metrics = StepMetrics::from(usage);
        Self {
            total_prompt_tokens: metrics.prompt_tokens,
            total_completion_tokens: metrics.completion_tokens,
            total_cached_tokens: metrics.cached_tokens,
            total_cost_usd: metrics.cost_usd,
            extra: metrics.extra,
            ..Self::default()
        }
    }
}

/// Maps zero to `None`: [`Usage`] stores 0 where ATIF omits the value.
fn none_if_zero<T: Default + PartialEq>(value: T) -> Option<T> {
    (value != T::default()).then_some(value)
}

fn get_reasoning_tokens(extra: &Metadata) -> u64 {
    extra.get("reasoning_tokens").and_then(Value::as_u64).unwrap_or(0)
}
