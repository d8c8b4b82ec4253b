"""The versions of the functions whose replies a cache holds, and which of them count as the same function."""

from collections import Counter
from functools import cache
from typing import Any

from permlab._core import PermlabError, plural
from permlab._core.fingerprints import fingerprint
from permlab._core.starting_values import starting_values

EARLIER = "earlier"
"""The value of `same_as` that stands for the only other version of a function."""


def version_of(ask: Any) -> str:
    """The start of a function's fingerprint, which is short enough to type."""
    return fingerprint(ask, values=starting_values(ask))[:12]


@cache
def unknown_version(function: str) -> str:
    """The version of the replies that permlab 0.1 stored. It wrote only the function's name beside them."""
    return version_of(("unknown", function))


class Versions:
    """Versions that count as the same form a group. The oldest version of a group is its name."""

    def __init__(self) -> None:
        self._same_as: dict[str, str] = {}
        self._replies: Counter[tuple[str, str]] = Counter()

    def count_reply(self, version: str, function: str) -> None:
        self._replies[version, function] += 1

    def group(self, version: str) -> str:
        while version in self._same_as:
            version = self._same_as[version]
        return version

    def join(self, version: str, earlier: str) -> bool:
        """It is False if they were in one group already."""
        if is_new := self.group(version) != self.group(earlier):
            self._same_as[self.group(version)] = self.group(earlier)
        return is_new

    def is_joined(self, version: str) -> bool:
        return version in self._same_as or version in self._same_as.values()

    def has_replies(self, version: str) -> bool:
        return any(each == version for each, _ in self._replies)

    def others(self, version: str, function: str | None = None) -> dict[str, str]:
        """The other groups that have replies, each with its description. With `function`, only those of that name."""
        counts: Counter[str] = Counter()
        names = {}
        for (each, name), count in self._replies.items():
            if self.group(each) != self.group(version) and function in (None, name):
                counts[self.group(each)] += count
                names[self.group(each)] = name
        return {group: f"{group} ({names[group]}, {plural(count, 'call')})" for group, count in counts.items()}

    def named(self, same_as: object, version: str, function: str) -> str | None:
        """The version that the user's `same_as` stands for. It is None if there is nothing to join."""
        if same_as == EARLIER:
            namesakes = self.others(version, function)
            found = namesakes or self.others(version)
            if not found or version in self._same_as or (self.has_replies(version) and not namesakes):
                return None
            if len(namesakes) == 1:
                return next(iter(namesakes))
            cause = f"the cache holds {plural(len(namesakes), 'other version')} of {function}"
        elif isinstance(same_as, str) and (self.has_replies(same_as) or self.is_joined(same_as)):
            return same_as
        else:
            found, cause = self.others(version), f"the cache holds no version {same_as!r}"
        choices = f"pass one of these, the oldest first: {', '.join(found.values())}" if found else "leave it out"
        raise PermlabError(f"same_as (--same-as) names no single version, since {cause}; {choices}")
