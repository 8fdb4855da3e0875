// The colour scheme, which follows the system until the reader chooses one.

import { getElement } from "./dom.js";
import { readStoredValue, writeStoredValue } from "./storage.js";

const { style } = document.documentElement;

export function initializeTheme() {
  style.colorScheme = readStoredValue("localStorage", "theme") ?? "";
  getElement("theme").addEventListener("click", toggleTheme);
}

export function toggleTheme() {
  const isDark = style.colorScheme ? style.colorScheme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  style.colorScheme = isDark ? "light" : "dark";
  writeStoredValue("localStorage", "theme", style.colorScheme);
}
