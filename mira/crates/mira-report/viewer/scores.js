// Renders a trial's scores, and links each failed score to the tool calls that it concerns.

import { renderStatusIcon } from "./components.js";
import { revealCall } from "./conversation.js";
import { h } from "./dom.js";
import { isDiff, renderDiff } from "./files.js";
import { formatDecimal, joinParts } from "./format.js";

const MAX_CALL_LINKS = 8;

const getStatus = ({ failed, na }) => (failed ? "fail" : na ? "na" : "pass");

/** Orders `scores` with `selectedScorer` first and then failures. Flags the `calls` that a failed score concerns. */
export function renderScores(scores, calls, selectedScorer) {
  const getRank = (score) =>
    score.name === selectedScorer ? -1 : ["fail", "na", "pass"].indexOf(getStatus(score)) + (score.advisory ? 0.5 : 0);
  const ordered = scores.toSorted((a, b) => getRank(a) - getRank(b));
  return h(
    "div.card",
    ...ordered.map((score) => renderScore(score, score.failed ? findRelatedCalls(score, calls) : [])),
  );
}

function renderScore(score, relatedCalls) {
  for (const { element } of relatedCalls) {
    element.classList.add("flagged");
    element.firstChild.append(h("span.flag.fail", `✕ ${score.name}`));
  }
  const renderCallLink = (call) =>
    h(
      "button.link",
      { onclick: () => revealCall(call) },
      `${call.stepNumber ? `Step ${call.stepNumber}` : "Subagent"}: ${call.tool}`,
    );
  const note = joinParts(
    score.value != null && formatDecimal(score.value),
    score.advisory && "does not affect the verdict",
  );
  return h(
    `div.score.${getStatus(score)}`,
    renderStatusIcon(getStatus(score)),
    h("div", h("b", score.name), h("span.muted", note)),
    score.reason && (isDiff(score.reason) ? renderDiff(score.reason) : h("p.searchable", score.reason)),
    relatedCalls.length > 0 && h("div.call-links", relatedCalls.slice(0, MAX_CALL_LINKS).map(renderCallLink)),
  );
}

/** Scores do not record steps, so the calls are identified by the tools that the scorer's name or reason mentions. */
function findRelatedCalls({ name, reason = "" }, calls) {
  if (!/tool|observation/.test(name)) return calls.filter((call) => reason.includes(`\`${call.tool}\``));
  const isParameter = (call) => name.includes(JSON.stringify(call.tool));
  if (name.startsWith("tools_used_exactly(")) return calls.filter((call) => !isParameter(call));

  const [, callNumber] = /\bcall (\d+)\b/.exec(reason) ?? [];
  const numberedCall = calls.filter((call) => !call.isNested)[callNumber - 1];
  if (numberedCall) return [numberedCall];
  if (!name.includes("tool_calls_match")) return calls.filter(isParameter);
  // The reason begins with the expected call that has no match.
  const expectedTool = reason.split(/[\s(]/)[1];
  return calls.filter((call) => call.tool === expectedTool);
}
