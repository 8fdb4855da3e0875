// Schedules cases on Node's event loop, so that one case's blocking time does not count toward another's timeout.
//
// Cases start one at a time and each is timed from its own start, so synchronous cases only queue. A case that blocks
// while others await delays them, so stall time is measured. If a case is cancelled after sharing a stalled loop, the
// cancellation is not acknowledged. The host then restarts the study and reruns the affected cases in isolation.

import { setImmediate as nextIteration } from "node:timers/promises";

const HEARTBEAT_INTERVAL_MS = 50;
const MAX_STALL_FRACTION = 0.1;

/** Timing of one case on the event loop. */
export interface LoopSession {
  startedAt: number;
  stalledBefore: number;
  shared: boolean;
}

export class CaseScheduler {
  readonly #sessions = new Set<LoopSession>();
  #lastStart: Promise<void> = Promise.resolve();
  #finishingCount = 0;
  #stalledMs = 0;
  #lastHeartbeat = performance.now();

  constructor() {
    setInterval(() => this.#recordHeartbeat(), HEARTBEAT_INTERVAL_MS).unref();
  }

  /** Waits until earlier cases have started, and finished cases have sent their responses. */
  enter(): Promise<LoopSession> {
    this.#lastStart = this.#lastStart.then(async () => {
      do await nextIteration();
      while (this.#finishingCount > 0);
    });
    return this.#lastStart.then(() => {
      const [other] = this.#sessions;
      // If several cases are active, all are already marked as shared.
      if (other) other.shared = true;
      const session = {
        startedAt: performance.now(),
        stalledBefore: this.#getStalledMs(),
        shared: other !== undefined,
      };
      this.#sessions.add(session);
      return session;
    });
  }

  /** Waits until stdin has been polled again, because a `cancel` request may have arrived during a stall. */
  async leave(session: LoopSession): Promise<void> {
    this.#sessions.delete(session);
    this.#finishingCount += 1;
    await nextIteration();
    await nextIteration();
    this.#finishingCount -= 1;
  }

  /** Returns whether stalls, possibly caused by other cases, exceed `MAX_STALL_FRACTION` of the case's duration. */
  wasDelayedByOthers({ shared, stalledBefore, startedAt }: LoopSession): boolean {
    return shared && this.#getStalledMs() - stalledBefore > MAX_STALL_FRACTION * (performance.now() - startedAt);
  }

  #getStalledMs(): number {
    return this.#stalledMs + Math.max(0, performance.now() - this.#lastHeartbeat - 2 * HEARTBEAT_INTERVAL_MS);
  }

  #recordHeartbeat(): void {
    this.#stalledMs = this.#getStalledMs();
    this.#lastHeartbeat = performance.now();
  }
}
