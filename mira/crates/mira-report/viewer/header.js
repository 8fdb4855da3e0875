// The page header: the conclusion, the counts, and the panel switch of narrow screens.

import { renderSegmentedControl } from "./components.js";
import { report } from "./data.js";
import { getElement, replaceContent } from "./dom.js";
import { FINDING_TONES, formatInteger, joinParts, pluralize } from "./format.js";
import { canLabel } from "./labelling.js";
import { NO_CASE, buildLink, navigate } from "./state.js";

const CONCLUSION_TONES = { ...FINDING_TONES, passed: "pass", failed: "fail", error: "fail", running: "neutral" };
const PANELS = [
  ["overview", "Overview"],
  ["cases", "Cases"],
];

export function updateHeader(panel) {
  const { title, conclusion, is_running: isRunning } = report.overview;
  const status = report.isDisconnected ? "disconnected" : isRunning ? "running" : conclusion;
  replaceContent(getElement("conclusion"), status).className = CONCLUSION_TONES[status] ?? "na";
  replaceContent(getElement("title"), title);
  replaceContent(getElement("counts"), formatCounts(report.overview));
  replaceContent(
    getElement("panels"),
    renderSegmentedControl(PANELS, panel, (name) => navigate({ panel: name })),
  );
  getElement("home").href = buildLink({ ...NO_CASE, panel: "overview" });
  getElement("label").hidden = !canLabel();
}

function formatCounts({ comparison, summary, cases, is_running: isRunning, planned_trials: plannedCount }) {
  if (comparison) {
    const { regressed, fixed, improved, insignificant } = comparison;
    const remainder = insignificant > 0 ? `, ${formatInteger(insignificant)} changed insignificantly` : "";
    return `${pluralize(regressed, "case")} regressed, ${formatInteger(fixed)} fixed, ${formatInteger(improved)} improved${remainder}`;
  }
  const formatCount = ({ passed, failed, na, skipped }, noun) =>
    [
      `${formatInteger(passed)} of ${pluralize(passed + failed, noun)} passed`,
      na && `${formatInteger(na)} n/a`,
      skipped && `${formatInteger(skipped)} skipped`,
    ]
      .filter(Boolean)
      .join(", ");
  const countAll = ({ passed, failed, na, skipped }) => passed + failed + na + skipped;
  return joinParts(
    isRunning && plannedCount && `${formatInteger(countAll(summary))} of ${pluralize(plannedCount, "trial")} finished`,
    formatCount(cases, "case"),
    countAll(summary) !== countAll(cases) && formatCount(summary, "trial"),
  );
}
