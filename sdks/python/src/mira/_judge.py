"""Model judges and simulated users. They mirror Rust's, which the sidecar runs."""

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any

from ._sample import Target
from ._scorer import Scorer, build_sidecar_scorer


@dataclass(frozen=True)
class LlmJudge:
    """A model that grades transcripts or plays the user. `target` may be a label such as `openai/gpt-6.1-sol`."""

    target: Target | str
    _: KW_ONLY
    include: str | None = None
    """How much of the transcript the judge sees, as in Rust's `Include`."""
    threshold: float | None = None
    responses_api: bool = False
    options: Mapping[str, Any] | None = None

    def scorer(self, rubric: str) -> Scorer:
        """Returns a scorer that grades against `rubric`, which is a template over the sample."""
        return self.criteria([rubric])

    def criteria(self, criteria: Sequence[str]) -> Scorer:
        """Returns a scorer that grades each of `criteria` in one call."""
        return build_sidecar_scorer("judge", self, list(criteria))

    def groundedness(self, threshold: float) -> Scorer:
        """Returns a scorer that passes if this fraction of the response's claims is supported by its sources."""
        return build_sidecar_scorer("groundedness", self, threshold)

    def user(self, brief: str) -> "SimulatedUser":
        """Returns a simulated user that follows `brief`, for the `simulated_user` option of an eval."""
        return SimulatedUser(self, brief)


@dataclass(frozen=True)
class SimulatedUser:
    """A model that plays the user in a conversation. Create one with `LlmJudge.user`."""

    judge: LlmJudge
    brief: str
