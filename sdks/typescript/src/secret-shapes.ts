// Masks credentials by their format: API keys with a known prefix, passwords in URLs, and private keys.

const CANDIDATE = new RegExp(
  [
    /(?:sk-|[sr]k_live_|[sr]k_test_|gh[pousr]_|github_pat_|glpat-|xox[abprs]-|xai-|gsk_|hf_|npm_|AIza|AKIA|ASIA)[\w-]+/,
    /hooks\.slack\.com\/services\/[A-Za-z0-9/]+/,
    /:\/\/[\w.~%+-]*:[\w.~%+=!$&*^#?@:;-]+@/,
    /-----BEGIN [A-Z ]*PRIVATE KEY[A-Z ]*-----(?:(?:[A-Za-z0-9+/= \t\r\n\\:,]|-[A-Za-z0-9])+-----END [A-Z ]*-----|(?:(?:[ \t\r\n]|\\+[nr])+[A-Za-z0-9+/=]{16,})+)/,
  ]
    .map((pattern) => pattern.source)
    .join("|"),
  "g",
);
const EXAMPLE_PASSWORD = /^(password|pass|passwd|pwd|secret|postgres)$/i;
/** A variable reference, a port followed by a query, or only punctuation. */
const NOT_A_PASSWORD = /^(\$[A-Z_]*|\d*\?.*|[^A-Za-z0-9]*)$/;
/** Matches the text before a token. A JSON escape such as `\n` also ends the previous token. */
const TOKEN_BOUNDARY = /(^|[^\w-]|\\[nrt])$/;

export function maskShapes(text: string): string {
  return text.replace(CANDIDATE, (candidate: string, offset: number) => {
    if (candidate.startsWith("://")) {
      const passwordStart = candidate.indexOf(":", 1) + 1;
      const password = candidate.slice(passwordStart, -1);
      if (EXAMPLE_PASSWORD.test(password) || NOT_A_PASSWORD.test(password)) return candidate;
      // A password may be guessable, so only 8 bits of its hash are shown.
      return `${candidate.slice(0, passwordStart)}[masked:password-${computeHash(password).slice(0, 2)}]@`;
    }
    if (candidate.startsWith("-----")) {
      return hasRun(candidate, 16) ? `[masked:private-key-${computeHash(candidate)}]` : candidate;
    }
    const isKey = TOKEN_BOUNDARY.test(text.slice(Math.max(offset - 2, 0), offset)) && isApiKey(candidate);
    return isKey ? `[masked:api-key-${computeHash(candidate)}]` : candidate;
  });
}

/** Distinguishes a generated key from an identifier with the same prefix, such as `hf_hub_download`. */
function isApiKey(candidate: string): boolean {
  if (/^A[KS]IA/.test(candidate)) return /^[A-Z0-9]{20}$/.test(candidate);
  if (candidate.startsWith("AIza")) return candidate.length === 39;
  const isMixed = /[A-Z]/.test(candidate) && /\d/.test(candidate);
  return candidate.length >= 20 && hasRun(candidate, isMixed ? 10 : 16);
}

/** Returns whether `text` has `length` consecutive ASCII letters or digits. */
function hasRun(text: string, length: number): boolean {
  return text.split(/[^A-Za-z0-9]/).some((run) => run.length >= length);
}

/** Returns the 32-bit FNV-1a hash, which keeps the placeholders of different secrets distinct. */
function computeHash(secret: string): string {
  const hash = Buffer.from(secret).reduce((hash, byte) => Math.imul(hash ^ byte, 0x01000193), 0x811c9dc5);
  return (hash >>> 0).toString(16).padStart(8, "0");
}
