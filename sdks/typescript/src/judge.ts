// Model judges and simulated users. They mirror Rust's, which the sidecar runs.

import type { Target } from "./sample.js";
import { buildSidecarScorer, type Scorer } from "./scorer.js";

export interface LlmJudgeOptions {
  /** How much of the transcript the judge sees, as in Rust's `Include`. */
  include?: string;
  threshold?: number;
  responsesApi?: boolean;
  /** Fields to add to each request. */
  options?: Record<string, unknown>;
}

/** A model that plays the user in a conversation. Create one with `LlmJudge.user`. */
export interface SimulatedUser {
  judge: LlmJudge;
  brief: string;
}

/** A model that grades transcripts or plays the user. `target` is a target or a label such as `openai/gpt-6.1-sol`. */
export class LlmJudge {
  constructor(
    readonly target: Target | string,
    readonly options: LlmJudgeOptions = {},
  ) {}

  /** Returns a scorer that grades against `rubric`, which is a template over the sample. */
  scorer(rubric: string): Scorer {
    return this.criteria([rubric]);
  }

  /** Returns a scorer that grades each of `criteria` in one call. */
  criteria(criteria: readonly string[]): Scorer {
    return buildSidecarScorer("judge", this, criteria);
  }

  /** Returns a scorer that passes if this fraction of the response's claims is supported by its sources. */
  groundedness(threshold: number): Scorer {
    return buildSidecarScorer("groundedness", this, threshold);
  }

  /** Returns a simulated user that follows `brief`, for the `simulatedUser` option of an eval. */
  user(brief: string): SimulatedUser {
    return { judge: this, brief };
  }
}
