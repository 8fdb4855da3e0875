// Error types for invalid studies, and formatting of thrown values.

import { inspect } from "node:util";

import { maskAndTruncate } from "./secrets.js";

/** An error with a self-contained message, reported without a stack trace. */
export class StudyError extends Error {
  override name = "StudyError";
}

/** The value at `path` does not have the expected type. */
export class ShapeError extends StudyError {
  constructor(path: string, expected: string, value: unknown) {
    super(`${path} should be ${expected}, and is ${inspectValue(value)}`);
  }
}

/** Returns the `inspect` form of `value`, truncated to 80 characters. */
export function inspectValue(value: unknown): string {
  return maskAndTruncate(inspect(value, { breakLength: Infinity, maxStringLength: null }), 80);
}

/** Formats `error` with its stack trace and causes, omitting this package's frames. */
export function formatError(error: unknown): string {
  if (error instanceof StudyError) return error.message;
  const packageUrl = new URL(".", import.meta.url).href;
  const lines = inspect(error, { maxStringLength: null }).split("\n");
  return lines.filter((line) => !line.includes(packageUrl) || line.endsWith("{")).join("\n");
}

/** Throws on a key not in `known`. JavaScript would ignore a misspelled option, and a lost gate changes verdicts. */
export function rejectUnknownFields(path: string, value: object, known: readonly string[]): void {
  const unknown = Object.keys(value).find((name) => !known.includes(name));
  if (unknown !== undefined) throw new ShapeError(`each field of ${path}`, `one of ${known.join(", ")}`, unknown);
}
