// The entry point of a run's or a comparison's page. Renders the view state whenever it changes.

import { buildCaseScreen } from "./case.js";
import { renderComparisonOverview } from "./comparison.js";
import { initializeSearchBox } from "./controls.js";
import { loadReport, report } from "./data.js";
import { getElement } from "./dom.js";
import { updateHeader } from "./header.js";
import { initializeKeyboard } from "./keyboard.js";
import { buildLabellingScreen, canLabel, startLabelling } from "./labelling.js";
import { focusActiveRow, initializeList, renderRows, scrollToOpenCase, updateList } from "./list.js";
import { followRun } from "./live.js";
import { highlightMatches, selectMatch, updateMatchCount } from "./matches.js";
import { renderRunOverview } from "./overview.js";
import { displayScreen } from "./screen.js";
import { LIST_PARAMETERS, getState, setStateListener } from "./state.js";
import { initializeTheme } from "./theme.js";

let previousView = null;

/** Returns what a narrow screen shows. A wide screen shows the list beside the overview or the case. */
function selectPanel(view) {
  if (view.label && canLabel()) return "labelling";
  if (view.case) return "case";
  if (view.panel) return view.panel === "cases" ? "cases" : "overview";
  return LIST_PARAMETERS.some((name) => view[name]) ? "cases" : "overview";
}

function buildScreen(panel, view) {
  if (panel === "labelling") return buildLabellingScreen(view);
  if (panel === "case") return buildCaseScreen(view);
  const renderContent = report.isComparison ? renderComparisonOverview : renderRunOverview;
  return { title: report.overview.title, positionKey: "overview", renderContent };
}

/** `matchIndex` selects a search match. `isDataUpdate` means that the report changed, and the view state did not. */
function renderView({ keepFocus = false, matchIndex, isDataUpdate = false }) {
  const view = getState();
  const hasChanged = (name) => view[name] !== previousView?.[name];
  const [panel, isCaseClosed] = [selectPanel(view), !view.case && hasChanged("case")];
  document.body.dataset.panel = panel;
  updateHeader(panel);

  const isListChanged = !previousView || LIST_PARAMETERS.some(hasChanged);
  if (isListChanged || isDataUpdate) updateList(view, isDataUpdate);
  const isRendered = displayScreen(buildScreen(panel, view));
  if (!isDataUpdate) scrollToOpenCase(view, isCaseClosed);
  renderRows();

  if (isRendered || hasChanged("q")) highlightMatches(panel === "case" ? view.q : "");
  updateMatchCount();
  if (matchIndex != null || hasChanged("case")) selectMatch(matchIndex ?? 0);

  const isFocusLost = !document.activeElement.checkVisibility() || document.activeElement === document.body;
  const isScreenChanged = ["case", "section", "label"].some(hasChanged) && !keepFocus;
  if (isScreenChanged || (isFocusLost && !isDataUpdate)) getElement("main").focus({ preventScroll: true });
  if (isCaseClosed && panel !== "labelling") focusActiveRow();
  previousView = view;
}

loadReport((id) => getElement(`${id}-data`).textContent);
getElement("label").addEventListener("click", startLabelling);
initializeTheme();
initializeSearchBox();
initializeList();
initializeKeyboard();
setStateListener(renderView);
renderView({});
followRun(() => renderView({ isDataUpdate: true }));
