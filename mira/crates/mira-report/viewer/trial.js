// Renders the sections of one trial.

import { renderNotice, renderPairs, renderSection } from "./components.js";
import { renderConversation, renderOutline } from "./conversation.js";
import { getTrialDetail, getTrialKey } from "./data.js";
import { h } from "./dom.js";
import { renderFile, renderLongText } from "./files.js";
import { formatDollars, formatDuration, joinParts, pluralize } from "./format.js";
import { renderScores } from "./scores.js";

/**
 * Returns the elements of `trial`: the sections in `before`, the conversation's `turns`, and the sections in `after`.
 * With `hideVerdict`, everything that reveals the scores is left out.
 */
export function renderTrialParts(trial, { selectedScorer, hideVerdict = false } = {}) {
  const [key, detail] = [getTrialKey(trial), getTrialDetail(trial)];
  const showHint = [h("code", "cargo mira show"), " prints it in full."];
  if (!detail) {
    return {
      key,
      before: [renderNotice("skip", "This trial did not fit in the page.", showHint)],
      turns: [],
      after: [],
    };
  }
  const { turns, calls } = renderConversation(detail);
  const error = detail.error ?? (!detail.scores && !hideVerdict && detail.cause);
  const errorTitle = { skip: "Skipped", na: "Not scored" }[trial.verdict] ?? "Error";
  const errorTone = trial.verdict === "pass" || hideVerdict ? "skip" : trial.verdict;
  const verdictSections = [
    error && renderNotice(errorTone, errorTitle, h("span.searchable", error)),
    detail.truncated && renderNotice("skip", "This trial is truncated to fit in the page.", showHint),
    !hideVerdict && renderSection("Scores", detail.scores && renderScores(detail.scores, calls, selectedScorer)),
  ];
  const totals = joinParts(
    trial.tokens && pluralize(trial.tokens, "token"),
    trial.cost == null ? "cost unknown" : trial.cost && formatDollars(trial.cost),
    trial.durationMs && formatDuration(trial.durationMs),
  );
  const expected = renderSection("Expected", detail.expected != null && renderLongText(detail.expected));
  const heading = renderSection("Conversation", turns.length > 0 && [renderOutline(calls)], h("span.muted", totals));
  const properties = !hideVerdict && detail.properties && h("div.card.padded", renderPairs(detail.properties));
  // After a long conversation, the expected answer would be out of view.
  const after = [
    !detail.steps && expected,
    renderSection("Retrieved documents", detail.retrieved && h("div.card.padded", renderPairs(detail.retrieved))),
    renderSection("Files", detail.files?.map(renderFile)),
    renderSection(
      "Standard error",
      detail.stderr && renderLongText(detail.stderr, !hideVerdict && trial.verdict === "fail"),
    ),
    renderSection("Events", detail.events && renderLongText(detail.events)),
    renderSection("Details", properties),
  ];
  return { key, before: [verdictSections, detail.steps && expected, heading], turns, after: [after] };
}

/** Renders the result of `renderTrialParts` as a single column. */
export function renderSingleTrial({ key, before, turns, after }) {
  return h("article", { "data-trial": key }, before, h("div.turns", ...turns.map((turn) => turn.element)), after);
}
