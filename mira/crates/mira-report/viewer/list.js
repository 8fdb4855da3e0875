// The virtualized list of cases. Only the visible rows are in the DOM.

import { renderStatusIcon } from "./components.js";
import { findUnknownFilters, updateControls } from "./controls.js";
import { getTrialDetail, report } from "./data.js";
import { getElement, h, replaceContent } from "./dom.js";
import { TRIAL_SORTS, arrangeCases, filterCases, getSelectedScorer, selectTrial } from "./filters.js";
import { STATUSES, formatInteger, joinParts, pluralize } from "./format.js";
import { findSnippet, parseQuery } from "./search.js";
import { NO_CASE, buildLink, getState, navigate } from "./state.js";

/** Equals the row height in list.css. */
const ROW_HEIGHT = 56;
const OVERSCAN_ROWS = 6;
const MAX_TRIAL_DOTS = 10;
const MAX_SUMMARY_LENGTH = 200;

const [scroller, rows] = [getElement("scroller"), getElement("rows")];
let entries = [];
/** The entry that was opened last. Its row is the list's only tab stop. */
let activeEntry = null;

export function initializeList() {
  scroller.addEventListener("scroll", renderRows);
  new ResizeObserver(renderRows).observe(scroller);
}

/** Applies the filters of `view`. With `keepPosition`, the first visible case stays where it is. */
export function updateList(view, keepPosition) {
  const anchorIndex = Math.floor(scroller.scrollTop / ROW_HEIGHT);
  const anchor = keepPosition && scroller.scrollTop > 0 && entries[anchorIndex];
  // The controls above the list can grow, so the offset is relative to the window.
  const anchorOffset = (scroller.scrollTop % ROW_HEIGHT) - scroller.offsetTop;

  const matchingCases = filterCases(view);
  const listedCases = matchingCases.filter(
    (item) => (!view.status || item.status === view.status) && (!view.flaky || item.isFlaky),
  );
  entries = arrangeCases(listedCases, view);
  updateControls(view, matchingCases, listedCases);
  rows.style.height = `${entries.length * ROW_HEIGHT}px`;
  const newIndex = anchor ? findEntryIndex(anchor.item?.key, anchor.section) : -1;
  scroller.scrollTop = anchor
    ? (newIndex < 0 ? anchorIndex : newIndex) * ROW_HEIGHT + anchorOffset + scroller.offsetTop
    : 0;
}

/** Prefers the entry in `section`, since a case can be in several groups. */
function findEntryIndex(key, section) {
  const index = entries.findIndex((entry) => entry.item?.key === key && entry.section === section);
  return index >= 0 ? index : entries.findIndex((entry) => entry.item?.key === key);
}

const findOpenEntryIndex = (view) => (view.case ? findEntryIndex(view.case, view.section) : -1);

/** Scrolls the open case into view, or the last opened one if `includeClosed` is set. */
export function scrollToOpenCase(view, includeClosed) {
  activeEntry = entries[findOpenEntryIndex(view)] ?? activeEntry;
  const top = view.case || includeClosed ? entries.indexOf(activeEntry) * ROW_HEIGHT : -1;
  if (top < 0) return;
  scroller.scrollTop = Math.min(top, Math.max(scroller.scrollTop, top + ROW_HEIGHT - scroller.clientHeight));
}

export const focusActiveRow = () => rows.querySelector("[tabindex='0']")?.focus({ preventScroll: true });

/** Opens the next case of the list, or the previous one if `direction` is -1. Returns whether there is one. */
export function openAdjacentCase(direction, options) {
  return openCaseFrom(findOpenEntryIndex(getState()) + direction, direction, options);
}

export const openFirstCase = () => openCaseFrom(0, 1, { matchIndex: 0 });

function openCaseFrom(index, direction, options) {
  while (entries[index]?.items) index += direction;
  const view = getState();
  // Moving between cases adds no history entries, so that Back returns to the list.
  if (entries[index]) navigate(getCaseParameters(entries[index], view), { replace: Boolean(view.case), ...options });
  return Boolean(entries[index]);
}

/** The trial is included so that it does not change when the list's order or filters do. */
function getCaseParameters({ item, section }, view) {
  const hasChoice = item.trials.length > 1 && !report.isComparison && !view.beside;
  const trial = hasChoice ? selectTrial(item, item.trials, { ...view, section }).number : null;
  return { ...NO_CASE, case: item.key, section, trial };
}

export function renderRows() {
  const [view, { scrollTop, clientHeight }] = [getState(), scroller];
  const start = Math.max(0, Math.floor(scrollTop / ROW_HEIGHT) - OVERSCAN_ROWS);
  const visibleEntries = entries.slice(start, Math.ceil((scrollTop + clientHeight) / ROW_HEIGHT) + OVERSCAN_ROWS);
  const tabStop = visibleEntries.includes(activeEntry)
    ? activeEntry
    : visibleEntries.find((entry, index) => entry.item && (start + index) * ROW_HEIGHT >= scrollTop);
  const [openEntry, hadFocus] = [entries[findOpenEntryIndex(view)], rows.contains(document.activeElement)];
  const renderEntry = (entry) =>
    entry.items ? renderGroupRow(entry) : renderCaseRow(entry, view, entry === openEntry, entry === tabStop);
  rows.style.paddingTop = `${start * ROW_HEIGHT}px`;
  replaceContent(rows, entries.length === 0 ? renderEmptyState(view) : visibleEntries.map(renderEntry));
  if (hadFocus) focusActiveRow();
}

function renderEmptyState(view) {
  const [[name, value] = []] = findUnknownFilters(view);
  if (!name) return h("p.empty", report.cases.length > 0 ? "No case matches these filters." : "There are no cases.");
  const noun = { scorer: "failed scorer", axes: "axis value", value: "group" }[name] ?? name;
  const button = h("button.link", { onclick: () => navigate({ [name]: null, panel: "cases" }) }, "Remove this filter");
  return h("p.empty", `This report has no ${noun} “${value}”.\n`, button);
}

function renderGroupRow({ section, items }) {
  const byStatus = [...Map.groupBy(items, (item) => item.status)];
  const counts = byStatus.map(([status, members]) => `${formatInteger(members.length)} ${STATUSES[status].label}`);
  const summary = `${pluralize(items.length, "case")}: ${counts.join(", ")}`;
  return h("div.row.group", h("b", { title: section }, section), h("span.row-summary", summary));
}

function renderCaseRow(entry, view, isOpen, isTabStop) {
  const [{ item, section }, { eval: evals, target: targets }] = [entry, report.distinctValues];
  const trial = selectTrial(item, item.trials, { ...view, section });
  const context = joinParts(evals.length > 1 && item.eval, targets.length > 1 && item.target, item.axes);
  const sortValue = TRIAL_SORTS.get(view.sort)?.formatValue(trial);
  const href = buildLink(getCaseParameters(entry, view));
  return h(
    "a.row",
    { href, title: item.key, "aria-current": isOpen && "true", tabindex: isTabStop ? 0 : -1 },
    renderStatusIcon(item.status),
    h("span.row-line", h("b", item.sample), h("span.row-context", context), item.trials.length > 1 && renderDots(item)),
    h(
      "span.row-line",
      h("span.row-summary", renderSummary(trial, { ...view, section })),
      sortValue && h("span.row-value", sortValue),
    ),
  );
}

function renderDots(item) {
  const renderSide = ([, trials]) => {
    const passedCount = trials.filter((trial) => trial.verdict === "pass").length;
    if (trials.length > MAX_TRIAL_DOTS) return `${passedCount}/${trials.length}`;
    const label = `${passedCount} of ${pluralize(trials.length, "trial")} passed`;
    return h("span", { role: "img", "aria-label": label }, ...trials.map((trial) => h(`i.${trial.verdict}`)));
  };
  const [a, b] = [...Map.groupBy(item.trials, (trial) => trial.side)].map(renderSide);
  return h("span.dots", a, b && ["→", b]);
}

/** Returns the search match in `trial`, or else why it did not pass, or else its input. */
function renderSummary(trial, view) {
  const snippet = findSnippet(trial, parseQuery(view.q));
  if (snippet) return [snippet[0], h("mark", snippet[1]), snippet[2]];
  const { scores = [], error, cause, input, steps } = getTrialDetail(trial) ?? {};
  const failure =
    scores.find((score) => score.failed && score.name === getSelectedScorer(view)) ??
    (!error && scores.find((score) => score.failed && !score.advisory));
  const prompt = input?.[0] ?? steps?.find((step) => typeof step.user === "string")?.user;
  // The reason is first because a scorer's name is often longer than the row.
  return ((failure ? joinParts(failure.reason, failure.name) : cause) ?? prompt ?? "").slice(0, MAX_SUMMARY_LENGTH);
}
