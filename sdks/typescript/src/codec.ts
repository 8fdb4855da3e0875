// Validates values against the wire types, so that an invalid value fails its case instead of the connection.

import { rejectUnknownFields, ShapeError } from "./errors.js";
import { isObject, getOwnProperty, toJsonData } from "./json.js";
import { SHAPES, type Types } from "./wire.js";

type RecordShape = readonly [
  kind: "record",
  fields: Readonly<Record<string, Shape>>,
  required: readonly string[],
  keepsUnknown: boolean,
];
type Shape =
  | string
  | readonly ["list" | "map", Shape]
  | readonly ["const", string]
  | readonly ["either", ...Shape[]]
  | RecordShape;

const SCALAR_DESCRIPTIONS = {
  string: "text",
  boolean: "true or false",
  integer: "a number of 0 or more",
  number: "a number",
};

/** Returns a validated copy of `value`. With `strict`, an unknown field is an error. */
export function decode<Name extends keyof Types>(
  name: Name,
  value: unknown,
  path: string,
  strict = false,
): Types[Name] {
  return decodeValue(name, value, path, strict) as Types[Name];
}

/** Returns `undefined` for a non-finite number, which is then treated as not reported. */
function decodeValue(shape: Shape, value: unknown, path: string, strict: boolean): unknown {
  if (typeof shape === "string") {
    const definition = getOwnProperty<Shape>(SHAPES, shape);
    return definition ? decodeValue(definition, value, path, strict) : decodeScalar(shape, value, path);
  }
  switch (shape[0]) {
    case "const":
      if (value === shape[1]) return value;
      throw new ShapeError(path, describeShape(shape), value);
    case "list": {
      if (!Array.isArray(value)) throw new ShapeError(path, describeShape(shape), value);
      const items = Array.from(value, (item, index) => decodeValue(shape[1], item, `${path}[${index}]`, strict));
      return items.includes(undefined) ? undefined : items;
    }
    case "map": {
      const fields = value instanceof Map ? (Object.fromEntries(value) as unknown) : value;
      if (!isObject(fields)) throw new ShapeError(path, describeShape(shape), value);
      const entries = Object.entries(fields).map(([key, item]) => {
        const keptNull = item === null && shape[1][0] === "either" && shape[1].includes("null");
        return [
          key.toWellFormed(),
          keptNull ? null : decodeOptional(shape[1], item, `${path}.${key}`, strict),
        ] as const;
      });
      return Object.fromEntries(entries.filter(([, item]) => item !== undefined));
    }
    case "either": {
      const variants = shape.slice(1).filter((variant) => variant !== "null");
      for (const variant of variants) {
        try {
          return decodeValue(variant, value, path, strict);
        } catch (error) {
          if (variants.length === 1 || !(error instanceof ShapeError)) throw error;
        }
      }
      throw new ShapeError(path, variants.map(describeShape).join(" or "), value);
    }
    case "record":
      return decodeRecord(shape, value, path, strict);
  }
}

function decodeOptional(shape: Shape, value: unknown, path: string, strict: boolean): unknown {
  return value === undefined || (value === null && shape !== "json")
    ? undefined
    : decodeValue(shape, value, path, strict);
}

function decodeScalar(kind: string, value: unknown, path: string): unknown {
  if (kind === "json") return toJsonData(value);
  if (typeof value === "number" && (kind === "number" || kind === "integer")) {
    if (!Number.isFinite(value)) return undefined;
    if (kind === "number") return value;
    if (value >= 0 && value < 2 ** 64) return Math.round(value);
  } else if (typeof value === kind) {
    return toJsonData(value);
  }
  throw new ShapeError(path, describeShape(kind), value);
}

function decodeRecord([, fields, required, keepsUnknown]: RecordShape, value: unknown, path: string, strict: boolean) {
  if (!isObject(value)) throw new ShapeError(path, "an object", value);
  if (strict && !keepsUnknown) rejectUnknownFields(path, value, Object.keys(fields));
  const unknown = keepsUnknown ? Object.entries(value).filter(([name]) => !Object.hasOwn(fields, name)) : [];
  const validated = toJsonData(Object.fromEntries(unknown)) as Record<string, unknown>;
  for (const [name, shape] of Object.entries(fields)) {
    const item = decodeOptional(shape, value[name], `${path}.${name}`, strict);
    if (item !== undefined) validated[name] = item;
    else if (required.includes(name)) throw new ShapeError(`${path}.${name}`, "given", value[name]);
  }
  return validated;
}

function describeShape(shape: Shape): string {
  if (typeof shape === "string") return getOwnProperty(SCALAR_DESCRIPTIONS, shape) ?? shape;
  return shape[0] === "const" ? `"${shape[1]}"` : shape[0] === "list" ? "an array" : "an object";
}
