// Scorers that limit a trial's resource usage. An unreported value fails the check.

import { getOwnProperty } from "../json.js";
import { formatScorerName, score, Scorer, buildUncheckedScore, type Grade } from "../scorer.js";
import { countToolCalls } from "../trajectory.js";
import type { Transcript } from "../transcript.js";

type Measure = (transcript: Transcript) => number | null | undefined;

function buildBoundScorer(
  name: string,
  quantity: string,
  measure: Measure,
  comparison: "at most" | "at least",
  limit: number,
): Scorer {
  const expected = `${quantity} of ${comparison} ${limit}`;
  const grade: Grade = (_, transcript) => {
    const actual = measure(transcript);
    if (typeof actual !== "number")
      return buildUncheckedScore(`expected ${expected}, and the subject did not report it`);
    return score(comparison === "at most" ? actual <= limit : actual >= limit, `expected ${expected}, found ${actual}`);
  };
  return new Scorer(name, grade, Number.isNaN(Number(limit)) ? "its limit is not a number; give one" : undefined);
}

function buildBudgetScorer(kind: string, quantity: string, measure: Measure, limit: number): Scorer {
  const scorer = buildBoundScorer(formatScorerName(kind, limit), quantity, measure, "at most", limit);
  return limit >= 0 ? scorer : new Scorer(scorer.name, scorer.grade, `its limit is ${limit}; give 0 or more`);
}

/** Passes if the sum of input and output tokens is at most `limit`. */
export function tokensWithin(limit: number): Scorer {
  return buildBudgetScorer(
    "tokens_within",
    "a token count",
    ({ usage }) => usage.input_tokens + usage.output_tokens,
    limit,
  );
}

/** Passes if the output token count, including reasoning tokens, is at most `limit`. */
export function outputTokensWithin(limit: number): Scorer {
  return buildBudgetScorer("output_tokens_within", "an output token count", (t) => t.usage.output_tokens, limit);
}

/** Passes if the cost is at most `usd`, after rounding so that 0.1 + 0.2 is within 0.3. An unknown cost fails. */
export function costWithin(usd: number): Scorer {
  return buildBudgetScorer(
    "cost_within",
    "a cost in dollars",
    (t) => (t.cost_unknown ? null : Number(t.usage.cost_usd.toFixed(12))),
    usd,
  );
}

/** Passes if the number of model calls is at most `limit`. */
export function turnsWithin(limit: number): Scorer {
  return buildBudgetScorer("turns_within", "a turn count", (t) => t.iterations, limit);
}

/** Passes if the number of tool calls, including subagents', is at most `limit`. */
export function toolCallsWithin(limit: number): Scorer {
  return buildBudgetScorer("tool_calls_within", "a tool call count", countToolCalls, limit);
}

/** Passes if the trajectory has at most `limit` steps. */
export function stepsWithin(limit: number): Scorer {
  return buildBudgetScorer("steps_within", "a trajectory length", (t) => t.trajectory?.steps.length, limit);
}

/** Passes if the subject's duration is at most `ms` milliseconds. */
export function latencyWithin(ms: number): Scorer {
  return buildBudgetScorer("latency_within", "a duration in ms", (t) => t.timing.duration_ms, ms);
}

/** Passes if the time to first token is at most `ms` milliseconds. */
export function ttftWithin(ms: number): Scorer {
  return buildBudgetScorer("ttft_within", "a time to first token in ms", (t) => t.timing.time_to_first_token_ms, ms);
}

/** Passes if the custom metric `name` is at most `limit`. */
export function metricWithin(name: string, limit: number): Scorer {
  return buildBoundScorer(
    formatScorerName("metric_within", name, limit),
    name,
    (t) => getOwnProperty(t.metrics ?? {}, name),
    "at most",
    limit,
  );
}

/** Passes if the custom metric `name` is at least `limit`. */
export function metricAtLeast(name: string, limit: number): Scorer {
  return buildBoundScorer(
    formatScorerName("metric_at_least", name, limit),
    name,
    (t) => getOwnProperty(t.metrics ?? {}, name),
    "at least",
    limit,
  );
}
