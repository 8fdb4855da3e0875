// ESLint's recommended rules, from the packages that the TypeScript SDK installs. Paths start at the repository's root.

import { createRequire } from "node:module";

const js = createRequire(new URL("../../../../sdks/typescript/", import.meta.url))("@eslint/js");

const declareGlobals = (names) => ({
  globals: Object.fromEntries(names.split(/\s+/).map((name) => [name, "readonly"])),
});
const viewerGlobals = `addEventListener Blob CSS document fetch getComputedStyle Highlight history location matchMedia Node
  NodeFilter performance Range ResizeObserver setTimeout URL URLSearchParams`;
const testGlobals = "console Event innerHeight innerWidth process requestAnimationFrame";

export default [
  js.configs.recommended,
  { languageOptions: declareGlobals(viewerGlobals) },
  { files: ["tests/browser/*.js"], languageOptions: declareGlobals(testGlobals) },
];
