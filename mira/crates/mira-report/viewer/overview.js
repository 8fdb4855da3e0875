// The overview of a run: its problems, matrix, plot and most frequently failed scorers.

import {
  renderAxisLabels,
  renderInterval,
  renderNotice,
  renderPairs,
  renderSection,
  renderStatistic,
  renderTable,
} from "./components.js";
import { report } from "./data.js";
import { h } from "./dom.js";
import {
  formatDecimal,
  formatDollars,
  formatDuration,
  formatInteger,
  formatPercent,
  formatRateInterval,
  formatTimestamp,
  joinParts,
  pluralize,
} from "./format.js";
import { renderPlot } from "./plot.js";
import { buildFilterLink, buildLink } from "./state.js";

const MAX_LISTED_REGRESSIONS = 10;
const WORD_TONES = { passed: "pass", failed: "fail", inconclusive: "na" };

export function renderRunOverview() {
  const { overview } = report;
  const { statistics, summary, problems, gates, baseline, group_by: groupKey } = overview;
  const { overall, cells, targets, groups } = statistics;
  const renderProblem = ({ name, message, exit }) =>
    renderNotice(exit === "inconclusive" ? "na" : "fail", name, message);
  return [
    h("div.statistics", renderHeadlineStatistics(overall, summary)),
    !overview.is_running && problems.map(renderProblem),
    overview.mixed_note && renderNotice("na", "", overview.mixed_note),
    baseline && renderBaseline(baseline, overview.has_regressions),
    renderOmissionsNotice(),
    overview.sections?.map(renderTextSection),
    renderSection("Matrix", cells.length > 0 && renderMatrix(cells, "Eval and target", gates)),
    renderSection(`By ${groupKey}`, groups.length > 0 && renderMatrix(groups, groupKey, [])),
    h("div.two-columns", renderPlot(targets.length > 1 ? targets : cells), renderFailedScorers(overview.scorers)),
    renderSection("Repeated trials", renderPassAtK(cells.filter((cell) => cell.repeats.length > 0))),
    renderSection("Metrics", renderMetrics(cells)),
    renderSection("Run details", h("div.card.padded", renderPairs(listRunProperties(overview)))),
  ];
}

/** Renders a table of plain text, such as the gate results, that the terminal and Markdown reports also show. */
export function renderTextSection({ title, note, header, rows }) {
  const renderCell = (text) => (Object.hasOwn(WORD_TONES, text) ? h(`span.${WORD_TONES[text]}`, text) : text);
  const table = h(
    "div.text-table",
    renderTable(
      header.map((name) => name.replace(/^./, (first) => first.toUpperCase())),
      rows.map((cells) => cells.map(renderCell)),
    ),
  );
  return renderSection(title, [note && h("p.note.muted", note), table]);
}

export function renderOmissionsNotice() {
  const { truncated_trials: truncated, omitted_trials: omitted, unlisted_cases: unlisted } = report.omissions;
  const omittedRowCount = report.overview.omitted_rows;
  const parts = [
    truncated > 0 && `${pluralize(truncated, "transcript")} truncated`,
    omitted > 0 && `${pluralize(omitted, "transcript")} omitted`,
    unlisted > 0 && `${pluralize(unlisted, "case")} not listed`,
    omittedRowCount > 0 && `${pluralize(omittedRowCount, "row")} of this overview omitted`,
  ].filter(Boolean);
  const explanation = [
    "Failures have priority, and search covers only this page. ",
    h("code", "cargo mira show"),
    " prints any case in full.",
  ];
  return parts.length > 0 && renderNotice("skip", `Reduced to fit in 25 MB: ${parts.join(", ")}.`, explanation);
}

/** Renders a link that lists the cases of an eval on a target, or of a group. */
export function renderCellLink({ eval: evalName, target, group }) {
  const href = buildFilterLink({ eval: evalName, target, value: group });
  return h(
    "a.name",
    { href },
    evalName && target ? [h("span.muted", `${evalName} `), target] : (evalName ?? target ?? group),
  );
}

function renderHeadlineStatistics({ pass_rate: rate, latency_ms: latency }, summary) {
  const costNote = joinParts(
    summary.cost_unknown && `${pluralize(summary.cost_unknown, "trial")} of unknown cost`,
    summary.replayed && `${pluralize(summary.replayed, "trial")} replayed`,
    summary.judge_cost_usd && `${formatDollars(summary.judge_cost_usd)} on judges`,
  );
  return [
    renderStatistic(
      "Pass rate",
      rate ? formatPercent(rate.value) : "—",
      rate ? `95%: ${formatRateInterval(rate)}` : "no trial was scored",
    ),
    renderStatistic(
      "Trials passed",
      `${formatInteger(summary.passed)} / ${formatInteger(summary.scored)}`,
      `${formatInteger(summary.na)} n/a · ${formatInteger(summary.skipped)} skipped`,
    ),
    Boolean(summary.total_cost_usd || summary.total_tokens || costNote) &&
      renderStatistic(
        "Spent",
        formatDollars(summary.spend_usd ?? 0),
        costNote || pluralize(summary.total_tokens, "token"),
      ),
    latency?.p50 > 0 &&
      renderStatistic("Median time", formatDuration(latency.p50), `95th percentile: ${formatDuration(latency.p95)}`),
  ];
}

function renderBaseline({ sentence, regressed, regressions: regressionCount }, hasRegressions) {
  if (!hasRegressions) return renderNotice("skip", "Baseline", sentence);
  const links = regressed
    .slice(0, MAX_LISTED_REGRESSIONS)
    .map((key) => h("li", h("a", { href: buildLink({ case: key }) }, key)));
  const remainder =
    regressionCount > links.length && h("li", `and ${pluralize(regressionCount - links.length, "more case")}`);
  return renderNotice("skip", "Baseline", [sentence, links.length > 0 && h("ul", links, remainder)]);
}

function renderMatrix(rows, title, gates) {
  const hasCost = rows.some((row) => row.cost_usd?.mean > 0 || row.cost_unknown > 0);
  const hasLatency = rows.some((row) => row.latency_ms?.p50 > 0);
  const renderCells = (row, index) => {
    const [rate, { min_pass_rate: minRate, passed } = {}] = [row.pass_rate, gates[index]];
    const tone = minRate == null ? "neutral" : passed ? "pass" : "fail";
    const gate = minRate != null && `gate: ${formatDecimal(minRate * 100)}% of cases${passed ? "" : ", not met"}`;
    const unscored = joinParts(
      row.na && `${formatInteger(row.na)} n/a`,
      row.skipped && `${formatInteger(row.skipped)} skipped`,
    );
    return [
      [renderCellLink(row), gate && h(`small.${passed ? "muted" : "fail"}`, gate)],
      rate && renderInterval(tone, [rate.low, rate.value, rate.high], minRate),
      rate ? [h("b", formatPercent(rate.value)), h("small.muted", formatRateInterval(rate))] : "—",
      [`${formatInteger(row.passed)} / ${formatInteger(row.passed + row.failed)}`, unscored && h("small.na", unscored)],
      hasCost && (row.cost_unknown > 0 ? "unknown" : row.cost_usd ? formatDollars(row.cost_usd.mean) : "—"),
      hasLatency && (row.latency_ms ? formatDuration(row.latency_ms.p50) : "—"),
    ].filter((cell) => cell !== false);
  };
  const header = [
    title,
    renderAxisLabels("0%", "95% interval", "100%"),
    "Pass rate",
    "Trials passed",
    hasCost && "Mean cost",
    hasLatency && "Median time",
  ];
  return h("div.with-intervals", renderTable(header.filter(Boolean), rows.map(renderCells)));
}

function renderFailedScorers(scorers) {
  const renderBar = ([name, failedCount, scoredCount]) =>
    h(
      "a.bar",
      { href: buildFilterLink({ scorer: name }), title: name },
      h("span", name),
      h("span.muted", `${formatInteger(failedCount)} of ${pluralize(scoredCount, "trial")}`),
      h("span.track", h("i", { style: { width: `${(failedCount / scoredCount) * 100}%` } })),
    );
  return renderSection("Failures by scorer", scorers.length > 0 && h("div.card.padded", scorers.map(renderBar)));
}

function renderPassAtK(cells) {
  const maxK = Math.max(0, ...cells.map((cell) => cell.repeats.length));
  const kValues = [...new Set([1, 2, 3, 4, 5, 10, maxK])].filter((k) => k <= maxK);
  const renderCells = (cell, description, field) => [
    [renderCellLink(cell), h("small.muted", description)],
    ...kValues.map((k) => (cell.repeats[k - 1] ? formatPercent(cell.repeats[k - 1][field]) : "—")),
  ];
  const rows = cells.flatMap((cell) => [
    renderCells(cell, "pass@k: at least one of k trials passes", "pass_at_k"),
    renderCells(cell, "pass^k: all k trials pass", "pass_hat_k"),
  ]);
  return rows.length > 0 && renderTable(["Eval and target", ...kValues.map((k) => `k = ${k}`)], rows);
}

function renderMetrics(cells) {
  const rows = cells.flatMap((cell) =>
    Object.entries(cell.metrics).map(([name, metric]) => [
      renderCellLink(cell),
      name,
      formatDecimal(metric.mean),
      formatDecimal(metric.std_dev),
    ]),
  );
  return rows.length > 0 && renderTable(["Eval and target", "Metric", "Mean", "Standard deviation"], rows);
}

function listRunProperties({ run_id: runId, started_unix: startTime, environment, descriptions }) {
  const git = environment?.git;
  const properties = [
    ["run", runId],
    ["started", startTime && formatTimestamp(startTime)],
    ["git", git && joinParts(git.branch, git.commit.slice(0, 10), git.dirty && "with uncommitted changes")],
    ["machine", environment && joinParts(environment.os, environment.arch, pluralize(environment.cpus, "CPU"))],
    ["version", environment?.mira_version],
    ...Object.entries(environment?.labels ?? {}),
    ...descriptions,
  ];
  return properties.filter(([, value]) => value);
}
