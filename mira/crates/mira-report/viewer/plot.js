// A scatter plot of the pass rate, with its interval, against cost or time.

import { renderSection, renderSegmentedControl } from "./components.js";
import { h, svg } from "./dom.js";
import { formatDollars, formatDuration, formatPercent } from "./format.js";
import { buildFilterLink, getState, navigate } from "./state.js";
import { computeTicks } from "./ticks.js";

const LAYOUT = { width: 440, height: 250, left: 44, right: 24, top: 14, bottom: 28, lineHeight: 14 };
const MAX_LABEL_LENGTH = 28;
const CHARACTER_WIDTH = 6.5;

const MEASURES = {
  cost: {
    title: "mean cost",
    formatValue: formatDollars,
    getValue: (row) => (row.cost_unknown > 0 ? null : row.cost_usd?.mean),
  },
  time: { title: "median time", formatValue: formatDuration, getValue: (row) => row.latency_ms?.p50 },
};

/** Returns `null` unless a measure has at least two points. */
export function renderPlot(rows) {
  const listPoints = (name) => rows.filter((row) => row.pass_rate && MEASURES[name].getValue(row) != null);
  const canPlot = (name) =>
    listPoints(name).length > 1 && listPoints(name).some((row) => MEASURES[name].getValue(row) > 0);
  const names = Object.keys(MEASURES).filter(canPlot);
  if (names.length === 0) return null;
  const selected = names.find((name) => name === getState().plot) ?? names[0];
  const options = names.map((name) => [name, name]);
  return renderSection(
    `Pass rate by ${MEASURES[selected].title}`,
    h("div.card.padded", renderScatterPlot(listPoints(selected), MEASURES[selected])),
    names.length > 1 && renderSegmentedControl(options, selected, (plot) => navigate({ plot }, { replace: true })),
  );
}

function renderScatterPlot(rows, { title, formatValue, getValue }) {
  const { width, height, left, right, top, bottom } = LAYOUT;
  const ticks = computeTicks(Math.max(...rows.map(getValue)));
  const scaleX = (value) => left + (value / ticks.at(-1)) * (width - left - right);
  const scaleY = (rate) => top + (1 - rate) * (height - top - bottom);
  const renderGridLine = (rate) => [
    svg("line.grid", { x1: left, x2: width - right, y1: scaleY(rate), y2: scaleY(rate) }),
    svg("text.tick", { x: left - 8, y: scaleY(rate) + 4, "text-anchor": "end" }, `${rate * 100}%`),
  ];
  const renderTick = (value) =>
    svg("text.tick", { x: scaleX(value), y: height - 8, "text-anchor": "middle" }, formatValue(value));
  const labelBoxes = [];
  const renderPoint = (row) => {
    const [rate, name, x] = [row.pass_rate, row.eval ?? row.target, scaleX(getValue(row))];
    return svg(
      "a",
      { href: buildFilterLink({ eval: row.eval, target: row.target }) },
      svg("title", `${name}: ${formatPercent(rate.value)}, ${formatValue(getValue(row))}`),
      svg("line.whisker", { x1: x, x2: x, y1: scaleY(rate.low), y2: scaleY(rate.high) }),
      svg("circle", { cx: x, cy: scaleY(rate.value), r: 5 }),
      renderPointLabel(name, x, scaleY(rate.value), labelBoxes),
    );
  };
  const attributes = { viewBox: `0 0 ${width} ${height}`, "aria-label": `Pass rate by ${title}` };
  return svg(
    "svg.plot",
    attributes,
    [0, 0.25, 0.5, 0.75, 1].map(renderGridLine),
    ticks.map(renderTick),
    rows.map(renderPoint),
  );
}

/** Returns `null` if every position beside the point overlaps one of `occupiedBoxes`, to which the label is added. */
function renderPointLabel(name, x, y, occupiedBoxes) {
  const text = name.length > MAX_LABEL_LENGTH ? `${name.slice(0, MAX_LABEL_LENGTH - 1)}…` : name;
  const width = text.length * CHARACTER_WIDTH;
  const starts = [x + 10, x - 10 - width].filter((start) => start > LAYOUT.left && start + width < LAYOUT.width);
  const candidates = [0, 1, -1].flatMap((lineOffset) =>
    starts.map((start) => ({ start, end: start + width, y: y + lineOffset * LAYOUT.lineHeight })),
  );
  const isOverlapping = (a, b) => a.start < b.end && b.start < a.end && Math.abs(a.y - b.y) < LAYOUT.lineHeight;
  const box = candidates.find((candidate) => !occupiedBoxes.some((other) => isOverlapping(candidate, other)));
  if (!box) return null;
  occupiedBoxes.push(box);
  const anchor = box.start < x ? "end" : "start";
  return svg("text", { x: box[anchor], y: box.y + 4, "text-anchor": anchor }, text);
}
