"""Validates values against the wire types, so that an invalid value fails its case instead of the connection."""

import dataclasses
import functools
import itertools
import math
import numbers
import operator
import types
import typing
from collections.abc import Callable, Mapping
from typing import Any, Literal, NamedTuple, TypeVar

from . import wire
from ._json import ABSENT, to_json_data
from ._secrets import mask_and_truncate

T = TypeVar("T")
# Validates a value, given its path and whether unknown fields are errors. Returns `ABSENT` for a non-finite number,
# which is then treated as not reported.
_Decoder = Callable[[Any, str, bool], Any]

_JSON_SCALAR_TYPES = frozenset([str, bool, int, float, type(None)])
_SCALAR_DESCRIPTIONS = {str: "text", bool: "true or false", int: "a number of 0 or more", float: "a number"}


class ShapeError(ValueError):
    """The value at `path` does not have the expected type."""

    def __init__(self, path: str, expected: str, value: Any) -> None:
        super().__init__(f"{path} should be {expected}, and is {mask_and_truncate(repr(value), 80)}")


class _Field(NamedTuple):
    attribute: str
    hint: Any
    decode: _Decoder


class _Layout:
    """The fields of one record type. Most have their default value, so only the others are validated and sent."""

    def __init__(self, record: Any) -> None:
        fields = [field for field in dataclasses.fields(record) if field.name != "unknown"]
        # On Python 3.10, `get_type_hints` fails on the class itself because of `KW_ONLY`.
        annotated = types.SimpleNamespace(__annotations__={field.name: field.type for field in fields})
        hints = typing.get_type_hints(annotated, vars(wire))
        self.fields = {
            field.name.rstrip("_"): _Field(field.name, hints[field.name], _build_decoder(hints[field.name]))
            for field in fields
        }
        """Keyed by wire name: `pass` for the attribute `pass_`."""
        self.keeps_unknown = hasattr(record, "unknown")
        defaults = [field.default_factory() if callable(field.default_factory) else field.default for field in fields]
        self._defaults = dict(zip(self.fields, defaults, strict=True))
        self.required_names = [name for name, default in self._defaults.items() if default is dataclasses.MISSING]
        base_names = (base.__name__ for base in record.__mro__)
        self.always_sent_names = [name for base in base_names for name in wire.ALWAYS_SENT_FIELDS.get(base, ())]
        # The last name makes the result a tuple even if the record has one field.
        self._get_values = operator.attrgetter(*(field.name for field in fields), "__class__")

    def get_entries(self, record: Any) -> dict[str, Any]:
        """Returns the values of `record` that differ from their defaults, by wire name."""
        values, defaults = self._get_values(record), self._defaults
        # Most values are the default object itself, which `compress` skips without running Python code.
        candidates = itertools.compress(
            zip(defaults, values, strict=False), map(operator.is_not, values, defaults.values())
        )
        entries = {
            name: value
            for name, value in candidates
            if type(value) is not type(defaults[name]) or value != defaults[name]
        }
        return {**record.unknown, **entries} if self.keeps_unknown else entries


_get_layout: Callable[[Any], _Layout] = functools.cache(_Layout)


def decode(record: type[T], value: Any, path: str, *, strict: bool = False) -> T:
    """Returns a validated copy of `value`, a record or its JSON form. With `strict`, an unknown field is an error."""
    return typing.cast(T, _build_decoder(typing.cast(Any, record))(value, path, strict))


@functools.cache
def _build_decoder(hint: Any) -> _Decoder:
    """Returns the decoder of the type `hint`. It is cached, because inspecting a type takes longer than decoding."""
    if hint is Any:
        return lambda value, _path, _strict: to_json_data(value)
    if hint in _SCALAR_DESCRIPTIONS:
        return lambda value, path, _strict: _decode_scalar(hint, value, path)
    origin, arguments = typing.get_origin(hint), typing.get_args(hint)
    if origin is None:
        return functools.partial(_decode_record, hint)
    description = str(hint).replace("mira.wire.", "").replace("typing.", "")
    is_nullable = type(None) in arguments
    inner_hints = [] if origin is Literal else [argument for argument in arguments if argument is not type(None)]
    decoders = [_build_decoder(inner_hint) for inner_hint in inner_hints]
    keeps_null = origin is dict and (arguments[1] is Any or type(None) in typing.get_args(arguments[1]))

    def decode_generic(value: Any, path: str, strict: bool) -> Any:
        if (origin is Literal and value in arguments) or (value is None and is_nullable):
            return value
        if origin is list and isinstance(value, (list, tuple)):
            items = [decoders[0](item, f"{path}[{index}]", strict) for index, item in enumerate(value)]
            return ABSENT if items and any(item is ABSENT for item in items) else items
        if origin is dict and isinstance(value, (dict, Mapping)):
            return {
                str(key): decoded
                for key, item in value.items()
                if (item is not None or keeps_null)
                and (decoded := decoders[1](item, f"{path}.{key}", strict)) is not ABSENT
            }
        if origin in (types.UnionType, typing.Union):
            for decode_variant in decoders:
                try:
                    return decode_variant(value, path, strict)
                except ShapeError:
                    if len(decoders) == 1:
                        raise
        raise ShapeError(path, description, value)

    return decode_generic


def _decode_scalar(hint: Any, value: Any, path: str) -> Any:
    if hint in (str, bool):
        if isinstance(value, hint):
            return value
    elif isinstance(value, (int, float, numbers.Real)):
        number: Any = value
        if not math.isfinite(number):
            return ABSENT
        if hint is float:
            return float(number)
        if 0 <= number < 2**64:
            return round(number)
    raise ShapeError(path, _SCALAR_DESCRIPTIONS[hint], value)


def _decode_record(record: Any, value: Any, path: str, strict: bool) -> Any:
    layout = _get_layout(record)
    entries = layout.get_entries(value) if isinstance(value, record) else value
    if not isinstance(entries, (dict, Mapping)):
        raise ShapeError(path, f"of the type {record.__name__}", value)
    fields, values, unknown = layout.fields, {}, {}
    for name, item in entries.items():
        field = fields.get(name)
        if field is None:
            unknown[name] = item
        elif type(item) is field.hint and field.hint in (str, bool):
            values[field.attribute] = item
        elif item is not ABSENT and (item is not None or field.hint is Any):
            item = field.decode(item, f"{path}.{name}", strict)
            if item is not ABSENT:
                values[field.attribute] = item
    for name in layout.required_names:
        if fields[name].attribute not in values:
            raise ShapeError(f"{path}.{name}", "given", entries.get(name))
    if layout.keeps_unknown:
        values["unknown"] = to_json_data(unknown)
    elif unknown and strict:
        raise ShapeError(f"each field of {path}", f"one of {', '.join(fields)}", next(iter(unknown)))
    return record(**values)


def encode(value: Any) -> Any:
    """Converts validated records, and lists and dicts of them, to JSON data."""
    if isinstance(value, list):
        return [item if type(item) in _JSON_SCALAR_TYPES else encode(item) for item in value]
    if isinstance(value, dict):
        return {key: item if type(item) in _JSON_SCALAR_TYPES else encode(item) for key, item in value.items()}
    if not hasattr(type(value), "__dataclass_fields__"):
        return value
    layout = _get_layout(type(value))
    entries = layout.get_entries(value)
    for name in layout.always_sent_names:
        entries[name] = getattr(value, layout.fields[name].attribute)
    for name, item in entries.items():
        if type(item) not in _JSON_SCALAR_TYPES:
            entries[name] = encode(item)
    return entries
