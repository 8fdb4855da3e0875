// Converts a row with a sample's field names to a sample.

import { decode } from "../codec.js";
import { ShapeError, StudyError } from "../errors.js";
import { jsonEqual, isObject, toJsonData } from "../json.js";
import { sample, type Sample } from "../sample.js";
import { formatValue } from "../scorer.js";

export type Row = Record<string, unknown>;
/** Rows, each paired with the number of its first line. */
export type Rows<T> = Iterable<[line: number, row: T]>;

const FIELDS = ["input", "id", "expected", "tags", "metadata", "files", "attachments"];

export class RowError extends StudyError {
  constructor(
    message: string,
    readonly line: number,
  ) {
    super(message);
  }
}

export function getSampleField(name: string): string | undefined {
  const normalizedName = name.trim().toLowerCase();
  return FIELDS.includes(normalizedName) ? normalizedName : undefined;
}

export function convertJsonRow(row: Row): Sample {
  validateFieldNames(Object.keys(row));
  return buildSample(Object.entries(row));
}

export function buildSample(entries: [string, unknown][]): Sample {
  const fields: Row = Object.fromEntries(entries.map(([name, value]) => [getSampleField(name) ?? "", value]));
  const metadata = new Map(Object.entries(toObject("metadata", fields.metadata)));
  for (const [name, value] of entries.filter(([name]) => !getSampleField(name))) {
    if (metadata.has(name) && !jsonEqual(metadata.get(name), value)) {
      throw new StudyError(`the metadata ${formatValue(name)} has two values; remove one`);
    }
    metadata.set(name, value);
  }
  const tags = typeof fields.tags === "string" ? splitTags(fields.tags) : fields.tags;
  const files = Object.entries(toObject("files", fields.files)).map(
    ([path, body]) => [path, toText("files", body)] as const,
  );
  const result = sample(toText("id", fields.id ?? ""), {
    prompt: toArray(fields.input).map((turn) => toText("input", turn)),
    expected: fields.expected === undefined ? undefined : toJsonData(fields.expected),
    tags: toArray(tags).map((tag) => toText("tags", tag)),
    files: Object.fromEntries(files),
    attachments: toArray(fields.attachments).map((part) => decode("Part", part, "an attachment")),
    metadata: toJsonData(metadata) as Row,
  });
  if (result.input.length + result.attachments.length > 0) return result;
  throw new StudyError("the input is empty; fill it in, or remove the row");
}

/** Spaces separate tags only next to `must-pass`; elsewhere they are ambiguous, unless `text` has a separator. */
function splitTags(text: string): string[] {
  const isMustPassTag = (tag: string) => tag.replace(/[^\p{L}\p{N}]/gu, "").toLowerCase() === "mustpass";
  return text.split(/[,;|\n]/).flatMap((piece, _, pieces) => {
    const words = piece.trim().split(/\s+/);
    if (words.some(isMustPassTag)) return words;
    if (words.length === 1 || pieces.length > 1 || isMustPassTag(piece)) return piece.trim() || [];
    throw new StudyError(
      `the tags ${formatValue(piece.trim())} could be one tag or several; separate several tags with commas, ` +
        "or put a comma after a single tag that contains a space",
    );
  });
}

function toText(field: string, value: unknown): string {
  if (typeof value === "string" || typeof value === "number") return String(value);
  throw new ShapeError(`\`${field}\``, "text or a number", value);
}

function toArray(value: unknown): unknown[] {
  return [value ?? []].flat();
}

function toObject(field: string, value: unknown): Row {
  const object = value ?? {};
  if (isObject(object)) return object;
  throw new ShapeError(`\`${field}\``, "an object", value);
}

export function validateFieldNames(names: string[]): void {
  const present = names.flatMap((name) => getSampleField(name) ?? []);
  const buildError = (problem: string, hint: string) =>
    new StudyError(`${problem} (the fields found are ${formatValue(names)}); ${hint}`);
  const duplicate = present.find((field, index) => present.indexOf(field) !== index);
  if (duplicate) throw buildError(`\`${duplicate}\` occurs twice`, "remove one");
  for (const name of names.filter((name) => !getSampleField(name))) {
    const field = FIELDS.find((field) => !present.includes(field) && isMisspelling(name.trim().toLowerCase(), field));
    const hint = "correct it, or give it a more distinct name to keep it as metadata";
    if (field) throw buildError(`${formatValue(name)} looks like a misspelling of \`${field}\``, hint);
  }
  if (!present.includes("input")) {
    throw buildError("there is no `input`", "add it, or pass a function that makes a sample of each row");
  }
}

/** Short fields are close to many legitimate names (`uid`, `miles`), so they allow a smaller edit distance. */
function isMisspelling(name: string, field: string): boolean {
  if (field.length >= 8) return isWithinEditDistance(name, field, 2);
  return field.length >= 4 && (field === "input" || name[0] === field[0]) && isWithinEditDistance(name, field, 1);
}

/** An edit is the deletion, insertion or substitution of a character, or the transposition of two. */
function isWithinEditDistance(a: string, b: string, maxEdits: number): boolean {
  if (a === b || maxEdits === 0) return a === b;
  if (a[0] === b[0]) return isWithinEditDistance(a.slice(1), b.slice(1), maxEdits);
  const matchesSuffixes = (offsetA: number, offsetB: number) =>
    isWithinEditDistance(a.slice(offsetA), b.slice(offsetB), maxEdits - 1);
  return (
    matchesSuffixes(1, 0) ||
    matchesSuffixes(0, 1) ||
    matchesSuffixes(1, 1) ||
    (a[0] === b[1] && a[1] === b[0] && matchesSuffixes(2, 2))
  );
}
