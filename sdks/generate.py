"""Generates both SDKs' wire types from schema/protocol.json. With --check, fails if they are stale."""

import json
import keyword
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any

SDKS_DIRECTORY = Path(__file__).parent
NOTICE = "The protocol's types, generated from schema/protocol.json by scripts/generate. Do not edit."

Schema = dict[str, Any]
# A scalar's or a record's name, or [kind, *arguments] for "list", "map", "either" and "const".
Shape = str | list[Any]


@dataclass
class Field:
    name: str
    shape: Shape
    schema: Schema
    required: bool

    @property
    def doc(self) -> str:
        return str(self.schema.get("description", ""))


@dataclass
class Record:
    name: str
    doc: str
    fields: list[Field]
    keeps_unknown: bool


class SchemaModel:
    """The schema's definitions as records and aliases."""

    def __init__(self, schema: Schema) -> None:
        self.version: str = schema["x-version"]
        self.records: list[Record] = []
        self.aliases: dict[str, Shape] = {}
        for name, definition in schema["$defs"].items():
            shape = self.parse_shape(definition, name)
            if shape != name:
                self.aliases[name] = shape

    def parse_shape(self, schema: Schema | bool, name: str = "") -> Shape:
        if isinstance(schema, bool):
            return "json"
        if "$ref" in schema:
            return str(schema["$ref"]).removeprefix("#/$defs/")
        if "const" in schema:
            return ["const", schema["const"]]
        if variants := schema.get("oneOf") or schema.get("anyOf"):
            return build_union([self.parse_shape(variant, get_variant_name(variant) + name) for variant in variants])
        match schema.get("type"):
            case list(kinds):
                return build_union([self.parse_shape({**schema, "type": kind}) for kind in kinds])
            case "object" if "properties" in schema:
                return self.parse_record(schema, name)
            case "object":
                return ["map", self.parse_shape(schema["additionalProperties"])]
            case "array":
                return ["list", self.parse_shape(schema["items"])]
            case kind:
                return str(kind or "json")

    def parse_record(self, schema: Schema, name: str) -> str:
        properties, required = schema["properties"], schema.get("required", [])
        fields = [
            Field(key, self.parse_shape(properties[key]), properties[key], key in required)
            for key in dict.fromkeys([*required, *properties])
        ]
        self.records.append(Record(name, schema["description"], fields, schema.get("additionalProperties") is True))
        return name


def build_union(shapes: list[Shape]) -> Shape:
    return ["either", *shapes]


def get_variant_name(variant: Schema) -> str:
    """Returns `Image` for the variant tagged `"kind": "image"`, and `Uri` for the one with only `uri`."""
    properties = variant.get("properties", {})
    return str(properties.get("kind", {}).get("const") or next(iter(properties), "")).capitalize()


def is_nullable(shape: Shape) -> bool:
    return shape[0] == "either" and "null" in shape


def format_python_type(shape: Shape) -> str:
    match shape:
        case ["list", item]:
            return f"list[{format_python_type(item)}]"
        case ["map", item]:
            return f"dict[str, {format_python_type(item)}]"
        case ["const", value]:
            return f"Literal[{json.dumps(value)}]"
        case ["either", *shapes]:
            return " | ".join(map(format_python_type, shapes))
    scalars = {"string": "str", "integer": "int", "number": "float", "boolean": "bool", "null": "None", "json": "Any"}
    return scalars.get(str(shape), str(shape))


def format_python_default(shape: Shape, model: SchemaModel) -> str:
    match shape:
        case _ if is_nullable(shape):
            return "None"
        case ["list", _]:
            return "field(default_factory=list)"
        case ["map", _]:
            return "field(default_factory=dict)"
        case ["const", value]:
            return json.dumps(value)
        case ["either", first, *_]:
            return format_python_default(first, model)
        case str(name) if name in model.aliases:
            return format_python_default(model.aliases[name], model)
    scalars = {"string": '""', "integer": "0", "number": "0.0", "boolean": "False", "json": "ABSENT"}
    return scalars.get(str(shape), f"field(default_factory=lambda: {shape}())")


def generate_python(model: SchemaModel) -> list[str]:
    lines = [f'"""{NOTICE}"""', "", "from __future__ import annotations", ""]
    lines += ["from dataclasses import KW_ONLY, dataclass, field", "from typing import Any, Literal, TypeAlias", ""]
    lines += ["from ._json import ABSENT", "", f'VERSION = "{model.version}"']
    for record in model.records:
        positional: list[str] = []
        keyword_only: list[str] = []
        for field in record.fields:
            line = f"    {field.name}{'_' if keyword.iskeyword(field.name) else ''}: {format_python_type(field.shape)}"
            doc = [f'    """{field.doc}"""'] if field.doc else []
            if field.required and field.shape[0] != "const":
                positional += [line, *doc]
            else:
                schema_default = field.schema.get("default", [])
                default = (
                    format_python_default(field.shape, model)
                    if isinstance(schema_default, list | dict)
                    else repr(schema_default)
                )
                keyword_only += [f"{line} = {default}", *doc]
        if record.keeps_unknown:
            keyword_only.append("    unknown: dict[str, Any] = field(default_factory=dict)")
        lines += ["", "", "@dataclass(slots=True)", f"class {record.name}:", f'    """{record.doc}"""', ""]
        lines += [*positional, "    _: KW_ONLY", *keyword_only] if keyword_only else positional
    lines += [
        "",
        "",
        "# The fields that a message has even if they have their default value.",
        "ALWAYS_SENT_FIELDS = {",
    ]
    for record in model.records:
        if names := [field.name for field in record.fields if field.required or "default" in field.schema]:
            lines.append(f'    "{record.name}": {json.dumps(names)},')
    return [
        *lines,
        "}",
        "",
        *(f"{name}: TypeAlias = {format_python_type(shape)}" for name, shape in model.aliases.items()),
    ]


def format_typescript_type(shape: Shape) -> str:
    match shape:
        case ["list", item]:
            return f"{format_typescript_type(item)}[]"
        case ["map", item]:
            return f"Record<string, {format_typescript_type(item)}>"
        case ["const", value]:
            return json.dumps(value)
        case ["either", *shapes]:
            return " | ".join(map(format_typescript_type, shapes))
    return {"integer": "number", "json": "unknown"}.get(str(shape), str(shape))


def generate_typescript(model: SchemaModel) -> list[str]:
    lines = [f"// {NOTICE}", "", f'export const VERSION = "{model.version}";']
    shapes = dict(model.aliases)
    for record in model.records:
        lines += ["", f"/** {record.doc} */", f"export interface {record.name} {{"]
        for field in record.fields:
            lines += [f"  /** {field.doc} */"] if field.doc else []
            lines.append(f"  {field.name}{'' if field.required else '?'}: {format_typescript_type(field.shape)};")
        lines += ["  [unknown: string]: unknown;", "}"] if record.keeps_unknown else ["}"]
        required = [field.name for field in record.fields if field.required]
        fields = {field.name: field.shape for field in record.fields}
        shapes[record.name] = ["record", fields, required, record.keeps_unknown]
    lines += ["", *(f"export type {name} = {format_typescript_type(shape)};" for name, shape in model.aliases.items())]
    lines += ["", "export interface Types {", *(f"  {name}: {name};" for name in shapes), "}"]
    lines += ["", "export const SHAPES = {", *(f"  {name}: {json.dumps(shape)}," for name, shape in shapes.items())]
    return [*lines, "} as const;"]


def main() -> None:
    model = SchemaModel(json.loads((SDKS_DIRECTORY.parent / "schema/protocol.json").read_text("utf-8")))
    outputs = {"python/src/mira/wire.py": generate_python(model), "typescript/src/wire.ts": generate_typescript(model)}
    for name, lines in outputs.items():
        path, text = SDKS_DIRECTORY / name, "\n".join(lines) + "\n"
        if "--check" not in sys.argv:
            path.write_text(text, "utf-8")
        elif path.read_text("utf-8") != text:
            sys.exit(f"{path} is stale; run scripts/generate")


if __name__ == "__main__":
    main()
