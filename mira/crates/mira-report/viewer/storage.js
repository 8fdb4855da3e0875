// JSON values in `localStorage` or `sessionStorage`, which throw in a sandboxed frame and when they are full.

/** Returns the value of `key` in the storage named `area`, or `null`. */
export function readStoredValue(area, key) {
  try {
    return JSON.parse(globalThis[area].getItem(`mira:${key}`));
  } catch {
    return null;
  }
}

/** Returns whether `value` was stored. */
export function writeStoredValue(area, key, value) {
  try {
    globalThis[area].setItem(`mira:${key}`, JSON.stringify(value));
    return true;
  } catch {
    return false;
  }
}
