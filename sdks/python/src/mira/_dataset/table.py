"""Detects the header and parses the rows of CSV text exported by spreadsheets."""

import contextlib
import csv
import io
import json
from collections.abc import Iterator
from itertools import islice

from .._sample import Sample
from .._scorer import format_value
from .row import Row, RowError, Rows, build_sample, get_sample_field, validate_field_names

_SEPARATORS = ",;\t|"
_MAX_TITLE_ROWS = 50
_MAX_CELL_LENGTH = 2**31 - 1


def parse_rows(text: str) -> Rows:
    csv.field_size_limit(_MAX_CELL_LENGTH)
    separator, header_line = _find_header(text)
    # If the header has spaces after its separators, treat such spaces in the rows as padding too.
    padded = f"{separator} " in text.split("\n", header_line)[header_line - 1]
    records = (record for record in _parse_records(text, separator, padded) if record[0] >= header_line)
    _, cells = next(records, (0, []))
    names = [cell.strip() for cell in cells]
    if len(set(filter(None, names))) < len(list(filter(None, names))):
        raise RowError(f"two columns have one name, among {format_value(names)}; rename one", header_line)
    for line, cells in records:
        # Concatenated files repeat their header.
        if len(names) > 1 and [cell.strip() for cell in cells] == names:
            continue
        if len(cells) > len(names) or any(names[len(cells) :]):
            counts = f"the row has {len(cells)} cells, {format_value(cells)}, and the header has {format_value(names)}"
            raise RowError(f"{counts}; fill in each cell, and quote those that contain {separator!r}", line)
        for column, (name, cell) in enumerate(zip(names, cells, strict=False), 1):
            # Dataframes write their index as an unnamed first column.
            if not name and cell.strip() and not (column == 1 and cell.strip().isdecimal()):
                raise RowError(
                    f"column {column} contains {format_value(cell)} but has no name; name it in the header", line
                )
        yield line, {name: cell for name, cell in zip(names, cells, strict=False) if name}


def to_sample(cells: Row) -> Sample:
    """Converts a CSV row to a sample. An empty cell is a missing value, and structured columns contain JSON."""
    validate_field_names(tuple(cells))
    fields: Row = {}
    for name, cell in cells.items():
        field = get_sample_field(name)
        if not cell.strip():
            continue
        if field in ("metadata", "files", "attachments") or (field == "tags" and cell.lstrip().startswith("[")):
            try:
                fields[name] = json.loads(cell)
            except (ValueError, RecursionError):
                raise ValueError(
                    f"`{field}` must be JSON, but contains {format_value(cell)}; correct the cell"
                ) from None
        else:
            fields[name] = cell.strip() if field == "id" else cell
    return build_sample(fields)


def _parse_records(text: str, separator: str, padded: bool) -> Iterator[tuple[int, list[str]]]:
    """Yields the non-empty records, each with the number of its first line."""
    reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=padded, strict=True)
    line = 1
    try:
        for cells in reader:
            if any(cell.strip() for cell in cells):
                yield line, cells
            line = reader.line_num + 1
    except csv.Error:
        raise RowError(
            'a quoted cell does not end at a closing quote; close it, and write a quote within as ""', line
        ) from None


def _find_header(text: str) -> tuple[str, int]:
    """Returns the header's separator and line number.

    The header is the first row that contains a field name, or else the first with several cells. Ties go to the
    separator that yields the most cells.
    """
    candidates: list[tuple[int, int, int, int]] = []
    for preference, separator in enumerate(_SEPARATORS):
        max_previous_count = 0
        with contextlib.suppress(RowError):
            for line, cells in islice(_parse_records(text, separator, padded=True), _MAX_TITLE_ROWS + 1):
                cell_count = sum(bool(cell.strip()) for cell in cells)
                # A field name below a row with at least as many non-empty cells is a data value.
                has_field_name = max_previous_count < max(cell_count, 2) and any(map(get_sample_field, cells))
                candidates.append((0 if has_field_name else 1 if cell_count > 1 else 2, line, -cell_count, preference))
                max_previous_count = max(max_previous_count, cell_count)
    _, line, _, preference = min(candidates, default=(0, 1, 0, 0))
    return _SEPARATORS[preference], line
