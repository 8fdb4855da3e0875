// Labels a random sample of the `booking` fixture, and saves the export as `labels.jsonl`.

import assert from "node:assert/strict";
import { readFileSync } from "node:fs";

import { pressKeys, testPage, waitForText } from "./support.js";

const LABEL_COUNT = 12;

testPage("booking.html", "verdicts are hidden until a label is given, and labels survive a reload", async (page) => {
  const countVerdicts = () => page.locator(":is(.score, .status-icon, .flagged, .chip, #conclusion):visible").count();
  const expectedLabels = [];
  await pressKeys(page, "L");
  for (let index = 0; index < LABEL_COUNT; index++) {
    // An unlabelled trial cannot be skipped.
    await pressKeys(page, "j");
    await waitForText(page, "#label-progress", `Trial ${index + 1} of 48 · ${index} label`);
    assert.equal(await countVerdicts(), 0);
    // The first label deliberately disagrees with the scorer `contains("Booked")`.
    const pass = (await page.textContent(".turn:last-child")).includes("Booked") !== (index === 0);
    const [, sample, target] = /^(\S+)\sbooking · (\w+)$/.exec(await page.textContent("h1"));
    expectedLabels.push([`booking/${sample}@${target}`, pass]);
    await pressKeys(page, pass ? "p" : "f");
    assert.equal(await page.locator(".score").count(), 2);
    if (index === 0) {
      await pressKeys(page, "n");
      await page.keyboard.type('puts "just" one flight');
      await pressKeys(page, "Enter");
    }
    if (index === 5) await page.reload();
  }
  await pressKeys(page, "Escape");
  await page.reload();
  await page.click("#label");
  await waitForText(page, "#label-progress", `Trial ${LABEL_COUNT + 1} of 48 · ${LABEL_COUNT} labels`);

  const [download] = await Promise.all([page.waitForEvent("download"), pressKeys(page, "x")]);
  await download.saveAs("labels.jsonl");
  const labels = readFileSync("labels.jsonl", "utf8")
    .trimEnd()
    .split("\n")
    .map((line) => JSON.parse(line));
  assert.deepEqual(
    labels.map((label) => [label.case_key, label.pass]),
    expectedLabels,
  );
  assert.deepEqual(Object.keys(labels[0]), ["format", "case_key", "trial", "pass", "transcript_hash", "note"]);
  assert.equal(labels[0].note, 'puts "just" one flight');
});
