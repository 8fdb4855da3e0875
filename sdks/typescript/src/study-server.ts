// Serves the study protocol to a host, without a sidecar.

import type { Catalog } from "./catalog.js";
import type { Channel } from "./channel.js";
import { decode } from "./codec.js";
import { buildContext } from "./context.js";
import { StudyError } from "./errors.js";
import { JobServer, METHOD_NOT_FOUND } from "./server.js";
import { normalizeTranscript } from "./transcript.js";
import { executeTrial, runTrial, scoreTrial, type Trial } from "./trial.js";
import { VERSION, type InitializeResult, type RunParams } from "./wire.js";

/** Omits `concurrent`: cases share one event loop, so each sends its own `started` event. */
export const CAPABILITIES = [
  "axes",
  "events",
  "usage",
  "execute",
  "score",
  "trials",
  "cancel",
  "paginate",
  "trajectory",
  "full_run",
];

export class StudyServer extends JobServer {
  constructor(
    channel: Channel,
    private readonly initializeResult: InitializeResult,
    private readonly catalog: Catalog,
  ) {
    super(channel);
  }

  protected override dispatchRequest(id: number, method: string, params: unknown): void {
    switch (method) {
      case "initialize": {
        const hostVersion = decode("InitializeParams", params, "params").protocol_version || VERSION;
        if (parseInt(hostVersion) === parseInt(VERSION)) {
          return this.channel.send({ id, result: this.initializeResult });
        }
        throw new StudyError(`the host speaks version ${hostVersion} and the study ${VERSION}; update the older one`);
      }
      case "list":
        return this.channel.send({ id, result: { evals: this.catalog.listEvals() } });
      case "list_samples": {
        const request = decode("ListSamplesParams", params, "params");
        return this.channel.send({ id, result: this.catalog.listSamples(request.eval, request.cursor) });
      }
      case "run":
      case "execute":
        return this.#startTrial(id, decode("RunParams", params, "params"), method === "run" ? runTrial : executeTrial);
      case "score": {
        const request = decode("ScoreParams", params, "params");
        return this.#startTrial(id, request, (trial) =>
          scoreTrial(trial, normalizeTranscript({ final_response: "", ...request.transcript })),
        );
      }
      default:
        return this.sendError(id, METHOD_NOT_FOUND, `the study has no method "${method}"`);
    }
  }

  #startTrial(id: number, params: RunParams, computeResult: (trial: Trial) => Promise<object>): void {
    const resolved = this.catalog.resolveCase(params);
    const log = (message: string) => this.sendNotification("log", { request_id: id, message });
    this.startJob(id, async (signal) => {
      const { eval: name, sample, target } = params;
      const event = { request_id: id, kind: "started", eval: name, sample, target, params: params.params };
      this.channel.sendUnmasked({ method: "event", params: event });
      return computeResult({ ...resolved, params, cx: buildContext(resolved, params, signal, log) });
    });
  }
}
