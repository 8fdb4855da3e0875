// Follows the `paused` fixture at $LIVE_URL. Its failing cases finish once the file `release` exists.

import assert from "node:assert/strict";
import { writeFileSync } from "node:fs";

import { getScrollOffset, getTexts, openCase, testPage, waitForText } from "./support.js";

testPage(process.env.LIVE_URL, "the reader's position is kept as results arrive", async (page) => {
  await waitForText(page, "#counts", "40 of 45 trials finished");
  assert.equal(await page.textContent("#conclusion"), "running");
  await page.locator("#scroller").evaluate((scroller) => (scroller.scrollTop = 900));
  await openCase(page, "paused/s20@sim");
  await page.click(".call > summary >> nth=20");
  const getPosition = async () => [
    // Rows are replaced on each render, so the row is found and measured in one evaluation.
    await page.locator("#scroller").evaluate((scroller) => {
      const row = scroller.querySelector("a.row[aria-current]");
      return [row.title, row.offsetTop - scroller.scrollTop];
    }),
    await getScrollOffset(page, "main"),
    await getTexts(page, ".call[open]:has(:focus) dd"),
  ];
  const position = await getPosition();
  assert.deepEqual(position[2], ["20"]);

  // The new cases are failures, so they are inserted above the open one.
  writeFileSync("release", "");
  await waitForText(page, "#conclusion", "failed");
  assert.deepEqual(await getTexts(page, ".chip"), ["5 failed", "40 passed"]);
  assert.deepEqual(await getPosition(), position);
});
