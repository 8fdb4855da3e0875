// Masks secrets in all outgoing messages.
//
// A secret is the value, of 12 characters or more, of an environment variable that is named like a credential. It is
// replaced by `[masked:NAME]`. Text in the format of an API key, a private key or a URL's password is also masked.

import { isObject } from "./json.js";
import { maskShapes } from "./secret-shapes.js";

const MIN_SECRET_LENGTH = 12;
const CREDENTIAL_WORD =
  /(KEY|TOKEN|SECRET|PASSWORD|PASSWD|PASSPHRASE)$|^(PASS|PAT|PWD|AUTH|AUTHORIZATION|COOKIE|CREDENTIALS?|KEYS|SECRETS)$/;
const SETTING_WORD =
  /^(FILE|PATH|DIR|DIRECTORY|URL|URI|ENDPOINT|HOST|DOMAIN|NAME|USER|USERNAME|TYPE|MODE|METHOD|PROVIDER|PREFIX|FIELD|COLUMN|ENV|RATE|LIMIT|REGION|MODEL)$/;
const classifiedNames = new Map<string, boolean>();

function isCredentialName(name: string): boolean {
  const uppercase = name.toUpperCase();
  // `PWD` is the shell's working directory, and `GIT_CONFIG_KEY_0` names a git setting.
  if (uppercase === "PWD" || uppercase.startsWith("GIT_CONFIG_KEY_")) return false;
  const words = uppercase.split(/\d*(?:[_.-]|$)/).filter((word) => word !== "");
  if (/(^|_)WEBHOOK(_URL)?$/.test(words.join("_"))) return true;
  return words.some((word) => CREDENTIAL_WORD.test(word)) && !SETTING_WORD.test(words.at(-1) ?? "");
}

/** A snapshot of the secrets in the environment. Not cached, because a study may load its keys at any time. */
export class SecretMasker {
  readonly #replacements: [variant: string, replacement: string][] = [];

  constructor() {
    const escapeJson = (text: string) => JSON.stringify(text).slice(1, -1);
    const names = Object.keys(process.env).filter((name) => {
      if (!classifiedNames.has(name)) classifiedNames.set(name, isCredentialName(name));
      return classifiedNames.get(name);
    });
    for (const name of names.sort()) {
      const value = process.env[name] ?? "";
      // Also mask each line and the escaped forms: output is often split into lines, and JSON is often nested.
      const secrets = [value, ...value.split("\n")]
        .map((text) => text.trim())
        .filter((text) => text.length >= MIN_SECRET_LENGTH);
      const variants = new Set(
        secrets.flatMap((secret) => [secret, escapeJson(secret), escapeJson(escapeJson(secret))]),
      );
      for (const variant of variants) this.#replacements.push([variant, `[masked:${name}]`]);
    }
    // Replace the longest first, so that a shorter match does not leave a suffix unmasked.
    this.#replacements.sort(([a], [b]) => b.length - a.length);
  }

  mask(text: string): string {
    const maskedByName = this.#replacements.reduce(
      (masked, [variant, replacement]) => masked.replaceAll(variant, () => replacement),
      text,
    );
    return maskShapes(maskedByName);
  }

  toJson(value: unknown): string {
    const json = JSON.stringify(value);
    // Replacing within the serialized text could produce invalid JSON, for example if the secret is a number.
    return this.mask(json) === json ? json : JSON.stringify(value, (_, item: unknown) => this.#maskItem(item));
  }

  #maskItem(item: unknown): unknown {
    if (isObject(item)) return Object.fromEntries(Object.entries(item).map(([key, field]) => [this.mask(key), field]));
    if (typeof item !== "string" && !Number.isInteger(item)) return item;
    const masked = this.mask(String(item));
    return masked === String(item) ? item : masked;
  }
}

/** Truncates `text` to `limit` characters. Masks secrets first, so that truncation cannot expose a prefix. */
export function maskAndTruncate(text: string, limit = 200): string {
  const masked = new SecretMasker().mask(text);
  if (masked.length <= limit) return masked;
  return `${masked.slice(0, limit).toWellFormed()}… (${masked.length} characters in all)`;
}
