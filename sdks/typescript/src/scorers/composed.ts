// Scorer combinators.

import {
  buildSidecarScorer,
  notApplicable,
  notRun,
  outage,
  Scorer,
  UNCHECKED,
  type Grade,
  type Score,
} from "../scorer.js";
import { maskAndTruncate } from "../secrets.js";

const MAX_REASON_LENGTH = 4000;

type Outcome = "pass" | "fail" | "outage" | "notRun" | "na";

const sum = (values: number[]) => values.reduce((a, b) => a + b, 0);

/** Passes if all applicable `scorers` pass, with their mean value. After an outage it can fail, but not pass. */
export function allOf(name: string, scorers: readonly Scorer[]): Scorer {
  return buildGroupScorer(
    name,
    "all_of",
    scorers,
    ["fail", "outage", "notRun", "pass"],
    (values) => sum(values) / values.length,
  );
}

/** Passes if any of `scorers` passes, with their maximum value. After an outage it can pass, but not fail. */
export function anyOf(name: string, scorers: readonly Scorer[]): Scorer {
  return buildGroupScorer(name, "any_of", scorers, ["pass", "outage", "notRun", "fail"], (values) =>
    Math.max(...values),
  );
}

/** Passes if `scorer` fails. N/A stays N/A, and a check that could not be performed stays a failure. */
export function not(scorer: Scorer): Scorer {
  if (scorer.spec) return buildSidecarScorer("not", scorer);
  const grade: Grade = async (sample, transcript) => {
    const result = await scorer.score(sample, transcript);
    const inner = { ...result, scorer: `not(${result.scorer})` };
    if (inner.na || inner[UNCHECKED]) return inner;
    const reason = `${inner.pass ? "expected it to fail, but it passed" : "it failed, as expected"}: ${inner.reason}`;
    return { ...inner, pass: !inner.pass, value: 1 - inner.value, reason };
  };
  return new Scorer(`not(${scorer.name})`, grade, scorer.flaw, scorer.needsExpected);
}

/** Runs `scorer` on the transcript without its subagents, so that only the agent's own tool calls count. */
export function ownCallsOnly(scorer: Scorer): Scorer {
  if (scorer.spec) return buildSidecarScorer("own_calls_only", scorer);
  const grade: Grade = async (sample, transcript) => {
    const trajectory = transcript.trajectory && { ...transcript.trajectory, subagent_trajectories: [] };
    return { ...(await scorer.score(sample, { ...transcript, trajectory })), scorer: "" };
  };
  return new Scorer(`own_calls_only(${scorer.name})`, grade, scorer.flaw, scorer.needsExpected);
}

function getOutcome(score: Score): Outcome {
  if (score.na) return score.outage ? "outage" : score.not_run ? "notRun" : "na";
  return score.pass ? "pass" : "fail";
}

function buildGroupScorer(
  label: string,
  kind: string,
  scorers: readonly Scorer[],
  precedence: Outcome[],
  fold: (values: number[]) => number,
): Scorer {
  if (scorers.some((scorer) => scorer.spec)) return buildSidecarScorer(kind, label, scorers);
  const grade: Grade = async (sample, transcript) => {
    const scores: Score[] = [];
    for (const scorer of scorers) scores.push(await scorer.score(sample, transcript));
    const outcome = precedence.find((each) => scores.map(getOutcome).includes(each)) ?? "na";
    const decidingScores = scores.filter((score) => getOutcome(score) === outcome);
    const reason = maskAndTruncate(
      decidingScores.map((score) => `${score.scorer}: ${score.reason}`).join("; "),
      MAX_REASON_LENGTH,
    );
    const shared = { scorer: label, cost_usd: sum(scores.map((score) => score.cost_usd ?? 0)) };
    if (outcome === "na") return { ...notApplicable(reason), ...shared };
    if (outcome === "notRun") return { ...notRun(reason), ...shared };
    if (outcome === "outage") return { ...outage(reason), ...shared };
    return {
      ...shared,
      value: fold(scores.flatMap((score) => (score.na ? [] : score.value))),
      pass: outcome === "pass",
      reason,
      binding: decidingScores.some((score) => score.binding),
      [UNCHECKED]: decidingScores.some((score) => score[UNCHECKED]),
    };
  };
  const flaw = scorers.length ? scorers.find((scorer) => scorer.flaw)?.flaw : "it has no scorers; add at least one";
  const needsExpected = scorers[kind === "all_of" ? "some" : "every"]((scorer) => scorer.needsExpected);
  // The name includes the members' names, so that `--resume` detects a change to any of them.
  return new Scorer(
    `${label}: ${kind}(${scorers.map((scorer) => scorer.name).join(", ")})`,
    grade,
    flaw,
    needsExpected,
  );
}
