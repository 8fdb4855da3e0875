// Components that several screens use.

import { h } from "./dom.js";
import { STATUSES } from "./format.js";

export function renderStatusIcon(status) {
  const { label, icon, tone } = STATUSES[status];
  return h(`span.status-icon.${tone}`, { role: "img", "aria-label": label, title: label }, icon);
}

export const renderNotice = (tone, title, text) => h(`div.notice.${tone}`, title && [h("b", title), " "], text);

/** Returns `false` if `content` is empty. `aside` is shown at the end of the heading. */
export function renderSection(title, content, aside) {
  const isEmpty = !content || content.length === 0;
  return !isEmpty && h("section", h("div.heading", h("h2", title), aside), content);
}

/** `header` contains a title or an element per column. On a narrow screen, each cell is labelled with its title. */
export function renderTable(header, rows) {
  const renderHeaderCell = (title) => h("th", title);
  const renderCell = (cell, index) =>
    h("td", { "data-title": typeof header[index] === "string" && header[index] }, cell);
  const renderRow = (cells) => h("tr", cells.map(renderCell));
  return h(
    "div.card.table-container",
    h("table", h("thead", h("tr", header.map(renderHeaderCell))), h("tbody", rows.map(renderRow))),
  );
}

/** Renders `[name, value]` pairs, or returns `false` if there are none. */
export function renderPairs(pairs) {
  const renderPair = ([name, value]) => [h("dt", name), h("dd", value)];
  return pairs.length > 0 && h("dl.pairs.searchable", pairs.map(renderPair));
}

export const renderDisclosure = (classes, summary, body, isOpen = false) =>
  h(`details.${classes}`, { open: isOpen && "" }, h("summary", summary), body);

/** Renders a button per `[value, label]` in `options`, of which the one with the value `selected` is pressed. */
export function renderSegmentedControl(options, selected, onSelect) {
  const renderOption = ([value, label]) =>
    h("button", { "aria-pressed": `${value === selected}`, onclick: () => onSelect(value) }, label);
  return h("div.segmented", { role: "group" }, options.map(renderOption));
}

export const renderIconButton = (icon, label, key, onclick) =>
  h("button", { onclick, title: `${label} (${key})`, "aria-label": label }, icon);

export const renderStatistic = (name, value, note) => h("div.card", h("span", name), h("b", value), h("span", note));

/** Renders an estimate and its interval on an axis from 0 to 1, with a line at `reference` if that is set. */
export function renderInterval(tone, [low, value, high], reference) {
  const toCssLength = (fraction) => `${fraction * 100}%`;
  return h(
    `div.interval.${tone}`,
    h("i.extent", { style: { left: toCssLength(low), width: toCssLength(high - low) } }),
    reference != null && h("i.reference", { style: { left: toCssLength(reference) } }),
    h("i.estimate", { style: { left: toCssLength(value) } }),
  );
}

/** Renders the header of a column of intervals, with labels for its start, middle and end. */
export const renderAxisLabels = (...labels) => h("div.axis-labels", ...labels.map((label) => h("span", label)));
