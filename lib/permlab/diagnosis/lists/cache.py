"""The cache: a file of JSON Lines, to which each reply is added as soon as it arrives. No line is ever changed.

A reply is found by the version of its function, and by a checksum of all that the function was given. So a cache that
was made for other lists is never used by mistake, and one that was made for some of these lists is used for those.
A line without a reply joins two versions, accepts an edit of a file, or says what the replies of a run rest on.
"""

import json
import threading
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from hashlib import sha256
from io import FileIO
from os import PathLike
from pathlib import Path
from typing import Any

from permlab._core import PermlabError, explained, plural
from permlab._core.dependencies import LIBRARIES, OUTSIDE, Dependencies, Entry
from permlab._core.files import expanded
from permlab._core.reach import Reach
from permlab._core.starting_values import keeping_starting_values
from permlab.diagnosis.lists.calling import Request, python_name
from permlab.diagnosis.lists.checks import Checks
from permlab.diagnosis.lists.content import Unreadable, details, digest
from permlab.diagnosis.lists.replies import Reply, json_line, stored_reply, with_decimals
from permlab.diagnosis.lists.versions import Versions, unknown_version, version_of

HEADER = b'{"permlab": "cache of order_effect", "format": 1}'
_UNVERSIONED = ("permlab 0.1", "")
"""The reason to doubt a reply that names no version, in the form of `Dependencies.doubts`."""
_REMEDY = "choose another file for the cache"


class Cache:
    def __init__(
        self, path: str | PathLike[str], ask: Any, function: str, name: str, returns: str, same_as: str | None
    ) -> None:
        """Read the file, if there is one.

        Args:
            path: The file.
            ask: The function whose replies are wanted.
            function: What it is called in reports. A function that was only renamed keeps its replies.
            name: Replies that were stored under another `name` or `returns` are not used.
            returns: What the function gives.
            same_as: An earlier version whose replies hold for this one too.
        """
        if not isinstance(path, str | PathLike):
            raise PermlabError(f"cache is {path!r}; pass the path of a file, such as 'replies.jsonl'")
        self.path, self._ask, self._function, self._name, self._returns = expanded(path), ask, function, name, returns
        self._version, self._versions = version_of(ask), Versions()
        self._reach, self._is_vouched_for = Reach(ask), same_as is not None
        self.dependencies = Dependencies(self.path, self._reach)
        self._lock = threading.RLock()
        self._file: FileIO | None = None
        self._unwritten, self._has_added = b"", False
        self._keys: list[str] = []
        self._times_asked: Counter[str] = Counter()
        self._trusted: list[tuple[str, str] | None] = [None]
        """The reasons for doubt whose replies have passed a check."""
        self.note = ""
        """A sentence for the report, if there is something to say about the replies that were or were not used."""
        self._end_of_unversioned: int | None = None
        entries = self._read()

        # Replies without a version go to a function of their name. One that may have changed must first pass a check.
        self._unknown = unknown_version(function)
        if any("version" not in entry for _, entry in entries) and self._end_of_unversioned is None:
            self._end_of_unversioned = max(self.path.stat().st_mtime_ns, self.path.stat().st_ctime_ns)
            self._append({"end_of_unversioned": self._end_of_unversioned})
        is_free = self._versions.has_replies(self._unknown) and not self._versions.is_joined(self._unknown)
        if getattr(getattr(ask, "__self__", ask), "needs_versions", False):  # As permlab's own scorer does.
            is_free = is_free and self._is_vouched_for
        is_own_name = function.rpartition(":")[2] == python_name(ask)  # Any function can be given a `name`.
        end = self._end_of_unversioned or 0
        if is_free and (self._is_vouched_for or (is_own_name and self._reach.is_unchanged_since(end))):
            self._join(self._version, self._unknown)
            self.note = f"The cache named no version of {function}, so its replies are taken to be those of this one."
            is_free = False
        if same_as is not None and (earlier := self._versions.named(same_as, self._version, function)):
            self._join(self._version, earlier)
        groups = {self._versions.group(self._version), self._unknown if is_free else None}
        of_group = [entry for version, entry in entries if self._versions.group(version) in groups]
        own = self.dependencies.current(of_group)
        if self._is_vouched_for and len(own) < len(of_group):
            for name, before in self.dependencies.changed.items():
                self._accept(name, before)
            own = self.dependencies.current(of_group)

        doubts = self.dependencies.doubts(own)
        old_doubt = _UNVERSIONED if is_free or self._reach.may_connect else None
        self._entries: dict[tuple[str, str] | None, dict[tuple[bool, str], Entry]] = defaultdict(dict)
        for entry in (each for each in own if "key" in each):
            doubt = doubts.get(entry.get("run")) if "version" in entry else old_doubt
            self._entries[doubt]["version" in entry, entry["key"]] = entry
        if not self._entries and (changed := next(iter(self.dependencies.changed), None)):
            self.note = f"The cache's replies were not used, since {changed} has changed."
        elif not own and (others := ", ".join(self._versions.others(self._version, function).values())):
            self.note = f"The cache keeps the replies of other versions, which were not used: {others}."

    def _read(self) -> list[tuple[str, dict[str, Any]]]:
        """Each usable entry, with its version."""
        with explained(f"cannot read {self.path}", _REMEDY):
            content = self.path.read_bytes() if self.path.exists() else b""
        if content and not content.startswith(HEADER):
            raise PermlabError(f"{self.path.name} is not a cache of order_effect, and was left as it is; {_REMEDY}")
        # A process that is killed while it writes leaves half a line. The next entry must begin on a line of its own.
        self._opening = b"" if content.endswith(b"\n") else b"\n"
        if not content:
            self._opening = HEADER + b"\n"
        entries = []
        for line in content.splitlines()[1:]:
            with suppress(ValueError, KeyError, TypeError):
                entry = json.loads(line)
                if "same_as" in entry:
                    self._versions.join(str(entry["version"]), str(entry["same_as"]))
                elif "file" in entry:
                    self.dependencies.accept(entry)
                elif "end_of_unversioned" in entry:
                    self._end_of_unversioned = int(entry["end_of_unversioned"])
                elif "key" not in entry:
                    entries.append((str(entry["version"]), entry))
                elif isinstance(entry["key"], str) and "reply" in entry:
                    function = str(entry.get("function"))
                    version = str(entry.get("version") or unknown_version(function))
                    self._versions.count_reply(version, function)
                    entries.append((version, entry))
        return entries

    def _join(self, version: str, earlier: str) -> None:
        if self._versions.join(version, earlier):
            self._append({"version": version, "same_as": earlier})

    def _accept(self, name: str, before: str) -> None:
        self.dependencies.accept(edit := self.dependencies.edit(name, before))
        self._append(edit)

    def _append(self, entry: Entry) -> None:
        self._unwritten += f"{json_line(entry)}\n".encode(errors="backslashreplace")

    def replies(self, requests: Sequence[Request], owners: Sequence[int], checks: Checks | None) -> dict[int, Reply]:
        """The stored replies that hold, by the number of their request. `owners` says which list each is about."""
        by_content, in_full = self._checksums(requests, owners)
        self._keys, self._times_asked = _numbered(in_full), Counter(in_full)
        old_keys, mixed_up = _numbered(by_content), self._mixed_up(by_content, in_full, requests, owners)
        found: dict[int, Reply] = {}
        for doubt in [None, *filter(None, reversed(self._entries))]:  # The newest replies are checked first.
            stored, entries = {}, self._entries[doubt]
            for number, request in enumerate(requests):
                entry = entries.get((True, self._keys[number]))
                if entry is None and by_content[number] not in mixed_up:
                    entry = entries.get((False, old_keys[number]))
                    entry = entry and {"reply": with_decimals(entry["reply"])}
                if entry and not (reply := stored_reply(entry, self._returns, len(request.order))).problem:
                    stored[number] = reply
            if stored.keys() - found.keys() and (not doubt or not checks or self._passes(doubt, stored, checks)):
                found = stored | found
                self._trusted.append(doubt)
        return found

    def repeat(self, number: int, request: Request) -> Reply | None:
        """Add a request that repeats the one with this number. It gets the next number. Return its reply, if stored."""
        checksum = self._keys[number].partition("-")[0]
        self._times_asked[checksum] += 1
        self._keys.append(key := f"{checksum}-{self._times_asked[checksum]}")
        entry = next(filter(None, (self._entries[doubt].get((True, key)) for doubt in self._trusted)), None)
        reply = stored_reply(entry or {}, self._returns, len(request.order))
        return None if reply.problem else reply

    def _passes(self, doubt: tuple[str, str], stored: dict[int, Reply], checks: Checks) -> bool:
        """Check replies that have one reason for doubt. Their keys are checksums, so the first are a random sample."""
        sample = {number: stored[number] for number in sorted(stored, key=self._keys.__getitem__)}
        with keeping_starting_values(self._ask):
            has_changed = False if self._is_vouched_for else checks.has_changed(sample)
        if has_changed is None:
            self.note = "The cache's replies could not be checked, since the function gave no answer."
        elif has_changed:
            self.note = f"The function no longer gives the cache's replies to {plural(len(stored), 'call')}."
        elif doubt[0] == OUTSIDE:
            self.dependencies.outside = doubt[1]
        elif doubt[0] == LIBRARIES:
            self._accept(*doubt)
        elif not self._versions.is_joined(self._unknown):
            self._join(self._version, self._unknown)
        return not has_changed

    def _mixed_up(
        self, by_content: Sequence[str], in_full: Sequence[str], requests: Sequence[Request], owners: Sequence[int]
    ) -> set[str]:
        """The checksums of permlab 0.1 that may stand for different calls. It left the items' details out of them."""
        meanings, asked, stored = defaultdict(set), defaultdict(set), defaultdict(set)
        for content, whole, request, owner in zip(by_content, in_full, requests, owners, strict=True):
            if whole != content:
                asked[content].add((owner, request.order))
            meanings[content].add(whole)
        for entry in (each for entries in self._entries.values() for each in entries.values() if "version" not in each):
            stored[entry["key"].partition("-")[0]].add(str((entry.get("list"), entry.get("order"))))
        return {each for each in asked if len(meanings[each]) > 1 or len(stored[each]) > len(asked[each])}

    def _checksums(self, requests: Sequence[Request], owners: Sequence[int]) -> tuple[list[str], list[str]]:
        """For each request, a checksum of the content of its items and context, and one that has their details too."""
        parts, has_unversioned = {}, any(not is_new for each in self._entries.values() for is_new, _ in each)
        for owner, (items, _, context) in dict(zip(owners, requests, strict=True)).items():
            things = [*items, [self._name, self._returns, *context]]
            try:
                contents = [digest(each, by_bytes=True) for each in things]
                old_contents = list(map(digest, things)) if has_unversioned else contents  # They are slow for images.
            except (Unreadable, RecursionError) as error:
                raise PermlabError(
                    f"the cache cannot tell what an item or a context holds ({error}); pass names or numbers in their "
                    "place, and look them up inside your function"
                ) from error
            further = [*map(details, items), "".join(map(details, context))]
            parts[owner] = old_contents, [content + more for content, more in zip(contents, further, strict=True)]

        def checksum(texts: list[str], request: Request) -> str:
            return sha256("".join([texts[-1], *(texts[item] for item in request.order)]).encode()).hexdigest()[:32]

        by_content, in_full = [], []
        for owner, request in zip(owners, requests, strict=True):
            contents, wholes = parts[owner]
            by_content.append(checksum(contents, request))
            in_full.append(by_content[-1] if wholes == contents else checksum(wholes, request))
        return by_content, in_full

    @contextmanager
    def writing(self) -> Iterator[None]:
        """Open the file before any call is made, so that none is paid for and then lost."""
        with explained(f"cannot write to {self.path}", _REMEDY):
            self.path.parent.mkdir(parents=True, exist_ok=True)
            self._file = self.path.open("ab", buffering=0)
        with self._file:
            self._write(self._opening)
            self.dependencies.begin()
            try:
                with keeping_starting_values(self._ask):
                    yield
            finally:
                # The calls may have changed state that the fingerprint took for a setting. It is still this function.
                after = version_of(self._ask)
                if not self._versions.has_replies(after) and not self._versions.is_joined(after):
                    self._join(after, self._version)
                rest = self.dependencies.of_next_line(self._versions.group(self._version), is_last=True)
                if "files" in rest and self._has_added:
                    self._append({"version": self._version, **rest})
                self._write(b"")

    def record_versions(self, has_called: bool) -> None:
        """Write which versions are the same, in a run that adds no reply. A cache that is read-only still serves."""
        if self._unwritten or has_called:
            with suppress(PermlabError), self.writing():
                pass

    def add(self, number: int, owner: int, request: Request, reply: Reply) -> None:
        """Store the reply to a request of `replies`. A failure is not stored, so the next run makes that call again."""
        if not reply.problem:
            about = {"function": self._function, "version": self._version, "key": self._keys[number]}
            with self._lock:  # No reply may be written before the files on which it rests.
                files = self.dependencies.of_next_line(self._versions.group(self._version))
                line = json_line({"list": owner, "order": request.order, **reply.to_dict(), **about, **files})
                self._write(f"{line}\n".encode(errors="backslashreplace"))
                self._has_added = True

    def _write(self, content: bytes) -> None:
        assert self._file
        with self._lock, explained(f"cannot write to {self.path}", "make room on the disk, and run again"):
            self._file.write(content + self._unwritten)
            self._unwritten = b""


def is_cache(file: Path) -> bool:
    with suppress(OSError), file.open("rb") as opened:
        return opened.read(len(HEADER)) == HEADER
    return False


def _numbered(checksums: Sequence[str]) -> list[str]:
    """A key for each request. A repeated request gets a new key, since a noisy function may answer differently."""
    times_asked: Counter[str] = Counter()
    keys = []
    for checksum in checksums:
        times_asked[checksum] += 1
        keys.append(f"{checksum}-{times_asked[checksum]}")
    return keys
