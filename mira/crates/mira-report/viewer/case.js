// The screen of one case: which trials are shown in which columns, and the actions on them.

import { renderIconButton, renderNotice, renderSegmentedControl, renderStatusIcon } from "./components.js";
import { findCase, getTrialKey, report } from "./data.js";
import { getElement, h } from "./dom.js";
import { getSelectedScorer, selectTrial } from "./filters.js";
import { joinParts } from "./format.js";
import { openAdjacentCase } from "./list.js";
import { selectAdjacentMatch } from "./matches.js";
import { matchesTerms, parseQuery } from "./search.js";
import { renderSideBySide, scrollToDifference } from "./side-by-side.js";
import { NO_CASE, buildLink, getState, navigate } from "./state.js";
import { renderSingleTrial, renderTrialParts } from "./trial.js";

const MAX_COLUMNS = 12;

/** The trials that were last shown, which stay selected while only the list's filters or order change. */
let lastSelection = {};

/** Returns the cases of the same sample on every target and axis value. */
const listSiblings = (item) =>
  report.cases
    .filter((other) => other.sample === item.sample && other.eval === item.eval)
    .sort((a, b) => a.order - b.order);

/** Returns the values of the `beside` parameter that apply to `item`, with their labels. */
function listLayouts(item) {
  const layouts = [
    ["", "Single"],
    item.trials.length > 2 && ["pair", "Two trials"],
    item.trials.length > 1 && ["trials", "All trials"],
    listSiblings(item).length > 1 && ["targets", "All targets"],
  ];
  return report.isComparison ? [] : layouts.filter(Boolean);
}

const getLayout = (item, view) => listLayouts(item).find(([name]) => name === view.beside)?.[0] ?? "";

/** Returns each column's `title`, the `trials` that it can show, and the selected `trial`. */
function listColumns(item, view) {
  const layout = getLayout(item, view);
  if (layout === "trials")
    return item.trials.map((trial) => ({ title: `Trial #${trial.number}`, trials: [trial], trial }));
  let columns = [{ item, trials: item.trials }];
  if (report.isComparison) {
    const { a, b } = report.overview.comparison;
    const getSide = (side) => item.trials.filter((trial) => trial.side === side);
    columns = [`A · ${a}`, `B · ${b}`].map((title, side) => ({ title, item, trials: getSide(side) }));
  } else if (layout === "targets") {
    columns = listSiblings(item).map((item) => ({
      title: joinParts(item.target, item.axes),
      item,
      trials: item.trials,
    }));
  } else if (layout === "pair") {
    columns.push({ ...columns[0] });
  }
  const selectionKey = JSON.stringify([view.case, view.trial, view.section, layout]);
  const numbers = view.trial?.split(",") ?? (lastSelection.key === selectionKey ? lastSelection.numbers : []);
  columns = columns.filter((column) => column.trials.length > 0);
  columns.forEach((column, index) => {
    // The second of two trials of one case defaults to another verdict, or else to another trial.
    const others = layout === "pair" && index > 0 ? column.trials.filter((trial) => trial !== columns[0].trial) : [];
    column.trial =
      column.trials.find((trial) => `${trial.number}` === numbers[index]) ??
      others.find((trial) => trial.verdict !== columns[0].trial.verdict) ??
      others[0] ??
      selectTrial(column.item, column.trials, view);
  });
  lastSelection = { key: selectionKey, numbers: columns.map((column) => `${column.trial.number}`) };
  return columns;
}

export function buildCaseScreen(view) {
  const item = findCase(view.case);
  if (!item) {
    const renderContent = () => renderNotice("na", "No such case.", `This report does not list ${view.case}.`);
    return { title: view.case, positionKey: view.case, toolbar: renderBackLink(), renderContent };
  }
  const [layout, columns] = [getLayout(item, view), listColumns(item, view)];
  const describeColumn = ({ trial, trials }) => [
    getTrialKey(trial),
    trial.line?.length,
    trials.map((it) => it.verdict),
  ];
  return {
    title: view.case,
    positionKey: `${view.case} ${layout}`,
    contentKey: JSON.stringify([layout, item.status, getSelectedScorer(view), columns.map(describeColumn)]),
    toolbar: renderToolbar(item, layout, columns, view),
    renderContent: () => renderCase(item, columns, view),
  };
}

const renderBackLink = () => h("a.button", { href: buildLink(NO_CASE), title: "Close the case (Esc)" }, "← Back");

function renderToolbar(item, layout, columns, view) {
  const layouts = listLayouts(item);
  const matchNavigation = h(
    "div.match-navigation",
    h("span.muted", { id: "match-count", role: "status" }),
    renderIconButton("‹", "Previous match", "N", () => goToAdjacentMatch(-1)),
    renderIconButton("›", "Next match", "n", () => goToAdjacentMatch(1)),
  );
  return [
    renderBackLink(),
    renderIconButton("↑", "Previous case", "k", () => openAdjacentCase(-1, { keepFocus: true })),
    renderIconButton("↓", "Next case", "j", () => openAdjacentCase(1, { keepFocus: true })),
    layouts.length > 1 && renderSegmentedControl(layouts, layout, selectLayout),
    h("span.spacer"),
    parseQuery(view.q).length > 0 && matchNavigation,
    columns.length > 1 &&
      h("button", { onclick: scrollToDifference, title: "Go to the first difference (f)" }, "Difference"),
    h("button", { onclick: toggleAllSteps, title: "Expand or collapse every step (e)" }, "Expand"),
  ];
}

function renderCase(item, allColumns, view) {
  const columns = allColumns.slice(0, MAX_COLUMNS);
  const parts = columns.map(({ trial }) => renderTrialParts(trial, { selectedScorer: getSelectedScorer(view) }));
  const headers = columns.map(renderColumnHeader);
  return [
    renderCaseHeading(item, renderStatusIcon(item.status)),
    allColumns.length > MAX_COLUMNS &&
      renderNotice("skip", "", `Showing ${MAX_COLUMNS} of ${allColumns.length} columns.`),
    columns.length > 1 ? renderSideBySide(headers, parts) : [headers, renderSingleTrial(parts[0])],
  ];
}

export const renderCaseHeading = (item, icon) =>
  h("h1", icon, h("span", `${item.sample}\u2002`, h("span.muted", joinParts(item.eval, item.target, item.axes))));

function renderColumnHeader({ title, trials, trial }, columnIndex) {
  const renderTab = (other) =>
    h(
      "button.tab",
      { onclick: () => selectColumnTrial(columnIndex, other), "aria-current": other === trial && "true" },
      renderStatusIcon(other.verdict),
      `#${other.number}`,
    );
  return h(
    "header.column-header",
    title && h("h2", trials.length === 1 && renderStatusIcon(trial.verdict), h("span", { title }, title)),
    trials.length > 1 && h("nav.tabs", { "aria-label": "Trials" }, trials.map(renderTab)),
  );
}

function getOpenColumns() {
  const view = getState();
  const item = findCase(view.case);
  return item ? listColumns(item, view) : [];
}

function selectColumnTrial(columnIndex, trial, options) {
  const numbers = getOpenColumns().map((column) => column.trial.number);
  navigate({ trial: numbers.with(columnIndex, trial.number).join(",") }, { replace: true, ...options });
}

/** Shows the next trial, or the previous one if `direction` is -1, in the focused column or else the last one. */
export function selectAdjacentTrial(direction) {
  const focusedCell = document.activeElement.closest(".aligned-row > *");
  const columnIndex = focusedCell ? [...focusedCell.parentElement.children].indexOf(focusedCell) : -1;
  const { trials, trial } = getOpenColumns().at(columnIndex) ?? {};
  if (trials?.length > 1)
    selectColumnTrial(columnIndex, trials.at((trials.indexOf(trial) + direction) % trials.length));
}

/** Goes to the next match in the open trial, or else in the case's other trials, or else in the adjacent case. */
export function goToAdjacentMatch(direction) {
  const terms = parseQuery(getState().q);
  if (terms.length === 0 || selectAdjacentMatch(direction)) return;
  const options = { matchIndex: direction > 0 ? 0 : -1, keepFocus: true };
  const columns = getOpenColumns();
  if (columns.length === 1) {
    const [{ item, trials, trial }] = columns;
    // The cycle starts at the trial that the case opens on, so that it visits each matching trial once.
    const firstTrial = selectTrial(item, trials, getState());
    const matchingTrials = [
      firstTrial,
      ...trials.filter((other) => other !== firstTrial && matchesTerms(other, terms)),
    ];
    const adjacentTrial = matchingTrials[matchingTrials.indexOf(trial) + direction];
    if (adjacentTrial) return selectColumnTrial(0, adjacentTrial, options);
  }
  openAdjacentCase(direction, options);
}

/** The open trial stays selected in the column of its case. */
function selectLayout(layout) {
  const view = getState();
  const { number } = getOpenColumns().find(({ trial }) => trial.caseKey === view.case).trial;
  const columnIndex =
    layout === "targets" ? listSiblings(findCase(view.case)).findIndex(({ key }) => key === view.case) : 0;
  navigate({ beside: layout, trial: layout === "trials" ? null : `${",".repeat(columnIndex)}${number}` });
}

export function selectNextLayout() {
  const view = getState();
  const item = findCase(view.case);
  const names = item ? listLayouts(item).map(([name]) => name) : [];
  if (names.length > 1) selectLayout(names[(names.indexOf(getLayout(item, view)) + 1) % names.length]);
}

export function toggleAllSteps() {
  const disclosures = [...getElement("main").querySelectorAll("details")];
  const open = disclosures.some((disclosure) => !disclosure.open);
  for (const disclosure of disclosures) disclosure.open = open;
}
