// The overview of a comparison: the finding, and each difference with its interval.

import {
  renderAxisLabels,
  renderInterval,
  renderNotice,
  renderSection,
  renderStatistic,
  renderTable,
} from "./components.js";
import { report } from "./data.js";
import { h } from "./dom.js";
import {
  FINDING_TONES,
  formatDollars,
  formatDuration,
  formatInteger,
  formatPValue,
  formatPercent,
  formatPoints,
  pluralize,
} from "./format.js";
import { renderCellLink, renderOmissionsNotice, renderTextSection } from "./overview.js";

export function renderComparisonOverview() {
  const { comparison, group_by: groupKey } = report.overview;
  const { a, b, sentence, overall, cells, groups, regressed, fixed, improved } = comparison;
  return [
    h(
      "div.statistics",
      renderStatistic(`A · ${a}`, formatPercent(overall.rate_a), `on ${pluralize(overall.cases, "paired case")}`),
      renderStatistic(`B · ${b}`, formatPercent(overall.rate_b), "on the same cases"),
      renderStatistic("Difference, in points", formatPoints(overall.difference), `95%: ${formatInterval(overall)}`),
      renderStatistic(
        "Cases regressed",
        formatInteger(regressed),
        `${formatInteger(fixed)} fixed · ${formatInteger(improved)} improved`,
      ),
    ),
    renderNotice(FINDING_TONES[overall.finding], "", sentence),
    renderOmissionsNotice(),
    renderSection("Differences", renderDifferences(cells, "Eval and target")),
    renderSection(`By ${groupKey}`, groups.length > 0 && renderDifferences(groups, groupKey)),
    report.overview.sections?.map(renderTextSection),
  ];
}

const formatInterval = ({ low, high }) => `${formatPoints(low)} to ${formatPoints(high)}`;

function renderDifferences(contrasts, title) {
  const axisLimit = 1.1 * Math.max(0.05, ...contrasts.flatMap(({ low, high }) => [-low, high]));
  const toAxisFraction = (difference) => 0.5 + difference / axisLimit / 2;
  const hasCost = contrasts.some(({ cost_usd: cost }) => !cost || cost.a + cost.b > 0);
  const hasLatency = contrasts.some(({ latency_ms: latency }) => latency.a + latency.b >= 1);
  const renderSides = (sides, formatValue) =>
    sides ? [formatValue(sides.b), h("small.muted", `A: ${formatValue(sides.a)}`)] : "unknown";
  const renderCells = (contrast) => {
    const { low, difference, high, finding } = contrast;
    const tone = FINDING_TONES[finding];
    return [
      [renderCellLink(contrast), h("small.muted", pluralize(contrast.cases, "case"))],
      renderInterval(tone, [low, difference, high].map(toAxisFraction), 0.5),
      [h("b", formatPoints(difference)), h("small.muted", formatInterval(contrast))],
      [h(`span.${tone}`, finding), h("small.muted", formatPValue(contrast.p_adjusted))],
      renderSides({ a: contrast.rate_a, b: contrast.rate_b }, formatPercent),
      hasCost && renderSides(contrast.cost_usd, formatDollars),
      hasLatency && renderSides(contrast.latency_ms, formatDuration),
    ].filter(Boolean);
  };
  const header = [
    title,
    renderAxisLabels("worse", "95% interval", "better"),
    "B − A",
    "Finding",
    "Pass rate",
    hasCost && "Mean cost",
    hasLatency && "Mean time",
  ];
  return h("div.with-intervals", renderTable(header.filter(Boolean), contrasts.map(renderCells)));
}
