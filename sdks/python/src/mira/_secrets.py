"""Masks secrets in all outgoing messages.

A secret is the value, of 12 characters or more, of an environment variable that is named like a credential. It is
replaced by `[masked:NAME]`. Text in the format of an API key, a private key or a URL's password is also masked.
"""

import os
import re
from functools import cache
from typing import Any

from ._json import dumps
from ._secret_shapes import mask_shapes

_MIN_SECRET_LENGTH = 12
_CREDENTIAL_WORD = re.compile(
    r".*(?:KEY|TOKEN|SECRET|PASSWORD|PASSWD|PASSPHRASE)|PASS|PAT|PWD|AUTH|AUTHORIZATION|COOKIE|CREDENTIALS?|KEYS|SECRETS"
)
_SETTING_WORD = re.compile(
    r"FILE|PATH|DIR|DIRECTORY|URL|URI|ENDPOINT|HOST|DOMAIN|NAME|USER|USERNAME|TYPE|MODE|METHOD|PROVIDER|PREFIX|FIELD"
    r"|COLUMN|ENV|RATE|LIMIT|REGION|MODEL"
)


@cache
def _is_credential_name(name: str) -> bool:
    name = name.upper()
    words = [word for part in re.split(r"[_.-]", name) if (word := part.rstrip("0123456789"))]
    # `PWD` is the shell's working directory, and `GIT_CONFIG_KEY_0` names a git setting.
    if not words or name == "PWD" or name.startswith("GIT_CONFIG_KEY_"):
        return False
    if words[-1] == "WEBHOOK" or words[-2:] == ["WEBHOOK", "URL"]:
        return True
    return any(map(_CREDENTIAL_WORD.fullmatch, words)) and not _SETTING_WORD.fullmatch(words[-1])


class SecretMasker:
    """A snapshot of the secrets in the environment."""

    def __init__(self) -> None:
        replacements: dict[str, str] = {}
        for name in sorted(filter(_is_credential_name, os.environ)):
            value = os.environ.get(name, "")
            # Also mask each line and the escaped forms: output is often split into lines, and JSON is often nested.
            for secret in map(str.strip, [value, *value.split("\n")]):
                if len(secret) >= _MIN_SECRET_LENGTH:
                    escaped = dumps(secret)[1:-1]
                    for variant in (secret, escaped, dumps(escaped)[1:-1]):
                        replacements.setdefault(variant, f"[masked:{name}]")
        # Replace the longest first, so that a shorter match does not leave a suffix unmasked.
        self._replacements = sorted(replacements.items(), key=lambda pair: -len(pair[0]))

    def mask(self, text: str) -> str:
        for variant, replacement in self._replacements:
            text = text.replace(variant, replacement)
        return mask_shapes(text)

    def to_json(self, value: Any) -> str:
        text = dumps(value)
        # Replacing within the serialized text could produce invalid JSON, for example if the secret is a number.
        return text if self.mask(text) == text else dumps(self._mask_tree(value))

    def _mask_tree(self, value: Any) -> Any:
        if isinstance(value, list):
            return [self._mask_tree(item) for item in value]
        if isinstance(value, dict):
            return {self.mask(key): self._mask_tree(item) for key, item in value.items()}
        if isinstance(value, str):
            return self.mask(value)
        if isinstance(value, int) and (masked := self.mask(str(value))) != str(value):
            return masked
        return value


_cached_masker: tuple[dict[Any, Any], SecretMasker] | None = None


def get_masker() -> SecretMasker:
    """Returns a masker for the current environment. A study may load its keys at any time."""
    global _cached_masker
    # Comparing the underlying dict avoids decoding every variable for every message.
    environment = getattr(os.environ, "_data", os.environ)
    cached = _cached_masker
    if cached is None or cached[0] != environment:
        cached = _cached_masker = (dict(environment), SecretMasker())
    return cached[1]


def mask_and_truncate(text: str, limit: int = 200) -> str:
    """Truncates `text` to `limit` characters. Masks secrets first, so that truncation cannot expose a prefix."""
    text = get_masker().mask(text)
    return text if len(text) <= limit else f"{text[:limit]}… ({len(text)} characters in all)"
