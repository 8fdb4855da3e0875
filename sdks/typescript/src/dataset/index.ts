// Loads samples from a JSONL, JSON or CSV file.

import { readFileSync } from "node:fs";
import { resolve } from "node:path";
import { fileURLToPath } from "node:url";

import { formatError, StudyError } from "../errors.js";
import { computeFingerprint, getOwnProperty, isObject } from "../json.js";
import type { Sample } from "../sample.js";
import { formatValue } from "../scorer.js";
import { RowError, convertJsonRow, type Row, type Rows } from "./row.js";
import { convertCsvRow, parseCsvRows } from "./table.js";

/**
 * Reads one JSON object per line. Rows must have a sample's fields, unless `convert` is passed to build a sample from
 * each row. An empty id is derived from the row's content.
 * The file is read on iteration, so an invalid file fails only its own eval.
 */
export function jsonl<T = Row>(path: string | URL, convert?: (row: T) => Sample): Iterable<Sample> {
  return createDataset(path, parseJsonLines, convert ? (row) => convert(row as T) : convertJsonRow);
}

/** Like `jsonl`, for a file that contains one JSON array of objects. */
export function jsonArray<T = Row>(path: string | URL, convert?: (row: T) => Sample): Iterable<Sample> {
  return createDataset(path, parseJsonArray, convert ? (row) => convert(row as T) : convertJsonRow);
}

/** Like `jsonl`, for a table with a header row. */
export function csv(path: string | URL, convert?: (row: Record<string, string>) => Sample): Iterable<Sample> {
  return createDataset(path, parseCsvRows, convert ?? convertCsvRow);
}

function createDataset<T>(
  path: string | URL,
  parseRows: (text: string) => Rows<T>,
  convert: (row: T) => Sample,
): Iterable<Sample> {
  const file = path instanceof URL ? fileURLToPath(path) : path;
  const convertRow = ([line, row]: [number, T]): [number, Sample] => {
    try {
      return [line, convert(row)];
    } catch (error) {
      throw new RowError(formatError(error), line);
    }
  };
  return {
    *[Symbol.iterator]() {
      try {
        yield* assignIds(Array.from(parseRows(readText(file)), convertRow));
      } catch (error) {
        throw error instanceof RowError ? new StudyError(`${file}, line ${error.line}: ${error.message}`) : error;
      }
    },
  };
}

const BINARY_FORMATS = {
  "PK\x03\x04": "an Excel workbook or another ZIP file",
  "\xd0\xcf\x11\xe0": "an Excel workbook",
  PAR1: "a Parquet file",
};
const ENCODING_BY_BYTE_ORDER_MARK = { fffe: "utf-16le", feff: "utf-16be" };

function readText(file: string): string {
  let bytes = Buffer.alloc(0);
  try {
    bytes = readFileSync(file);
    const encoding = getOwnProperty(ENCODING_BY_BYTE_ORDER_MARK, bytes.toString("hex", 0, 2));
    return new TextDecoder(encoding, { fatal: true }).decode(bytes).replace(/\r\n?/g, "\n");
  } catch (error) {
    const { code, message } = error as NodeJS.ErrnoException;
    if (code === "ERR_ENCODING_INVALID_ENCODED_DATA") {
      const format = getOwnProperty(BINARY_FORMATS, bytes.toString("latin1", 0, 4));
      const cause = format ? `the file is ${format}, not text` : "the text is not UTF-8";
      throw new StudyError(`${file}: ${cause}; export it as "CSV UTF-8"`);
    }
    throw new StudyError(`${resolve(file)}: cannot read the dataset: ${message}; check the path and the size`);
  }
}

function* parseJsonLines(text: string): Rows<Row> {
  for (const [index, source] of text.split("\n").entries()) {
    // `trim` also removes the byte-order marks of concatenated files.
    if (!source.trim()) continue;
    let row: unknown;
    try {
      row = JSON.parse(normalizeNumbers(source.trim()));
    } catch (error) {
      throw new RowError(
        `not valid JSON: ${(error as Error).message}; each line must be one whole object (\`jsonArray\` reads an array)`,
        index + 1,
      );
    }
    if (!isObject(row))
      throw new RowError("the line is not a JSON object; put one on each line, or use `jsonArray`", index + 1);
    yield [index + 1, row];
  }
}

function* parseJsonArray(text: string): Rows<Row> {
  if (!text.trim()) return;
  let rows: unknown;
  try {
    rows = JSON.parse(normalizeNumbers(text));
  } catch (error) {
    const { message } = error as Error;
    // V8 reports the line only in its message, and not for every error.
    const line = Number(/\(line (\d+) column \d+\)$/.exec(message)?.[1] ?? 1);
    throw new RowError(`not valid JSON: ${message}; the file must be one array`, line);
  }
  if (!Array.isArray(rows)) throw new RowError("the file is not a JSON array; put the rows in one array", 1);
  const lines = findElementLines(text);
  for (const row of rows) {
    const line = lines.next().value ?? 1;
    if (!isObject(row)) throw new RowError("the element is not a JSON object; make each element an object", line);
    yield [line, row];
  }
}

/** Yields the line on which each element starts, given the `text` of a valid JSON array. */
function* findElementLines(text: string): Generator<number, undefined> {
  let [depth, line, isElementNext] = [0, 1, false];
  for (const [token] of text.matchAll(/"[^"\\]*(?:\\.[^"\\]*)*"|\S|\n/g)) {
    if (token === "\n") {
      line += 1;
      continue;
    }
    if (isElementNext) yield line;
    depth += Number(token === "[" || token === "{") - Number(token === "]" || token === "}");
    isElementNext = depth === 1 && (token === "[" || token === ",");
  }
}

/** Replaces Python's `NaN` and `Infinity` with `null`, and quotes integers that a `number` would round. */
function normalizeNumbers(json: string): string {
  if (!/NaN|Infinity|\d{16}/.test(json)) return json;
  return json.replace(/"[^"\\]*(?:\\.[^"\\]*)*"|NaN|-?Infinity|-?\d[\d.eE+-]*/g, (token) => {
    if (/^(NaN|-?Infinity)/.test(token)) return "null";
    return /^-?\d+$/.test(token) && !Number.isSafeInteger(Number(token)) ? `"${token}"` : token;
  });
}

/**
 * Generates missing ids and rejects duplicates.
 * A generated id depends only on the row's content, so it is stable when other rows are added, removed or moved.
 */
function assignIds(numberedSamples: [number, Sample][]): Sample[] {
  const lineById = new Map<string, number>();
  const duplicateCounts = new Map<string, number>();
  return numberedSamples.map(([line, sample]) => {
    if (sample.id === "") {
      const baseId = `row-${computeFingerprint(sample).slice(0, 12)}`;
      const occurrence = (duplicateCounts.get(baseId) ?? 0) + 1;
      duplicateCounts.set(baseId, occurrence);
      sample.id = occurrence === 1 ? baseId : `${baseId}-${occurrence}`;
    }
    const firstLine = lineById.get(sample.id);
    const hint = "use a unique id for each row, or omit the ids";
    if (firstLine) throw new RowError(`the id ${formatValue(sample.id)} is also on line ${firstLine}; ${hint}`, line);
    lineById.set(sample.id, line);
    return sample;
  });
}
