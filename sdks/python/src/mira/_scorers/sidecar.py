"""The built-in scorers that the sidecar runs. Each is the Rust function of the same name."""

from collections.abc import Mapping, Sequence
from typing import Any

from .._sample import Target, target
from .._scorer import Scorer, build_sidecar_scorer


def contains_expected() -> Scorer:
    """Passes if the response contains the expected answer."""
    return build_sidecar_scorer("contains_expected")


def matches_number() -> Scorer:
    """Passes if the response's final number equals the expected answer's."""
    return build_sidecar_scorer("matches_number")


def matches_number_within(tolerance: float) -> Scorer:
    """Like `matches_number`, with an absolute `tolerance`."""
    return build_sidecar_scorer("matches_number_within", tolerance)


def multiple_choice() -> Scorer:
    """Passes if the response selects the expected letter."""
    return build_sidecar_scorer("multiple_choice")


def token_f1(threshold: float) -> Scorer:
    """Passes if the word overlap with the expected answer is at least `threshold`."""
    return build_sidecar_scorer("token_f1", threshold)


def edit_similarity(threshold: float) -> Scorer:
    """Passes if the normalized edit similarity to the expected answer is at least `threshold`."""
    return build_sidecar_scorer("edit_similarity", threshold)


def embedding_similarity(model: Target | str, threshold: float) -> Scorer:
    """Passes if the cosine similarity to the expected answer under `model` is at least `threshold`."""
    return build_sidecar_scorer("embedding_similarity", target(model) if isinstance(model, str) else model, threshold)


def classification(classes: Sequence[str]) -> Scorer:
    """Passes if the response names the expected one of `classes`, and adds a confusion matrix to reports."""
    return build_sidecar_scorer("classification", classes)


def precision_at_k(k: int, threshold: float) -> Scorer:
    """Passes if the precision of the first `k` retrieved documents is at least `threshold`."""
    return build_sidecar_scorer("precision_at_k", k, threshold)


def recall_at_k(k: int, threshold: float) -> Scorer:
    """Passes if the recall of the first `k` retrieved documents is at least `threshold`."""
    return build_sidecar_scorer("recall_at_k", k, threshold)


def reciprocal_rank_at_k(k: int, threshold: float) -> Scorer:
    """Passes if the reciprocal rank within the first `k` retrieved documents is at least `threshold`."""
    return build_sidecar_scorer("reciprocal_rank_at_k", k, threshold)


def ndcg_at_k(k: int, threshold: float) -> Scorer:
    """Passes if the nDCG of the first `k` retrieved documents is at least `threshold`."""
    return build_sidecar_scorer("ndcg_at_k", k, threshold)


def json_subset(value: Any) -> Scorer:
    """Passes if the response is JSON that contains `value`."""
    return build_sidecar_scorer("json_subset", value)


def json_subset_expected() -> Scorer:
    """Passes if the response is JSON that contains the expected answer."""
    return build_sidecar_scorer("json_subset_expected")


def json_schema(schema: Mapping[str, Any]) -> Scorer:
    """Passes if the response is JSON that is valid under `schema`."""
    return build_sidecar_scorer("json_schema", schema)


def tool_calls_match(order: str, calls: Sequence[Any]) -> Scorer:
    """Passes if the tool calls match `calls` in the given `order`."""
    return build_sidecar_scorer("tool_calls_match", order, calls)


def tool_calls_match_expected(order: str) -> Scorer:
    """Passes if the tool calls match those in the expected answer, in the given `order`."""
    return build_sidecar_scorer("tool_calls_match_expected", order)


def command_succeeds(program: str, args: Sequence[str] = ()) -> Scorer:
    """Passes if `program` exits with 0 in the subject's work directory."""
    return build_sidecar_scorer("command_succeeds", program, args)


def advisory(scorer: Scorer) -> Scorer:
    """Reports the score of `scorer` without letting it affect the verdict."""
    return build_sidecar_scorer("advisory", scorer)


def extract(pattern: str, scorer: Scorer) -> Scorer:
    """Applies `scorer` to the part of the response that matches `pattern`, which has Rust's syntax."""
    return build_sidecar_scorer("extract", pattern, scorer)
