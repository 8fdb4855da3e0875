// Renders files, diffs and long texts.

import { renderDisclosure } from "./components.js";
import { renderPreview } from "./conversation.js";
import { h } from "./dom.js";
import { indentJson } from "./format.js";

/** A text that exceeds either limit is collapsed initially. */
const MAX_EXPANDED_TEXT = { length: 800, lineCount: 12 };
/** A longer diff is not coloured. */
const MAX_COLOURED_LINES = 5000;
const DIFF_LINE_CLASSES = { "+": "added", "-": "removed", "@": "hunk" };
const CHANGE_TONES = { changed: "na", written: "pass", deleted: "fail" };

export function renderLongText(text, isOpen = false) {
  const isShort = text.length <= MAX_EXPANDED_TEXT.length && text.split("\n").length <= MAX_EXPANDED_TEXT.lineCount;
  if (isShort) return h("pre.card.searchable", text);
  return renderDisclosure("card", renderPreview(text), h("pre.searchable", indentJson(text)), isOpen);
}

export function renderFile({ path, ...change }) {
  const [[kind, text]] = Object.entries(change);
  const summary = [h("code.searchable", path), h(`span.${CHANGE_TONES[kind] ?? "muted"}`, kind)];
  const isOpen = kind === "changed" || (kind === "written" && text.length <= MAX_EXPANDED_TEXT.length);
  return renderDisclosure(
    "card.file",
    summary,
    kind === "changed" ? renderDiff(text) : h("pre.searchable", text),
    isOpen,
  );
}

export const isDiff = (text) => /^@@ /m.test(text);

export function renderDiff(text) {
  const lines = text.trimEnd().split("\n");
  const renderLine = (line) => h(`span.${DIFF_LINE_CLASSES[line[0]] ?? ""}`, `${line}\n`);
  return h("pre.diff.searchable", lines.length > MAX_COLOURED_LINES ? text : lines.map(renderLine));
}
