"""Converts a row with a sample's field names to a sample."""

import functools
import re
from collections.abc import Iterator
from typing import Any

from .._codec import ShapeError, decode
from .._json import ABSENT, json_equal, to_json_data
from .._sample import Sample
from .._scorer import format_value
from ..wire import Part

Row = dict[str, Any]
Rows = Iterator[tuple[int, Row]]
"""Rows, each paired with the number of its first line."""

_FIELDS = ("input", "id", "expected", "tags", "metadata", "files", "attachments")


class RowError(ValueError):
    def __init__(self, message: str, line: int) -> None:
        super().__init__(message)
        self.line = line


def get_sample_field(name: str) -> str | None:
    normalized_name = name.strip().lower()
    return normalized_name if normalized_name in _FIELDS else None


def to_sample(row: Row) -> Sample:
    validate_field_names(tuple(row))
    return build_sample(row)


def build_sample(row: Row) -> Sample:
    fields = {field: value for name, value in row.items() if (field := get_sample_field(name))}
    expected = to_json_data(fields["expected"]) if "expected" in fields else ABSENT
    fields = {field: value for field, value in fields.items() if value is not None}
    metadata = decode(dict[str, Any], fields.get("metadata", {}), "metadata")
    for name, value in row.items():
        if not get_sample_field(name) and not json_equal(
            metadata.setdefault(name, to_json_data(value)), to_json_data(value)
        ):
            raise ValueError(f"the metadata {format_value(name)} has two values; remove one")
    tags = fields.get("tags", [])
    sample = Sample(
        _to_string("id", fields.get("id", "")),
        _to_strings("input", fields.get("input", [])),
        expected=expected,
        tags=_split_tags(tags) if isinstance(tags, str) else _to_strings("tags", tags),
        files=decode(dict[str, str], fields.get("files", {}), "files"),
        attachments=decode(list[Part], fields.get("attachments", []), "attachments"),
        metadata=metadata,
    )
    if not sample.input and not sample.attachments:
        raise ValueError("the input is empty; fill it in, or remove the row")
    return sample


def _split_tags(text: str) -> list[str]:
    """Spaces separate tags only next to `must-pass`; elsewhere they are ambiguous, unless `text` has a separator."""
    pieces = re.split("[,;|\n]", text)
    tags: list[str] = []
    for piece in pieces:
        words = piece.split()
        if any(map(_is_must_pass_tag, words)):
            tags += words
        elif len(words) > 1 and len(pieces) == 1 and not _is_must_pass_tag(piece):
            raise ValueError(
                f"the tags {format_value(piece.strip())} could be one tag or several; separate several tags with "
                "commas, or put a comma after a single tag that contains a space"
            )
        elif words:
            tags.append(piece.strip())
    return tags


def _is_must_pass_tag(tag: str) -> bool:
    return "".join(filter(str.isalnum, tag)).lower() == "mustpass"


def _to_string(field: str, value: Any) -> str:
    if isinstance(value, bool) or not isinstance(value, str | int | float):
        raise ShapeError(f"`{field}`", "text or a number", value)
    # Dataframes serialize the id 7 as `7.0` when the column has missing values.
    return value if isinstance(value, str) else str(value).removesuffix(".0")


def _to_strings(field: str, value: Any) -> list[str]:
    return [_to_string(field, item) for item in (value if isinstance(value, list) else [value])]


@functools.lru_cache
def validate_field_names(names: tuple[str, ...]) -> None:
    present = [field for field in map(get_sample_field, names) if field]
    fields_found = f"the fields found are {format_value(names)}"
    if duplicates := [field for field in _FIELDS if present.count(field) > 1]:
        raise ValueError(f"`{duplicates[0]}` occurs twice ({fields_found}); remove one")
    for name in names:
        for field in _FIELDS:
            if field not in present and _is_misspelling(name.strip().lower(), field):
                raise ValueError(
                    f"{format_value(name)} looks like a misspelling of `{field}` ({fields_found}); "
                    "correct it, or give it a more distinct name to keep it as metadata"
                )
    if "input" not in present:
        raise ValueError(
            f"there is no `input` ({fields_found}); add it, or pass a function that makes a sample of each row"
        )


def _is_misspelling(name: str, field: str) -> bool:
    """Short fields are close to many legitimate names (`uid`, `miles`), so they allow a smaller edit distance."""
    if len(field) >= 8:
        return _is_within_edit_distance(name, field, 2)
    return len(field) >= 4 and (field == "input" or name[:1] == field[0]) and _is_within_edit_distance(name, field, 1)


def _is_within_edit_distance(a: str, b: str, max_edits: int) -> bool:
    """An edit is the deletion, insertion or substitution of a character, or the transposition of two."""
    if a == b or max_edits == 0:
        return a == b
    if a[:1] == b[:1]:
        return _is_within_edit_distance(a[1:], b[1:], max_edits)
    suffix_pairs = [(a[1:], b), (a, b[1:]), (a[1:], b[1:]), *([(a[2:], b[2:])] if a[:2] == b[:2][::-1] else [])]
    return any(_is_within_edit_distance(left, right, max_edits - 1) for left, right in suffix_pairs)
