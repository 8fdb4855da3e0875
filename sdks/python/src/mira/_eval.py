"""The definition of an eval."""

from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from ._context import RunCx
from ._sample import Sample, Target
from ._scorer import Scorer
from ._subjects import BuiltInSubject
from .wire import Origin, Transcript

Subject = Callable[[Sample, RunCx], Transcript | str | Awaitable[Transcript | str]]


@dataclass(frozen=True, kw_only=True)
class Eval:
    """The arguments of `Study.eval`."""

    name: str
    description: str
    origin: Origin
    subject: Subject | BuiltInSubject
    samples: Iterable[Sample] | Callable[[], Iterable[Sample]]
    scorers: Sequence[Scorer]
    targets: Sequence[Target | str]
    axes: Mapping[str, Iterable[object]]
    max_turns: int
    trials: int
    seed: int | None
    timeout_ms: int | None
    min_pass_rate: float | None
    min_passing_trials: int | None
    allow_errors: bool
    metadata: Mapping[str, Any]
    gates: Sequence[str]
    sidecar_options: Mapping[str, Any]
    """The options that are set and that only the sidecar implements."""
