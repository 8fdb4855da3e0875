// Converts arbitrary JavaScript values to JSON that the host can parse.

import { createHash } from "node:crypto";

export type Json = null | boolean | number | string | Json[] | { [key: string]: Json };

/** The host parses up to 128 nesting levels, and the enclosing message uses some of them. */
const MAX_DEPTH = 100;

export function isObject(value: unknown): value is Record<string, unknown> {
  return typeof value === "object" && value !== null && !Array.isArray(value);
}

/** Returns the own property `key` of `object`, ignoring inherited properties such as `constructor`. */
export function getOwnProperty<T>(object: Record<string, T>, key: string): T | undefined {
  return Object.hasOwn(object, key) ? object[key] : undefined;
}

/** Converts `value` to JSON data. NaN becomes `null`, a lone surrogate U+FFFD, and a non-JSON value a string. */
export function toJsonData(value: unknown, depth = 0): Json {
  if (value === null || value === undefined) return null;
  if (typeof value === "boolean") return value;
  if (typeof value === "number") return Number.isFinite(value) ? value : null;
  if (typeof value === "bigint" && Number.isSafeInteger(Number(value))) return Number(value);
  // eslint-disable-next-line @typescript-eslint/no-base-to-string -- objects are handled below
  if (typeof value !== "object" || value instanceof Error) return String(value).toWellFormed();
  if (depth > MAX_DEPTH) throw new RangeError(`a value holds itself, or is nested more than ${MAX_DEPTH} deep`);
  const convertItem = (item: unknown): Json => toJsonData(item, depth + 1);
  if (Array.isArray(value) || value instanceof Set) return Array.from(value, convertItem);
  if ("toJSON" in value && typeof value.toJSON === "function") return convertItem((value as Date).toJSON());
  const entries = (value instanceof Map ? [...value] : Object.entries(value)) as [unknown, unknown][];
  const definedEntries = entries.filter(([, item]) => item !== undefined);
  return Object.fromEntries(definedEntries.map(([key, item]) => [String(key).toWellFormed(), convertItem(item)]));
}

/** Parses `text` as JSON. Returns `undefined` if it is invalid. */
export function tryParseJson(text: string): Json | undefined {
  try {
    return JSON.parse(text) as Json;
  } catch {
    return undefined;
  }
}

/** Serializes `value` with sorted keys, so that equal data yields identical text. */
function toCanonicalJson(value: unknown): string {
  const sortKeys = (object: object) => Object.fromEntries(Object.entries(object).sort(([a], [b]) => (a < b ? -1 : 1)));
  return JSON.stringify(toJsonData(value), (_, item: unknown) => (isObject(item) ? sortKeys(item) : item));
}

/** Returns whether `actual` is defined and equal to `expected` as JSON data. */
export function jsonEqual(expected: unknown, actual: unknown): boolean {
  return actual !== undefined && toCanonicalJson(expected) === toCanonicalJson(actual);
}

export function computeFingerprint(value: unknown): string {
  return createHash("sha256").update(toCanonicalJson(value)).digest("hex").slice(0, 16);
}

/** Returns the value at a JSON pointer such as `/items/0`, or `undefined`. */
export function resolvePointer(value: unknown, pointer: string): unknown {
  for (const escaped of pointer.split("/").slice(1)) {
    const fields: unknown = Array.isArray(value) ? { ...value } : value;
    value = isObject(fields) ? getOwnProperty(fields, escaped.replaceAll("~1", "/").replaceAll("~0", "~")) : undefined;
  }
  return value;
}
