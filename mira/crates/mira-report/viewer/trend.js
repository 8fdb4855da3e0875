// A line chart of one measure over the runs of a series.

import { svg } from "./dom.js";
import { FINDING_TONES, formatDollars, formatDuration, formatPercent, formatRateInterval } from "./format.js";
import { computeTicks } from "./ticks.js";

const LAYOUT = { height: 210, left: 62, right: 30, top: 26, bottom: 30 };
const MIN_TICK_SPACING = 100;
/** Points that are closer than this, in pixels, have neither a marker nor a link. */
const MIN_POINT_SPACING = 4;

export const MEASURES = {
  rate: { label: "Pass rate", getValue: (point) => point.pass_rate.value, formatValue: formatPercent },
  cost: { label: "Cost", getValue: (point) => point.cost_usd, formatValue: formatDollars },
  time: { label: "Time", getValue: (point) => point.latency_ms, formatValue: formatDuration },
};

/** Each of `points` has a `run` with a `name` and an optional `href`. */
export function renderTrend({ points, changes }, measure, width) {
  const { height, left, right, top, bottom } = LAYOUT;
  const { label, getValue, formatValue } = measure;
  const isRate = measure === MEASURES.rate;
  const ticks = isRate
    ? [0, 0.25, 0.5, 0.75, 1]
    : computeTicks(points.reduce((max, point) => Math.max(max, getValue(point)), 0) || 4);
  const spacing = (width - left - right) / points.length;
  const scaleX = (index) => left + (index + 0.5) * spacing;
  const scaleY = (value) => top + (1 - value / ticks.at(-1)) * (height - top - bottom);

  const renderGridLine = (value) => [
    svg("line.grid", { x1: left, x2: width - right, y1: scaleY(value), y2: scaleY(value) }),
    svg(
      "text.tick",
      { x: left - 8, y: scaleY(value) + 4, "text-anchor": "end" },
      isRate ? `${value * 100}%` : formatValue(value),
    ),
  ];
  const tickStep = Math.ceil(MIN_TICK_SPACING / spacing);
  const renderRunTick = ({ run }, index) =>
    (points.length - 1 - index) % tickStep === 0 &&
    svg("text.tick", { x: scaleX(index), y: height - 10, "text-anchor": "middle" }, run.name);

  const listBound = (bound) => points.map((point, index) => `${scaleX(index)},${scaleY(point.pass_rate[bound])}`);
  // An unknown value interrupts the line.
  const formatSegment = (point, index) =>
    getValue(point) == null
      ? ""
      : `${index === 0 || getValue(points[index - 1]) == null ? "M" : "L"}${scaleX(index)},${scaleY(getValue(point))}`;

  const hasRoomForName = (index) =>
    changes.every(({ point }) => point === index || Math.abs(point - index) >= tickStep);
  const renderChange = ({ point: index, finding }) => {
    const [x, tone] = [scaleX(index - 0.5), FINDING_TONES[finding]];
    return [
      svg(`line.change.${tone}`, { x1: x, x2: x, y1: top - 4, y2: height - bottom }),
      svg(
        `text.${tone}`,
        { x, y: top - 8, "text-anchor": "middle" },
        finding === "worse" ? "▼" : "▲",
        hasRoomForName(index) && ` ${points[index].run.name}`,
      ),
    ];
  };
  const renderPoint = (point, index) => {
    const value = getValue(point);
    const interval = isRate ? ` (${formatRateInterval(point.pass_rate)})` : "";
    return svg(
      "a",
      { href: point.run.href, tabindex: -1 },
      svg("title", `${point.run.name}: ${value == null ? "unknown" : formatValue(value)}${interval}`),
      svg("rect", { x: scaleX(index - 0.5), y: top, width: spacing, height: height - top - bottom }),
      value != null && svg("circle", { cx: scaleX(index), cy: scaleY(value), r: Math.min(4, spacing / 3) }),
    );
  };
  return svg(
    "svg.plot.trend",
    { width, height, "aria-label": `${label} by run` },
    ticks.map(renderGridLine),
    points.map(renderRunTick),
    isRate && svg("polygon.band", { points: [...listBound("high"), ...listBound("low").reverse()].join(" ") }),
    svg("path.line", { d: points.map(formatSegment).join("") }),
    changes.map(renderChange),
    spacing >= MIN_POINT_SPACING && points.map(renderPoint),
  );
}
