// Detects the header and parses the rows of CSV text exported by spreadsheets.

import { StudyError } from "../errors.js";
import { tryParseJson } from "../json.js";
import type { Sample } from "../sample.js";
import { formatValue } from "../scorer.js";
import { validateFieldNames, getSampleField, buildSample, RowError, type Rows } from "./row.js";

const SEPARATORS = [",", ";", "\t", "|"];
const MAX_TITLE_ROWS = 50;

const isNonEmpty = (cell: string) => cell.trim() !== "";

export function* parseCsvRows(text: string): Rows<Record<string, string>> {
  const header = findHeader(text);
  const names = header.cells.map((cell) => cell.trim());
  if (new Set(names.filter(isNonEmpty)).size < names.filter(isNonEmpty).length) {
    throw new RowError(`two columns have one name, among ${formatValue(names)}; rename one`, header.line);
  }
  // If the header has spaces after its separators, treat such spaces in the rows as padding too.
  const padded = text.split("\n", header.line).at(-1)?.includes(`${header.separator} `) ?? false;
  for (const [line, cells] of parseRecords(text, header.separator, padded)) {
    // Concatenated files repeat their header.
    if (line <= header.line || (names.length > 1 && names.every((name, index) => name === cells[index]?.trim()))) {
      continue;
    }
    if (cells.length > names.length || names.slice(cells.length).some(isNonEmpty)) {
      const row = `the row has ${cells.length} cells, ${formatValue(cells)}`;
      const counts = `${row}, and the header has ${formatValue(names)}`;
      throw new RowError(
        `${counts}; fill in each cell, and quote those that contain ${formatValue(header.separator)}`,
        line,
      );
    }
    // Dataframes write their index as an unnamed first column.
    const unnamedIndex = cells.findIndex(
      (cell, index) => !names[index] && isNonEmpty(cell) && !(index === 0 && /^\s*\d+\s*$/.test(cell)),
    );
    if (unnamedIndex >= 0) {
      throw new RowError(
        `column ${unnamedIndex + 1} contains ${formatValue(cells[unnamedIndex])} but has no name; name it in the header`,
        line,
      );
    }
    yield [line, Object.fromEntries(names.flatMap((name, index) => (name ? [[name, cells[index] ?? ""]] : [])))];
  }
}

/** Converts a CSV row to a sample. An empty cell is a missing value, and structured columns contain JSON. */
export function convertCsvRow(cells: Record<string, string>): Sample {
  validateFieldNames(Object.keys(cells));
  const entries = Object.entries(cells).filter(([, cell]) => isNonEmpty(cell));
  return buildSample(entries.map(([name, cell]) => [name, parseCell(getSampleField(name) ?? "", cell)]));
}

function parseCell(field: string, cell: string): unknown {
  const isJson = ["metadata", "files", "attachments"].includes(field) || (field === "tags" && /^\s*\[/.test(cell));
  const value = isJson ? tryParseJson(cell) : field === "id" ? cell.trim() : cell;
  if (value !== undefined) return value;
  throw new StudyError(`\`${field}\` must be JSON, but contains ${formatValue(cell)}; correct the cell`);
}

/** Yields the non-empty records, each with the number of its first line. */
function* parseRecords(text: string, separator: string, padded: boolean): Rows<string[]> {
  const padding = padded ? " *(?! )" : "";
  const cell = new RegExp(`${padding}(?:"([^"]*(?:""[^"]*)*)"|(?!")([^${separator}\n]*))([${separator}\n]|$)`, "y");
  for (let line = 1; cell.lastIndex < text.length; line += 1) {
    const startLine = line;
    const cells: string[] = [];
    for (let end: string | undefined = separator; end === separator;) {
      const match = cell.exec(text);
      if (!match) {
        throw new RowError(
          'a quoted cell does not end at a closing quote; close it, and write a quote within as ""',
          startLine,
        );
      }
      const [, quoted, unquoted = ""] = match;
      cells.push(quoted?.replaceAll('""', '"') ?? unquoted);
      line += quoted?.match(/\n/g)?.length ?? 0;
      end = match[3];
    }
    if (cells.some(isNonEmpty)) yield [startLine, cells];
  }
}

/**
 * Returns the first row that contains a field name, or else the first with several cells.
 * Ties go to the separator that yields the most cells.
 */
function findHeader(text: string): { separator: string; line: number; cells: string[] } {
  const candidates = SEPARATORS.flatMap((separator) => {
    let maxPreviousCount = 0;
    return parseLeadingRecords(text, separator).map(([line, cells]) => {
      const count = cells.filter(isNonEmpty).length;
      // A field name below a row with at least as many non-empty cells is a data value.
      const hasFieldName = maxPreviousCount < Math.max(count, 2) && cells.some(getSampleField);
      maxPreviousCount = Math.max(maxPreviousCount, count);
      return { separator, line, cells, count, rank: hasFieldName ? 0 : count > 1 ? 1 : 2 };
    });
  });
  candidates.sort((a, b) => a.rank - b.rank || a.line - b.line || b.count - a.count);
  return candidates[0] ?? { separator: ",", line: 0, cells: [] };
}

function parseLeadingRecords(text: string, separator: string): [number, string[]][] {
  const records: [number, string[]][] = [];
  try {
    for (const record of parseRecords(text, separator, true)) if (records.push(record) > MAX_TITLE_ROWS) break;
  } catch (error) {
    // Parsing with the wrong separator can cause quoting errors.
    if (!(error instanceof RowError)) throw error;
  }
  return records;
}
