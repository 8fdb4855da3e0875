"""Scorer combinators."""

from collections.abc import Callable, Iterable
from dataclasses import replace

from .._sample import Sample
from .._scorer import Scorer, Unchecked, build_sidecar_scorer, not_applicable, not_run, outage
from .._secrets import mask_and_truncate
from ..wire import Score, Transcript

_MAX_REASON_LENGTH = 4000


def all_of(name: str, scorers: Iterable[Scorer]) -> Scorer:
    """Passes if all applicable `scorers` pass, with their mean value. After an outage it can fail, but not pass."""
    return _build_group_scorer(
        name, "all_of", list(scorers), ("fail", "outage", "not_run", "pass"), lambda values: sum(values) / len(values)
    )


def any_of(name: str, scorers: Iterable[Scorer]) -> Scorer:
    """Passes if any of `scorers` passes, with their maximum value. After an outage it can pass, but not fail."""
    return _build_group_scorer(name, "any_of", list(scorers), ("pass", "outage", "not_run", "fail"), max)


def not_(scorer: Scorer) -> Scorer:
    """Passes if `scorer` fails. N/A stays N/A, and a check that could not be performed stays a failure."""
    if scorer.spec:
        return build_sidecar_scorer("not", scorer)

    def grade(sample: Sample, transcript: Transcript) -> Score:
        result = scorer.score(sample, transcript)
        inner = replace(result, scorer=f"not({result.scorer})")
        if inner.na or isinstance(inner, Unchecked):
            return inner
        reason = f"{'expected it to fail, but it passed' if inner.pass_ else 'it failed, as expected'}: {inner.reason}"
        return replace(inner, pass_=not inner.pass_, value=1 - inner.value, reason=reason)

    return replace(scorer, name=f"not({scorer.name})", grade=grade)


def own_calls_only(scorer: Scorer) -> Scorer:
    """Runs `scorer` on the transcript without its subagents, so that only the agent's own tool calls count."""
    if scorer.spec:
        return build_sidecar_scorer("own_calls_only", scorer)

    def grade(sample: Sample, transcript: Transcript) -> Score:
        trajectory = transcript.trajectory and replace(transcript.trajectory, subagent_trajectories=[])
        return replace(scorer.score(sample, replace(transcript, trajectory=trajectory)), scorer="")

    return replace(scorer, name=f"own_calls_only({scorer.name})", grade=grade)


def _get_outcome(score: Score) -> str:
    if score.na:
        return "outage" if score.outage else "not_run" if score.not_run else "na"
    return "pass" if score.pass_ else "fail"


def _build_group_scorer(
    label: str, kind: str, scorers: list[Scorer], precedence: tuple[str, ...], fold: Callable[[list[float]], float]
) -> Scorer:
    if any(scorer.spec for scorer in scorers):
        return build_sidecar_scorer(kind, label, scorers)

    def grade(sample: Sample, transcript: Transcript) -> Score:
        scores = [scorer.score(sample, transcript) for scorer in scorers]
        outcome = min(map(_get_outcome, scores), key=(*precedence, "na").index)
        deciding_scores = [score for score in scores if _get_outcome(score) == outcome]
        reason = mask_and_truncate(
            "; ".join(f"{score.scorer}: {score.reason}" for score in deciding_scores), _MAX_REASON_LENGTH
        )
        if deciding_scores[0].na:
            combined = {"outage": outage, "not_run": not_run, "na": not_applicable}[outcome](reason)
        else:
            combined = (Unchecked if any(isinstance(score, Unchecked) for score in deciding_scores) else Score)(
                value=fold([score.value for score in scores if not score.na]),
                pass_=outcome == "pass",
                binding=any(score.binding for score in deciding_scores),
                reason=reason,
            )
        return replace(combined, scorer=label, cost_usd=sum(score.cost_usd for score in scores))

    errors = [scorer.flaw for scorer in scorers if scorer.flaw] if scorers else ["it has no scorers; add at least one"]
    # The name includes the members' names, so that `--resume` detects a change to any of them.
    name = f"{label}: {kind}({', '.join(scorer.name for scorer in scorers)})"
    needs_expected = (any if kind == "all_of" else all)(scorer.needs_expected for scorer in scorers)
    return Scorer(name, grade, next(iter(errors), None), needs_expected)
