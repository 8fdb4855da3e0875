// Launches the Chromium that $CHROMIUM names, or the one on PATH.

import { existsSync } from "node:fs";
import { delimiter, join } from "node:path";

import { chromium } from "playwright-core";

export function launchBrowser() {
  const listCandidates = (name) => process.env.PATH.split(delimiter).map((directory) => join(directory, name));
  const executablePath =
    process.env.CHROMIUM ?? ["chromium", "chromium-browser", "google-chrome"].flatMap(listCandidates).find(existsSync);
  if (!executablePath) throw new Error("Chromium is not on PATH; install it, or set CHROMIUM to its path");
  return chromium.launch({ executablePath, args: ["--disable-gpu", "--disable-background-networking"] });
}
