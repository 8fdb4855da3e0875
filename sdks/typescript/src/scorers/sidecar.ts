// The built-in scorers that the sidecar runs. Each is the Rust function of the same name.

import type { Target } from "../sample.js";
import { buildSidecarScorer, type Scorer } from "../scorer.js";
import { encodeJudgeTarget } from "../sidecar/definition.js";

/** Passes if the response contains the expected answer. */
export function containsExpected(): Scorer {
  return buildSidecarScorer("contains_expected");
}

/** Passes if the response's final number equals the expected answer's. */
export function matchesNumber(): Scorer {
  return buildSidecarScorer("matches_number");
}

/** Like `matchesNumber`, with an absolute `tolerance`. */
export function matchesNumberWithin(tolerance: number): Scorer {
  return buildSidecarScorer("matches_number_within", tolerance);
}

/** Passes if the response selects the expected letter. */
export function multipleChoice(): Scorer {
  return buildSidecarScorer("multiple_choice");
}

/** Passes if the word overlap with the expected answer is at least `threshold`. */
export function tokenF1(threshold: number): Scorer {
  return buildSidecarScorer("token_f1", threshold);
}

/** Passes if the normalized edit similarity to the expected answer is at least `threshold`. */
export function editSimilarity(threshold: number): Scorer {
  return buildSidecarScorer("edit_similarity", threshold);
}

/** Passes if the cosine similarity to the expected answer under `model` is at least `threshold`. */
export function embeddingSimilarity(model: Target | string, threshold: number): Scorer {
  return buildSidecarScorer("embedding_similarity", encodeJudgeTarget(model), threshold);
}

/** Passes if the response names the expected one of `classes`, and adds a confusion matrix to reports. */
export function classification(classes: readonly string[]): Scorer {
  return buildSidecarScorer("classification", classes);
}

/** Passes if the precision of the first `k` retrieved documents is at least `threshold`. */
export function precisionAtK(k: number, threshold: number): Scorer {
  return buildSidecarScorer("precision_at_k", k, threshold);
}

/** Passes if the recall of the first `k` retrieved documents is at least `threshold`. */
export function recallAtK(k: number, threshold: number): Scorer {
  return buildSidecarScorer("recall_at_k", k, threshold);
}

/** Passes if the reciprocal rank within the first `k` retrieved documents is at least `threshold`. */
export function reciprocalRankAtK(k: number, threshold: number): Scorer {
  return buildSidecarScorer("reciprocal_rank_at_k", k, threshold);
}

/** Passes if the nDCG of the first `k` retrieved documents is at least `threshold`. */
export function ndcgAtK(k: number, threshold: number): Scorer {
  return buildSidecarScorer("ndcg_at_k", k, threshold);
}

/** Passes if the response is JSON that contains `value`. */
export function jsonSubset(value: unknown): Scorer {
  return buildSidecarScorer("json_subset", value);
}

/** Passes if the response is JSON that contains the expected answer. */
export function jsonSubsetExpected(): Scorer {
  return buildSidecarScorer("json_subset_expected");
}

/** Passes if the response is JSON that is valid under `schema`. */
export function jsonSchema(schema: object): Scorer {
  return buildSidecarScorer("json_schema", schema);
}

/** Passes if the tool calls match `calls` in the given `order`. */
export function toolCallsMatch(order: string, calls: readonly unknown[]): Scorer {
  return buildSidecarScorer("tool_calls_match", order, calls);
}

/** Passes if the tool calls match those in the expected answer, in the given `order`. */
export function toolCallsMatchExpected(order: string): Scorer {
  return buildSidecarScorer("tool_calls_match_expected", order);
}

/** Passes if `program` exits with 0 in the subject's work directory. */
export function commandSucceeds(program: string, args: readonly string[] = []): Scorer {
  return buildSidecarScorer("command_succeeds", program, args);
}

/** Reports the score of `scorer` without letting it affect the verdict. */
export function advisory(scorer: Scorer): Scorer {
  return buildSidecarScorer("advisory", scorer);
}

/** Applies `scorer` to the part of the response that matches `pattern`, which has Rust's syntax. */
export function extract(pattern: string, scorer: Scorer): Scorer {
  return buildSidecarScorer("extract", pattern, scorer);
}
