"""The `Scorer` type, score constructors, and formatting of scorer names and reasons."""

import math
from collections.abc import Awaitable, Callable, Iterable
from dataclasses import dataclass
from typing import Any

from ._codec import decode
from ._job import call_user_function, format_error
from ._json import compute_fingerprint, dumps, to_json_data
from ._sample import Sample
from ._secrets import SecretMasker, mask_and_truncate
from .wire import Score, Transcript

Grade = Callable[[Sample, Transcript], Score | bool | Awaitable[Score | bool]]

_MAX_PARAMETER_LENGTH = 80
_MAX_LISTED_ITEMS = 12


class Unchecked(Score):
    """A failure because the check could not be performed. `not_` does not invert it."""


@dataclass(frozen=True)
class Scorer:
    """Grades a transcript. Create one with `scorer`, or use a built-in scorer."""

    name: str
    grade: Grade
    flaw: str | None = None
    """The validation error, if the scorer is misconfigured. It prevents the eval from loading."""
    needs_expected: bool = False
    """Whether the scorer cannot pass without `sample.expected`. The eval does not load if no sample has one."""
    spec: tuple[str, tuple[Any, ...]] | None = None
    """For a scorer that the sidecar runs: the name and arguments of Rust's function."""

    def score(self, sample: Sample, transcript: Transcript) -> Score:
        """Grades `transcript`. An exception or a non-finite value fails only this score."""
        try:
            result = (
                Unchecked(reason=self.flaw)
                if self.flaw
                else _validate_score(call_user_function(self.grade, sample, transcript))
            )
        except BaseException as error:
            result = Unchecked(reason=f"the scorer raised {format_error(error)}")
        result.scorer = result.scorer or self.name
        return result


def build_sidecar_scorer(name: str, *arguments: Any) -> Scorer:
    """Returns a scorer that the sidecar builds by calling Rust's function `name` with `arguments`."""
    return Scorer(name, lambda *_: Unchecked(reason=f"{name} runs only as a scorer of an eval"), spec=(name, arguments))


def _validate_score(result: object) -> Score:
    if isinstance(result, bool):
        return score(result, f"the function returned {result}")
    if not isinstance(result, Score):
        return Unchecked(
            reason=f"the scorer returned {mask_and_truncate(repr(result))}; return a bool or `mira.score(…)`"
        )
    if not math.isfinite(result.value):
        return Unchecked(reason=f"the scorer returned {result.value}, but a score must be a number from 0 to 1")
    return decode(type(result), result, "score")


def scorer(name: str, grade: Grade) -> Scorer:
    """Creates a scorer from a synchronous or async function `(sample, transcript)` that returns a bool or a score.

    Change `name` whenever `grade` changes, because `--resume` compares only the name.
    """
    return Scorer(name, grade)


def score(value: float, reason: str = "", *, threshold: float = 1.0) -> Score:
    """Creates a score that passes if `value`, clamped to [0, 1], is at least `threshold`. `True` is 1, `False` 0."""
    value = min(max(float(value), 0.0), 1.0) if math.isfinite(value) else value
    return Score(value=value, pass_=bool(value >= threshold), reason=reason)


def not_applicable(reason: str) -> Score:
    """Creates an N/A score: the scorer does not apply, and the other scores determine the verdict."""
    return Score(na=True, reason=reason)


def outage(reason: str) -> Score:
    """Creates a score for a scorer that could not decide. The trial is N/A unless another score fails."""
    return Score(na=True, outage=True, reason=reason)


def not_run(reason: str) -> Score:
    """Creates a score for a judge that was not run, such as without a key. The trial is N/A unless another fails."""
    return Score(na=True, not_run=True, reason=reason)


def build_check_score(passed: bool, expected: str, format_actual: Callable[[], str]) -> Score:
    """`format_actual` is called only on failure, because formatting is far slower than most checks."""
    return score(True, f"found {expected}") if passed else score(False, f"expected {expected}, found {format_actual()}")


def format_scorer_name(kind: str, *parameters: Any) -> str:
    """Returns a name such as `contains("42")`. A truncated parameter ends in a hash, so any change alters the name."""
    return f"{kind}({', '.join(map(_format_parameter, parameters))})"


def _format_parameter(value: Any) -> str:
    serialized = SecretMasker().to_json(to_json_data(value))
    if len(serialized) <= _MAX_PARAMETER_LENGTH:
        return serialized
    return f"{serialized[:_MAX_PARAMETER_LENGTH]}…{compute_fingerprint(serialized)}"


def format_value(value: Any) -> str:
    """Returns `value` as JSON, truncated for use in a message."""
    return dumps(mask_and_truncate(value)) if isinstance(value, str) else mask_and_truncate(dumps(to_json_data(value)))


def format_list(items: Iterable[str]) -> str:
    """Joins the first `_MAX_LISTED_ITEMS` items, followed by the count of omitted items."""
    all_items = list(items)
    omitted_suffix = [f"and {len(all_items) - _MAX_LISTED_ITEMS} more"] if len(all_items) > _MAX_LISTED_ITEMS else []
    return ", ".join([*map(mask_and_truncate, all_items[:_MAX_LISTED_ITEMS]), *omitted_suffix]) or "none"
