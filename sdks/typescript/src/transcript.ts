// Constructors and normalization for the transcript that a subject returns.

import { decode } from "./codec.js";
import { ShapeError } from "./errors.js";
import { deriveSummaryFields } from "./trajectory.js";
import type * as wire from "./wire.js";

/** A transcript as passed to scorers: validated, with omitted fields derived. */
export interface Transcript extends wire.Transcript {
  final_response: string;
  iterations: number;
  tool_calls: string[];
  tool_calls_count: number;
  usage: Required<wire.Usage>;
  timing: wire.Timing & { duration_ms: number };
}

const ZERO_USAGE = { input_tokens: 0, output_tokens: 0, cache_read_tokens: 0, reasoning_tokens: 0, cost_usd: 0 };

/** Creates a transcript. Omitted fields are derived from `details.trajectory`, if there is one. */
export function transcript(response = "", details: wire.Transcript = {}): Transcript {
  return normalizeTranscript({ ...details, final_response: response });
}

/** Creates the `usage` of a transcript. Field names may be in camel case. */
export function usage(fields: wire.Usage & CamelCaseFields<wire.Usage> = {}): wire.Usage {
  return toSnakeCaseFields(fields);
}

/** Creates the `timing` of a transcript. Field names may be in camel case. */
export function timing(fields: wire.Timing & CamelCaseFields<wire.Timing> = {}): wire.Timing {
  return toSnakeCaseFields(fields);
}

type CamelCase<Name> = Name extends `${infer First}_${infer Rest}`
  ? `${First}${Capitalize<CamelCase<Rest> & string>}`
  : Name;
type CamelCaseFields<Fields> = { [Name in keyof Fields as CamelCase<Name>]: Fields[Name] };

function toSnakeCaseFields(fields: object): Record<string, unknown> {
  const toSnakeCase = (name: string) => name.replace(/[A-Z]/g, (letter) => `_${letter.toLowerCase()}`);
  return Object.fromEntries(Object.entries(fields).map(([name, value]) => [toSnakeCase(name), value]));
}

/** Creates a transcript for a subject error, which fails the trial. */
export function failed(error: unknown): Transcript {
  return normalizeTranscript({ error: String(error) });
}

/** Creates a transcript for an infrastructure error. The trial is retried, and is N/A if the error persists. */
export function infraError(error: unknown): Transcript {
  return normalizeTranscript({ error: String(error), error_kind: "infra" });
}

/** Creates a transcript for a rate-limited call. `retryAfterMs` is the delay that the provider requested. */
export function rateLimited(retryAfterMs?: number): Transcript {
  return normalizeTranscript({ ...infraError("rate limited (429)"), retry_after_ms: retryAfterMs });
}

/** Returns a validated copy of `value`, with omitted fields derived and non-finite numbers removed. */
export function normalizeTranscript(value: string | wire.Transcript): Transcript {
  const fields = typeof value === "string" ? { final_response: value } : value;
  const validated = decode("Transcript", fields, "transcript", true);
  // A promise or a `Response` has no own properties, and would be accepted as an empty transcript.
  if (Object.keys(fields).length === 0) throw new ShapeError("transcript", "text or an object with fields", value);
  if (validated.trajectory) deriveSummaryFields(validated.trajectory, validated);
  if (!Number.isFinite(fields.usage?.cost_usd ?? 0) || (validated.usage?.cost_usd ?? 0) < 0) {
    validated.cost_unknown = true;
  }
  const { final_response = "", iterations = 0, tool_calls = [], tool_calls_count = 0 } = validated;
  return {
    ...validated,
    final_response,
    iterations,
    tool_calls,
    tool_calls_count: Math.max(tool_calls_count, tool_calls.length),
    usage: { ...ZERO_USAGE, ...validated.usage },
    timing: { duration_ms: 0, ...validated.timing },
  };
}
