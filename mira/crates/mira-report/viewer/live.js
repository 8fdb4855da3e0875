// Polls `cargo mira view --live` for the results of a run in progress.

import { loadReport, report } from "./data.js";

const MIN_POLL_INTERVAL_MS = 1000;
/** The interval is at least this multiple of the last update's duration, so that a large run stays responsive. */
const POLL_BACKOFF_FACTOR = 4;
/** Precedes each block's id in a response. It is a control character, so it cannot occur in JSON. */
const RECORD_SEPARATOR = "\x1e";

/** Reloads `report` until the run ends, and calls `onUpdate` after each change, also to `report.isDisconnected`. */
export async function followRun(onUpdate) {
  let [version, intervalMs] = [null, MIN_POLL_INTERVAL_MS];
  while (report.overview.is_running) {
    await new Promise((resolve) => setTimeout(resolve, intervalMs));
    const [startTime, wasDisconnected] = [performance.now(), Boolean(report.isDisconnected)];
    const update = await fetchUpdate(version).catch(() => null);
    report.isDisconnected = !update;
    if (update?.blocks) loadReport((id) => update.blocks.get(id));
    if (update?.blocks || report.isDisconnected !== wasDisconnected) onUpdate();
    version = update?.version;
    intervalMs = Math.max(MIN_POLL_INTERVAL_MS, POLL_BACKOFF_FACTOR * (performance.now() - startTime));
  }
}

async function fetchUpdate(version) {
  const response = await fetch("data", { headers: version ? { "If-None-Match": version } : {} });
  if (response.status === 304) return { version };
  if (!response.ok) throw new Error(`the server responded with status ${response.status}`);
  const splitBlock = (block) => [block.slice(0, block.indexOf(" ")), block.slice(block.indexOf(" ") + 1)];
  const blocks = new Map((await response.text()).split(RECORD_SEPARATOR).slice(1).map(splitBlock));
  return { version: response.headers.get("ETag"), blocks };
}
