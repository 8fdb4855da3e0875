"""Masks credentials by their format: API keys with a known prefix, passwords in URLs, and private keys."""

import re

_CANDIDATE = re.compile(
    r"(?:sk-|[sr]k_live_|[sr]k_test_|gh[pousr]_|github_pat_|glpat-|xox[abprs]-|xai-|gsk_|hf_|npm_|AIza|AKIA|ASIA)"
    r"[A-Za-z0-9_-]+"
    r"|hooks\.slack\.com/services/[A-Za-z0-9/]+"
    r"|://[A-Za-z0-9._~%+-]*:[A-Za-z0-9._~%+=!$&*^#?@:;-]+@"
    r"|-----BEGIN [A-Z ]*PRIVATE KEY[A-Z ]*-----"
    r"(?:(?:[A-Za-z0-9+/= \t\r\n\\:,]|-[A-Za-z0-9])+-----END [A-Z ]*-----"
    r"|(?:(?:[ \t\r\n]|\\+[nr])+[A-Za-z0-9+/=]{16,})+)"
)
# Every match of `_CANDIDATE` contains one of these. Searching for them is several times faster than the pattern.
_MARKERS = (
    "sk-",
    "k_",
    "gh",
    "github_pat_",
    "glpat-",
    "xox",
    "xai-",
    "hf_",
    "npm_",
    "AIza",
    "IA",
    "slack",
    "://",
    "-----",
)
# A common example, a variable reference, a port followed by a query, or only punctuation.
_NOT_A_PASSWORD = re.compile(r"(?i:password|pass|passwd|pwd|secret|postgres)|\$[A-Z_]*|[0-9]*\?.*|[^A-Za-z0-9]*")
# Matches the text before a token. A JSON escape such as `\n` also ends the previous token.
_TOKEN_BOUNDARY = re.compile(r"(?:^|[^A-Za-z0-9_-]|\\[nrt])\Z")


def mask_shapes(text: str) -> str:
    return _CANDIDATE.sub(_mask_candidate, text) if any(map(text.__contains__, _MARKERS)) else text


def _mask_candidate(match: re.Match[str]) -> str:
    candidate = match[0]
    if candidate.startswith("://"):
        user, password = candidate[3:-1].split(":", 1)
        if _NOT_A_PASSWORD.fullmatch(password):
            return candidate
        # A password may be guessable, so only 8 bits of its hash are shown.
        return f"://{user}:[masked:password-{_compute_hash(password)[:2]}]@"
    if candidate.startswith("-----"):
        return f"[masked:private-key-{_compute_hash(candidate)}]" if _count_longest_run(candidate) >= 16 else candidate
    before = match.string[max(match.start() - 2, 0) : match.start()]
    is_key = _TOKEN_BOUNDARY.search(before) and _is_api_key(candidate)
    return f"[masked:api-key-{_compute_hash(candidate)}]" if is_key else candidate


def _is_api_key(candidate: str) -> bool:
    """Distinguishes a generated key from an identifier with the same prefix, such as `hf_hub_download`."""
    if candidate.startswith(("AKIA", "ASIA")):
        return re.fullmatch(r"[A-Z0-9]{20}", candidate) is not None
    if candidate.startswith("AIza"):
        return len(candidate) == 39
    is_mixed = re.search(r"[A-Z]", candidate) and re.search(r"[0-9]", candidate)
    return len(candidate) >= 20 and _count_longest_run(candidate) >= (10 if is_mixed else 16)


def _count_longest_run(text: str) -> int:
    return max(map(len, re.split(r"[^A-Za-z0-9]", text)))


def _compute_hash(secret: str) -> str:
    """Returns the 32-bit FNV-1a hash, which keeps the placeholders of different secrets distinct."""
    value = 0x811C9DC5
    for byte in secret.encode():
        value = (value ^ byte) * 0x01000193 & 0xFFFFFFFF
    return f"{value:08x}"
