// Filters, sorts and groups the cases, and selects the trial that represents each one.

import { report } from "./data.js";
import { STATUSES, formatDecimal, formatDollars, formatDuration, pluralize } from "./format.js";
import { matchesTerms, parseQuery } from "./search.js";

/** The sort orders by a trial's value. A case is ranked by its trial with the highest `getRank`. */
export const TRIAL_SORTS = new Map(
  Object.entries({
    score: {
      label: "Lowest score",
      getRank: (trial) => (trial.verdict === "pass" || trial.verdict === "fail" ? -trial.score : -2),
      formatValue: (trial) => `score ${formatDecimal(trial.score)}`,
    },
    time: {
      label: "Slowest",
      getRank: (trial) => trial.durationMs,
      formatValue: (trial) => formatDuration(trial.durationMs),
    },
    cost: {
      label: "Costliest",
      getRank: (trial) => trial.cost ?? Number.MAX_VALUE,
      formatValue: (trial) => (trial.cost == null ? "cost unknown" : formatDollars(trial.cost)),
    },
    tokens: {
      label: "Most tokens",
      getRank: (trial) => trial.tokens,
      formatValue: (trial) => pluralize(trial.tokens, "token"),
    },
  }),
);

/** The groupings of the list. A case is listed in each group that `getGroups` returns. */
export const GROUPINGS = new Map(
  Object.entries({
    eval: { label: "eval", getGroups: (item) => [item.eval] },
    target: { label: "target", getGroups: (item) => [item.target] },
    axes: { label: "axes", getGroups: (item) => [item.axes || "no axes"] },
    sample: { label: "sample", getGroups: (item) => [`${item.eval}/${item.sample}`] },
    status: { label: "verdict", getGroups: (item) => [STATUSES[item.status].label] },
    scorer: { label: "failed scorer", getGroups: listFailedScorers },
    value: { getGroups: (item) => [item.value] },
  }),
);

const NO_FAILED_SCORER = "no failed scorer";

function listFailedScorers(item, view) {
  const terms = parseQuery(view.q);
  const indexes = new Set(item.trials.flatMap((trial) => (matchesTerms(trial, terms) ? trial.failedScorers : [])));
  return indexes.size === 0 ? [NO_FAILED_SCORER] : [...indexes].map((index) => report.distinctValues.scorer[index]);
}

const hasFailedScorer = (trial, name) =>
  trial.failedScorers.some((index) => report.distinctValues.scorer[index] === name);

/** Returns the name of the scorer whose failure put a case in the list or in its group, if any. */
export const getSelectedScorer = (view) => (view.group === "scorer" && view.section) || view.scorer;

/** Returns the cases that pass every filter except `status` and `flaky`. One trial must match `scorer` and `q`. */
export function filterCases(view) {
  const terms = parseQuery(view.q);
  const fields = ["eval", "target", "axes", "value"].filter((field) => view[field]);
  const isMatch = (trial) => (!view.scorer || hasFailedScorer(trial, view.scorer)) && matchesTerms(trial, terms);
  return report.cases.filter(
    (item) => fields.every((field) => item[field] === view[field]) && item.trials.some(isMatch),
  );
}

/** Returns the entries of the list: `{item, section}` for a case, and `{section, items}` for a group heading. */
export function arrangeCases(items, view) {
  const sortItems = (items, section) => {
    if (view.sort === "dataset") return items.toSorted((a, b) => a.order - b.order);
    const sort = TRIAL_SORTS.get(view.sort);
    if (!sort) return items;
    const sectionView = { ...view, section };
    const ranked = items.map((item) => [sort.getRank(selectTrial(item, item.trials, sectionView)), item]);
    return ranked.sort((a, b) => b[0] - a[0]).map(([, item]) => item);
  };
  const grouping = GROUPINGS.get(view.group);
  if (!grouping) return sortItems(items).map((item) => ({ item }));

  const memberships = sortItems(items).flatMap((item) =>
    grouping.getGroups(item, view).map((section) => ({ item, section })),
  );
  const groups = [...Map.groupBy(memberships, (entry) => entry.section)];
  if (view.group === "scorer") {
    const getSize = ([section, entries]) => (section === NO_FAILED_SCORER ? 0 : entries.length);
    groups.sort((a, b) => getSize(b) - getSize(a));
  }
  return groups.flatMap(([section, entries]) => {
    const items = entries.map((entry) => entry.item);
    return [{ section, items }, ...sortItems(items, section).map((item) => ({ item, section }))];
  });
}

/** Returns the one of `trials` that best explains why `item` is in the list, and at its position. */
export function selectTrial(item, trials, view) {
  let candidates = trials;
  const narrowCandidates = (predicate) => {
    const matching = candidates.length > 1 ? candidates.filter(predicate) : [];
    if (matching.length > 0) candidates = matching;
  };
  narrowCandidates((trial) => matchesTerms(trial, parseQuery(view.q)));
  narrowCandidates((trial) => hasFailedScorer(trial, getSelectedScorer(view)));
  const sort = TRIAL_SORTS.get(view.sort);
  if (sort) {
    const highestRank = candidates.reduce((highest, trial) => Math.max(highest, sort.getRank(trial)), -Infinity);
    narrowCandidates((trial) => sort.getRank(trial) === highestRank);
  }
  // The worse side of a comparison is represented by a failure, and the better side by a pass.
  const betterSide = { pass: 0, regressed: 0, lower: 0, fixed: 1, improved: 1, higher: 1 }[item.status];
  if (report.isComparison) narrowCandidates((trial) => trial.side === (betterSide === 1 ? 0 : 1));
  narrowCandidates((trial) => trial.verdict === (trial.side === betterSide ? "pass" : "fail"));
  narrowCandidates((trial) => trial.verdict === "na");
  return candidates[0];
}
