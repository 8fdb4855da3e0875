"""Scorers for the response and the captured files."""

import re
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from .. import _json
from .._json import ABSENT
from .._sample import Sample
from .._scorer import (
    Scorer,
    Unchecked,
    build_check_score,
    build_sidecar_scorer,
    format_list,
    format_scorer_name,
    format_value,
)
from ..wire import Score, Transcript

_MODALITIES = ("text", "image", "audio", "file", "json")
_MASKED_REASON = "found no match, but the response has a masked secret that might match; run the subject live"
# A closing fence ends its line. Backticks in a JSON string cannot, because the string has no raw line break.
_FENCE = re.compile(r"`{3,}([A-Za-z]*)(.*?)`{3,}[ \t\r]*$", re.MULTILINE | re.DOTALL)


def _build_response_scorer(name: str, expected: str, predicate: Callable[[str], object]) -> Scorer:
    return Scorer(
        name,
        lambda _, t: build_check_score(
            bool(predicate(t.final_response)), expected, lambda: format_value(t.final_response)
        ),
    )


def _build_search_scorer(
    name: str, expected: str, search: Callable[[str], object], *, should_match: bool = True
) -> Scorer:
    def grade(_: Sample, transcript: Transcript) -> Score:
        response = transcript.final_response
        is_match = bool(search(response))
        if not is_match and "[masked:" in response:
            return Unchecked(reason=_MASKED_REASON)
        return build_check_score(is_match == should_match, expected, lambda: format_value(response))

    return Scorer(name, grade)


def _try_parse_json(text: str) -> Any:
    try:
        return _json.loads(text)
    except (ValueError, RecursionError):
        return ABSENT


def succeeded() -> Scorer:
    """Passes if the subject ended without an error."""
    return Scorer(
        "succeeded", lambda _, t: build_check_score(t.error is None, "no error", lambda: format_value(t.error))
    )


def non_empty() -> Scorer:
    """Passes if the response contains a non-whitespace character."""
    return _build_response_scorer("non_empty", "a response", str.strip)


def contains(needle: str) -> Scorer:
    """Passes if the response contains `needle` (case-sensitive)."""
    return _build_search_scorer(
        format_scorer_name("contains", needle), format_value(needle), lambda response: needle in response
    )


def not_contains(needle: str) -> Scorer:
    """Passes if the response does not contain `needle` (case-sensitive)."""
    return _build_search_scorer(
        format_scorer_name("not_contains", needle),
        f"no {format_value(needle)}",
        lambda response: needle in response,
        should_match=False,
    )


def equals(text: str) -> Scorer:
    """Passes if the response equals `text`, ignoring case and surrounding whitespace."""
    return _build_response_scorer(
        format_scorer_name("equals", text),
        format_value(text),
        lambda actual: actual.strip().lower() == text.strip().lower(),
    )


def regex(pattern: str) -> Scorer:
    """Passes if `pattern`, in the syntax of `re`, matches anywhere in the response."""
    scorer = _build_search_scorer(
        format_scorer_name("regex", pattern),
        f"a match of {format_value(pattern)}",
        lambda text: re.search(pattern, text),
    )
    return Scorer(scorer.name, scorer.grade, get_pattern_error(pattern))


def get_pattern_error(pattern: str) -> str | None:
    try:
        re.compile(pattern)
    except re.error as error:
        return f"its pattern is not valid ({error}); write it in the syntax of Python's `re`"
    return None


def matches_expected() -> Scorer:
    """Passes if the response equals `sample.expected`. A non-string is compared with the response parsed as JSON."""

    def grade(sample: Sample, transcript: Transcript) -> Score:
        if sample.expected is ABSENT:
            return Unchecked(reason="the sample has no expected answer; set its `expected` field")
        expected, response = _json.to_json_data(sample.expected), transcript.final_response.strip()
        matches = (
            expected.strip() == response
            if isinstance(expected, str)
            else _json.json_equal(expected, _try_parse_json(response))
        )
        return build_check_score(matches, format_value(expected), lambda: format_value(response))

    return Scorer("matches_expected", grade, needs_expected=True)


def extract_json(scorer: Scorer) -> Scorer:
    """Runs `scorer` on the JSON in the response: all of it if it is valid JSON, or else its last code fence."""
    if scorer.spec:
        return build_sidecar_scorer("extract_json", scorer)

    def grade(sample: Sample, transcript: Transcript) -> Score:
        if (json_text := _find_json(transcript.final_response)) is None:
            return Unchecked(reason=f"expected JSON or a code fence, found {format_value(transcript.final_response)}")
        return replace(scorer.score(sample, replace(transcript, final_response=json_text)), scorer="")

    return replace(scorer, name=f"extract(json, {scorer.name})", grade=grade)


def _find_json(text: str) -> str | None:
    if _try_parse_json(text) is not ABSENT:
        return text.strip()
    last_content_by_language = {fence[1].lower(): fence[2].strip() for fence in _FENCE.finditer(text)}
    return last_content_by_language.get("json", last_content_by_language.get(""))


def json_valid() -> Scorer:
    """Passes if the whole response is valid JSON."""
    return _build_response_scorer("json_valid", "JSON", lambda response: _try_parse_json(response) is not ABSENT)


def json_field_equals(key: str, value: Any) -> Scorer:
    """Passes if the response is a JSON object whose field `key` equals `value`."""
    expected = f"{format_value(value)} in the field {format_value(key)}"

    def grade(_: Sample, transcript: Transcript) -> Score:
        response = _try_parse_json(transcript.final_response)
        if response is ABSENT:
            return Unchecked(reason=f"expected JSON, found {format_value(transcript.final_response)}")
        actual = response.get(key, ABSENT) if isinstance(response, dict) else ABSENT
        return build_check_score(
            _json.json_equal(_json.to_json_data(value), actual),
            expected,
            lambda: format_value(response if actual is ABSENT else actual),
        )

    return Scorer(format_scorer_name("json_field_equals", key, value), grade)


def produced_modality(modality: str) -> Scorer:
    """Passes if `transcript.output` has a part of the kind `modality`: `text`, `image`, `audio`, `file` or `json`."""

    def grade(_: Sample, transcript: Transcript) -> Score:
        kinds = [part.kind for part in transcript.output]
        return build_check_score(modality in kinds, f"a part of the kind {modality}", lambda: format_list(kinds))

    error = None if modality in _MODALITIES else f"`modality` must be one of {format_list(_MODALITIES)}"
    return Scorer(format_scorer_name("produced_modality", modality), grade, error)


def _get_file(transcript: Transcript, path: str) -> str | None:
    return transcript.files.get(path, transcript.files.get(path.removeprefix("./")))


def file_exists(path: str) -> Scorer:
    """Passes if `transcript.files` contains `path`."""
    expected = f"the file {format_value(path)}"

    def grade(_: Sample, transcript: Transcript) -> Score:
        if not transcript.files:
            return Unchecked(reason=f"expected {expected}, and the subject reported no `files`")
        return build_check_score(
            _get_file(transcript, path) is not None, expected, lambda: format_list(transcript.files)
        )

    return Scorer(format_scorer_name("file_exists", path), grade)


def file_contains(path: str, needle: str) -> Scorer:
    """Passes if the captured file at `path` contains `needle`."""

    def grade(_: Sample, transcript: Transcript) -> Score:
        if (text := _get_file(transcript, path)) is None:
            return Unchecked(reason=f"expected the file {format_value(path)}, found {format_list(transcript.files)}")
        return build_check_score(needle in text, format_value(needle), lambda: format_value(text))

    return Scorer(format_scorer_name("file_contains", path, needle), grade)
