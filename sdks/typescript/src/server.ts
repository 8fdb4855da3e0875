// A JSON-RPC server that schedules each request on the event loop, and can cancel it.

import { setTimeout as sleep } from "node:timers/promises";

import type { Channel } from "./channel.js";
import { decode } from "./codec.js";
import { formatError, StudyError } from "./errors.js";
import { isObject, tryParseJson } from "./json.js";
import { CaseScheduler, type LoopSession } from "./scheduler.js";
import { cancelDataBySignal } from "./trial.js";

export const METHOD_NOT_FOUND = -32601;
const INVALID_PARAMS = -32602;
const INTERNAL_ERROR = -32603;
const CANCELLED = -32800;
const SHUTDOWN_TIMEOUT_MS = 2000;

interface Job {
  abortController: AbortController;
  session?: LoopSession;
  done?: Promise<void>;
}

export abstract class JobServer {
  readonly #scheduler = new CaseScheduler();
  readonly #jobs = new Map<number, Job>();

  constructor(protected readonly channel: Channel) {}

  async serve(): Promise<void> {
    await this.channel.readLines((line) => this.#handleLine(line));
    const shutdownTimer = new AbortController();
    const done = Promise.all([...this.#jobs.values()].flatMap((job) => job.done ?? []));
    await Promise.race([done, sleep(SHUTDOWN_TIMEOUT_MS, undefined, { signal: shutdownTimer.signal })]);
    shutdownTimer.abort();
  }

  #handleLine(line: string): void {
    const request = tryParseJson(line);
    if (!isObject(request)) {
      if (line.trim()) console.error("mira: a line of stdin is not a request; run a study with `cargo mira --study`");
      return;
    }
    const { id, method, params } = request;
    if (typeof id !== "number") return;
    if (typeof method !== "string") return this.handleResponse?.(id, request);
    try {
      if (method === "cancel") this.#handleCancel(id, decode("CancelParams", params ?? {}, "params").id);
      else this.dispatchRequest(id, method, params ?? {});
    } catch (error) {
      this.sendError(id, error instanceof StudyError ? INVALID_PARAMS : INTERNAL_ERROR, formatError(error));
    }
  }

  protected abstract dispatchRequest(id: number, method: string, params: unknown): void;

  /** Handles a response to this server's own request `id`. By default it sends none. */
  protected handleResponse?(id: number, response: Record<string, unknown>): void;

  protected startJob(id: number, computeResult: (signal: AbortSignal) => Promise<unknown>): void {
    const job: Job = { abortController: new AbortController() };
    this.#jobs.set(id, job);
    job.done = this.#runJob(id, job, () => computeResult(job.abortController.signal));
  }

  async #runJob(id: number, job: Job, computeResult: () => Promise<unknown>): Promise<void> {
    const session = (job.session = await this.#scheduler.enter());
    try {
      const pendingResult = job.abortController.signal.aborted ? Promise.resolve() : computeResult();
      const result = await pendingResult.finally(() => this.#scheduler.leave(session));
      if (this.#jobs.has(id)) this.channel.send({ id, result });
    } catch (error) {
      if (this.#jobs.has(id)) this.sendError(id, INTERNAL_ERROR, formatError(error));
    }
    this.#jobs.delete(id);
  }

  #handleCancel(id: number, jobId: number): void {
    const job = this.#jobs.get(jobId);
    this.#jobs.delete(jobId);
    job?.abortController.abort();
    if (job?.session && this.#scheduler.wasDelayedByOthers(job.session)) return;
    if (job) this.sendError(jobId, CANCELLED, "cancelled", cancelDataBySignal.get(job.abortController.signal));
    this.channel.send({ id, result: { cancelled: job !== undefined } });
  }

  protected sendError(id: number, code: number, message: string, data?: unknown): void {
    this.channel.send({ id, error: { code, message, data } });
  }

  protected sendNotification(method: string, params: object): void {
    this.channel.send({ method, params });
  }
}
