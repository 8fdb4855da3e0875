// The definition of an eval.

import type { RunCx } from "./context.js";
import type { SimulatedUser } from "./judge.js";
import type { Sample, Target } from "./sample.js";
import type { Scorer } from "./scorer.js";
import type { BuiltInSubject } from "./subjects.js";
import type { Origin, Transcript } from "./wire.js";

/** A dataset, a subject and scorers, crossed with targets and axes. */
export interface Eval {
  /** Unique within its study. */
  name: string;
  description?: string;
  samples: Iterable<Sample> | (() => Iterable<Sample>);
  /** The subject. Calls interleave at each `await`. */
  run?: (sample: Sample, cx: RunCx) => Transcript | string | Promise<Transcript | string>;
  /** A built-in subject, in place of `run`. */
  subject?: BuiltInSubject;
  /** A trial passes if all applicable scorers pass. */
  scorers: readonly Scorer[];
  /** Defaults to `sim`. */
  targets?: readonly (Target | string)[];
  /** Every case runs once for each value, which the subject reads in `cx.params`. */
  axes?: Record<string, readonly (string | number | boolean)[]>;
  /** 12 by default. */
  maxTurns?: number;
  /** The number of trials per case. */
  trials?: number;
  /** Trial `i` gets `seed + i`. */
  seed?: number;
  /** Fails a trial that runs longer than this, scoring included. */
  timeoutMs?: number;
  /** A target passes if at least this fraction (0 to 1) of its scored cases pass. */
  minPassRate?: number;
  /** A case passes if at least this many of its trials pass. */
  minPassingTrials?: number;
  /** If true, only the scorers determine the verdict, even when the subject ends in an error. */
  allowErrors?: boolean;
  metadata?: Record<string, unknown>;
  /** Gate rules, such as `p95(latency_ms) <= 2000`. */
  gates?: readonly string[];
  simulatedUser?: SimulatedUser;
  /** The recorded services by name: the URL of an HTTP service, or the command of a stdio MCP server. */
  services?: Record<string, string | readonly string[]>;
  /** Patterns, in Rust's syntax, of text that may differ between a request and its recording. */
  maskRequests?: readonly string[];
  maxTrialCost?: number;
  maxTrialTokens?: number;
  maxTrialCalls?: number;
}

/** The fields that only the sidecar implements. */
export const SIDECAR_FIELDS: readonly (keyof Eval)[] = [
  "subject",
  "simulatedUser",
  "services",
  "maskRequests",
  "maxTrialCost",
  "maxTrialTokens",
  "maxTrialCalls",
];

export const EVAL_FIELDS: readonly (keyof Eval)[] = [
  "name",
  "description",
  "samples",
  "run",
  "scorers",
  "targets",
  "axes",
  "maxTurns",
  "trials",
  "seed",
  "timeoutMs",
  "minPassRate",
  "minPassingTrials",
  "allowErrors",
  "metadata",
  "gates",
  ...SIDECAR_FIELDS,
];

/** An eval and the source location of its registration. */
export interface RegisteredEval {
  definition: Eval;
  origin: Origin;
}
