// Formatting of numbers, verdicts and JSON.

/** The label, icon and colour of each case status, in display order. */
export const STATUSES = {
  regressed: { label: "regressed", icon: "↓", tone: "fail" },
  fixed: { label: "fixed", icon: "✓", tone: "pass" },
  improved: { label: "improved", icon: "↑", tone: "pass" },
  lower: { label: "insignificantly lower", icon: "↓", tone: "skip" },
  higher: { label: "insignificantly higher", icon: "↑", tone: "skip" },
  changed: { label: "sample changed", icon: "≠", tone: "na" },
  unscored: { label: "not scored", icon: "?", tone: "na" },
  only_a: { label: "only in A", icon: "A", tone: "skip" },
  only_b: { label: "only in B", icon: "B", tone: "skip" },
  fail: { label: "failed", icon: "✕", tone: "fail" },
  na: { label: "n/a", icon: "?", tone: "na" },
  pass: { label: "passed", icon: "✓", tone: "pass" },
  skip: { label: "skipped", icon: "–", tone: "skip" },
};

/** The colour of each finding of a significance test. */
export const FINDING_TONES = { better: "pass", worse: "fail", undecided: "neutral" };

const MAX_JSON_INDENT_DEPTH = 20;

export const formatInteger = (number) => String(number).replace(/\B(?=(\d{3})+$)/g, ",");

export const pluralize = (count, noun) => `${formatInteger(count)} ${noun}${count === 1 ? "" : "s"}`;

export const formatDecimal = (number) => String(Number(number.toPrecision(Math.abs(number) < 1000 ? 3 : 12)));

/** Only 0 and 1 are shown as 0% and 100%. */
export function formatPercent(fraction) {
  const clamped = fraction > 1e-9 && fraction < 1 - 1e-9 ? Math.min(Math.max(fraction, 0.001), 0.999) : fraction;
  return `${(clamped * 100).toFixed(1)}%`;
}

export const formatRateInterval = ({ low, high }) => `${formatPercent(low)} – ${formatPercent(high)}`;

/** Formats a difference of rates in percentage points. */
export const formatPoints = (difference) =>
  `${difference > 0 ? "+" : difference < 0 ? "−" : ""}${Math.abs(difference * 100).toFixed(1)}`;

export const formatPValue = (p) => (p < 0.0001 ? "p < 0.0001" : `p = ${Number(p.toPrecision(2))}`);

export const formatDollars = (usd) => `$${usd >= 0.1 ? usd.toFixed(2) : formatDecimal(usd)}`;

export function formatDuration(ms) {
  if (ms < 1000) return `${Math.round(ms)} ms`;
  return ms < 120_000 ? `${(ms / 1000).toFixed(1)} s` : `${(ms / 60_000).toFixed(1)} min`;
}

export const formatTimestamp = (unixSeconds) =>
  `${new Date(unixSeconds * 1000).toISOString().slice(0, 16).replace("T", " ")} UTC`;

/** Joins the truthy `parts` with a middle dot. */
export const joinParts = (...parts) => parts.filter(Boolean).join(" · ");

/** Indents single-line JSON token by token, so that numbers keep all their digits. Other text is returned as is. */
export function indentJson(text) {
  if (!/^[[{][^\n]{60,}$/.test(text.slice(0, 200))) return text;
  try {
    JSON.parse(text);
  } catch {
    return text;
  }
  let depth = 0;
  const breakLine = (depthChange) => `\n${"  ".repeat(Math.min((depth += depthChange), MAX_JSON_INDENT_DEPTH))}`;
  return text.replace(/"[^"\\]*(?:\\.[^"\\]*)*"|\[\]|\{\}|[[\]{},:]|\s+/g, (token) => {
    if (token === "[" || token === "{") return token + breakLine(1);
    if (token === "]" || token === "}") return breakLine(-1) + token;
    return token === "," ? token + breakLine(0) : token === ":" ? ": " : token.trim();
  });
}
