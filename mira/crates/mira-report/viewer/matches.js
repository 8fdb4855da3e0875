// Highlights the search matches in the open case, and scrolls to one of them.

import { getElement, replaceContent } from "./dom.js";
import { parseQuery } from "./search.js";

const MAX_MATCHES = 1000;

let ranges = [];
/** -1 until a match is selected. */
let activeIndex = -1;

export function highlightMatches(query) {
  const sources = parseQuery(query).map((term) => term.pattern.source);
  const pattern = new RegExp(sources.join("|"), "gim");
  const elements = sources.length > 0 ? getElement("main").querySelectorAll(".searchable") : [];
  ranges = elements
    .values()
    .flatMap((element) => findRanges(element, pattern))
    .take(MAX_MATCHES)
    .toArray();
  activeIndex = -1;
  CSS.highlights.set("match", new Highlight(...ranges));
  CSS.highlights.delete("active-match");
}

/** Yields the matches of `pattern` in the text of `element`. A match may span a name and its value in a list. */
function* findRanges(element, pattern) {
  const walker = document.createTreeWalker(element, NodeFilter.SHOW_TEXT);
  const segments = [];
  let text = "";
  while (walker.nextNode()) {
    const node = walker.currentNode;
    segments.push({ node, start: text.length });
    text += node.data + ({ DT: ": ", DD: "\n" }[node.parentElement.tagName] ?? "");
  }
  const locateOffset = (offset) => {
    const { node, start } = segments.findLast((segment) => segment.start <= offset);
    return [node, Math.min(offset - start, node.length)];
  };
  for (const { 0: match, index } of text.matchAll(pattern)) {
    const range = new Range();
    range.setStart(...locateOffset(index));
    range.setEnd(...locateOffset(index + match.length));
    yield range;
  }
}

/** Selects the next match, or the previous one if `direction` is -1. Returns whether the open case has one. */
export function selectAdjacentMatch(direction) {
  const index = activeIndex + direction;
  if (ranges[index]) selectMatch(index);
  return Boolean(ranges[index]);
}

/** Expands and scrolls to the match at `index`, which counts from the end if it is negative. */
export function selectMatch(index) {
  const range = ranges.at(index);
  if (!range) return;
  activeIndex = ranges.indexOf(range);
  CSS.highlights.set("active-match", new Highlight(range));
  const ancestors = [];
  for (let element = range.startContainer.parentElement; element; element = element.parentElement) {
    if (element.matches("details")) element.open = true;
    ancestors.push(element);
  }
  // `scrollIntoView` would show the containing element, which can be much taller than the window.
  for (const element of ancestors.filter((element) => getComputedStyle(element).overflowY === "auto")) {
    const [match, frame] = [range.getBoundingClientRect(), element.getBoundingClientRect()];
    element.scrollTop += match.top - frame.top - frame.height / 2;
    if (match.left < frame.left || match.right > frame.right)
      element.scrollLeft += match.left - frame.left - frame.width / 2;
  }
  updateMatchCount();
}

export function updateMatchCount() {
  const total = `${ranges.length}${ranges.length === MAX_MATCHES ? "+" : ""}`;
  const text =
    activeIndex >= 0 ? `${activeIndex + 1} of ${total}` : `${total} ${ranges.length === 1 ? "match" : "matches"}`;
  if (getElement("match-count")) replaceContent(getElement("match-count"), text);
}
