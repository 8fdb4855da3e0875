// Keyboard shortcuts.

import { goToAdjacentMatch, selectAdjacentTrial, selectNextLayout, toggleAllSteps } from "./case.js";
import { getElement, h, replaceContent } from "./dom.js";
import { focusNote, labelOpenTrial, openAdjacentSample, startLabelling } from "./labelling.js";
import { exportLabels } from "./labels.js";
import { openAdjacentCase, openFirstCase } from "./list.js";
import { scrollToDifference } from "./side-by-side.js";
import { NO_CASE, navigate } from "./state.js";
import { toggleTheme } from "./theme.js";

const COMMON_SHORTCUTS = [
  ["e", "Expand or collapse every step", toggleAllSteps],
  ["Escape", "Back to the overview", () => navigate(NO_CASE)],
  ["d", "Light or dark theme", toggleTheme],
  ["?", "Keyboard shortcuts", () => getElement("shortcuts").togglePopover()],
];

const BROWSING_SHORTCUTS = [
  ["j", "Next case", () => openAdjacentCase(1)],
  ["k", "Previous case", () => openAdjacentCase(-1)],
  ["l", "Next trial", () => selectAdjacentTrial(1)],
  ["h", "Previous trial", () => selectAdjacentTrial(-1)],
  ["s", "Trials or targets side by side", selectNextLayout],
  ["f", "First difference between the columns", scrollToDifference],
  ["/", "Search; Enter opens the first match", focusSearchBox],
  ["n", "Next match", () => goToAdjacentMatch(1)],
  ["N", "Previous match", () => goToAdjacentMatch(-1)],
  ["L", "Label a random sample", startLabelling],
  ...COMMON_SHORTCUTS,
];

const LABELLING_SHORTCUTS = [
  ["p", "Label as passed", () => labelOpenTrial(true)],
  ["f", "Label as failed", () => labelOpenTrial(false)],
  ["n", "Edit the note", focusNote],
  ["j", "Next trial", () => openAdjacentSample(1)],
  ["k", "Previous trial", () => openAdjacentSample(-1)],
  ["x", "Export the labels", exportLabels],
  ...COMMON_SHORTCUTS,
];

const focusContent = () => getElement("main").focus({ preventScroll: true });

/** The arrow keys move through the list only while it or the search box has the focus. */
const LIST_ACTIONS = {
  ArrowDown: () => openAdjacentCase(1, { keepFocus: true }),
  ArrowUp: () => openAdjacentCase(-1, { keepFocus: true }),
};
const INPUT_ACTIONS = {
  search: { ...LIST_ACTIONS, Escape: focusContent, Enter: () => openFirstCase() && focusContent() },
  note: { Escape: focusContent, Enter: focusContent },
};

function focusSearchBox() {
  const input = getElement("search");
  if (!input.checkVisibility()) navigate({ ...NO_CASE, panel: "cases" });
  input.focus();
  input.select();
}

const getShortcuts = () => (document.body.dataset.panel === "labelling" ? LABELLING_SHORTCUTS : BROWSING_SHORTCUTS);

function findAction({ key, target }) {
  if (target.matches("input")) return INPUT_ACTIONS[target.id][key];
  if (target.matches("select") || (key === "Escape" && getElement("shortcuts").matches(":popover-open"))) return null;
  if (target.closest("#scroller") && LIST_ACTIONS[key]) return LIST_ACTIONS[key];
  if (key === "Enter" && target.matches(".row[aria-current]")) return focusContent;
  return getShortcuts().find((shortcut) => shortcut[0] === key)?.[2];
}

export function initializeKeyboard() {
  const renderShortcut = ([key, description]) => [
    h("dt", h("kbd", key.replace("Escape", "Esc"))),
    h("dd", description),
  ];
  const popover = getElement("shortcuts");
  popover.addEventListener("beforetoggle", () => replaceContent(popover, getShortcuts().map(renderShortcut)));
  addEventListener("keydown", (event) => {
    const action = !event.ctrlKey && !event.metaKey && !event.altKey && !event.isComposing && findAction(event);
    if (!action) return;
    event.preventDefault();
    action();
  });
}
