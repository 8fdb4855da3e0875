"""Builds and parses ATIF trajectories, and derives a transcript's summary fields from them."""

import json
from collections import defaultdict, deque
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from ._codec import decode
from ._json import ABSENT
from .wire import Agent, FinalMetrics, Step, StepContent, Trajectory, Transcript, Usage

ATIF_VERSION = "ATIF-v1.8"


class ToolInvocation(NamedTuple):
    """A tool call paired with its result."""

    name: str
    arguments: Any
    result: str | None


def trajectory(agent: Agent, steps: Iterable[Step], *, final_metrics: FinalMetrics | None = None) -> Trajectory:
    """Creates a trajectory: the record of the `steps` that `agent` took in one session."""
    return Trajectory(ATIF_VERSION, agent, list(steps), final_metrics=final_metrics)


def parse_trajectory(text: str | bytes) -> Trajectory:
    """Parses any `ATIF-v1.x` document, preserving unknown fields."""
    return _check_schema_version(decode(Trajectory, json.loads(text), "trajectory"))


def tool_invocations(transcript: Transcript) -> list[ToolInvocation]:
    """Returns each tool call with its arguments and result, subagents' too. Without a trajectory, only the names."""
    if transcript.trajectory is None:
        return [ToolInvocation(name, ABSENT, None) for name in transcript.tool_calls]
    return list(_iter_invocations(transcript.trajectory))


def list_tool_names(transcript: Transcript) -> list[str]:
    """Returns the name of each call of the agent and its subagents. `tool_calls` takes precedence over the steps."""
    if (trajectory := transcript.trajectory) is None:
        return transcript.tool_calls
    if transcript.tool_calls == [call.function_name for step in trajectory.steps for call in step.tool_calls]:
        return [call.name for call in _iter_invocations(trajectory)]
    subagent_calls = (call for each in trajectory.subagent_trajectories for call in _iter_invocations(each))
    return [*transcript.tool_calls, *(call.name for call in subagent_calls)]


def count_tool_calls(transcript: Transcript) -> int:
    """Returns the number of calls of the agent and its subagents, including those that were not named."""
    return transcript.tool_calls_count - len(transcript.tool_calls) + len(list_tool_names(transcript))


def _iter_invocations(trajectory: Trajectory) -> Iterator[ToolInvocation]:
    """A subagent's calls follow the step whose result refers to it, or come last if no step does."""
    subagents = dict(enumerate(trajectory.subagent_trajectories))
    index_by_id = {each.trajectory_id: index for index, each in subagents.items() if each.trajectory_id is not None}
    for step in trajectory.steps:
        # Call ids repeat across steps, so results are matched to calls within each step.
        results: dict[str | None, deque[str | None]] = defaultdict(deque)
        for result in step.observation.results if step.observation else []:
            results[result.source_call_id].append(None if result.content is None else _extract_text(result.content))
        for call in step.tool_calls:
            pending_results = results[call.tool_call_id]
            yield ToolInvocation(
                call.function_name, call.arguments, pending_results.popleft() if pending_results else None
            )
        for result in step.observation.results if step.observation else []:
            for reference in result.subagent_trajectory_ref:
                if started := subagents.pop(index_by_id.get(reference.trajectory_id or "", -1), None):
                    yield from _iter_invocations(started)
    for subagent in subagents.values():
        yield from _iter_invocations(subagent)


def derive_summary_fields(trajectory: Trajectory, transcript: Transcript) -> None:
    """Derives the empty summary fields of `transcript` from `trajectory`."""
    steps = _check_schema_version(trajectory).steps
    agent_steps = [step for step in steps if step.source == "agent"]
    if agent_steps and not transcript.final_response:
        transcript.final_response = _extract_text(agent_steps[-1].message)
    if not transcript.tool_calls:
        transcript.tool_calls = [call.function_name for step in steps for call in step.tool_calls]
    if not transcript.iterations:
        transcript.iterations = sum(step.llm_call_count != 0 for step in agent_steps)
    if transcript.usage == Usage():
        transcript.usage = _compute_usage(trajectory)


def _check_schema_version(trajectory: Trajectory) -> Trajectory:
    if not trajectory.schema_version.startswith("ATIF-v1."):
        raise ValueError(
            f"the trajectory's schema_version is {trajectory.schema_version!r}, "
            f"and only ATIF-v1.x can be read; write it as {ATIF_VERSION}"
        )
    return trajectory


def _compute_usage(trajectory: Trajectory) -> Usage:
    steps = [step.metrics for step in trajectory.steps if step.metrics]
    totals = trajectory.final_metrics

    def get_total(name: str) -> Any:
        reported = getattr(totals, f"total_{name}", None)
        return sum(getattr(metrics, name) or 0 for metrics in steps) if reported is None else reported

    reasoning = [metrics.extra.get("reasoning_tokens") for metrics in ([totals] if totals else steps)]
    return Usage(
        input_tokens=get_total("prompt_tokens"),
        output_tokens=get_total("completion_tokens"),
        cache_read_tokens=get_total("cached_tokens"),
        reasoning_tokens=sum(count for count in reasoning if type(count) is int and count > 0),
        cost_usd=get_total("cost_usd"),
    )


def _extract_text(content: StepContent) -> str:
    return content if isinstance(content, str) else "\n".join(part.text for part in content if part.text is not None)
