// The view state. It is stored in the URL fragment, so every view has a link and a history entry.

/** The parameters that select which cases the list contains. */
export const FILTER_PARAMETERS = ["q", "status", "flaky", "eval", "target", "axes", "value", "scorer"];
export const LIST_PARAMETERS = [...FILTER_PARAMETERS, "sort", "group"];

export const NO_FILTERS = Object.fromEntries(FILTER_PARAMETERS.map((name) => [name, null]));
/** `trial` contains a trial number per column, and `section` the list group that the case was opened from. */
export const NO_CASE = { case: null, trial: null, section: null, label: null };

let listener = null;

export const getState = () => Object.fromEntries(new URLSearchParams(location.hash.slice(1)));

/** Returns the URL fragment of the current state with `changes` applied. A `null` value removes a parameter. */
export function buildLink(changes) {
  const entries = Object.entries({ ...getState(), ...changes }).filter(([, value]) => value != null && value !== "");
  return `#${String(new URLSearchParams(entries)).replace(/%2F|%40|%2C/g, decodeURIComponent)}`;
}

/** Returns the URL fragment of the list with only `filters` set. */
export const buildFilterLink = (filters) => buildLink({ ...NO_FILTERS, panel: null, ...filters });

export function setStateListener(newListener) {
  listener = newListener;
  addEventListener("hashchange", () => listener({}));
}

/** Applies `changes` in a new history entry, or with `replace` in the current one. The listener gets `options`. */
export function navigate(changes, { replace = false, ...options } = {}) {
  const link = buildLink(changes);
  history[replace || link === buildLink({}) ? "replaceState" : "pushState"](null, "", link);
  listener(options);
}
