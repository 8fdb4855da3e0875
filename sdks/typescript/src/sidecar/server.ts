// Handles the sidecar's requests to run JavaScript subjects, scorers and tools.

import type { Catalog } from "../catalog.js";
import type { Channel } from "../channel.js";
import { buildContext, ToolError, type Endpoint, type TrialLink } from "../context.js";
import { toJsonData } from "../json.js";
import { UNCHECKED } from "../scorer.js";
import { JobServer } from "../server.js";
import { normalizeTranscript } from "../transcript.js";
import { callSubject, deepCopy } from "../trial.js";
import type { RunParams, Transcript } from "../wire.js";
import { DefinitionEncoder, encodeTarget } from "./definition.js";
import { currentEndpoint, installRedirect } from "./redirect.js";

interface EndpointParams {
  url: string;
  key: string;
  provider_url: string | null;
}

/** The parameters of all three methods; each has only those that it needs. */
interface CallParams {
  trial: RunParams;
  input: string[] | null;
  conversation: Record<string, unknown>[];
  endpoint: EndpointParams;
  services: Record<string, string>;
  function: number;
  transcript: Transcript;
  arguments: unknown;
}

export class SidecarServer extends JobServer {
  readonly #encoder = new DefinitionEncoder();
  readonly #responses = new Map<number, PromiseWithResolvers<unknown>>();
  #requestCount = 0;

  constructor(
    channel: Channel,
    private readonly catalog: Catalog,
  ) {
    super(channel);
  }

  /** Defines the study in the sidecar, and serves it until the host closes it. */
  async serveStudy(name: string, version: string | undefined, recordingsDirectory: string): Promise<void> {
    const evals = this.catalog.listEntries().map((entry) => this.#encoder.encodeEval(entry));
    this.channel.send({ name, version, recordings_directory: recordingsDirectory, evals });
    installRedirect();
    await this.serve();
  }

  protected override handleResponse(id: number, { result, error }: Record<string, unknown>): void {
    const response = this.#responses.get(id);
    this.#responses.delete(id);
    if (error) response?.reject(new ToolError((error as Error).message));
    else response?.resolve(result);
  }

  protected override dispatchRequest(id: number, method: string, untypedParams: unknown): void {
    const params = untypedParams as CallParams;
    this.startJob(id, async (signal) => {
      if (method === "run_subject") return this.#runSubject(id, params, signal);
      if (method === "run_scorer") return this.#runScorer(params);
      return toJsonData(await this.#encoder.tools[params.function]?.run(params.arguments)) ?? null;
    });
  }

  #runSubject(callId: number, params: CallParams, signal: AbortSignal): Promise<Transcript> {
    const resolved = this.catalog.resolveCase(params.trial);
    const { input } = params;
    const sample = input ? { ...resolved.sample, input, text: input.join("\n") } : resolved.sample;
    const sendRequest = (method: string, request: object) => this.#sendRequest(method, { call_id: callId, ...request });
    const link: TrialLink = {
      endpoint: toEndpoint(params.endpoint),
      services: params.services,
      conversation: params.conversation,
      sendRequest,
      openEndpoint: async (target) =>
        toEndpoint((await sendRequest("open_endpoint", { target: encodeTarget(target) })) as EndpointParams),
    };
    const log = (message: string) => this.sendNotification("log", { call_id: callId, message });
    const cx = buildContext(resolved, params.trial, signal, log, link);
    return currentEndpoint.run(link.endpoint, () => callSubject({ ...resolved, sample }, cx));
  }

  async #runScorer(params: CallParams): Promise<object> {
    const { sample } = this.catalog.resolveCase(params.trial);
    const transcript = normalizeTranscript({ final_response: "", ...params.transcript });
    const score = await this.#encoder.scorers[params.function]?.score(deepCopy(sample), transcript);
    return { score, unchecked: score?.[UNCHECKED] === true };
  }

  #sendRequest(method: string, params: object): Promise<unknown> {
    const [id, response] = [++this.#requestCount, Promise.withResolvers<unknown>()];
    this.#responses.set(id, response);
    this.channel.send({ id, method, params });
    return response.promise;
  }
}

function toEndpoint({ url, key, provider_url }: EndpointParams): Endpoint {
  return { url, key, providerUrl: provider_url ?? undefined };
}
