// Compiles patterns passed as a string or a `RegExp`.

import { getStringTypeError } from "../scorer.js";

export interface Pattern {
  /** The pattern's text, used in scorer names and reasons. */
  source: string;
  matches: (text: string) => boolean;
  validationError?: string;
}

/** Compiles a string with the `u` flag. Matches with `search`, because `test` is stateful under the `g` flag. */
export function compilePattern(pattern: string | RegExp): Pattern {
  const source = String(pattern);
  try {
    const regex = pattern instanceof RegExp ? pattern : new RegExp(pattern, "u");
    return {
      source,
      matches: (text) => text.search(regex) >= 0,
      validationError: pattern === regex ? undefined : getStringTypeError(pattern),
    };
  } catch (error) {
    return { source, matches: () => false, validationError: `its pattern is not valid (${String(error)}); correct it` };
  }
}
