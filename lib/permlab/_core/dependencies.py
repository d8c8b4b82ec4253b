"""What the replies in a cache rest on, apart from the function's version: files, databases, seeds and libraries.

Each has a name and a checksum, and a reply is used only while these are unchanged. A checksum of None takes a name
back, since the function changes that thing itself. A function may keep what it has read, so a reply rests on all the
files that its run had read by then. Its line names the run, and only what no earlier line of that run names.
"""

import os
import sqlite3
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cache, partial
from pathlib import Path
from typing import Any
from uuid import uuid4

from permlab._core.files_opened import OpenedFiles, database_checksum, file_checksum
from permlab._core.reach import Reach
from permlab._core.seeds import global_generators, seed_in, state_of
from permlab._core.surroundings import without_clock_readings

Entry = dict[str, Any]
LIBRARIES, OUTSIDE = "<the libraries>", "<something outside>"
"""These may change a reply or not, and only a call can tell. The second stands for a server or another program."""
_PROCESS, _THIS_PROCESS = "<a file with the time in its name>", uuid4().hex[:12]
_BESIDE_THE_CACHE = "<cache>/"
"""An absolute path is stored as seen from the cache, so that a copy of a project depends on its own files."""
_read_in_this_process: dict[tuple[Path, str], dict[Path, str | None]] = {}
"""For a cache and a function in it, the files that it has read, and may still hold in memory."""


class Dependencies:
    def __init__(self, path: Path, reach: Reach) -> None:
        """`path` is that of the cache."""
        self.opened = OpenedFiles(counts_code=reach.loads_code)
        self.changed: dict[str, str] = {}
        """The names for whose sake `current` left replies out, each with the checksum that it had last."""
        self._path, self._run, self._reach = path.absolute(), uuid4().hex[:12], reach
        self.outside = self._run
        """Runs have the same value if a check has found that the outside world answered them alike."""
        self._harmless: set[tuple[str, str, str]] = set()
        self._said: dict[str, str | None] = {}
        self._dated: set[Path] = set()
        self._lines = 0
        self._file_checksum = cache(lambda name: file_checksum(self._file(name)))

        generators = global_generators() | {f"generator {n}": each for n, each in enumerate(reach.generators)}
        self._generators = {f"<the seed of {name}>": (each, state_of(each)) for name, each in generators.items()}
        self._databases = {f"<database {n}>": (each, _changes(each)) for n, each in enumerate(reach.databases)}
        self._held: dict[str, Callable[[], str]] = {LIBRARIES: lambda: ", ".join(reach.libraries)}
        self._held[_PROCESS] = lambda: _THIS_PROCESS
        self._held |= {name: cache(partial(seed_in, start)) for name, (_, start) in self._generators.items()}
        self._held |= {name: cache(partial(_unsaved, each)) for name, (each, _) in self._databases.items()}

    def begin(self) -> None:
        """Note what the function names or holds, before its first call."""
        files = [*self._reach.files, *filter(None, map(_file_of, self._reach.databases))]
        self.opened.expect(file for file in files if file.resolve() != self._path.resolve())
        folders = (each for each in self._reach.folders if each.resolve() not in self._path.resolve().parents)
        self.opened.expect(folder / "*" for folder in folders)
        for name in self._databases:
            self._held[name]()

    def accept(self, edit: Entry) -> None:
        """Take in an `edit` that changes no reply."""
        self._harmless.add((edit["file"], edit["before"], edit["after"]))

    def edit(self, name: str, before: str) -> Entry:
        return {"file": name, "before": before, "after": self._checksum(name)}

    def current(self, entries: Sequence[Entry]) -> list[Entry]:
        """The entries whose files, databases and seeds are as they were."""
        taken_back = {name for each in entries for name, old in _files(each) if old is None}
        self.changed, first_outdated = {}, dict[Any, int]()
        for place, entry in enumerate(entries):
            for name, old in _files(entry):
                if name not in (*taken_back, LIBRARIES, OUTSIDE) and self._differs(name, old):
                    self.changed[name] = old
                    run = entry.get("run")  # What is no file is noticed only now and then, so it counts from the start.
                    first_outdated[run] = first_outdated.get(run, place) if _is_file(name) else 0
        return [each for place, each in enumerate(entries) if place < first_outdated.get(each.get("run"), len(entries))]

    def doubts(self, entries: Sequence[Entry]) -> dict[Any, tuple[str, str]]:
        """For each run whose replies need a check, the name that is the reason, and the value that it had then."""
        said = [(each.get("run"), name, old) for each in entries for name, old in _files(each)]
        upgraded = {run: (name, old) for run, name, old in said if name == LIBRARIES and self._differs(name, old)}
        return upgraded | {run: (name, old) for run, name, old in said if name == OUTSIDE}

    def of_next_line(self, version: str, is_last: bool = False) -> Entry:
        """What the next line of the cache must say. It is nothing for as long as the replies rest on nothing."""
        self._lines += 1
        held = self._of_process() if is_last or self._lines.bit_count() == 1 else {}  # That is too slow for each line.
        self.opened.expect(self._reach.new_modules())
        news, earlier = self.opened.news(), _read_in_this_process.setdefault((self._path, version), {})
        if self._lines == 1:  # A function that opens nothing any more still holds the old content of an edited file.
            has_read = self.opened.has_read
            news = {file: old for file, old in earlier.items() if not has_read or old == file_checksum(file)} | news
        earlier |= news
        files = {self._name(file): checksum for file, checksum in news.items()} | held
        # The version leaves the time out of a name. So another process cannot tell which file replaces this one.
        self._dated |= {file for file in news if without_clock_readings(str(file)) != str(file)}
        if any(map(earlier.get, self._dated)):
            files[_PROCESS] = _THIS_PROCESS
        elif _PROCESS in self._said:
            files[_PROCESS] = None
        is_unseen = self._reach.is_connected or self._reach.looks_for_files or self._reach.runs_outdated_code
        if self.opened.went_outside or is_unseen or self._reach.reads_files:
            files[OUTSIDE] = self.outside
        files = {name: value for name, value in files.items() if self._said.get(name, ...) != value}
        self._said |= files
        return ({"run": self._run} if self._said else {}) | ({"files": files} if files else {})

    def _of_process(self) -> dict[str, str | None]:
        found: dict[str, str | None] = {LIBRARIES: self._held[LIBRARIES]()} if self._reach.libraries else {}
        for name, (generator, start) in self._generators.items():
            if name not in self._said and (state := state_of(generator)) != start:
                seed = self._held[name]()
                found[name] = seed if seed_in(state) in (seed, "") else None  # The calls may seed it themselves.
        for name, (database, changes) in self._databases.items():
            found[name] = self._held[name]() if _changes(database) == changes else None
            self.opened.went_outside |= not found[name]
        self.opened.take_back_changed_files()
        return found

    def _differs(self, name: str, old: str) -> bool:
        """A generator that has no seed may have drawn any replies. So an empty checksum fits all but a file's."""
        now = self._checksum(name)
        return old != now and bool(now or _is_file(name)) and (name, old, now) not in self._harmless

    def _checksum(self, name: str) -> str:
        return self._file_checksum(name) if _is_file(name) else self._held.get(name, str)()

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


def _is_file(name: str) -> bool:
    return not (name.startswith("<") and name.endswith(">"))


def _file_of(database: sqlite3.Connection) -> Path | None:
    with suppress(sqlite3.Error):  # It is closed, or belongs to another thread.
        cursor = database.cursor()
        cursor.row_factory = None
        if name := cursor.execute("PRAGMA database_list").fetchone()[2]:
            return Path(os.fsdecode(name))
    return None


def _unsaved(database: sqlite3.Connection) -> str:
    """A checksum of a database whose content is in no file, or not yet."""
    return "as in its file" if _file_of(database) and not database.in_transaction else database_checksum(database)


def _changes(database: sqlite3.Connection) -> int | None:
    with suppress(sqlite3.Error):
        return database.total_changes
    return None
