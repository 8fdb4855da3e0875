// Helpers of the browser tests. The end-to-end tests write the pages into the current directory and run these files.

import assert from "node:assert/strict";
import { existsSync } from "node:fs";
import { after, test } from "node:test";
import { pathToFileURL } from "node:url";

import { launchBrowser } from "./browser.js";

export const NARROW_SCREEN = { viewport: { width: 390, height: 760 }, colorScheme: "dark" };

const browser = await launchBrowser();
after(() => browser.close());

/** Defines a test of the file or URL `source`. It fails on a log message, an error, a dialog or an outside request. */
export function testPage(source, name, runSteps, pageOptions = {}) {
  const isUrl = URL.canParse(source);
  test(name, { skip: !isUrl && !existsSync(source) && `needs ${source}` }, async () => {
    const [url, unexpectedEvents] = [isUrl ? source : pathToFileURL(source).href, []];
    const page = await browser.newPage({ viewport: { width: 1360, height: 860 }, ...pageOptions });
    page.on("console", (message) => unexpectedEvents.push(message.text()));
    page.on("pageerror", (error) => unexpectedEvents.push(error.stack));
    page.on("dialog", (dialog) => unexpectedEvents.push(dialog.message()) && dialog.dismiss());
    const allowedPrefix = isUrl ? url : `${pathToFileURL(process.cwd())}/`;
    page.on("request", (request) => request.url().startsWith(allowedPrefix) || unexpectedEvents.push(request.url()));
    try {
      await page.goto(url);
      await runSteps(page);
    } finally {
      await page.close();
      assert.deepEqual(unexpectedEvents, []);
    }
  });
}

export const waitForText = (page, selector, hasText) => page.locator(selector, { hasText }).first().waitFor();

export const getTexts = (page, selector) => page.locator(selector).allTextContents();

export const getRowKeys = (page) => page.locator("a.row").evaluateAll((rows) => rows.map((row) => row.title));

export const getScrollOffset = (page, selector) => page.locator(selector).evaluate((element) => element.scrollTop);

/** Loads the page anew with the URL fragment `fragment`, as when following a link to it. */
export async function openLink(page, fragment) {
  const [url] = page.url().split("#");
  await page.goto("about:blank");
  await page.goto(`${url}#${fragment}`);
}

/** Clicks the first row of the case `key`, and waits until the case is open. */
export async function openCase(page, key) {
  await page.locator(`a.row[title="${key}"]`).first().click();
  await page.waitForFunction((key) => document.title.startsWith(key), key);
}

export async function pressKeys(page, ...keys) {
  for (const key of keys) await page.keyboard.press(key);
}

/** Returns whether the first element that matches `selector` is within the window and not covered by another. */
export const isInView = (page, selector) =>
  page
    .locator(selector)
    .first()
    .evaluate((element) => {
      const { x, y, width, height } = element.getBoundingClientRect();
      return element.contains(document.elementFromPoint(x + width / 2, y + height / 2));
    });

/** Returns the elements among `selector` that extend beyond the window or clip their content. */
export const findClippedElements = (page, selector) =>
  page.locator(selector).evaluateAll((elements) => {
    const isClipped = (element) =>
      element.getBoundingClientRect().right > innerWidth ||
      element.scrollWidth > element.clientWidth + 1 ||
      (element.matches(".outline") && element.scrollHeight > element.clientHeight + 1);
    return elements.filter(isClipped).map((element) => element.className || element.tagName);
  });
