"""Keeping keys, tokens and passwords out of the texts that permlab stores or shows."""

import os
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import lru_cache
from pathlib import Path
from typing import Any
from urllib.parse import quote, quote_plus

HIDDEN = "[hidden]"
_SHORTEST_SECRET = 8
"""A shorter value, such as `true`, would also be found in harmless words."""
_LARGEST_FILE_OF_KEYS = 10_000

_SECRET_WORDS = (
    r"(?:api|access|private|secret|subscription)[ _-]?key|(?:access|auth|api|bearer|refresh|hf)[_-]?token"
    r"|(?:client|api)[_-]?secret|password|passwd|passphrase|authorization"
)
_SECRET_NAME = re.compile(rf"(?:{_SECRET_WORDS})$", re.IGNORECASE)
_PERHAPS_SECRET_NAME = re.compile(
    r"(?:key|token|secret|pass|password|passwd|passphrase|_pwd|auth|credential|_pat)s?(?![a-z])", re.IGNORECASE
)
_FIELD = rf"(?:{_SECRET_WORDS}|secret|token|credentials?|signature|(?<![a-z])(?:key|auth|pwd|sig))"
_QUOTE = r"""\\*["']"""
_RANDOM_RUN = r"(?=[a-z]*\d)(?=\d*[a-z])[a-z0-9]{20,}={0,2}"
"""Any long run of letters and digits."""
_UUID = r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}\b"
_PREFIXES = r"sk|pk|rk|hf|gsk|xai|pplx|r8|gh[pousr]|github_pat|glpat|xox[a-z]|nvapi"


def _compiled(*patterns: str) -> list[re.Pattern[str]]:
    """In each pattern, the first group stays and the rest is hidden."""
    return [re.compile(pattern, re.IGNORECASE | re.ASCII) for pattern in patterns]


_SURELY_SECRET = _compiled(
    r"()-----BEGIN [A-Z ]*PRIVATE KEY-----[^-]*(?:-----END [A-Z ]*PRIVATE KEY-----)?",
    r"(://)[^\s/:]*:[^\s/]+(?=@)",  # https://user:password@host
    rf"""([?&][\w-]{{0,30}}{_FIELD}=)[^\s&"'<>\\]+""",  # ?key=abc
    rf"((?:{_SECRET_WORDS})(?:{_QUOTE})?\s*[:=]\s*b?{_QUOTE})[^\r\n\"'\\]+",  # 'api_key': 'a b c'
    r"(\bbearer\s+)(?=[\w.~+/-]*\d)[\w.~+/-]{8,}=*",
    rf"(\b(?:key|token|secret|password)\b[^\n\d]{{0,20}}?[\s:='\"])(?:{_RANDOM_RUN}|{_UUID})",  # Invalid key 9f8e…
    rf"()\b(?:{_PREFIXES})[_-](?=[\w-]*(?-i:[A-Z\d]))[\w-]{{20,}}",  # the keys of well-known services
    r"()\b(?-i:AIza[\w-]{20,}|ya29\.[\w.-]{20,}|A[KS]IA[A-Z0-9]{16}|eyJ[\w-]{5,}\.[\w-]+\.[\w-]*)",
)
_PERHAPS_SECRET = _compiled(
    r"(://)(?:[^\s/]+|[^\s/:]+:[^\s@]+)(?=@)",  # a token in place of the user, or a password with a slash
    r"""([?&][\w.%\[\]-]{1,100}=)[^\s&"'<>]*[^\s&"'<>).,]""",  # every value in the query of an address
    r"(%3F|%26)[\w.-]{1,100}%3D[\w.%~-]+",  # such a query inside another address
    rf"((?:authorization|cookie)(?:{_QUOTE})?\s*[:=,]\s*(?:b?{_QUOTE})?)[^\r\n\"'\\]+",  # a whole header
    r"""(\bbearer\s+)[^\s"'\\,;]+""",
    r"(\b(?:basic|token|key|password)\s+)(?=[\w+/.=-]*[\d=])[\w+/.=-]{8,}",
    rf"({_FIELD}(?:{_QUOTE}\s*[:=,]|\s*[:=])\s*b?{_QUOTE})[^\r\n\"'\\]+",  # ('x-key', 'a b c')
    rf"""({_FIELD}(?:{_QUOTE})?\s*[:=]\s*)[^\s"'\\,;&)}}]+""",  # token=abc
    rf"""(\b(?:key|token|password)(?: provided:| is)?\s+{_QUOTE}|\bkey provided:\s*)[^\s"'\\]{{8,}}""",
    rf"()\b(?:{_PREFIXES})[_-][\w*-]{{10,}}",
    rf"()(?<![a-z0-9]){_RANDOM_RUN}",
    rf"()\b{_UUID}",  # Some services give UUIDs as keys.
)


_of_this_run: ContextVar[tuple[str, ...] | None] = ContextVar("secrets", default=None)


@contextmanager
def hiding(secrets: Iterable[str]) -> Iterator[None]:
    """Inside this block, `without_keys` hides these values too. It also reads the environment only once."""
    before = _of_this_run.set(_spellings(secrets))
    try:
        yield
    finally:
        _of_this_run.reset(before)


def _spellings(secrets: Iterable[str]) -> tuple[str, ...]:
    """The ways to write these secrets and those of the environment, the longest first."""
    in_environment = [os.environ[name].strip() for name in os.environ if may_be_secret(name)]
    long = [secret for secret in (*secrets, *in_environment) if len(secret) >= _SHORTEST_SECRET]
    found = {way for each in long for way in (each, quote(each, safe=""), quote_plus(each), repr(each)[1:-1])}
    return tuple(sorted(found, key=lambda spelling: (-len(spelling), spelling)))


def without_keys(text: str, secrets: Iterable[str] = ()) -> str:
    """A user's own text, such as an item or a reply, with only that hidden which is surely a key or a password.

    Args:
        text: Any text.
        secrets: Values to hide, besides those of the environment variables with names such as `CHAT_KEY`.

    >>> without_keys("The key: see https://example.org/?page=2&token=abc123")
    'The key: see https://example.org/?page=2&token=[hidden]'
    """
    if len(text) < _SHORTEST_SECRET:
        return text
    usual = _of_this_run.get()
    for spelling in _spellings(secrets) if secrets or usual is None else usual:
        text = text.replace(spelling, HIDDEN)
    return _hidden(text, _SURELY_SECRET)


def redacted(text: str, secrets: Iterable[str] = ()) -> str:
    """The text of an error, with everything hidden that may be a key or a password. See `without_keys` for `secrets`.

    >>> redacted("401 for https://ann:pa55@example.org/v1?k=abc123 with Bearer abc123")
    '401 for https://[hidden]@example.org/v1?k=[hidden] with Bearer [hidden]'
    """
    return _hidden(without_keys(text, secrets), _PERHAPS_SECRET)


def _hidden(text: str, patterns: list[re.Pattern[str]]) -> str:
    for pattern in patterns:
        text = pattern.sub(lambda found: found[1] + HIDDEN, text)
    return text


@lru_cache(maxsize=1024)
def may_be_secret(name: str) -> bool:
    """Whether a variable of this name may hold a key or a password."""
    return bool(_PERHAPS_SECRET_NAME.search(name) or _SECRET_NAME.search(name))


def is_secret(name: Any, value: Any) -> bool:
    """Whether a variable surely holds a key or a password. A name such as `key` or `token` may mean something else.

    >>> is_secret("API_KEY", "abc"), is_secret("CHAT_KEY", "sk-0123456789ab"), is_secret("SORT_KEY", "length")
    (True, True, False)
    """
    if not isinstance(name, str) or not isinstance(value, str):
        return False
    return bool(_SECRET_NAME.search(name) or (may_be_secret(name) and _by_shape(value) == HIDDEN))


def is_file_of_keys(path: Path) -> bool:
    """Whether a file is one such as `.netrc` or `api_key.txt`. A name such as `answer_key.txt` is not enough."""
    if path.name == ".netrc" or path.suffix == ".pem" or _SECRET_NAME.search(path.stem):
        return True
    if not (may_be_secret(path.stem) and path.is_file() and path.stat().st_size < _LARGEST_FILE_OF_KEYS):
        return False
    text = path.read_text(errors="replace").strip()
    return _by_shape(text) == HIDDEN or _hidden(text, _SURELY_SECRET) != text


def settings_in(text: str) -> list[tuple[str, str]]:
    """The names and values in a file such as `.env`, without the comments and the keys."""
    lines = [line.partition("=") for line in text.splitlines() if line.strip() and not line.lstrip().startswith("#")]
    pairs = [(name.strip(), value.strip("\"' ")) for name, _, value in lines]
    return [pair for pair in pairs if not is_secret(*pair)]


def _by_shape(text: str) -> str:
    """The text with all hidden that looks like a key. Unlike `redacted`, it does not ask the environment."""
    return _hidden(text, _SURELY_SECRET + _PERHAPS_SECRET)
