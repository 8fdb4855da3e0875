"""Converts arbitrary Python values to JSON that the host can parse."""

import dataclasses
import enum
import hashlib
import json
import math
import numbers
import sys
from collections.abc import Mapping
from typing import Any

# The host parses up to 128 nesting levels, and the enclosing message uses some of them.
MAX_DEPTH = 100
_COMPACT_ENCODER = json.JSONEncoder(ensure_ascii=False, separators=(",", ":"), check_circular=False)
_SORTING_ENCODER = json.JSONEncoder(sort_keys=True)


class _Absent(enum.Enum):
    ABSENT = enum.auto()

    def __bool__(self) -> bool:
        return False

    def __repr__(self) -> str:
        return "mira.ABSENT"


ABSENT: Any = _Absent.ABSENT
"""Sentinel for a missing value, distinct from `None`, which is JSON's `null`."""


def to_json_data(value: Any, depth: int = 0) -> Any:
    """Converts `value` to JSON data. NaN becomes `None`, and an object with no JSON form becomes `str(value)`."""
    if value is None or isinstance(value, (str, bool)):
        return value
    if depth > MAX_DEPTH:
        raise ValueError(f"a value holds itself, or is nested more than {MAX_DEPTH} deep")
    # Containers are checked first, because checks against the abstract number types are slow.
    if isinstance(value, (list, tuple)):
        return [to_json_data(item, depth + 1) for item in value]
    if isinstance(value, (dict, Mapping)):
        return {str(key): to_json_data(item, depth + 1) for key, item in value.items()}
    if isinstance(value, numbers.Integral):
        # The host rejects numbers outside the range of a float.
        return int(value) if abs(int(value)) <= sys.float_info.max else str(value)
    if isinstance(value, numbers.Real):
        return float(value) if math.isfinite(value) else None
    if isinstance(value, set | frozenset):
        return sorted((to_json_data(item, depth + 1) for item in value), key=dumps)
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return to_json_data({field.name: getattr(value, field.name) for field in dataclasses.fields(value)}, depth)
    return str(value)


def dumps(value: Any) -> str:
    """Serializes JSON data to a single line."""
    return _COMPACT_ENCODER.encode(value)


def loads(text: str) -> Any:
    """Parses JSON, rejecting Python's extensions such as `NaN`."""
    return json.loads(text, parse_constant=_reject_constant)


def _reject_constant(constant: str) -> None:
    raise ValueError(f"{constant} is not JSON")


def to_display_string(value: Any) -> str:
    """Returns a string unchanged, and any other value serialized as JSON."""
    return value if isinstance(value, str) else dumps(to_json_data(value))


def json_equal(left: Any, right: Any) -> bool:
    """Returns whether two JSON values are equal. Unlike `==`, distinguishes `True` from 1."""
    if isinstance(left, dict) and isinstance(right, dict):
        return left.keys() == right.keys() and all(json_equal(item, right[key]) for key, item in left.items())
    if isinstance(left, list) and isinstance(right, list):
        return len(left) == len(right) and all(map(json_equal, left, right))
    return isinstance(left, bool) == isinstance(right, bool) and bool(left == right)


def compute_fingerprint(value: Any) -> str:
    """Returns a hash of `value` that is identical for equal data on every machine."""
    return hashlib.sha256(_SORTING_ENCODER.encode(to_json_data(value)).encode()).hexdigest()[:16]


def resolve_pointer(value: Any, pointer: str) -> Any:
    """Returns the value at a JSON pointer such as `/items/0`, or `ABSENT`."""
    for escaped in pointer.split("/")[1:]:
        key = escaped.replace("~1", "/").replace("~0", "~")
        if isinstance(value, list):
            value = {str(index): item for index, item in enumerate(value)}
        value = value.get(key, ABSENT) if isinstance(value, dict) else ABSENT
    return value
