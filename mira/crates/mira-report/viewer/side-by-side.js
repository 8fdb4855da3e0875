// Renders several trials as columns with aligned steps.

import { alignTurns, findFirstDifferences } from "./alignment.js";
import { getElement, h } from "./dom.js";

/** `headers` contains an element per column, and `columns` the results of `renderTrialParts`. */
export function renderSideBySide(headers, columns) {
  const renderRow = (className, getContent) =>
    h(
      `div.aligned-row.${className}`,
      columns.map((column, index) => h("div.cell", { "data-trial": column.key }, getContent(column, index))),
    );
  const renderSectionRows = (field) =>
    Array.from({ length: Math.max(...columns.map((column) => column[field].length)) }, (_, index) =>
      renderRow("", (column) => column[field][index]),
    );
  const rows = alignTurns(columns.map((column) => column.turns));
  const differences = findFirstDifferences(rows);
  const renderStepRow = (turns, index) => {
    const label =
      index === differences.content ? "First difference" : index === differences.call && "First different tool call";
    const row = renderRow("step", (_, column) => turns[column]?.element);
    return [label && renderMarker(label), row];
  };
  return h(
    "div.side-by-side",
    { style: { "--column-count": columns.length } },
    h("div.aligned-row.column-headers", headers),
    renderSectionRows("before"),
    rows.length > 0 && differences.content < 0 && renderMarker("No difference in the steps"),
    rows.map(renderStepRow),
    renderSectionRows("after"),
  );
}

const renderMarker = (label) => h("div.difference", { tabindex: -1 }, h("span", label));

/** Scrolls to the first difference, or to the next marked one if that already has the focus. */
export function scrollToDifference() {
  const markers = [...getElement("main").querySelectorAll(".difference")];
  const marker = markers[(markers.indexOf(document.activeElement) + 1) % markers.length];
  marker?.scrollIntoView({ block: "center", inline: "nearest" });
  marker?.focus({ preventScroll: true });
}
