// Parses search queries and matches them against the text of trials.

import { getTrialDetail } from "./data.js";

/** Matches a pasted JSON field (groups 1 and 2), a quoted phrase (group 3), or a word. */
const TERM_SYNTAX = /"([^"]+)"\s*:\s*("[^"]*"|[\w.+-]+),?|"([^"]+)"(?=\s|$)|\S+/g;
/** Fields of a trial's detail that are derived from others, or are not text. */
const UNSEARCHED_FIELDS = new Set(["cause", "data", "media_type", "uri", "usage"]);
/** Matches one character of a JSON string, which may be escaped. */
const JSON_CHARACTER = String.raw`(?:[^"\\]|\\u.{4}|\\[^u])`;
/** Matches the JSON before the text of the first input, of the response or of a step's message. */
const MESSAGE_START = String.raw`"(?:input":\[|(?:response|user|agent)":)"`;
const SNIPPET_LENGTH = { before: 14, after: 120 };

const escapeRegExp = (text) => text.replace(/[.*+?^${}()|[\]\\]/g, "\\$&");

let cachedQuery = { text: "", terms: [] };

/** Returns the terms of `query`. A term's `pattern` matches text, and its `prefilter` the JSON of that text. */
export function parseQuery(query = "") {
  if (query !== cachedQuery.text) cachedQuery = { text: query, terms: [...query.matchAll(TERM_SYNTAX)].map(parseTerm) };
  return cachedQuery.terms;
}

function parseTerm([word, fieldName, fieldValue, phrase]) {
  const text = fieldValue?.replaceAll('"', "") ?? phrase ?? word;
  const source = escapeRegExp(text).replace(/\s+/g, "\\s+");
  // Tool arguments are displayed without quotes, and JSON within a JSON string has escaped quotes.
  const quote = '(?:\\\\?")';
  const buildFieldSource = () =>
    `(?<![\\w-])${escapeRegExp(fieldName)}${quote}?\\s*:\\s*(?:${quote}${source}${quote}|${source}(?=\\s*(?:[,}\\]]|$)))`;
  const [longestUnescaped] = text.split(/["\\<\s]/).sort((a, b) => b.length - a.length);
  // A plain word near the start of a message is a certain match, which needs no parsing.
  const shortcut = /^\w[\w ]*$/.test(word.replaceAll('"', "")) && `${MESSAGE_START}${JSON_CHARACTER}{0,200}?${source}`;
  return {
    shortcut: new RegExp(shortcut || "(?!)", "i"),
    pattern: new RegExp(fieldName ? buildFieldSource() : source, "im"),
    prefilter: new RegExp(escapeRegExp(longestUnescaped), "i"),
  };
}

/** Returns the strings of `trial` that a search covers. Scorer names are excluded, since every trial has them. */
function getSearchableTexts(trial) {
  return (trial.searchableTexts ??= collectStrings(getTrialDetail(trial), []));
}

function collectStrings(value, strings) {
  if (typeof value === "string") {
    strings.push(value);
  } else if (Array.isArray(value)) {
    for (const item of value) collectStrings(item, strings);
  } else if (typeof value === "object") {
    for (const field in value) {
      if (field === "scores") for (const score of value.scores) collectStrings(score.reason, strings);
      else if (field === "arguments" || field === "properties")
        for (const pair of value[field]) strings.push(pair.join(": "));
      else if (!UNSEARCHED_FIELDS.has(field)) collectStrings(value[field], strings);
    }
  }
  return strings;
}

/** Returns whether each of `terms` occurs in `trial` or in its case key. */
export const matchesTerms = (trial, terms) =>
  terms.every(
    ({ pattern, prefilter, shortcut }) =>
      pattern.test(trial.caseKey) ||
      (trial.line &&
        prefilter.test(trial.line) &&
        (shortcut.test(trial.line) || getSearchableTexts(trial).some((text) => pattern.test(text)))),
  );

/** Returns the text before, of and after a match in `trial`, or `null`. Terms absent from the key are preferred. */
export function findSnippet(trial, terms) {
  const isInKey = ({ pattern }) => pattern.test(trial.caseKey);
  for (const { pattern } of terms.toSorted((a, b) => isInKey(a) - isInKey(b))) {
    for (const text of trial.line ? getSearchableTexts(trial) : []) {
      const match = pattern.exec(text);
      if (!match) continue;
      const [start, end] = [Math.max(0, match.index - SNIPPET_LENGTH.before), match.index + match[0].length];
      const before = `${start > 0 ? "…" : ""}${text.slice(start, match.index)}`;
      return [before, match[0], text.slice(end, end + SNIPPET_LENGTH.after)];
    }
  }
  return null;
}
