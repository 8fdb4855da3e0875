"""Scorers for tool call names, arguments and results."""

import re
from collections.abc import Callable, Iterable
from typing import Any

from .._json import ABSENT, json_equal, resolve_pointer, to_json_data
from .._sample import Sample
from .._scorer import Scorer, Unchecked, build_check_score, format_list, format_scorer_name, format_value
from .._trajectory import ToolInvocation, count_tool_calls, list_tool_names, tool_invocations
from ..wire import Score, Transcript
from .text import get_pattern_error


def _build_tool_name_scorer(
    name: str, expected: str, predicate: Callable[[list[str]], bool], tool: str | None = None
) -> Scorer:
    """A call of `tool`, including a subagent's, decides the score. Otherwise every call's name must be reported."""

    def grade(_: Sample, transcript: Transcript) -> Score:
        names, count = list_tool_names(transcript), count_tool_calls(transcript)
        if tool not in names and len(names) < count:
            return Unchecked(reason=f"the subject counted {count} tool calls but named {len(names)}; set `tool_calls`")
        return build_check_score(predicate(names), expected, lambda: f"calls of {format_list(names)}")

    # A list of names would match no call, so `tool_not_called` would always pass.
    return Scorer(name, grade, None if isinstance(tool, str | None) else "it takes the name of one tool")


def _build_invocation_scorer(
    name: str,
    tool: str,
    expected: str,
    get_value: Callable[[ToolInvocation], Any],
    predicate: Callable[[Any], object],
    error: str | None = None,
) -> Scorer:
    def grade(_: Sample, transcript: Transcript) -> Score:
        if transcript.trajectory is None:
            return Unchecked(reason="the transcript has no trajectory; have the subject report one")
        values = [get_value(call) for call in tool_invocations(transcript) if call.name == tool]
        actual = ("nothing" if each is ABSENT else format_value(each) for each in values)
        return build_check_score(
            any(map(predicate, values)), expected, lambda: format_list(actual) if values else f"no call of {tool}"
        )

    return Scorer(name, grade, error)


def _get_pointer_error(pointer: str) -> str | None:
    return (
        None if re.fullmatch("(/([^~]|~[01])*)?", pointer) else "a JSON pointer starts with `/`, and has `~0` for `~`"
    )


def tool_called(tool: str) -> Scorer:
    """Passes if `tool` was called."""
    return _build_tool_name_scorer(
        format_scorer_name("tool_called", tool), f"a call of {tool}", lambda calls: tool in calls, tool
    )


def tool_not_called(tool: str) -> Scorer:
    """Passes if `tool` was never called."""
    return _build_tool_name_scorer(
        format_scorer_name("tool_not_called", tool), f"no call of {tool}", lambda calls: tool not in calls, tool
    )


def tools_used_exactly(tools: Iterable[str]) -> Scorer:
    """Passes if the set of called tools equals `tools`, ignoring order and repetition."""
    expected = sorted(set(tools))
    name = format_scorer_name("tools_used_exactly", expected)
    return _build_tool_name_scorer(name, f"calls of {format_list(expected)}", lambda calls: set(calls) == set(expected))


def tool_called_before(first: str, second: str) -> Scorer:
    """Passes if both tools were called, and the first call of `first` precedes the first call of `second`."""

    def is_ordered(calls: list[str]) -> bool:
        return second in calls and first in calls[: calls.index(second)]

    return _build_tool_name_scorer(
        format_scorer_name("tool_called_before", first, second), f"{first} before {second}", is_ordered
    )


def tool_called_with(tool: str, pointer: str, value: Any) -> Scorer:
    """Passes if the arguments of any call of `tool` have `value` at the JSON pointer `pointer`, such as `/path`."""
    return _build_invocation_scorer(
        format_scorer_name("tool_called_with", tool, pointer, value),
        tool,
        f"{format_value(value)} at {pointer}",
        lambda call: resolve_pointer(call.arguments, pointer),
        lambda actual: json_equal(to_json_data(value), actual),
        _get_pointer_error(pointer),
    )


def tool_arg_matches(tool: str, pointer: str, pattern: str) -> Scorer:
    """Passes if the arguments of any call of `tool` have a string matching `pattern` at the JSON pointer `pointer`."""
    return _build_invocation_scorer(
        format_scorer_name("tool_arg_matches", tool, pointer, pattern),
        tool,
        f"a match of {format_value(pattern)} at {pointer}",
        lambda call: resolve_pointer(call.arguments, pointer),
        lambda actual: isinstance(actual, str) and re.search(pattern, actual),
        _get_pointer_error(pointer) or get_pattern_error(pattern),
    )


def observation_contains(tool: str, needle: str) -> Scorer:
    """Passes if the result of any call of `tool` contains `needle`."""
    return _build_invocation_scorer(
        format_scorer_name("observation_contains", tool, needle),
        tool,
        f"{format_value(needle)} in a result",
        lambda call: ABSENT if call.result is None else call.result,
        lambda actual: isinstance(actual, str) and needle in actual,
    )
