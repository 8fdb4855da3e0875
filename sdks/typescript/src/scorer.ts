// The `Scorer` type, score constructors, and formatting of scorer names and reasons.

import { decode } from "./codec.js";
import { formatError, inspectValue } from "./errors.js";
import { computeFingerprint, isObject, toJsonData } from "./json.js";
import type { Sample } from "./sample.js";
import { maskAndTruncate, SecretMasker } from "./secrets.js";
import type { Transcript } from "./transcript.js";
import type * as wire from "./wire.js";

const MAX_PARAMETER_LENGTH = 80;
const MAX_LISTED_ITEMS = 12;

/** Marks a failure because the check could not be performed. `not` does not invert it. */
export const UNCHECKED: unique symbol = Symbol("unchecked");

/** A scorer's result: a value from 0 to 1, a pass or a fail, and the reason. */
export interface Score extends wire.Score {
  value: number;
  pass: boolean;
  reason: string;
  [UNCHECKED]?: boolean;
}

export type Grade = (sample: Sample, transcript: Transcript) => Score | boolean | Promise<Score | boolean>;

/** Grades a transcript. Create one with `scorer`, or use a built-in scorer. */
export class Scorer {
  constructor(
    readonly name: string,
    readonly grade: Grade,
    /** The validation error, if the scorer is misconfigured. It prevents the eval from loading. */
    readonly flaw?: string,
    /** Whether the scorer cannot pass without `sample.expected`. The eval does not load if no sample has one. */
    readonly needsExpected = false,
    /** For a scorer that the sidecar runs: the name and arguments of Rust's function. */
    readonly spec?: readonly [name: string, ...parameters: unknown[]],
  ) {}

  /** Grades `transcript`. An exception or a non-finite value fails only this score. */
  async score(sample: Sample, transcript: Transcript): Promise<Score> {
    let result: Score;
    try {
      result = this.flaw ? buildUncheckedScore(this.flaw) : validateScore(await this.grade(sample, transcript));
    } catch (error) {
      result = buildUncheckedScore(`the scorer threw ${formatError(error)}`.toWellFormed());
    }
    return { ...result, scorer: result.scorer || this.name };
  }
}

/** Returns a scorer that the sidecar builds by calling Rust's function `name` with `parameters`. */
export function buildSidecarScorer(name: string, ...parameters: unknown[]): Scorer {
  const grade = () => buildUncheckedScore(`${name} runs only as a scorer of an eval`);
  return new Scorer(name, grade, undefined, false, [name, ...parameters]);
}

function validateScore(result: Score | boolean): Score {
  if (typeof result === "boolean") return score(result, `the function returned ${result}`);
  if (!isObject(result) || typeof result.pass !== "boolean") {
    return buildUncheckedScore(`the scorer returned ${inspectValue(result)}; return a boolean or \`score(…)\``);
  }
  const { pass, value = Number(pass) } = result;
  if (!Number.isFinite(value)) {
    return buildUncheckedScore(`the scorer returned ${value}, but a score must be a number from 0 to 1`);
  }
  return { reason: "", ...decode("Score", result, "score", true), pass, value, [UNCHECKED]: result[UNCHECKED] };
}

/**
 * Creates a scorer from a synchronous or async function that returns a boolean or a score.
 * Change `name` whenever `grade` changes, because `--resume` compares only the name.
 */
export function scorer(name: string, grade: Grade): Scorer {
  return new Scorer(name, grade);
}

/** Creates a score that passes if `value`, clamped to [0, 1], is at least `threshold`. `true` is 1, `false` 0. */
export function score(value: number | boolean, reason = "", { threshold = 1 }: { threshold?: number } = {}): Score {
  const number = Number(value);
  const clamped = Number.isFinite(number) ? Math.min(Math.max(number, 0), 1) : number;
  return { value: clamped, pass: clamped >= threshold, reason };
}

/** Creates an N/A score: the scorer does not apply, and the other scores determine the verdict. */
export function notApplicable(reason: string): Score {
  return { ...score(false, reason), na: true };
}

/** Creates a score for a scorer that could not decide. The trial is N/A unless another score fails. */
export function outage(reason: string): Score {
  return { ...notApplicable(reason), outage: true };
}

/** Creates a score for a judge that was not run, such as without a key. The trial is N/A unless another fails. */
export function notRun(reason: string): Score {
  return { ...notApplicable(reason), not_run: true };
}

export function buildUncheckedScore(reason: string): Score {
  return { ...score(false, reason), [UNCHECKED]: true };
}

/** `formatActual` is called only on failure, because formatting is far slower than most checks. */
export function buildCheckScore(passed: boolean, expected: string, formatActual: () => string): Score {
  return score(passed, passed ? `found ${expected}` : `expected ${expected}, found ${formatActual()}`);
}

/** Returns a name such as `contains("42")`. A truncated parameter ends in a hash, so any change alters the name. */
export function formatScorerName(kind: string, ...parameters: unknown[]): string {
  const formatted = parameters.map((parameter) => {
    const serialized = new SecretMasker().toJson(toJsonData(parameter));
    if (serialized.length <= MAX_PARAMETER_LENGTH) return serialized;
    return `${serialized.slice(0, MAX_PARAMETER_LENGTH).toWellFormed()}…${computeFingerprint(serialized)}`;
  });
  return `${kind}(${formatted.join(", ")})`;
}

/** Returns `value` as JSON, truncated for use in a message. */
export function formatValue(value: unknown): string {
  if (value === undefined) return "nothing";
  return typeof value === "string"
    ? JSON.stringify(maskAndTruncate(value))
    : maskAndTruncate(JSON.stringify(toJsonData(value)));
}

/** Joins the first `MAX_LISTED_ITEMS` items, followed by the count of omitted items. */
export function formatList(items: readonly string[]): string {
  const omittedSuffix = items.length > MAX_LISTED_ITEMS ? [`and ${items.length - MAX_LISTED_ITEMS} more`] : [];
  return (
    [...items.slice(0, MAX_LISTED_ITEMS).map((item) => maskAndTruncate(item)), ...omittedSuffix].join(", ") || "none"
  );
}

/** Returns an error for a non-string parameter. It would be coerced, so `notContains(undefined)` would always pass. */
export function getStringTypeError(...parameters: unknown[]): string | undefined {
  const invalid = parameters.filter((parameter) => typeof parameter !== "string");
  return invalid.length > 0 ? `it takes text, and was given ${inspectValue(invalid[0])}` : undefined;
}
