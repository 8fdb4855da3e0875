// Loads, validates and lists a study's evals, and resolves the eval, sample and target of a request.

import { win32 } from "node:path";

import { decode } from "./codec.js";
import { DEFAULT_MAX_TURNS } from "./context.js";
import { formatError, rejectUnknownFields, ShapeError, StudyError } from "./errors.js";
import { EVAL_FIELDS, type Eval, type RegisteredEval } from "./eval.js";
import { computeFingerprint } from "./json.js";
import { buildTargetInfo, target, type Sample } from "./sample.js";
import { Scorer, formatList, formatValue } from "./scorer.js";
import { SecretMasker } from "./secrets.js";
import { BuiltInSubject } from "./subjects.js";
import type { AxisInfo, EvalInfo, ListSamplesResult, RunParams, SampleInfo, TargetInfo } from "./wire.js";

/** Placeholder sample of an eval that failed to load, so that a host without load error support reports a failure. */
const LOAD_ERROR_SAMPLE = { id: "load" };
/** Size limit of a response, applied in addition to `pageSize` because metadata may contain whole documents. */
const MAX_RESPONSE_CHARACTERS = 16 << 20;

export interface ResolvedCase {
  definition: Eval;
  sample: Sample;
  target: TargetInfo;
}

/** A loaded eval. Samples and targets are keyed by masked name, because the host only receives masked names. */
export interface CatalogEntry extends RegisteredEval {
  info: EvalInfo;
  sampleInfos: SampleInfo[];
  samples: Map<string, Sample>;
  targets: Map<string, TargetInfo>;
}

export class Catalog {
  readonly #entries = new Map<string, CatalogEntry>();

  constructor(
    evals: readonly RegisteredEval[],
    readonly pageSize: number,
  ) {
    const masker = new SecretMasker();
    for (const registered of evals) {
      const name = masker.mask(String(registered.definition.name));
      const first = this.#entries.get(name);
      const locations = [first, registered].map((each) => `${each?.origin.file}:${each?.origin.line}`).join(" and at ");
      const duplicateError = `two evals have this name, at ${locations}; rename one of them`;
      this.#entries.set(name, first ? buildErrorEntry(first, duplicateError) : loadEntry(registered, masker));
    }
  }

  listEntries(): CatalogEntry[] {
    return [...this.#entries.values()];
  }

  listEvals(): EvalInfo[] {
    const budget = { remaining: MAX_RESPONSE_CHARACTERS };
    return [...this.#entries].map(([name, { info }]) => ({ ...info, ...this.listSamples(name, "0", budget) }));
  }

  listSamples(name: string, cursor: string, budget = { remaining: MAX_RESPONSE_CHARACTERS }): ListSamplesResult {
    const { sampleInfos } = lookUp(this.#entries, "eval", name);
    if (!/^\d+$/.test(cursor)) throw new ShapeError("the cursor", "a `next_cursor` of this study", cursor);
    const start = Number(cursor);
    let end = start;
    while (end < Math.min(start + this.pageSize, sampleInfos.length) && budget.remaining > 0) {
      budget.remaining -= JSON.stringify(sampleInfos[end++]).length;
    }
    return { samples: sampleInfos.slice(start, end), next_cursor: end < sampleInfos.length ? String(end) : undefined };
  }

  resolveCase(params: RunParams): ResolvedCase {
    const { definition, info, samples, targets } = lookUp(this.#entries, "eval", params.eval);
    if (info.error) throw new StudyError(`the eval ${formatValue(params.eval)} did not load: ${info.error}`);
    return {
      definition,
      sample: lookUp(samples, "sample", params.sample),
      target: lookUp(targets, "target", params.target),
    };
  }
}

function lookUp<T>(items: Map<string, T>, kind: string, name: string): T {
  const item = items.get(name);
  if (item === undefined) throw new StudyError(`the study has no ${kind} named ${formatValue(name)}; list it again`);
  return item;
}

function loadEntry(registered: RegisteredEval, masker: SecretMasker): CatalogEntry {
  try {
    const info = buildEvalInfo(registered);
    const source = registered.definition.samples;
    const samples = [...(typeof source === "function" ? source() : source)];
    const sampleInfos = samples.map(buildSampleInfo);
    checkUnique(
      "samples",
      sampleInfos.map(({ id }) => id),
    );
    checkSampleFields(registered.definition, samples);
    return {
      ...registered,
      info,
      sampleInfos,
      samples: new Map(samples.map((sample) => [masker.mask(sample.id.toWellFormed()), sample])),
      targets: new Map(info.targets?.map((each) => [masker.mask(each.label), each])),
    };
  } catch (error) {
    return buildErrorEntry(registered, formatError(error).toWellFormed());
  }
}

function buildErrorEntry({ definition, origin }: RegisteredEval, error: string): CatalogEntry {
  const info = { name: String(definition.name), scorers: [], targets: [buildTargetInfo(target("sim"))], error, origin };
  return { definition, origin, info, sampleInfos: [LOAD_ERROR_SAMPLE], samples: new Map(), targets: new Map() };
}

function buildEvalInfo({ definition, origin }: RegisteredEval): EvalInfo {
  rejectUnknownFields("the eval", definition, EVAL_FIELDS);
  const { name, run, samples, scorers, minPassRate, minPassingTrials } = definition;
  if (!name) throw new StudyError("it has no name; give it one");
  if (!samples) throw new StudyError("it has no samples; add `samples: […]`");
  if (typeof run !== "function" && !(definition.subject instanceof BuiltInSubject))
    throw new StudyError("it has no subject; add `run: async (sample, cx) => …`");
  if (!scorers?.length) throw new StudyError("it has no scorers, so nothing could pass; add some to `scorers`");
  for (const scorer of scorers) {
    if (!(scorer instanceof Scorer)) {
      throw new ShapeError("each scorer", "made like `succeeded()` or `scorer(name, fn)`", scorer);
    }
    if (scorer.flaw) throw new StudyError(`the scorer ${scorer.name} cannot work: ${scorer.flaw}`);
  }
  if (minPassRate !== undefined && !(minPassRate >= 0 && minPassRate <= 1)) {
    throw new StudyError(`minPassRate is ${minPassRate}, and a rate is from 0 to 1`);
  }
  if (minPassingTrials !== undefined && !(minPassingTrials >= 1)) {
    throw new StudyError(`minPassingTrials is ${minPassingTrials}, which needs no evidence; make it 1 or more`);
  }
  const declaredTargets = definition.targets?.length ? definition.targets : ["sim"];
  const targets = declaredTargets.map((each) => buildTargetInfo(typeof each === "string" ? target(each) : each));
  checkUnique(
    "targets",
    targets.map(({ label }) => label),
  );
  const info: EvalInfo = {
    name,
    description: definition.description,
    scorers: scorers.map((scorer) => scorer.name),
    targets,
    axes: Object.entries(definition.axes ?? {}).map(([axis, values]) => buildAxisInfo(axis, values)),
    max_turns: definition.maxTurns ?? DEFAULT_MAX_TURNS,
    trials: definition.trials,
    seed: definition.seed,
    metadata: definition.metadata,
    timeout_ms: definition.timeoutMs,
    min_pass_rate: minPassRate,
    min_passing_trials: minPassingTrials,
    gates: definition.gates?.slice(),
    allow_errors: definition.allowErrors,
    origin,
  };
  return decode("EvalInfo", info, "eval");
}

function buildAxisInfo(name: string, rawValues: readonly unknown[]): AxisInfo {
  const values = rawValues.map(String);
  if (values.length === 0) {
    throw new StudyError(`the axis ${formatValue(name)} has no values; give it some, or remove it`);
  }
  checkUnique(`on the axis ${formatValue(name)}, values`, values);
  return { name, values };
}

function buildSampleInfo(sample: Sample): SampleInfo {
  if (!Array.isArray(sample?.input) || !sample.files) {
    throw new ShapeError("each sample", "made with `sample(…)`", sample);
  }
  const { id, input, files, tags, metadata } = sample;
  if (![...input, ...Object.values(files)].every((text) => typeof text === "string")) {
    throw new ShapeError(`the prompt and files of the sample ${formatValue(id)}`, "text", { input, files });
  }
  for (const path of Object.keys(files)) {
    const parts = path.split(/[\\/]/).filter((part) => part !== "" && part !== ".");
    if (win32.parse(path).root || parts.length === 0 || parts.includes("..")) {
      throw new StudyError(
        `the sample ${formatValue(id)} has the file ${formatValue(path)}, which is not inside the work directory; ` +
          "use a relative path without `..`",
      );
    }
  }
  const fingerprints = {
    fingerprint: computeFingerprint(sample),
    subject_fingerprint: computeFingerprint({ ...sample, expected: null, tags: [] }),
  };
  return decode("SampleInfo", { id, tags, metadata, ...fingerprints }, "sample");
}

function checkSampleFields({ scorers }: Eval, samples: Sample[]): void {
  const names = [...new Set(samples.flatMap((sample) => Object.keys(sample.metadata ?? {})))].sort();
  const scorer = scorers.find((each) => each.needsExpected);
  if (scorer && samples.length > 0 && samples.every((sample) => sample.expected === undefined)) {
    const fields = formatList(["input", ...names].map(formatValue));
    throw new StudyError(
      `the scorer ${scorer.name} cannot work: no sample has an \`expected\` field (the fields are ${fields}); ` +
        "rename the answer column to `expected`",
    );
  }
}

function checkUnique(kind: string, names: readonly string[]): void {
  const seen = new Map<string, number>();
  names.forEach((name, index) => {
    const first = seen.get(name);
    if (first) {
      throw new StudyError(`${kind} ${first} and ${index + 1} are both named ${formatValue(name)}; rename one of them`);
    }
    seen.set(name, index + 1);
  });
}
