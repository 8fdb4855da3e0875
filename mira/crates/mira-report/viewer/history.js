// The entry point of the history page: a chart per eval and target, its changes and runs, and the flaky cases.

import { renderDisclosure, renderNotice, renderSection, renderSegmentedControl, renderTable } from "./components.js";
import { getElement, h, replaceContent } from "./dom.js";
import {
  FINDING_TONES,
  formatDollars,
  formatDuration,
  formatInteger,
  formatPercent,
  formatRateInterval,
  formatTimestamp,
  joinParts,
  pluralize,
} from "./format.js";
import { initializeTheme } from "./theme.js";
import { MEASURES, renderTrend } from "./trend.js";

const [data, storedSeries] = ["history", "series"].map((id) => JSON.parse(getElement(`${id}-data`).textContent));

const runs = data.runs.map((run, index) => ({
  ...run,
  name: run.commit
    ? `${run.commit.slice(0, 7)}${run.dirty ? "+" : ""}`
    : formatTimestamp(run.started_unix).slice(5, 16),
  // The prefix keeps a directory name from being read as a URL scheme.
  href: data.links[index] && `./${data.links[index].map(encodeURIComponent).join("/")}`,
}));

/** The series with changes come first. Each has a `chart` element, which `renderCharts` fills. */
const allSeries = storedSeries
  .map((series, index) => {
    const fragment = `#${new URLSearchParams({ eval: series.eval, target: series.target })}`;
    const linkToCell = (run) => ({ ...run, href: run.href && run.href + fragment });
    const points = series.points.map((point) => ({ ...point, run: linkToCell(runs[point.run]) }));
    return { ...series, points, descriptions: data.change_descriptions[index], chart: h("div") };
  })
  .sort((a, b) => Math.sign(b.changes.length) - Math.sign(a.changes.length));

const formatCost = ({ cost_usd: cost }) => (cost == null ? "unknown" : formatDollars(cost));

function renderSeries(series) {
  const { points, changes, descriptions } = series;
  const renderChange = ({ point: index, finding }, changeIndex) =>
    renderNotice(FINDING_TONES[finding], "", [
      descriptions[changeIndex],
      points[index].run.href && [" ", h("a", { href: points[index].run.href }, "Open the run")],
    ]);
  const runList = renderDisclosure("runs", pluralize(points.length, "run"));
  runList.addEventListener("toggle", () => runList.append(renderRunTable(points)), { once: true });
  const latest = points.at(-1);
  return renderSection(
    [h("span.muted", `${series.eval} `), series.target, series.replayed && h("span.muted", " (replayed)")],
    h("div.card.series", series.chart, changes.map(renderChange), runList),
    h(
      "span.muted",
      joinParts(`latest ${formatPercent(latest.pass_rate.value)}`, changes.length === 0 && "no significant change"),
    ),
  );
}

function renderRunTable(points) {
  const renderCells = (point) => [
    [h("a", { href: point.run.href }, point.run.run_id), point.scorers_changed && h("small.na", "scorers changed")],
    point.run.commit ? [point.run.name, h("small.muted", point.run.branch)] : "—",
    [h("b", formatPercent(point.pass_rate.value)), h("small.muted", formatRateInterval(point.pass_rate))],
    `${formatInteger(point.passed)} / ${formatInteger(point.passed + point.failed)}`,
    formatCost(point),
    formatDuration(point.latency_ms),
  ];
  return renderTable(
    ["Run", "Commit", "Pass rate", "Trials passed", "Mean cost", "Median time"],
    points.map(renderCells).reverse(),
  );
}

function renderFlakyCases() {
  const renderCells = ({ case_key: key, passed, failed, code_versions: versionCount, last_failed_run: runIndex }) => {
    const { href, name } = runs[runIndex];
    const link = h("a", { href: href && `${href}#${new URLSearchParams({ case: key })}` }, key);
    return [link, `${formatInteger(failed)} / ${formatInteger(passed + failed)}`, formatInteger(versionCount), name];
  };
  const table = renderTable(["Case", "Trials failed", "Code versions", "Last failed"], data.flaky.map(renderCells));
  const note =
    data.flaky_count > data.flaky.length &&
    `first ${formatInteger(data.flaky.length)} of ${formatInteger(data.flaky_count)}`;
  const emptyState = h("p.card.padded.muted", "No case both passed and failed on unchanged code.");
  return renderSection("Flaky cases", data.flaky.length > 0 ? table : emptyState, h("span.muted", note));
}

let selectedMeasure = "rate";

function renderCharts(measure = selectedMeasure) {
  selectedMeasure = measure;
  const options = Object.entries(MEASURES).map(([name, { label }]) => [name, label]);
  replaceContent(
    getElement("measures"),
    allSeries.length > 0 && renderSegmentedControl(options, measure, renderCharts),
  );
  const width = allSeries[0]?.chart.clientWidth;
  for (const series of allSeries) replaceContent(series.chart, renderTrend(series, MEASURES[measure], width));
}

const changeCount = allSeries.reduce((count, series) => count + series.changes.length, 0);
replaceContent(
  getElement("counts"),
  joinParts(
    pluralize(runs.length, "run"),
    allSeries.length > 0 && pluralize(changeCount, "significant change"),
    pluralize(data.flaky_count, "flaky case"),
  ),
);
replaceContent(getElement("main"), allSeries.map(renderSeries), renderFlakyCases()).focus();
initializeTheme();
renderCharts();
addEventListener("resize", () => renderCharts());
