"""Loads samples from a JSONL, JSON or CSV file."""

import io
import json
import os
import re
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from .._sample import Sample, compute_sample_fingerprint
from .._scorer import format_value
from . import table
from .row import Row, RowError, Rows, to_sample

_MAX_FILE_SIZE_GIB = 2
_JSON_TOKEN = re.compile(r'"[^"\\]*(?:\\.[^"\\]*)*"|\S|\n')
_BINARY_FORMATS = {
    b"PK\x03\x04": "an Excel workbook or another ZIP file",
    b"\xd0\xcf\x11\xe0": "an Excel workbook",
    b"PAR1": "a Parquet file",
}


class DatasetError(ValueError):
    """A dataset could not be read. The message contains the path and the line number."""


@dataclass(frozen=True)
class Dataset:
    """The samples of a file. The file is read on iteration, so an invalid file fails only its own eval."""

    _path: Path
    _parse_rows: Callable[[str], Rows]
    _convert: Callable[[Row], Sample]

    def __iter__(self) -> Iterator[Sample]:
        try:
            numbered_samples = [
                (line, self._convert_row(line, row)) for line, row in self._parse_rows(self._read_text())
            ]
            return iter(_assign_ids(numbered_samples))
        except RowError as error:
            raise DatasetError(f"{self._path}, line {error.line}: {error}") from None
        except OSError as error:
            cause = f"cannot read the dataset: {error.strerror}; check the path"
            raise DatasetError(f"{self._path.absolute()}: {cause}") from None

    def _read_text(self) -> str:
        if self._path.stat().st_size > _MAX_FILE_SIZE_GIB << 30:
            raise DatasetError(f"{self._path}: the file is over the limit of {_MAX_FILE_SIZE_GIB} GiB; split it")
        data = self._path.read_bytes()
        try:
            return io.TextIOWrapper(io.BytesIO(data), json.detect_encoding(data)).read()
        except UnicodeError:
            name = next((name for signature, name in _BINARY_FORMATS.items() if data.startswith(signature)), None)
            cause = f"the file is {name}, not text" if name else "the text is not UTF-8"
            raise DatasetError(f'{self._path}: {cause}; export it as "CSV UTF-8"') from None

    def _convert_row(self, line: int, row: Row) -> Sample:
        try:
            return self._convert(row)
        except ValueError as error:
            raise RowError(str(error), line) from None
        except KeyError as error:
            raise RowError(
                f"the row has no field {error}, only {format_value(list(row))}; correct the name", line
            ) from None


def jsonl(path: str | os.PathLike[str], convert: Callable[[Row], Sample] | None = None) -> Dataset:
    """Reads one JSON object per line. An empty id is derived from the row's content.

    Rows must have a sample's fields, unless `convert` is passed to build a sample from each row.
    """
    return Dataset(Path(path), _parse_json_lines, convert or to_sample)


def json_array(path: str | os.PathLike[str], convert: Callable[[Row], Sample] | None = None) -> Dataset:
    """Like `jsonl`, for a file that contains one JSON array of objects."""
    return Dataset(Path(path), _parse_json_array, convert or to_sample)


def csv(path: str | os.PathLike[str], convert: Callable[[Row], Sample] | None = None) -> Dataset:
    """Reads a table with a header row. An empty id is derived from the row's content.

    Columns must be a sample's fields, unless `convert` is passed to build a sample from each row.
    """
    return Dataset(Path(path), table.parse_rows, convert or table.to_sample)


def _parse_json_lines(text: str) -> Rows:
    for line, source in enumerate(text.split("\n"), 1):
        # Concatenated files have byte-order marks at the start of lines.
        if not (source := source.lstrip("\ufeff")).strip():
            continue
        try:
            row: Any = json.loads(source)
        except (ValueError, RecursionError) as error:
            cause = f"{error.msg} at column {error.colno}" if isinstance(error, json.JSONDecodeError) else error
            raise RowError(
                f"not valid JSON: {cause}; each line must be one whole object (`json_array` reads an array)", line
            ) from None
        if not isinstance(row, dict):
            raise RowError("the line is not a JSON object; put one on each line, or use `json_array`", line)
        yield line, row


def _parse_json_array(text: str) -> Rows:
    if not text.strip():
        return
    try:
        rows: Any = json.loads(text)
    except (ValueError, RecursionError) as error:
        cause = f"{error.msg} at column {error.colno}" if isinstance(error, json.JSONDecodeError) else error
        raise RowError(f"not valid JSON: {cause}; the file must be one array", getattr(error, "lineno", 1)) from None
    if not isinstance(rows, list):
        raise RowError("the file is not a JSON array; put the rows in one array", 1)
    for line, row in zip(_find_element_lines(text), rows, strict=False):
        if not isinstance(row, dict):
            raise RowError("the element is not a JSON object; make each element an object", line)
        yield line, row


def _find_element_lines(text: str) -> Iterator[int]:
    """Yields the line on which each element starts, given the `text` of a valid JSON array."""
    depth, line, is_element_next = 0, 1, False
    for match in _JSON_TOKEN.finditer(text):
        token = match[0]
        if token == "\n":
            line += 1
            continue
        if is_element_next:
            yield line
        depth += (token in ("[", "{")) - (token in ("]", "}"))
        is_element_next = depth == 1 and token in ("[", ",")


def _assign_ids(numbered_samples: list[tuple[int, Sample]]) -> list[Sample]:
    """Generates missing ids and rejects duplicates.

    A generated id depends only on the row's content, so it is stable when other rows are added, removed or moved.
    """
    line_by_id: dict[str, int] = {}
    duplicate_counts: Counter[str] = Counter()
    for line, sample in numbered_samples:
        if not sample.id:
            base_id = f"row-{compute_sample_fingerprint(sample)[:12]}"
            duplicate_counts[base_id] += 1
            sample.id = base_id if duplicate_counts[base_id] == 1 else f"{base_id}-{duplicate_counts[base_id]}"
        if (first_line := line_by_id.setdefault(sample.id, line)) != line:
            hint = "use a unique id for each row, or omit the ids"
            raise RowError(f"the id {format_value(sample.id)} is also on line {first_line}; {hint}", line)
    return [sample for _, sample in numbered_samples]
