// Scorers for the response and the captured files.

import { jsonEqual, isObject, getOwnProperty, tryParseJson } from "../json.js";
import {
  buildSidecarScorer,
  buildCheckScore,
  formatList,
  formatScorerName,
  Scorer,
  formatValue,
  getStringTypeError,
  buildUncheckedScore,
  type Grade,
} from "../scorer.js";
import type { Part } from "../wire.js";
import { compilePattern } from "./pattern.js";

const MODALITIES = ["text", "image", "audio", "file", "json"];
const MASKED_REASON = "found no match, but the response has a masked secret that might match; run the subject live";

function buildResponseScorer(
  name: string,
  expected: string,
  predicate: (response: string) => boolean,
  validationError?: string,
): Scorer {
  return new Scorer(
    name,
    (_, t) => buildCheckScore(predicate(t.final_response), expected, () => formatValue(t.final_response)),
    validationError,
  );
}

function buildSearchScorer(
  name: string,
  expected: string,
  search: (response: string) => boolean,
  validationError?: string,
  shouldMatch = true,
): Scorer {
  const grade: Grade = (_, { final_response: response }) => {
    const isMatch = search(response);
    if (!isMatch && response.includes("[masked:")) return buildUncheckedScore(MASKED_REASON);
    return buildCheckScore(isMatch === shouldMatch, expected, () => formatValue(response));
  };
  return new Scorer(name, grade, validationError);
}

/** Passes if the subject ended without an error. */
export function succeeded(): Scorer {
  return new Scorer("succeeded", (_, { error }) =>
    buildCheckScore(typeof error !== "string", "no error", () => formatValue(error)),
  );
}

/** Passes if the response contains a non-whitespace character. */
export function nonEmpty(): Scorer {
  return buildResponseScorer("non_empty", "a response", (response) => response.trim() !== "");
}

/** Passes if the response contains `needle` (case-sensitive). */
export function contains(needle: string): Scorer {
  return buildSearchScorer(
    formatScorerName("contains", needle),
    formatValue(needle),
    (actual) => actual.includes(needle),
    getStringTypeError(needle),
  );
}

/** Passes if the response does not contain `needle` (case-sensitive). */
export function notContains(needle: string): Scorer {
  const name = formatScorerName("not_contains", needle);
  return buildSearchScorer(
    name,
    `no ${formatValue(needle)}`,
    (actual) => actual.includes(needle),
    getStringTypeError(needle),
    false,
  );
}

/** Passes if the response equals `text`, ignoring case and surrounding whitespace. */
export function equals(text: string): Scorer {
  const normalizeText = (each: string) => each.trim().toLowerCase();
  return buildResponseScorer(
    formatScorerName("equals", text),
    formatValue(text),
    (actual) => normalizeText(actual) === normalizeText(text),
    getStringTypeError(text),
  );
}

/** Passes if `pattern` matches anywhere in the response. */
export function regex(pattern: string | RegExp): Scorer {
  const { source, matches, validationError } = compilePattern(pattern);
  return buildSearchScorer(
    formatScorerName("regex", source),
    `a match of ${formatValue(source)}`,
    matches,
    validationError,
  );
}

/** Passes if the response equals `sample.expected`. A non-string is compared with the response parsed as JSON. */
export function matchesExpected(): Scorer {
  const grade: Grade = ({ expected }, transcript) => {
    if (expected === undefined)
      return buildUncheckedScore("the sample has no expected answer; set its `expected` field");
    const response = transcript.final_response.trim();
    const isText = typeof expected === "string" || typeof expected === "bigint";
    const matches = isText ? String(expected).trim() === response : jsonEqual(expected, tryParseJson(response));
    return buildCheckScore(matches, formatValue(expected), () => formatValue(response));
  };
  return new Scorer("matches_expected", grade, undefined, true);
}

/** Runs `scorer` on the JSON in the response: all of it if it is valid JSON, or else its last code fence. */
export function extractJson(scorer: Scorer): Scorer {
  if (scorer.spec) return buildSidecarScorer("extract_json", scorer);
  const grade: Grade = async (sample, transcript) => {
    const json = findJson(transcript.final_response);
    if (json === undefined) {
      return buildUncheckedScore(`expected JSON or a code fence, found ${formatValue(transcript.final_response)}`);
    }
    return { ...(await scorer.score(sample, { ...transcript, final_response: json })), scorer: "" };
  };
  return new Scorer(`extract(json, ${scorer.name})`, grade, scorer.flaw, scorer.needsExpected);
}

function findJson(text: string): string | undefined {
  if (tryParseJson(text) !== undefined) return text.trim();
  // A closing fence ends its line. Backticks in a JSON string cannot, because the string has no raw line break.
  const fences = text.matchAll(/`{3,}([A-Za-z]*)(.*?)`{3,}[ \t]*$/gms);
  const lastContentByLanguage = new Map(fences.map(([, language, content]) => [language?.toLowerCase(), content]));
  return (lastContentByLanguage.get("json") ?? lastContentByLanguage.get(""))?.trim();
}

/** Passes if the whole response is valid JSON. */
export function jsonValid(): Scorer {
  return buildResponseScorer("json_valid", "JSON", (response) => tryParseJson(response) !== undefined);
}

/** Passes if the response is a JSON object whose field `key` equals `value`. */
export function jsonFieldEquals(key: string, value: unknown): Scorer {
  const expected = `${formatValue(value)} in the field ${formatValue(key)}`;
  return new Scorer(formatScorerName("json_field_equals", key, value), (_, { final_response }) => {
    const response = tryParseJson(final_response);
    if (response === undefined) return buildUncheckedScore(`expected JSON, found ${formatValue(final_response)}`);
    const actual = isObject(response) ? getOwnProperty(response, key) : undefined;
    return buildCheckScore(jsonEqual(value, actual), expected, () =>
      formatValue(actual === undefined ? response : actual),
    );
  });
}

/** Passes if `transcript.output` has a part of the kind `modality`. */
export function producedModality(modality: Part["kind"]): Scorer {
  const grade: Grade = (_, { output = [] }) => {
    const kinds = output.map((part) => part.kind);
    return buildCheckScore(kinds.includes(modality), `a part of the kind ${modality}`, () => formatList(kinds));
  };
  const validationError = MODALITIES.includes(modality)
    ? undefined
    : `\`modality\` must be one of ${formatList(MODALITIES)}`;
  return new Scorer(formatScorerName("produced_modality", modality), grade, validationError);
}

function getFile(files: Record<string, string>, path: string): string | undefined {
  return getOwnProperty(files, path) ?? getOwnProperty(files, path.replace(/^\.\//, ""));
}

/** Passes if `transcript.files` contains `path`. */
export function fileExists(path: string): Scorer {
  const expected = `the file ${formatValue(path)}`;
  const grade: Grade = (_, { files = {} }) => {
    const paths = Object.keys(files);
    if (paths.length === 0) return buildUncheckedScore(`expected ${expected}, and the subject reported no \`files\``);
    return buildCheckScore(getFile(files, path) !== undefined, expected, () => formatList(paths));
  };
  return new Scorer(formatScorerName("file_exists", path), grade, getStringTypeError(path));
}

/** Passes if the captured file at `path` contains `needle`. */
export function fileContains(path: string, needle: string): Scorer {
  const grade: Grade = (_, { files = {} }) => {
    const text = getFile(files, path);
    if (text === undefined) {
      return buildUncheckedScore(`expected the file ${formatValue(path)}, found ${formatList(Object.keys(files))}`);
    }
    return buildCheckScore(text.includes(needle), formatValue(needle), () => formatValue(text));
  };
  return new Scorer(formatScorerName("file_contains", path, needle), grade, getStringTypeError(path, needle));
}
