"""The files on which the replies in a cache rest. A reply is used only while they are unchanged.

A function may keep what it has read, so a reply rests on all the files that its run had read by then. Its line names
the run, and only those files that no earlier line of that run names.
"""

import os
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Any
from uuid import uuid4

from permlab._core.files_opened import OpenedFiles, file_checksum

Entry = dict[str, Any]
_BESIDE_THE_CACHE = "<cache>/"
"""An absolute path is stored as seen from the cache, so that a copy of a project depends on its own files."""
_read_in_this_process: dict[tuple[Path, str], dict[Path, str | None]] = {}
"""For a cache and a function in it, the files that it has read, and may still hold in memory."""


class ReplyFiles:
    def __init__(self, path: Path) -> None:
        """`path` is that of the cache."""
        self.opened = OpenedFiles()
        self.changed: dict[str, str] = {}
        """The files for whose sake `current` left replies out, each with the checksum that it had last."""
        self._path, self._run, self._has_files, self._is_first = path.absolute(), uuid4().hex[:12], False, True
        self._harmless: set[tuple[str, str, str]] = set()
        self._checksum = cache(lambda name: file_checksum(self._file(name)))

    def accept(self, edit: Entry) -> None:
        """Take in one of the `edits`, which the user has said to change no reply."""
        self._harmless.add((edit["file"], edit["before"], edit["after"]))

    def edits(self) -> list[Entry]:
        return [{"file": name, "before": old, "after": self._checksum(name)} for name, old in self.changed.items()]

    def current(self, entries: Sequence[Entry]) -> list[Entry]:
        """The entries whose files are as they were."""
        written = {(each.get("run"), name) for each in entries for name, old in _files(each) if old is None}
        found, outdated, self.changed = [], set(), {}
        for entry in entries:
            run = entry.get("run")
            for name, old in _files(entry):
                now = self._checksum(name)
                if (run, name) not in written and old != now and (name, old, now) not in self._harmless:
                    outdated.add(run)
                    self.changed[name] = old
            if run not in outdated:
                found.append(entry)
        return found

    def of_next_reply(self, version: str) -> Entry:
        """What the next line of the cache must say. It is nothing for as long as no file has been read."""
        news, earlier = self.opened.news(), _read_in_this_process.setdefault((self._path, version), {})
        if self._is_first:  # A function that opens nothing any more still holds the old content of an edited file.
            news = {file: old for file, old in earlier.items() if not news or old == file_checksum(file)} | news
        earlier |= news
        self._is_first, self._has_files = False, self._has_files or bool(news)
        files = {self._name(file): checksum for file, checksum in news.items()}
        return ({"run": self._run} if self._has_files else {}) | ({"files": files} if files else {})

    def _name(self, file: Path) -> str:
        if file.is_absolute() and file.drive == self._path.drive:
            return _BESIDE_THE_CACHE + os.path.relpath(file, self._path.parent)
        return str(file)

    def _file(self, name: str) -> Path:
        if name.startswith(_BESIDE_THE_CACHE):
            return Path(os.path.normpath(self._path.parent / name.removeprefix(_BESIDE_THE_CACHE)))
        return Path(name)


def _files(entry: Entry) -> list[tuple[str, Any]]:
    return list(entry.get("files", {}).items())
