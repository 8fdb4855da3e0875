// Runs one attempt of a trial: calls the subject and the scorers, and computes the verdict.

import type { ResolvedCase } from "./catalog.js";
import { unlinkedToolCalls, type RunCx } from "./context.js";
import { formatError } from "./errors.js";
import type { Eval } from "./eval.js";
import { isObject, toJsonData } from "./json.js";
import { outage, type Score } from "./scorer.js";
import { failed, normalizeTranscript, rateLimited, transcript, type Transcript } from "./transcript.js";
import type { ExecuteResult, RunParams, RunResult } from "./wire.js";

/** Metadata key for a trial whose subject returned an invalid transcript. It fails even with `allowErrors`. */
const INVALID_TRANSCRIPT_KEY = "mira.broken";

/** The error data to send if the request that owns a signal is cancelled now. */
export const cancelDataBySignal = new WeakMap<AbortSignal, Transcript>();

export interface Trial extends ResolvedCase {
  params: RunParams;
  cx: RunCx;
}

export async function executeTrial(trial: Trial): Promise<ExecuteResult & { transcript: Transcript }> {
  const { sample, target, params, cx } = trial;
  if (!target.available) return { ...getTrialIdFields(params), transcript: transcript(), skipped: true };
  return { ...getTrialIdFields(params), input: getWellFormedInput(sample), transcript: await callSubject(trial, cx) };
}

/** Calls the eval's subject function. An exception or an invalid result becomes the transcript's error. */
export async function callSubject({ definition, sample }: ResolvedCase, cx: RunCx): Promise<Transcript> {
  const started = performance.now();
  let result: Transcript;
  try {
    result = validateTranscript(await (definition as Required<Eval>).run(deepCopy(sample), cx));
  } catch (error) {
    // The official clients name the HTTP status `status`, or `statusCode` in Vercel's.
    const isRateLimited = isObject(error) && (error.status === 429 || error.statusCode === 429);
    result = isRateLimited ? rateLimited() : failed(`the subject threw ${formatError(error)}`);
  }
  const toolCalls = unlinkedToolCalls.get(cx.signal);
  if (toolCalls && !result.tool_calls?.length) {
    result = { ...result, tool_calls: toolCalls, tool_calls_count: toolCalls.length };
  }
  result.timing.duration_ms ||= Math.floor(performance.now() - started);
  return result;
}

export async function runTrial(trial: Trial): Promise<RunResult> {
  const executed = await executeTrial(trial);
  if (!executed.skipped) return scoreTrial(trial, executed.transcript);
  return { ...executed, passed: false, aggregate: 0, scores: [], skip_reason: trial.target.skip_reason };
}

export async function scoreTrial(
  { definition, sample, params, cx }: Trial,
  transcript: Transcript,
): Promise<RunResult> {
  const errored = typeof transcript.error === "string";
  // Skip the scorers after an infrastructure error: there is no output to grade, and a judge call costs money.
  const scorers = errored && transcript.error_kind === "infra" ? [] : definition.scorers;
  const [sampleCopy, transcriptCopy] = deepCopy([sample, transcript] as const);
  const scores: Score[] = [];
  for (const scorer of scorers) {
    const interrupted_scores = [...scores, { ...outage("cancelled"), scorer: scorer.name }];
    cancelDataBySignal.set(cx.signal, { ...transcript, interrupted_scores });
    if (!cx.signal.aborted) scores.push(await scorer.score(sampleCopy, transcriptCopy));
  }
  const applicable = scores.filter((each) => !each.na);
  const decided = applicable.length > 0 && !scores.some((each) => each.outage || each.not_run);
  const allowErrors = definition.allowErrors === true && !transcript.metadata?.[INVALID_TRANSCRIPT_KEY];
  const hasFailingError = errored && !allowErrors;
  return {
    ...getTrialIdFields(params),
    input: getWellFormedInput(sample),
    expected: sample.expected === undefined ? undefined : toJsonData(sample.expected),
    passed: decided && applicable.every((each) => each.pass) && !hasFailingError,
    aggregate: hasFailingError
      ? 0
      : applicable.reduce((sum, each) => sum + each.value, 0) / Math.max(applicable.length, 1),
    scores,
    transcript: params.full ? transcript : summarizeTranscript(transcript),
    allow_errors: allowErrors,
  };
}

function getWellFormedInput(sample: Trial["sample"]): string[] {
  return sample.input.map((turn) => turn.toWellFormed());
}

function summarizeTranscript(transcript: Transcript): Transcript {
  const detailFields = ["trajectory", "retrieved", "files", "events", "stderr", "seeded_files", "attachments"];
  return { ...transcript, ...Object.fromEntries(detailFields.map((name) => [name, undefined])) };
}

function validateTranscript(result: Parameters<typeof normalizeTranscript>[0]): Transcript {
  try {
    return normalizeTranscript(result);
  } catch (error) {
    const failure = failed(`${formatError(error)}; a subject returns text or \`transcript(…)\``);
    return { ...failure, metadata: { [INVALID_TRANSCRIPT_KEY]: true } };
  }
}

/** Copies `value`, so that mutation by user code does not affect other trials. `structuredClone` rejects functions. */
export function deepCopy<T>(value: T): T {
  if (Array.isArray(value)) return value.map(deepCopy) as T;
  if (!isObject(value) || Object.getPrototypeOf(value) !== Object.prototype) return value;
  return Object.fromEntries(Object.entries(value).map(([key, item]) => [key, deepCopy(item)])) as T;
}

function getTrialIdFields({ eval: name, sample, target, params, trial, trials, seed }: RunParams): RunParams {
  return { eval: name, sample, target, params, trial, trials, seed };
}
