"""Scorers that limit a trial's resource usage. An unreported value fails the check."""

import math
from collections.abc import Callable

from .._sample import Sample
from .._scorer import Scorer, Unchecked, format_scorer_name, score
from .._trajectory import count_tool_calls
from ..wire import Score, Transcript

Measure = Callable[[Transcript], float | None]


def _build_bound_scorer(name: str, quantity: str, measure: Measure, limit: float, *, at_least: bool = False) -> Scorer:
    expected = f"{quantity} of {'at least' if at_least else 'at most'} {limit}"

    def grade(_: Sample, transcript: Transcript) -> Score:
        if (actual := measure(transcript)) is None:
            return Unchecked(reason=f"expected {expected}, and the subject did not report it")
        return score(actual >= limit if at_least else actual <= limit, f"expected {expected}, found {actual}")

    return Scorer(name, grade, "its limit is not a number; give one" if math.isnan(limit) else None)


def _build_budget_scorer(kind: str, quantity: str, measure: Measure, limit: float) -> Scorer:
    scorer = _build_bound_scorer(format_scorer_name(kind, limit), quantity, measure, limit)
    return scorer if limit >= 0 else Scorer(scorer.name, scorer.grade, f"its limit is {limit}; give 0 or more")


def tokens_within(limit: int) -> Scorer:
    """Passes if the sum of input and output tokens is at most `limit`."""
    return _build_budget_scorer(
        "tokens_within", "a token count", lambda t: t.usage.input_tokens + t.usage.output_tokens, limit
    )


def output_tokens_within(limit: int) -> Scorer:
    """Passes if the output token count, including reasoning tokens, is at most `limit`."""
    return _build_budget_scorer("output_tokens_within", "an output token count", lambda t: t.usage.output_tokens, limit)


def cost_within(usd: float) -> Scorer:
    """Passes if the cost is at most `usd`, after rounding so that 0.1 + 0.2 is within 0.3. An unknown cost fails."""
    return _build_budget_scorer(
        "cost_within", "a cost in dollars", lambda t: None if t.cost_unknown else round(t.usage.cost_usd, 12), usd
    )


def turns_within(limit: int) -> Scorer:
    """Passes if the number of model calls is at most `limit`."""
    return _build_budget_scorer("turns_within", "a turn count", lambda t: t.iterations, limit)


def tool_calls_within(limit: int) -> Scorer:
    """Passes if the number of tool calls, including subagents', is at most `limit`."""
    return _build_budget_scorer("tool_calls_within", "a tool call count", count_tool_calls, limit)


def steps_within(limit: int) -> Scorer:
    """Passes if the trajectory has at most `limit` steps."""
    return _build_budget_scorer(
        "steps_within", "a trajectory length", lambda t: len(t.trajectory.steps) if t.trajectory else None, limit
    )


def latency_within(ms: int) -> Scorer:
    """Passes if the subject's duration is at most `ms` milliseconds."""
    return _build_budget_scorer("latency_within", "a duration in ms", lambda t: t.timing.duration_ms, ms)


def ttft_within(ms: int) -> Scorer:
    """Passes if the time to first token is at most `ms` milliseconds."""
    return _build_budget_scorer(
        "ttft_within", "a time to first token in ms", lambda t: t.timing.time_to_first_token_ms, ms
    )


def metric_within(name: str, limit: float) -> Scorer:
    """Passes if the custom metric `name` is at most `limit`."""
    return _build_bound_scorer(
        format_scorer_name("metric_within", name, limit), name, lambda t: t.metrics.get(name), limit
    )


def metric_at_least(name: str, limit: float) -> Scorer:
    """Passes if the custom metric `name` is at least `limit`."""
    return _build_bound_scorer(
        format_scorer_name("metric_at_least", name, limit), name, lambda t: t.metrics.get(name), limit, at_least=True
    )
