// Samples and targets, the two dimensions of an eval's matrix.

import { rejectUnknownFields } from "./errors.js";
import type { Part, Price, TargetInfo } from "./wire.js";

/** The tag of samples that have to pass under any gate. */
export const MUST_PASS = "must-pass";

/** A subject's input and its expected output. */
export interface Sample {
  id: string;
  /** The user's turns. */
  input: string[];
  /** The turns, joined by newlines. */
  readonly text: string;
  /** The reference answer. `null` is an expected `null`. */
  expected?: unknown;
  tags: string[];
  /** File contents, keyed by relative path. */
  files: Record<string, string>;
  attachments: Part[];
  metadata: Record<string, unknown>;
  workspace?: Workspace;
}

/** The fixtures and commands of a coding task. */
export interface Workspace {
  directories?: readonly string[];
  /** Files that appear in the work directory only after the subject has ended. */
  hiddenFiles?: readonly string[];
  setup?: readonly string[];
  checks?: readonly string[];
  teardown?: readonly string[];
}

export interface SampleOptions extends Workspace, Partial<Omit<Sample, "id" | "input" | "text" | "workspace">> {
  /** One user turn or an array of turns. */
  prompt: string | readonly string[];
}

export function sample(id: string | number, options: SampleOptions): Sample {
  rejectUnknownFields(`the sample "${id}"`, options, [
    "prompt",
    "expected",
    "tags",
    "files",
    "attachments",
    "metadata",
    "directories",
    "hiddenFiles",
    "setup",
    "checks",
    "teardown",
  ]);
  const { prompt, expected, tags = [], files = {}, attachments = [], metadata = {}, ...workspace } = options;
  const input = [prompt].flat();
  const fields = { id: String(id), input, text: input.join("\n"), expected, tags, files, attachments, metadata };
  return Object.keys(workspace).length > 0 ? { ...fields, workspace } : fields;
}

export interface TargetOptions {
  /** Targets of one provider share its rate limit. */
  provider?: string;
  model?: string;
  /** The cases of an unavailable target are skipped. */
  available?: boolean;
  /** The target is unavailable while this environment variable is unset or empty. */
  keyVar?: string;
  /** The URL of an OpenAI-compatible server, or of another deployment of the provider. */
  baseUrl?: string;
  /** US dollars per million tokens. */
  price?: Price;
  free?: boolean;
  metadata?: Record<string, unknown>;
}

/** A model or an agent. */
export interface Target extends TargetOptions {
  label: string;
}

/** Creates a target. `provider` and `model` default to the parts of a `label` such as `openai/gpt-6.1-sol`. */
export function target(label: string, options: TargetOptions = {}): Target {
  return { label, ...options };
}

export function buildTargetInfo(target: Target): TargetInfo {
  rejectUnknownFields("a target", target, [
    "label",
    "provider",
    "model",
    "available",
    "keyVar",
    "baseUrl",
    "price",
    "free",
    "metadata",
  ]);
  const [head, ...tail] = target.label.split("/");
  const { label, provider = head, model = tail.join("/") || label, keyVar, price, free, metadata } = target;
  // `available: process.env.A_KEY` is `undefined` when the key is missing.
  let skip_reason = "available" in target && !target.available ? "the target is marked unavailable" : undefined;
  if (keyVar && !process.env[keyVar]?.trim()) skip_reason = `set ${keyVar} to run it`;
  return { label, available: !skip_reason, provider, model, metadata, skip_reason, price, free };
}
