// Search, history, trial selection, counts, side-by-side columns, focus and narrow screens, on the `booking` fixture.

import assert from "node:assert/strict";

import {
  NARROW_SCREEN,
  findClippedElements,
  getRowKeys,
  getScrollOffset,
  getTexts,
  isInView,
  openCase,
  openLink,
  pressKeys,
  testPage,
  waitForText,
} from "./support.js";

const getSelectedTabs = (page) => getTexts(page, ".tab[aria-current]");

/** Returns the text of the selected search match, or `null` if it is not visible. */
const getVisibleMatch = (page) =>
  page.evaluate(() => {
    const [range] = CSS.highlights.get("active-match");
    const { x, y, width, height } = range.getClientRects()[0];
    return document.elementFromPoint(x + width / 2, y + height / 2)?.contains(range.startContainer) ? `${range}` : null;
  });

testPage("booking.html", "Enter shows the first match, and n and N step through all matches", async (page) => {
  await page.fill("#search", "zf4t1");
  assert.deepEqual(await getRowKeys(page), ["booking/task-4@terse", "booking/task-4@chatty"]);
  assert.deepEqual(await getTexts(page, ".row-summary"), ['{"code":"ZF4T1"}', '{"code":"ZF4T1"}']);
  assert.deepEqual(await getTexts(page, ".row-summary mark"), ["ZF4T1", "ZF4T1"]);
  const getPosition = async () => [
    await page.title(),
    await page.textContent("#match-count"),
    await getVisibleMatch(page),
  ];

  await pressKeys(page, "Enter");
  assert.deepEqual(await getSelectedTabs(page), ["✓#1"]);
  assert.deepEqual(await getPosition(), ["booking/task-4@terse · Mira", "1 of 2", "ZF4T1"]);
  await pressKeys(page, "n");
  assert.deepEqual(await getPosition(), ["booking/task-4@terse · Mira", "2 of 2", "ZF4T1"]);
  await page.click("[aria-label='Next match']");
  assert.deepEqual(await getPosition(), ["booking/task-4@chatty · Mira", "1 of 2", "ZF4T1"]);
  await pressKeys(page, "N");
  assert.deepEqual(await getPosition(), ["booking/task-4@terse · Mira", "2 of 2", "ZF4T1"]);
});

testPage("booking.html", "scorer names do not match, and a pasted JSON field matches only that field", async (page) => {
  const searches = {
    tool_not_called: 0,
    business: 24,
    '"cabin": "business"': 2,
    '"user_id":"user_1",': 2,
    '"points": 120': 0,
    '"points": 1200': 24,
  };
  for (const [query, expectedCount] of Object.entries(searches)) {
    await page.fill("#search", query);
    assert.equal(parseInt(await page.textContent("#case-count")), expectedCount, query);
  }
  await page.fill("#search", '"cabin": "business"');
  await pressKeys(page, "Enter");
  assert.deepEqual(
    [await page.textContent("#match-count"), await getVisibleMatch(page)],
    ["1 of 2", 'cabin": "business"'],
  );
});

testPage("booking.html", "Back undoes one filter at a time", async (page) => {
  await page.click(".chip.fail");
  await page.selectOption("[name=target]", "terse");
  await page.locator("#search").pressSequentially("task-6");
  for (const expectedCount of [1, 8, 12]) {
    await waitForText(page, "#case-count", new RegExp(`^${expectedCount} of 24 cases`));
    await page.goBack();
  }
  await waitForText(page, "#case-count", /^24 cases$/);
});

testPage(
  "booking.html",
  "a case opens on the trial that the scorer filter or the sort order selected",
  async (page) => {
    await page.selectOption("[name=scorer]", 'tool_not_called("cancel_reservation")');
    await waitForText(page, "a.row[title='booking/task-0@terse']", 'no call of "cancel_reservation"');
    await openCase(page, "booking/task-0@terse");
    assert.deepEqual(await getSelectedTabs(page), ["✕#1"]);

    await openLink(page, "sort=cost&target=terse");
    assert.deepEqual((await getTexts(page, ".row-value")).slice(0, 2), ["$0.024", "$0.022"]);
    await openCase(page, "booking/task-10@terse");
    assert.deepEqual(await getSelectedTabs(page), ["✓#1"]);
    await waitForText(page, ".heading", "$0.022");
  },
);

testPage("booking.html", "a scorer's group has the same cases as its filter", async (page) => {
  await page.selectOption("[name=group]", "scorer");
  assert.deepEqual(await getTexts(page, ".row.group"), [
    'tool_not_called("cancel_reservation")8 cases: 8 failed',
    'contains("Booked")6 cases: 6 failed',
    "no failed scorer12 cases: 12 passed",
  ]);
  await page.locator("a.row[title='booking/task-0@terse']").last().click();
  await waitForText(page, ".tab[aria-current]", "#0");
  await pressKeys(page, "j");
  assert.equal(await page.title(), "booking/task-2@terse · Mira");
  await openLink(page, 'scorer=contains("Booked")');
  await waitForText(page, "#case-count", "6 of 24 cases");
});

testPage("booking.html", "each count names its unit, and flaky cases have a filter", async (page) => {
  assert.equal(await page.textContent("#counts"), "12 of 24 cases passed · 34 of 48 trials passed");
  assert.deepEqual(await getTexts(page, "#statuses > *"), ["Cases", "12 failed", "12 passed", "10 flaky"]);
  assert.deepEqual(await getTexts(page, "a.bar .muted"), ["8 of 48 trials", "6 of 48 trials"]);
  await page.click(".chip >> text=flaky");
  await page.selectOption("[name=target]", "terse");
  assert.deepEqual(
    await getRowKeys(page),
    [2, 3, 4, 8, 9, 10].map((task) => `booking/task-${task}@terse`),
  );
});

testPage("comparison.html", "a comparison separates fixed from improved cases", async (page) => {
  assert.equal(await page.textContent("#counts"), "0 cases regressed, 4 fixed, 2 improved");
  await page.click(".chip >> text=improved");
  assert.deepEqual(await getRowKeys(page), ["booking/task-0@chatty", "booking/task-6@chatty"]);
  await openCase(page, "booking/task-0@chatty");
  assert.deepEqual(await getSelectedTabs(page), ["✕#0", "✓#0"]);
  await page.click(".column-header:first-child .tab:last-child");
  assert.deepEqual(await getSelectedTabs(page), ["✕#1", "✓#0"]);
});

testPage("booking.html", "side by side, steps are aligned and each column has its own trial", async (page) => {
  await openLink(page, "case=booking/task-2@terse&beside=targets");
  const rows = await page
    .locator(".aligned-row.step")
    .evaluateAll((rows) =>
      rows.map((row) =>
        [...row.children].map(
          (cell) =>
            cell.querySelector(".call b, .speaker :last-child:not(:has(*)):is(.turn:not(:has(.call)) *)")
              ?.textContent ?? "",
        ),
      ),
    );
  assert.deepEqual(rows.slice(0, 5), [
    ["system", "system"],
    ["user", "user"],
    ["", "agent"],
    ["", "user"],
    ["get_user", "get_user"],
  ]);
  assert.deepEqual(rows.slice(-3), [
    ["search_flights", "search_flights"],
    ["", "book"],
    ["agent", "agent"],
  ]);
  assert.deepEqual(await getTexts(page, ".difference"), ["First difference", "First different tool call"]);
  await waitForText(page, ".difference + .aligned-row", "Do you want a window seat?");

  await pressKeys(page, "f", "f");
  assert.ok(await isInView(page, ".difference:focus + .aligned-row .call"));
  assert.ok((await getScrollOffset(page, "main")) > 500 && (await isInView(page, ".column-header h2")));
  await page.click(".column-header:last-child .tab:last-child");
  assert.deepEqual(await getSelectedTabs(page), ["✕#0", "✓#1"]);
  assert.ok((await getScrollOffset(page, "main")) > 500);
});

testPage("booking.html", "a failed tool check links to its step", async (page) => {
  await openCase(page, "booking/task-3@terse");
  assert.deepEqual(await getTexts(page, ".call.flagged b"), ["cancel_reservation"]);
  assert.deepEqual(await getTexts(page, ".outline .fail"), ["18 cancel_reservation"]);
  assert.equal(await isInView(page, ".call.flagged"), false);
  await page.click(".score.fail >> text='Step 18: cancel_reservation'");
  assert.ok(await isInView(page, ".call.flagged[open] > summary:focus"));
});

testPage("booking.html", "the focus follows the open case", async (page) => {
  await page.focus("[name=group]");
  await pressKeys(page, "Tab", "ArrowDown", "ArrowDown");
  await waitForText(page, "a.row[aria-current]:focus", "task-0chatty");
  await pressKeys(page, "Tab");
  await waitForText(page, "#toolbar :focus", "Back");
  await pressKeys(page, "Escape");
  await waitForText(page, "a.row:focus", "task-0chatty");
  await pressKeys(page, "Enter");
  await page.waitForSelector("main:focus h1");
  await pressKeys(page, "Space");
  await page.waitForFunction(() => document.querySelector("main").scrollTop > 300);
});

testPage("booking.html", "open steps, the scroll position and the theme survive a sort and a reload", async (page) => {
  await openCase(page, "booking/task-2@terse");
  await page.click(".call > summary >> nth=9");
  await pressKeys(page, "d");
  const getViewState = async () => [
    await getSelectedTabs(page),
    await getTexts(page, ".call[open] dd"),
    await getScrollOffset(page, "main"),
    await page.evaluate(() => getComputedStyle(document.body).backgroundColor),
  ];
  const expected = [["✕#0"], ["2027-05-09"], await getScrollOffset(page, "main"), "rgb(17, 18, 21)"];
  assert.ok(expected[2] > 0);
  await page.selectOption("[name=sort]", "cost");
  assert.deepEqual(await getViewState(), expected);
  await page.reload();
  assert.deepEqual(await getViewState(), expected);
});

testPage("booking.html", "a link with an unknown target says so", async (page) => {
  await openLink(page, "target=gpt-9");
  assert.equal(await page.inputValue("[name=target]"), "gpt-9");
  await waitForText(page, ".empty", "This report has no target “gpt-9”.");
  await page.click("text=Remove this filter");
  await waitForText(page, "#case-count", /^24 cases$/);
});

testPage(
  "booking.html",
  "at 390 px, a filter link opens the list and nothing is clipped",
  async (page) => {
    assert.deepEqual(await findClippedElements(page, "html, main, .table-container, td"), []);
    assert.ok(await page.isVisible(".interval"));
    await openLink(page, "status=fail");
    assert.ok(await isInView(page, "a.row"));
    await openCase(page, "booking/task-3@terse");
    assert.deepEqual(await findClippedElements(page, "html, main, #toolbar, .outline"), []);
    await page.goBack();
    await waitForText(page, "#case-count", "12 of 24 cases");
  },
  NARROW_SCREEN,
);
