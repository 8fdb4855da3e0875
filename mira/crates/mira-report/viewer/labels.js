// The reader's pass and fail labels: the random order of trials, storage, and export for `cargo mira calibrate`.

import { getTranscriptHash, getTrialKey, report } from "./data.js";
import { h } from "./dom.js";
import { readStoredValue, writeStoredValue } from "./storage.js";

const LABEL_FORMAT_VERSION = 1;

const getStorageKey = () => `labels:${report.overview.run_id}`;

/** The labels by trial key. They are kept in memory as well, in case the browser denies storage. */
let labels = {};
let isStorageAvailable = true;
let cachedOrder = {};

/** Reads the stored labels, which another tab may have changed. Returns whether labels survive a reload. */
export function loadLabels() {
  if (isStorageAvailable) labels = readStoredValue("localStorage", getStorageKey()) ?? {};
  return isStorageAvailable;
}

/**
 * Returns the scored trials in a pseudorandom order that depends only on the run id and the trial keys. Any prefix
 * is therefore a random sample, which `calibrate` requires for an unbiased estimate.
 */
export function getLabellingOrder() {
  if (cachedOrder.cases !== report.cases) {
    const trials = report.cases
      .flatMap((item) => item.trials)
      .filter(({ verdict }) => verdict === "pass" || verdict === "fail");
    const ranked = trials.map((trial) => [hashText(`${report.overview.run_id} ${getTrialKey(trial)}`), trial]);
    cachedOrder = { cases: report.cases, trials: ranked.sort((a, b) => a[0] - b[0]).map(([, trial]) => trial) };
  }
  return cachedOrder.trials;
}

/** A 32-bit multiply-xorshift hash. */
function hashText(text) {
  const mixBits = (hash) => Math.imul(hash ^ (hash >>> 15), 0x85ebca6b);
  let hash = 0;
  for (let index = 0; index < text.length; index++) hash = mixBits(hash ^ text.charCodeAt(index));
  return mixBits(mixBits(hash)) >>> 0;
}

/** Returns `undefined` if `trial` has no label, or if its transcript has changed since it was labelled. */
export function getLabel(trial) {
  const label = labels[getTrialKey(trial)];
  return label?.transcript_hash === getTranscriptHash(trial) ? label : undefined;
}

/** Merges `fields`, which may contain `pass` and `note`, into the label of `trial`. */
export function updateLabel(trial, fields) {
  loadLabels();
  labels[getTrialKey(trial)] = { ...getLabel(trial), ...fields, transcript_hash: getTranscriptHash(trial) };
  isStorageAvailable = writeStoredValue("localStorage", getStorageKey(), labels);
}

export const isLabelled = (trial) => getLabel(trial)?.pass != null;

/** Downloads the labels as JSON Lines. */
export function exportLabels() {
  const formatLine = (trial) => {
    const { pass, transcript_hash, note } = getLabel(trial);
    const identity = { format: LABEL_FORMAT_VERSION, case_key: trial.caseKey, trial: trial.number };
    return `${JSON.stringify({ ...identity, pass, transcript_hash, note: note || undefined })}\n`;
  };
  const file = new Blob(getLabellingOrder().filter(isLabelled).map(formatLine), { type: "application/jsonl" });
  h("a", { href: URL.createObjectURL(file), download: `labels-${report.overview.run_id}.jsonl` }).click();
}
