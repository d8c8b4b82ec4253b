"""The cache: a file of JSON Lines, to which each reply is added as soon as it arrives.

A reply is found by a checksum of all that the function was given, and never by the list's number. So a cache that was
made for other lists is never used by mistake, and one that was made for some of these lists is used for those.
"""

import json
import threading
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from hashlib import sha256
from io import FileIO
from os import PathLike
from pathlib import Path
from typing import Any

from permlab._core import PermlabError, explained
from permlab.diagnosis.lists.content import Unreadable, digest
from permlab.diagnosis.lists.designs import Order
from permlab.diagnosis.lists.replies import RAISED, Reply, json_line, stored_reply

HEADER = b'{"permlab": "cache of order_effect", "format": 1}'
_REMEDY = "choose another file for the cache"


class Cache:
    def __init__(self, path: str | PathLike[str], name: str, returns: str, function: str) -> None:
        """Read the file, if there is one. Replies that were stored under another `name` or `returns` are not used.

        `function` is what the function is called in Python. It is written beside each reply, and is no part of the key,
        because a function that was renamed or wrapped may still be the same one.
        """
        if not isinstance(path, str | PathLike):
            raise PermlabError(f"cache is {path!r}; pass the path of a file, such as 'replies.jsonl'")
        self.path, self._name, self._returns, self._function = Path(path).expanduser(), name, returns, function
        self._other_functions: set[str] = set()
        self._times_asked: Counter[str] = Counter()
        self._lock = threading.Lock()
        self._file: FileIO | None = None
        with explained(f"cannot read {self.path}", _REMEDY):
            content = self.path.read_bytes() if self.path.exists() else b""
        if content and not content.startswith(HEADER):
            raise PermlabError(f"{self.path.name} is not a cache of order_effect, and was left as it is; {_REMEDY}")
        # A process that is killed while it writes leaves half a line. The next entry must begin on a line of its own.
        self._opening = b"" if content.endswith(b"\n") else b"\n"
        if not content:
            self._opening = HEADER + b"\n"
        self._entries: dict[str, dict[str, Any]] = {}
        for line in content.splitlines()[1:]:
            with suppress(ValueError, KeyError, TypeError):
                entry = json.loads(line)
                self._entries[entry["key"]] = entry

    def keys(self, items: Sequence[Any], context: Sequence[Any], orders: Sequence[Order]) -> list[str]:
        """A key for each order. A repeated call gets a new key, since a noisy function may answer differently."""
        try:
            setting, parts = digest([self._name, self._returns, *context]), [digest(item) for item in items]
        except (Unreadable, RecursionError) as error:
            raise PermlabError(
                f"the cache cannot tell what an item or a context holds ({error}); pass names or numbers in their "
                "place, and look them up inside your function"
            ) from error
        keys = []
        for order in orders:
            checksum = sha256("".join([setting, *(parts[item] for item in order)]).encode()).hexdigest()[:32]
            self._times_asked[checksum] += 1
            keys.append(f"{checksum}-{self._times_asked[checksum]}")
        return keys

    def get(self, key: str, n: int) -> Reply | None:
        """The stored reply for a list of `n` items."""
        if (entry := self._entries.get(key)) is None:
            return None
        if (function := str(entry.get("function"))) != self._function:
            self._other_functions.add(function)
        return stored_reply(entry, self._returns, n)

    @property
    def note(self) -> str:
        """A warning for the report, if replies were used that a function of another name gave."""
        if not self._other_functions:
            return ""
        return (
            f"The cached replies were given by {', '.join(sorted(self._other_functions))}. If {self._function} answers "
            "differently, give it its own name or its own cache."
        )

    @contextmanager
    def writing(self) -> Iterator[None]:
        """Open the file before any call is made, so that none is paid for and then lost."""
        with explained(f"cannot write to {self.path}", _REMEDY):
            self.path.parent.mkdir(parents=True, exist_ok=True)
            self._file = self.path.open("ab", buffering=0)
        with self._file:
            self._write(self._opening)
            yield

    def add(self, key: str, index: int, order: Order, reply: Reply) -> None:
        """Store a reply. An error is not stored, so that the next run tries that call again."""
        if reply.problem != RAISED:
            line = json_line({"list": index, "order": order, **reply.to_dict(), "function": self._function, "key": key})
            self._write(f"{line}\n".encode(errors="backslashreplace"))

    def _write(self, content: bytes) -> None:
        assert self._file
        with self._lock, explained(f"cannot write to {self.path}", "make room on the disk, and run again"):
            self._file.write(content)
