// The context that a subject receives: the trial's parameters, its endpoint and its recorded tools.

import { isObject, toJsonData } from "./json.js";
import type { Target } from "./sample.js";
import type { RunParams, TargetInfo } from "./wire.js";

export const DEFAULT_MAX_TURNS = 12;
/** The key under which a recording stores the message of a tool's exception. */
const ERROR_KEY = "mira.error";

/** A loopback URL and a stand-in key, valid for one trial. Calls made with them are metered and recorded. */
export interface Endpoint {
  url: string;
  key: string;
  /** The base URL that the endpoint forwards to. */
  providerUrl?: string;
}

/** A recorded tool has no recording for its arguments, or threw an exception when it was recorded. */
export class ToolError extends Error {}

/** The context of one trial. */
export interface RunCx {
  /** The target's label. */
  target: string;
  provider: string;
  model: string;
  /** The case's value on each axis. */
  params: Record<string, string>;
  /** The zero-based trial index. */
  trial: number;
  trials: number;
  /** The eval's seed plus `trial`, when there is a seed. */
  seed?: number;
  maxTurns: number;
  /** With a simulated user: the messages so far, ending in the user's latest. */
  conversation: readonly Record<string, unknown>[];
  /** Aborted when the host cancels the request. Pass it to `fetch`. */
  signal: AbortSignal;
  /** Sends a log message to the host, which prints it under `cargo mira -v`. */
  log: (message: string) => void;
  /** The trial's endpoint for its target's provider. */
  readonly endpoint: Endpoint;
  /** Returns the trial's endpoint for a second provider or model. */
  endpointFor: (target: Target | string) => Promise<Endpoint>;
  /** Returns the URL through which the trial calls the eval's service `name`, so that the calls are recorded. */
  serviceUrl: (name: string) => string;
  /** Returns the result of `run` as JSON data, and records it. In a replay, `run` is not called. */
  recordTool: <T>(name: string, toolArguments: unknown, run: () => T | Promise<T>) => Promise<T>;
}

/** A trial's connection to the sidecar. */
export interface TrialLink {
  endpoint: Endpoint;
  services: Record<string, string>;
  conversation: Record<string, unknown>[];
  openEndpoint: (target: Target | string) => Promise<Endpoint>;
  sendRequest: (method: string, params: object) => Promise<unknown>;
}

/** By trial: the names passed to `recordTool` without a sidecar, which would otherwise add them to the transcript. */
export const unlinkedToolCalls = new WeakMap<AbortSignal, string[]>();

export function buildContext(
  { definition, target }: { definition: { maxTurns?: number }; target: TargetInfo },
  params: RunParams,
  signal: AbortSignal,
  log: (message: string) => void,
  link?: TrialLink,
): RunCx {
  const getLink = (): TrialLink => {
    if (link) return link;
    throw new Error("the endpoint needs a target other than `sim`, and a study run by `mira` or `node --test`");
  };
  const cx: Omit<RunCx, "endpoint"> = {
    target: target.label,
    provider: target.provider ?? "",
    model: target.model ?? "",
    params: { ...params.params },
    trial: params.trial ?? 0,
    trials: params.trials || 1,
    seed: params.seed ?? undefined,
    maxTurns: definition.maxTurns ?? DEFAULT_MAX_TURNS,
    conversation: link?.conversation ?? [],
    signal,
    log: (message) => log(String(message).toWellFormed()),
    endpointFor: (other) => getLink().openEndpoint(other),
    serviceUrl(name) {
      if (link && Object.hasOwn(link.services, name)) return String(link.services[name]);
      throw new Error(`the eval has no service "${name}"; add it to \`services\``);
    },
    async recordTool<T>(name: string, toolArguments: unknown, run: () => T | Promise<T>) {
      if (link) return (await recordTool(link, name, toolArguments, run)) as T;
      unlinkedToolCalls.set(signal, [...(unlinkedToolCalls.get(signal) ?? []), name]);
      return toJsonData(await run()) as T;
    },
  };
  // Not enumerable, so that spreading or printing the context does not throw without a sidecar.
  return Object.defineProperty(cx, "endpoint", { get: () => getLink().endpoint }) as RunCx;
}

async function recordTool(link: TrialLink, name: string, toolArguments: unknown, run: () => unknown): Promise<unknown> {
  const sendRequest = (method: string, params: object) =>
    link.sendRequest(method, params) as Promise<{ result?: unknown; tool_call_id?: number }>;
  const { result, tool_call_id } = await sendRequest("start_tool", {
    name,
    arguments: toJsonData(toolArguments) ?? null,
  });
  if (tool_call_id === undefined) {
    if (isObject(result) && ERROR_KEY in result) throw new ToolError(String(result[ERROR_KEY]));
    return result;
  }
  try {
    return (await sendRequest("finish_tool", { tool_call_id, result: toJsonData(await run()) ?? null })).result;
  } catch (error) {
    const message = error instanceof Error ? error.message : String(error);
    await sendRequest("finish_tool", { tool_call_id, result: { [ERROR_KEY]: message } });
    throw error;
  }
}
