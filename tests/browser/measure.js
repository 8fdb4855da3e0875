// Prints how long a report takes to become usable, and its slowest search: `node measure.js PAGE [QUERY…]`.

import { statSync } from "node:fs";
import { pathToFileURL } from "node:url";

import { launchBrowser } from "./browser.js";

const [path, ...customQueries] = process.argv.slice(2);
const queries = customQueries.length > 0 ? customQueries : ["nowhere-in-the-page", "s", "s77", "42", "found the"];
const browser = await launchBrowser();
const page = await browser.newPage();

// A task that a frame callback schedules runs after that frame is painted.
await page.addInitScript(() => {
  globalThis.waitForPaint = () =>
    new Promise((resolve) => requestAnimationFrame(() => setTimeout(() => resolve(performance.now()))));
  globalThis.usableTime = new Promise((resolve) =>
    addEventListener("DOMContentLoaded", () => resolve(globalThis.waitForPaint())),
  );
});
await page.goto(pathToFileURL(path).href);
const usableMs = await page.evaluate(() => globalThis.usableTime);
await page.waitForSelector("a.row");

const searchDurations = [];
for (const query of queries) {
  const measureSearch = async (input, query) => {
    const startTime = performance.now();
    input.value = query;
    input.dispatchEvent(new Event("input"));
    return (await globalThis.waitForPaint()) - startTime;
  };
  searchDurations.push(await page.locator("#search").evaluate(measureSearch, query));
}
await browser.close();

const [usable_ms, search_ms] = [usableMs, Math.max(...searchDurations)].map(Math.round);
console.log(JSON.stringify({ usable_ms, search_ms, megabytes: Math.round(statSync(path).size / 1e5) / 10 }));
