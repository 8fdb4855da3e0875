// The report's data, which the crate's `html` module writes.

/**
 * `overview` contains the statistics, `omissions` the counts of what did not fit in the page, and `cases` the cases
 * with failures first. `distinctValues` lists the values of each filter parameter.
 */
export const report = {};

/** Fills `report`. `readBlock` returns the text of the data block with a given id. */
export function loadReport(readBlock) {
  const [overview, index, omissions] = ["overview", "index", "omissions"].map((id) => JSON.parse(readBlock(id)));
  // Each line is `ID [TRANSCRIPT_HASH] JSON`. The JSON is parsed on demand.
  const trialLines = [];
  for (const line of readBlock("trials").split("\n")) {
    if (line) trialLines[parseInt(line)] = line;
  }
  const cases = index.cases.map((entry) => decodeCase(entry, index.contexts, trialLines));
  const collectValues = (field) => [...new Set(cases.map((item) => item[field]))].filter(Boolean);
  const fields = ["status", "eval", "target", "axes", "value"];
  Object.assign(report, {
    overview,
    omissions,
    cases,
    isComparison: "comparison" in overview,
    distinctValues: {
      ...Object.fromEntries(fields.map((field) => [field, collectValues(field)])),
      scorer: index.scorers,
    },
  });
}

function decodeCase([firstId, status, contextIndex, sample, ...sides], contexts, trialLines) {
  const [evalName, target, axes, value] = contexts[contextIndex];
  const key = `${evalName}/${sample}@${target}${axes}`;
  const trials = [];
  sides.forEach((rows, side) => {
    for (const [number, verdict, score, tokens, cost, durationMs, failedScorers] of rows) {
      const line = trialLines[firstId + trials.length];
      trials.push({ caseKey: key, side, number, verdict, score, tokens, cost, durationMs, failedScorers, line });
    }
  });
  const hasVerdict = (rows, verdict) => rows.some((row) => row[1] === verdict);
  const isFlaky = sides.some((rows) => hasVerdict(rows, "pass") && hasVerdict(rows, "fail"));
  return { key, order: firstId, status, isFlaky, eval: evalName, sample, target, axes, value, trials };
}

export const findCase = (key) => report.cases.find((item) => item.key === key);

/** Returns an identifier of `trial` that does not change when the report is reloaded. */
export const getTrialKey = (trial) => `${trial.caseKey}#${trial.number}${trial.side ? "b" : ""}`;

/** Returns the transcript and scores of `trial`, or `undefined` if they did not fit in the page. */
export const getTrialDetail = (trial) =>
  (trial.detail ??= trial.line && JSON.parse(trial.line.slice(trial.line.indexOf("{"))));

/** Returns `undefined` if the page does not contain the whole transcript. */
export const getTranscriptHash = (trial) => /^\d+ (\w+) /.exec(trial.line ?? "")?.[1];
