// What the viewer displays: the overview, every kind of trial, comparisons, and pages that reach the size limit.

import assert from "node:assert/strict";

import {
  NARROW_SCREEN,
  findClippedElements,
  getRowKeys,
  getTexts,
  openCase,
  openLink,
  pressKeys,
  testPage,
  waitForText,
} from "./support.js";

const INJECTION_TEXT = '</script><img src=x onerror=alert(1)>"]]>|`a```\\u{1b}[31m\\u{0}';

testPage("refunds.html", "the overview has the matrix, the gate, the plot and the scorers", async (page) => {
  await waitForText(page, "tr", /small.*gate: 80% of cases, not met.*65\.6%48\.3% – 79\.6%21 \/ 32\$0\.0004/);
  await waitForText(page, ".notice.fail", /refunds@small.*80\.0%/);
  await waitForText(page, ".text-table tr:has(.fail)", /refunds@large.*p95\(latency_ms\) <= 2000/);
  assert.equal(await page.locator(".plot circle").count(), 3);
  await page.click("text='time'");
  await waitForText(page, "h2", "Pass rate by median time");
  await page.click("a.bar");
  await waitForText(page, "#case-count", "17 of 96 cases");
  await page.click("a.name >> text=large");
  await waitForText(page, "#case-count", "32 of 96 cases");
  await page.goBack();
  await waitForText(page, "#case-count", "17 of 96 cases");
});

testPage("refunds.html", "search, filters, sorting and grouping combine", async (page) => {
  assert.equal((await getRowKeys(page))[0], "refunds/lamp-4137@small");
  const searches = { "REFUND AT ONCE lamp-4137": 2, '"once at"': 0, arguments: 0, "(": 0, '"$94.00 to"': 17 };
  for (const [query, expectedCount] of Object.entries(searches)) {
    await page.fill("#search", query);
    assert.equal(parseInt(await page.textContent("#case-count")), expectedCount, query);
  }
  await page.click(".chip.fail");
  await page.selectOption("[name=target]", "large");
  assert.deepEqual(await getRowKeys(page), ["refunds/blender-4544@large"]);
  await page.click("text=Clear");
  await page.selectOption("[name=sort]", "cost");
  assert.ok((await getRowKeys(page)).every((key) => key.endsWith("@large")));
  await page.selectOption("[name=group]", "target");
  await waitForText(page, ".row.group", "large32 cases: 1 failed, 31 passed");
});

testPage("refunds.html", "a link opens a case far down the list, beside the other targets", async (page) => {
  await openLink(page, "case=refunds/tent-4347@large&beside=targets");
  await waitForText(page, "a.row[aria-current]", "tent-4347");
  assert.deepEqual(await getTexts(page, ".column-header h2 > :last-child"), ["small", "medium", "large"]);
  await openLink(page, "case=gone&sort=constructor&group=%&trial=x&__proto__=x");
  await waitForText(page, ".notice", "No such case");
});

testPage("refunds.html", "keyboard shortcuts move between cases and layouts", async (page) => {
  await pressKeys(page, "j", "j", "j", "k");
  await waitForText(page, "h1", /lamp-4137\srefunds · medium/);
  await pressKeys(page, "s");
  assert.equal(await page.locator(".column-header").count(), 3);
  await pressKeys(page, "s", "e");
  await waitForText(page, ".call[open] dd", "94");
  await pressKeys(page, "Escape", "?");
  await waitForText(page, "h2", "Matrix");
  await waitForText(page, "#shortcuts", "Next case");
});

testPage("mixed.html", "a case shows reasoning, calls, subagents, tokens, trials, images and diffs", async (page) => {
  await openCase(page, "delegating/count@sim");
  await waitForText(page, ".reasoning", "A helper can look.");
  await waitForText(page, ".call", /delegate.*task: count them.*twenty/);
  await waitForText(page, ".subagent", /explorer.*I skipped the hidden ones/);
  await waitForText(page, ".turn", "120 in / 25 out");
  await pressKeys(page, "l");
  await waitForText(page, ".tab[aria-current]", "#1");
  await page.click("text=All trials");
  assert.equal(await page.locator(".column-header").count(), 2);

  await openCase(page, "coding/fix@sim");
  await waitForText(page, ".diff .removed", "return a - b");
  await waitForText(page, ".diff .added", "return a * b");
  assert.deepEqual(await getTexts(page, ".file > summary"), [
    "new.txtwritten",
    "src/sum.pychanged",
    "old.txtdeleted",
    "READMEunchanged",
  ]);
  await waitForText(page, "pre", "careful");
  assert.equal(await page.locator("main img").evaluate((image) => image.decode().then(() => image.naturalWidth)), 1);
});

testPage("mixed.html", "errors, outages and skipped trials show their causes", async (page) => {
  await page.selectOption("[name=eval]", "every");
  assert.deepEqual(await getTexts(page, ".chip"), ["3 failed", "1 n/a", "1 passed", "5 skipped"]);
  for (const [key, tone, cause] of [
    ["outage@sim", "na", "the provider is down"],
    ["slow@sim", "fail", "timed out"],
    ["crash@sim", "fail", "the agent gave up"],
    ["good@openai/big", "skip", "OPENAI_API_KEY"],
  ]) {
    await openCase(page, `every/${key}`);
    await waitForText(page, `.notice.${tone}`, cause);
  }
});

testPage("mixed.html", "cases can be filtered and grouped by eval and axis value", async (page) => {
  await page.selectOption("[name=axes]", "[effort=low]");
  await page.selectOption("[name=target]", "sim");
  const expectedKeys = ["geo/france", "geo/spain", "sum"].map((sample) => `matrix/${sample}@sim[effort=low]`);
  assert.deepEqual(await getRowKeys(page), expectedKeys);
  await openCase(page, expectedKeys[2]);
  await page.click("text='All targets' >> visible=true");
  assert.deepEqual((await getTexts(page, ".column-header h2 > :last-child")).slice(0, 3), [
    "sim · [effort=low]",
    "sim · [effort=high]",
    "local/small · [effort=low]",
  ]);
  await openLink(page, "group=eval&status=pass");
  assert.deepEqual((await getTexts(page, ".row.group b")).sort(), ["every", "matrix"]);
});

testPage("mixed.html", "user-supplied text stays text, and its URLs are neither fetched nor linked", async (page) => {
  await waitForText(page, "a.name", INJECTION_TEXT);
  await page.fill("#search", "</script><img javascript:");
  await page.click("a.row");
  await waitForText(page, "h1", INJECTION_TEXT);
  await page.reload();
  await page.click(".call > summary");
  for (const selector of ["h1", ".score b", ".score p", ".call b", ".call dd", ".result", ".message", ".file code"]) {
    await waitForText(page, selector, INJECTION_TEXT);
  }
  await waitForText(page, ".message", "[image/png: javascript:alert(1)]");
  const urls = await page
    .locator("body [href], body [src]")
    .evaluateAll((elements) => elements.map((element) => element.getAttribute("href") ?? element.src));
  assert.deepEqual(
    urls.filter((url) => !/^(#|data:image\/png;)/.test(url)),
    [],
  );
  await page.fill("#search", "masked:MY_API_KEY");
  await waitForText(page, "#case-count", /^1 of/);
});

testPage(
  "mixed.html",
  "long names need no horizontal scrolling on a narrow screen",
  async (page) => {
    assert.deepEqual(await findClippedElements(page, "html, main, .table-container"), []);
    await page.click("#panels >> text=Cases");
    await page.click("a.row");
    await waitForText(page, "h1", "script");
    assert.deepEqual([await findClippedElements(page, "html, main"), await page.isVisible("#cases")], [[], false]);
    await page.click("text=Back");
    await waitForText(page, "a.row", "crash");
  },
  NARROW_SCREEN,
);

testPage("comparison.html", "a comparison lists the changed cases, each with both transcripts", async (page) => {
  await waitForText(page, "#conclusion", "worse");
  await waitForText(page, "tr", /refunds.*−31\.\d/);
  await page.click("a.row");
  await waitForText(page, ".column-headers", /A · large.*B · small/);
  await waitForText(page, ".aligned-row", /refunded \$49\.00.*refunded \$94\.00/);
});

testPage("large.html", "a page that reaches the size limit keeps the failures, and says so", async (page) => {
  await waitForText(page, ".notice", /Reduced to fit in 25 MB: \d+ transcripts truncated/);
  await page.fill("#search", "end-of-s");
  await waitForText(page, ".chip.fail", "4 failed");
  await page.fill("#search", "s29@");
  await page.click("a.row");
  await waitForText(page, ".notice", "This trial is truncated");
  await waitForText(page, ".score", "succeeded");
});

testPage("tau-bench.html", "one click shows why a tau-bench task failed, and a second shows the call", async (page) => {
  await waitForText(page, "tr", /pass\^k.*42\.0%27\.3%22\.0%20\.0%/);
  await openCase(page, "airline/task-0@gpt-4o");
  await waitForText(page, ".score.fail", 'book_reservation with 0 at "/nonfree_baggages"');
  await page.click(".call-links button");
  await waitForText(page, ".call.flagged[open] .pairs", /nonfree_baggages1/);
});
