"""Keeping keys, tokens and passwords out of the texts that permlab stores or shows."""

import os
import re
from typing import Any
from urllib.parse import quote, quote_plus

HIDDEN = "[hidden]"
_SHORTEST_SECRET = 8
"""A shorter value of an environment variable, such as `true`, would also be found in harmless words."""

_SURELY_SECRET = r"api[ _-]?key|access[_-]?key|private[_-]?key|secret|password|passwd|passphrase|authorization|cookie"
_SECRET_NAME = re.compile(rf"(?:{_SURELY_SECRET}|(?:access|auth|api|bearer|hf)[_-]?token)$", re.IGNORECASE)
_PERHAPS_SECRET_NAME = re.compile(
    r"(?:key|token|secret|pass|password|passwd|_pwd|auth|credential|_pat)s?(?![a-z])", re.I
)
_FIELD = rf"(?:{_SURELY_SECRET}|(?<![a-z])key|token|credentials?|signature|(?<![a-z])(?:auth|pwd|sig))"
_QUOTE = r"""\\*["']"""

_PATTERNS = [
    re.compile(pattern, re.IGNORECASE | re.ASCII)
    for pattern in (
        # In each pattern, the first group stays and the rest is hidden.
        r"()-----BEGIN [A-Z ]*PRIVATE KEY-----[^-]*(?:-----END [A-Z ]*PRIVATE KEY-----)?",
        r"(://)[^\s/]+(?=@)",  # https://user:password@host
        r"""([?&;][\w.%\[\]-]{1,100}=)[^\s&"'<>]*[^\s&"'<>).,]""",  # every value in the query of an address
        r"(%3F|%26)[\w.-]{1,100}%3D[\w.%~-]+",  # such a query inside another address
        rf"((?:authorization|cookie)(?:{_QUOTE})?\s*[:=,]\s*(?:b?{_QUOTE})?)[^\r\n\"'\\]+",  # a whole header
        r"""(\bbearer\s+)[^\s"'\\,;]+""",
        r"(\b(?:basic|token|key)\s+)(?=[\w+/.=-]*[\d=])[\w+/.=-]{8,}",
        rf"({_FIELD}(?:{_QUOTE})?\s*[:=]\s*b?{_QUOTE})[^\r\n\"'\\]+",  # 'api_key': 'a b c'
        rf"""({_FIELD}(?:{_QUOTE})?(?:=|\s*:\s*|\s=\s))[^\s"'\\,;&)}}]+""",  # api_key=abc
        rf"""(\b(?:key|token|password)(?: provided:| is)?\s+{_QUOTE}|\bkey provided:\s*)[^\s"'\\]{{8,}}""",
        r"()\b(?:sk|pk|rk|hf|gsk|xai|pplx|r8|gh[pousr]|github_pat|glpat|xox[a-z]|nvapi)[_-][\w*-]{10,}",
        r"()\b(?:AIza[\w-]{20,}|ya29\.[\w.-]{20,}|(?-i:A[KS]IA[A-Z0-9]{16})|eyJ[\w-]{5,}\.[\w-]+\.[\w-]*)",
        r"()(?<![a-z0-9])(?=[a-z]{0,200}\d)(?=\d{0,200}[a-z])[a-z0-9]{20,}={0,2}",  # any long run of letters and digits
        r"()\b[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}\b",  # Some services give UUIDs as keys.
    )
]


def redacted(text: str) -> str:
    """The text of an error, with all that may be a key, a token or a password hidden.

    >>> redacted("401 for https://ann:pa55@example.org/v1?key=abc123 with Bearer abc123")
    '401 for https://[hidden]@example.org/v1?key=[hidden] with Bearer [hidden]'
    """
    secrets = [value.strip() for name, value in os.environ.items() if _PERHAPS_SECRET_NAME.search(name)]
    for secret in sorted(secrets, key=len, reverse=True):
        if len(secret) >= _SHORTEST_SECRET:
            for spelling in (secret, quote(secret, safe=""), quote_plus(secret), repr(secret)[1:-1]):
                text = text.replace(spelling, HIDDEN)
    for pattern in _PATTERNS:
        text = pattern.sub(lambda found: found[1] + HIDDEN, text)
    return text


def is_secret(name: Any, value: Any) -> bool:
    """Whether a variable holds a key or a password. A name such as `key` or `token` may mean something else.

    >>> is_secret("API_KEY", "abc"), is_secret("CHAT_KEY", "sk-0123456789ab"), is_secret("SORT_KEY", "length")
    (True, True, False)
    """
    if not isinstance(name, str) or not isinstance(value, str):
        return False
    return bool(_SECRET_NAME.search(name) or (_PERHAPS_SECRET_NAME.search(name) and redacted(value) == HIDDEN))
