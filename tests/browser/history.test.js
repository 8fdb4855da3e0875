// The history page of three runs, of which the last, at $LAST_COMMIT, fails half of the cases.

import assert from "node:assert/strict";

import { NARROW_SCREEN, findClippedElements, getTexts, testPage, waitForText } from "./support.js";

testPage("pages/history.html", "the page marks the change, and links to runs and flaky cases", async (page) => {
  assert.equal(await page.textContent("#counts"), "3 runs · 1 significant change · 1 flaky case");
  await waitForText(page, ".notice.fail", `worse at commit ${process.env.LAST_COMMIT}: 99.4% → 50.0%`);
  assert.equal(await page.locator(".trend :is(circle, .band, .change)").count(), 5);
  await page.click("#measures >> text=Cost");
  await waitForText(page, ".trend a", `${process.env.LAST_COMMIT}: $0.25`);
  await page.click("summary");
  await waitForText(page, ".series tbody", "40 / 80");
  assert.deepEqual(await getTexts(page, ".series tbody b"), ["50.0%", "100.0%", "98.8%"]);

  await page.click("text=Open the run");
  await waitForText(page, "#counts", "20 of 40 cases passed");
  await page.goBack();
  await page.click("text=e/s39@live");
  await waitForText(page, ".tab[aria-current]", "✕#1");
});

testPage(
  "pages/history.html",
  "the page fits a narrow screen",
  async (page) => {
    await page.click("summary");
    await waitForText(page, ".series tbody", "40 / 80");
    assert.deepEqual(await findClippedElements(page, "html, main, .series, .table-container"), []);
  },
  NARROW_SCREEN,
);
