// The search box, filters and ordering controls above the list.

import { report } from "./data.js";
import { getElement, h, replaceContent } from "./dom.js";
import { GROUPINGS, TRIAL_SORTS } from "./filters.js";
import { STATUSES, formatInteger, pluralize } from "./format.js";
import { NO_FILTERS, navigate } from "./state.js";

/** A filter with more values than this has no menu, unless it is set. */
const MAX_MENU_OPTIONS = 1000;

export function initializeSearchBox() {
  const input = getElement("search");
  // All keystrokes of one edit share a history entry.
  let isEditing = false;
  input.addEventListener("input", () => {
    navigate({ q: input.value, panel: "cases" }, { replace: isEditing });
    isEditing = true;
  });
  input.addEventListener("change", () => (isEditing = false));
  addEventListener("hashchange", () => (isEditing = false));
}

/** Returns the filters in `view` whose value does not occur in the report, as `[parameter, value]` pairs. */
export const findUnknownFilters = (view) =>
  Object.entries(view).filter(
    ([name, value]) =>
      value && Object.hasOwn(report.distinctValues, name) && !report.distinctValues[name].includes(value),
  );

/** `matchingCases` passed every filter except `status` and `flaky`, and `listedCases` passed all of them. */
export function updateControls(view, matchingCases, listedCases) {
  getElement("search").value = view.q ?? "";
  replaceContent(getElement("statuses"), h("span.muted", "Cases"), renderChips(view, matchingCases));
  updateMenus(getElement("filters"), listFilterMenus(view), view);
  updateMenus(getElement("ordering"), listOrderingMenus(), view);

  const totalCount = pluralize(report.cases.length, "case");
  const clearButton = h("button.link", { onclick: () => navigate({ ...NO_FILTERS, panel: "cases" }) }, "Clear");
  const isFiltered = listedCases.length < report.cases.length;
  replaceContent(
    getElement("case-count"),
    isFiltered ? [`${formatInteger(listedCases.length)} of ${totalCount} · `, clearButton] : totalCount,
  );
}

function renderChips(view, matchingCases) {
  const renderChip = (parameter, value, { label, tone, title }, count) => {
    const isPressed = view[parameter] === value;
    const onclick = () => navigate({ [parameter]: isPressed ? null : value, panel: "cases" });
    const attributes = {
      onclick,
      title,
      "aria-pressed": `${isPressed}`,
      "aria-label": `${pluralize(count, "case")} ${label}`,
    };
    return h(`button.chip.${tone}`, attributes, h("b", formatInteger(count)), ` ${label}`);
  };
  const byStatus = Map.groupBy(
    matchingCases.filter((item) => !view.flaky || item.isFlaky),
    (item) => item.status,
  );
  const flakyCases = matchingCases.filter((item) => item.isFlaky && (!view.status || item.status === view.status));
  const flakyStyle = { label: "flaky", tone: "na", title: "Cases with both passed and failed trials" };
  return [
    report.distinctValues.status.map((status) =>
      renderChip("status", status, STATUSES[status], byStatus.get(status)?.length ?? 0),
    ),
    (view.flaky || report.cases.some((item) => item.isFlaky)) &&
      renderChip("flaky", "1", flakyStyle, flakyCases.length),
  ];
}

function listFilterMenus(view) {
  const placeholders = {
    eval: "All evals",
    target: "All targets",
    axes: "All axis values",
    value: `Any ${report.overview.group_by}`,
    scorer: "Any failed scorer",
  };
  return Object.entries(placeholders).flatMap(([name, placeholder]) => {
    const values = report.distinctValues[name].length > MAX_MENU_OPTIONS ? [] : report.distinctValues[name];
    if (!view[name] && values.length < (name === "scorer" ? 1 : 2)) return [];
    const options = [...new Set([...values, view[name]])].filter(Boolean).map((value) => [value, value]);
    return [{ name, options: [["", placeholder], ...options] }];
  });
}

function listOrderingMenus() {
  const hasValues = ([, { getRank }]) => report.cases.some((item) => item.trials.some((trial) => getRank(trial) !== 0));
  const sorts = [...TRIAL_SORTS].filter(hasValues).map(([name, { label }]) => [name, label]);
  const groupings = [...GROUPINGS]
    .filter(([name]) => name === "scorer" || (report.distinctValues[name]?.length ?? 2) > 1)
    .map(([name, { label = report.overview.group_by }]) => [name, `By ${label}`]);
  const defaultSort = report.isComparison ? "Regressions first" : "Failures first";
  return [
    { name: "sort", options: [["", defaultSort], ["dataset", "Dataset order"], ...sorts] },
    { name: "group", options: [["", "Not grouped"], ...groupings] },
  ];
}

/** The menus are rebuilt only when their options change, so that an open or focused menu is not interrupted. */
function updateMenus(container, menus, view) {
  const signature = JSON.stringify(menus);
  if (container.renderedSignature !== signature) replaceContent(container, menus.map(renderMenu));
  container.renderedSignature = signature;
  for (const select of container.children) {
    const value = view[select.name] ?? "";
    if (select.value !== value) select.value = value;
    if (select.selectedIndex < 0) select.value = "";
    select.classList.toggle("active", select.value !== "");
  }
}

function renderMenu({ name, options }) {
  const onchange = (event) => navigate({ [name]: event.target.value, panel: "cases" });
  const renderOption = ([value, label]) => h("option", { value }, label);
  return h("select", { name, "aria-label": name, onchange }, options.map(renderOption));
}
