// Displays a screen, and keeps its scroll position and expanded steps across navigation and reloads.

import { getElement, replaceContent } from "./dom.js";
import { readStoredValue, writeStoredValue } from "./storage.js";

const STORAGE_KEY = `position:${location.pathname}`;

const main = getElement("main");
const stored = readStoredValue("sessionStorage", STORAGE_KEY);
/** The scroll offset by `positionKey`. */
const scrollOffsets = new Map(stored?.scrollOffsets);
/** By trial key, whether each disclosure is open. */
const openStates = new Map(stored?.openStates);
let currentScreen = null;

addEventListener("pagehide", () => {
  savePosition();
  writeStoredValue("sessionStorage", STORAGE_KEY, { scrollOffsets: [...scrollOffsets], openStates: [...openStates] });
});

/**
 * Displays `screen`, and returns whether its content was rendered. A screen has a `title`, an optional `toolbar` and
 * `footer`, and `renderContent`. Screens with the same `positionKey` share a scroll offset. The content is kept if
 * `contentKey` is set and unchanged.
 */
export function displayScreen(screen) {
  document.title = `${screen.title} · Mira`;
  const isUnchanged = screen.contentKey != null && screen.contentKey === currentScreen?.contentKey;
  if (!isUnchanged) savePosition();
  replaceContent(getElement("toolbar"), screen.toolbar);
  replaceContent(getElement("footer"), screen.footer);
  currentScreen = screen;
  if (isUnchanged) return false;

  replaceContent(main, screen.renderContent());
  for (const [key, disclosures] of groupDisclosuresByTrial()) {
    const states = openStates.get(key);
    if (states?.length === disclosures.length) disclosures.forEach((element, index) => (element.open = states[index]));
  }
  main.scrollTop = scrollOffsets.get(screen.positionKey) ?? 0;
  return true;
}

function savePosition() {
  if (!currentScreen) return;
  scrollOffsets.set(currentScreen.positionKey, main.scrollTop);
  for (const [key, disclosures] of groupDisclosuresByTrial()) {
    openStates.set(
      key,
      disclosures.map((element) => element.open),
    );
  }
}

const groupDisclosuresByTrial = () =>
  Map.groupBy(
    main.querySelectorAll("[data-trial] details"),
    (element) => element.closest("[data-trial]").dataset.trial,
  );
