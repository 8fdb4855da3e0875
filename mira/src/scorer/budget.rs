//! Scorers that limit resource usage: tokens, cost, turns, latency and custom metrics.

use super::Scorer;
use super::check::{CheckOutcome, build_validated_scorer, check, require_non_negative};
use super::formatting::{format_list, format_parameter, quote_text};
use crate::Transcript;

/// Tolerance in US dollars for floating-point error in summed costs, where 0.1 + 0.2 exceeds 0.3.
const COST_TOLERANCE_USD: f64 = 1e-12;

/// Passes if the sum of input and output tokens is at most `max`.
pub fn tokens_within(max: u64) -> Box<dyn Scorer> {
    build_limit_scorer("tokens_within", max, "tokens", |transcript| {
        require_observed(transcript.unobserved.tokens, "tokens").map(|()| transcript.usage.total_tokens())
    })
}

/// Passes if the number of output tokens, including reasoning tokens, is at most `max`.
pub fn output_tokens_within(max: u64) -> Box<dyn Scorer> {
    build_limit_scorer("output_tokens_within", max, "output tokens", |transcript| {
        require_observed(transcript.unobserved.tokens, "tokens").map(|()| transcript.usage.output_tokens)
    })
}

/// Passes if the model was called at most `max` times.
pub fn turns_within(max: usize) -> Box<dyn Scorer> {
    build_limit_scorer("turns_within", max as u64, "turns", |transcript| {
        require_observed(transcript.unobserved.tool_calls, "model calls").map(|()| transcript.iterations as u64)
    })
}

/// Passes if the subject took at most `max_ms` milliseconds.
pub fn latency_within(max_ms: u64) -> Box<dyn Scorer> {
    build_limit_scorer("latency_within", max_ms, "ms", |transcript| Ok(transcript.timing.duration_ms))
}

/// Passes if the time to first token is at most `max_ms` milliseconds. Fails if the subject did not report it.
pub fn ttft_within(max_ms: u64) -> Box<dyn Scorer> {
    build_limit_scorer("ttft_within", max_ms, "ms to the first token", |transcript| {
        let missing = || "the subject reported no time to first token; set `timing.time_to_first_token_ms`".to_owned();
        transcript.timing.time_to_first_token_ms.ok_or_else(missing)
    })
}

/// Passes if the subject's cost is at most `max_usd` US dollars. Fails if the cost is unknown.
pub fn cost_within(max_usd: f64) -> Box<dyn Scorer> {
    build_validated_scorer(
        format!("cost_within({max_usd})"),
        require_non_negative("max_usd", max_usd),
        |max, _, transcript| {
            require_observed(transcript.unobserved.cost, "cost")?;
            if transcript.cost_unknown {
                return Err("the cost is unknown, since a model call had no price; \
                set one with `Target::price`, or as `price` under `[targets.\"LABEL\"]` in mira.toml"
                    .to_owned());
            }
            let cost = transcript.usage.cost_usd;
            let rounded = (cost * 1e9).round() / 1e9;
            Ok(CheckOutcome::from_comparison(
                cost <= max + COST_TOLERANCE_USD,
                format_args!("at most ${max}"),
                format_args!("${rounded}"),
            ))
        },
    )
}

/// Passes if the metric `name` is at most `max`. Fails if the subject did not report the metric.
pub fn metric_within(name: impl Into<String>, max: f64) -> Box<dyn Scorer> {
    build_metric_scorer("metric_within", name.into(), "at most", max, f64::le)
}

/// Passes if the metric `name` is at least `min`. Fails if the subject did not report the metric.
pub fn metric_at_least(name: impl Into<String>, min: f64) -> Box<dyn Scorer> {
    build_metric_scorer("metric_at_least", name.into(), "at least", min, f64::ge)
}

/// Returns `Err` if `is_unobserved`, because a value of 0 for `data_name` is then no evidence.
pub(super) fn require_observed(is_unobserved: bool, data_name: &str) -> Result<(), String> {
    if !is_unobserved {
        return Ok(());
    }
    Err(format!(
        "the subject had no way to report its {data_name}; route its model calls through the endpoint, \
         or read its transcript with `CliSubject::transcript`"
    ))
}

pub(super) fn build_limit_scorer(
    kind: &str,
    max: u64,
    unit: &'static str,
    measure: fn(&Transcript) -> Result<u64, String>,
) -> Box<dyn Scorer> {
    check(format!("{kind}({max})"), move |_, transcript| {
        let used = measure(transcript)?;
        Ok(CheckOutcome::from_comparison(used <= max, format_args!("at most {max} {unit}"), used))
    })
}

fn build_metric_scorer(
    kind: &str,
    name: String,
    comparison_label: &'static str,
    bound: f64,
    compare: fn(&f64, &f64) -> bool,
) -> Box<dyn Scorer> {
    let validation = if bound.is_nan() { Err("the bound is NaN, but must be a number".to_owned()) } else { Ok(()) };
    build_validated_scorer(
        format!("{kind}({}, {bound})", format_parameter(&name)),
        validation,
        move |(), _, transcript| {
            let Some(value) = transcript.metric(&name).filter(|value| value.is_finite()) else {
                let (name, reported) = (quote_text(&name), format_list(transcript.metrics.keys()));
                return Err(format!("the subject did not report the metric {name}; it reported: {reported}"));
            };
            Ok(CheckOutcome::from_comparison(
                compare(&value, &bound),
                format_args!("{comparison_label} {bound}"),
                value,
            ))
        },
    )
}
