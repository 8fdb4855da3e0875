// Describes a study's evals to the sidecar, and decides whether the study needs one.

import { existsSync } from "node:fs";
import { dirname, join, resolve } from "node:path";

import type { Catalog, CatalogEntry } from "../catalog.js";
import { SIDECAR_FIELDS } from "../eval.js";
import { isObject, toJsonData } from "../json.js";
import { LlmJudge } from "../judge.js";
import { buildTargetInfo, target, type Target } from "../sample.js";
import { Scorer } from "../scorer.js";
import type { Tool } from "../subjects.js";

const PROJECT_FILES = ["mira.toml", "package.json", ".git"];

/** Returns `tests/recordings/<study>` in the project that contains `studyFile`. */
export function getRecordingsDirectory(studyName: string, studyFile: string): string {
  const start = dirname(resolve(studyFile));
  const findRoot = (directory: string): string => {
    if (PROJECT_FILES.some((name) => existsSync(join(directory, name)))) return directory;
    return directory === dirname(directory) ? start : findRoot(dirname(directory));
  };
  return join(findRoot(start), "tests", "recordings", studyName.replaceAll(/[^\p{L}\p{N}_]/gu, "_"));
}

/** Returns whether the study is recorded, uses a feature of the sidecar, or may call a model that it can meter. */
export function needsSidecar(catalog: Catalog, recordingsDirectory: string): boolean {
  if ("MIRA_RECORDING" in process.env || existsSync(recordingsDirectory)) return true;
  const entries = catalog.listEntries().filter(({ info }) => !info.error);
  const mayCallModel = entries.some(({ info }) => info.targets?.some(({ provider }) => provider !== "sim"));
  return (mayCallModel && "MIRA_PROGRAM" in process.env) || entries.some(usesSidecarFeature);
}

function usesSidecarFeature({ definition, samples }: CatalogEntry): boolean {
  const hasAssertions = (metadata: object) =>
    Object.keys(metadata).some((name) => name.trim().toLowerCase() === "assert");
  return (
    SIDECAR_FIELDS.some((name) => definition[name] !== undefined) ||
    definition.scorers.some((scorer) => scorer.spec) ||
    (definition.targets ?? []).some((each) => typeof each !== "string" && each.baseUrl) ||
    samples.values().some(({ workspace, metadata }) => workspace !== undefined || hasAssertions(metadata))
  );
}

/** Converts evals to JSON. Each JavaScript function in them is replaced by its index in `scorers` or `tools`. */
export class DefinitionEncoder {
  readonly scorers: Scorer[] = [];
  readonly tools: Tool[] = [];

  encodeEval({ definition, info, sampleInfos, samples }: CatalogEntry): object {
    if (info.error) return { info };
    const { subject, simulatedUser } = definition;
    const options = Object.fromEntries(SIDECAR_FIELDS.map((name) => [name, definition[name]]));
    const content = {
      ...renameFields(options),
      samples: [...samples.values()].map((sample) => ({
        ...sample,
        text: undefined,
        workspace: sample.workspace && renameFields(sample.workspace),
      })),
      targets: (definition.targets?.length ? definition.targets : ["sim"]).map(encodeTarget),
      scorers: this.#encodeArgument(definition.scorers),
      subject: subject ? { [subject.kind]: this.#encodeSubject(subject.options) } : "callback",
      simulated_user: simulatedUser && { ...simulatedUser, judge: this.#encodeArgument(simulatedUser.judge) },
    };
    return { info: { ...info, samples: sampleInfos }, content };
  }

  #encodeSubject({ tools, sandbox, transcript, ...options }: Record<string, unknown>): object {
    const encodeTool = (tool: Tool) => ({ ...tool, run: this.tools.push(tool) - 1 });
    return {
      ...renameFields(options),
      tools: (tools as Tool[] | undefined)?.map(encodeTool),
      sandbox: isObject(sandbox) ? renameFields(sandbox) : sandbox,
      transcript: isObject(transcript) ? renameFields(transcript) : transcript,
    };
  }

  #encodeArgument(value: unknown): unknown {
    if (Array.isArray(value)) return value.map((item) => this.#encodeArgument(item));
    if (value instanceof LlmJudge) return { ...renameFields(value.options), target: encodeJudgeTarget(value.target) };
    if (!(value instanceof Scorer)) return toJsonData(value);
    const [name, ...parameters] = value.spec ?? ["sdk_callback", this.scorers.push(value) - 1, value.name];
    return { name, arguments: this.#encodeArgument(parameters) };
  }
}

export function encodeTarget(definition: Target | string): object {
  const full = typeof definition === "string" ? target(definition) : definition;
  return { ...encodeJudgeTarget(full), metadata: full.metadata, available: !("available" in full) || !!full.available };
}

/** A judge's target has no availability or metadata. */
export function encodeJudgeTarget(definition: Target | string): object {
  const full = typeof definition === "string" ? target(definition) : definition;
  const { label, provider, model } = buildTargetInfo(full);
  const { keyVar, baseUrl, free, price } = full;
  return { label, provider, model, key_var: keyVar, base_url: baseUrl, free, price };
}

/** Returns `fields` with each name in snake case. */
function renameFields(fields: object): Record<string, unknown> {
  const toSnakeCase = (name: string) => name.replaceAll(/[A-Z]/g, (letter) => `_${letter.toLowerCase()}`);
  return Object.fromEntries(Object.entries(fields).map(([name, value]) => [toSnakeCase(name), value]));
}
