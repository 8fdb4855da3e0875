"""Constructors and normalization for the transcript that a subject returns."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

from ._codec import decode
from ._trajectory import derive_summary_fields
from .wire import Part, Timing, Trajectory, Transcript, Usage


def transcript(
    response: str = "",
    *,
    usage: Usage | None = None,
    timing: Timing | None = None,
    iterations: int = 0,
    tool_calls: Sequence[str] = (),
    trajectory: Trajectory | Mapping[str, Any] | None = None,
    output: Sequence[Part] = (),
    files: Mapping[str, str] | None = None,
    metrics: Mapping[str, float] | None = None,
    metadata: Mapping[str, Any] | None = None,
) -> Transcript:
    """Creates a transcript. Omitted fields are derived from `trajectory`, if there is one."""
    return normalize_transcript(
        {
            "final_response": response,
            "usage": usage,
            "timing": timing,
            "iterations": iterations,
            "tool_calls": tool_calls,
            "trajectory": trajectory,
            "output": output,
            "files": files,
            "metrics": metrics,
            "metadata": metadata,
        }
    )


def failed(error: str) -> Transcript:
    """Creates a transcript for a subject error, which fails the trial."""
    return Transcript(error=str(error))


def infra_error(error: str) -> Transcript:
    """Creates a transcript for an infrastructure error. The trial is retried, and is N/A if the error persists."""
    return Transcript(error=str(error), error_kind="infra")


def rate_limited(retry_after_ms: int | None = None) -> Transcript:
    """Creates a transcript for a rate-limited call. `retry_after_ms` is the delay that the provider requested."""
    return Transcript(error="rate limited (429)", error_kind="infra", retry_after_ms=retry_after_ms)


def normalize_transcript(value: object) -> Transcript:
    """Returns a validated copy of `value`, with omitted fields derived and non-finite numbers removed."""
    validated = decode(
        Transcript, {"final_response": value} if isinstance(value, str) else value, "transcript", strict=True
    )
    if validated.trajectory:
        derive_summary_fields(validated.trajectory, validated)
    validated.tool_calls_count = max(validated.tool_calls_count, len(validated.tool_calls))
    if not math.isfinite(_get_field(_get_field(value, "usage"), "cost_usd") or 0) or validated.usage.cost_usd < 0:
        validated.cost_unknown = True
    return validated


def _get_field(record: object, name: str) -> Any:
    return record.get(name) if isinstance(record, Mapping) else getattr(record, name, None)
