"""Getting the replies of one run: from the cache if they hold, and otherwise from the function, within a budget."""

from bisect import bisect_left
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from functools import partial

from permlab.diagnosis.lists.cache import Cache
from permlab.diagnosis.lists.calling import Caller, Outcome, Progress, Request, counting
from permlab.diagnosis.lists.checks import Checks
from permlab.diagnosis.lists.designs import Order
from permlab.diagnosis.lists.given import Given
from permlab.diagnosis.lists.records import Call


class Asking:
    """The requests are numbered list by list. Those that are asked again get the numbers after them."""

    def __init__(
        self,
        caller: Caller,
        store: Cache | None,
        given: Sequence[Given],
        planned: Sequence[Sequence[Order]],
        max_calls: int | None,
        checks_cache: bool,
    ) -> None:
        """Look the planned calls up in the cache. With `checks_cache`, that may take a few calls."""
        self._caller = replace(caller, around=store.dependencies.opened.watching) if store else caller
        self._store, self._planned, self._max_calls = store, planned, max_calls
        pairs = zip(given, planned, strict=True)
        self._requests = [Request(each.items, order, each.context) for each, orders in pairs for order in orders]
        self._owners = [index for index, orders in enumerate(planned) for _ in orders]
        self._checks = Checks(partial(self._caller.outcomes, self._requests), max_calls)
        checks = self._checks if checks_cache else None
        self._replies = store.replies(self._requests, self._owners, checks) if store else {}
        self.missing = [number for number in range(len(self._requests)) if number not in self._replies]
        self._answered = {number: self._checks.fresh[number] for number in self.missing if number in self._checks.fresh}
        self.checking_calls = self._checks.calls - len(self._answered)
        """The calls that only checked the cache."""
        self.made = 0
        """The other calls so far."""

    def has_room_for(self, calls: int) -> bool:
        """Whether the budget allows so many calls besides the planned ones."""
        return self._max_calls is None or len(self._requests) + self.checking_calls + calls <= self._max_calls

    @contextmanager
    def storing(self) -> Iterator[None]:
        """Inside this block, each new reply is added to the cache."""
        if self._store and not self.missing:
            self._store.record_versions(has_called=self._checks.calls > 0)
        with self._store.writing() if self._store and self.missing else nullcontext():
            yield

    def ask_planned(self, progress: Progress) -> list[list[Call]]:
        """For each list, its planned calls. If checks have used up some of the budget, each loses its last orders."""
        unasked = [number for number in self.missing if number not in self._answered]
        if self._max_calls is not None and len(unasked) > (left := self._max_calls - self._checks.calls):
            unasked = sorted(unasked, key=lambda n: n - bisect_left(self._owners, self._owners[n]))[:left]
        self._ask(unasked, self._answered, progress)
        return self._by_list(sorted(self._replies))

    def ask_again(self, orders: Sequence[tuple[int, Order]]) -> list[list[Call]]:
        """Repeat some planned calls, each given by its list and its order. Return the new calls of each list.

        A run that the cache has answered in full makes no call here either, and takes what the cache holds.
        """
        numbers = range(len(self._requests), len(self._requests) + len(orders))
        firsts = [self._owners.index(owner) + self._planned[owner].index(order) for owner, order in orders]
        for number, first in zip(numbers, firsts, strict=True):
            self._requests.append(self._requests[first])
            self._owners.append(self._owners[first])
            if self._store and (reply := self._store.repeat(first, self._requests[first])):
                self._replies[number] = reply
        if self.missing:
            self._ask([number for number in numbers if number not in self._replies], {}, progress=False)
        return self._by_list([number for number in numbers if number in self._replies])

    def _ask(self, numbers: Sequence[int], answered: Mapping[int, Outcome], progress: Progress) -> None:
        self.made += len(answered) + len(numbers)
        with counting(len(answered) + len(numbers), progress) as count:

            def receive(number: int, outcome: Outcome) -> None:
                self._replies[number] = outcome.reply
                if self._store and outcome.is_complete:
                    self._store.add(number, self._owners[number], self._requests[number], outcome.reply)
                count()

            for number, outcome in answered.items():
                receive(number, outcome)
            self._caller.run({number: self._requests[number] for number in numbers}, receive)

    def _by_list(self, numbers: Sequence[int]) -> list[list[Call]]:
        calls: list[list[Call]] = [[] for _ in self._planned]
        for number in numbers:
            calls[self._owners[number]].append(Call(self._requests[number].order, self._replies[number]))
        return calls
