"""Calling the user's function: one list at a time or in batches, and in one thread or several."""

import inspect
from collections.abc import Callable, Iterator, Mapping, Sequence, Set
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar, copy_context
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby
from typing import Any, NamedTuple

from permlab._core import PermlabError, one_of, whole_number
from permlab._core.fingerprints import survey
from permlab._core.redaction import is_secret
from permlab.diagnosis.lists.designs import Order
from permlab.diagnosis.lists.replies import MALFORMED, READERS, Reply, raised, read_reply

Progress = bool | Callable[[float], None]
MAX_THREADS = 256
complete = ContextVar("complete", default=True)
"""A wrapper sets it to False during a call, if some of the calls that its reply should rest on have failed."""


class Request(NamedTuple):
    items: Sequence[Any]
    """In the order given."""
    order: Order
    context: tuple[Any, ...]
    """The arguments that follow the list."""


class Outcome(NamedTuple):
    reply: Reply
    original: Any
    """What the function returned, or the error that it raised."""
    is_complete: bool = True
    """A reply that is not complete is used, and is not kept in a cache."""


@dataclass(frozen=True)
class Caller:
    ask: Callable[..., Any]
    returns: str
    batch_size: int | None
    threads: int
    around: Callable[[], AbstractContextManager[None]] = nullcontext
    """Each call of `ask` is made inside this block."""

    def __post_init__(self) -> None:
        if not callable(self.ask):
            raise PermlabError(f"ask is a {type(self.ask).__name__}; pass a function that takes a list")
        if inspect.iscoroutinefunction(self.ask):
            raise PermlabError("ask is an async function; pass an ordinary one, and threads=8 for parallel calls")
        if self.batch_size is not None:
            whole_number("batch_size", self.batch_size, 1, 1_000_000)
        whole_number("threads", self.threads, 1, MAX_THREADS)

    def outcomes(self, requests: Sequence[Request], numbers: Sequence[int]) -> dict[int, Outcome]:
        """The outcomes of the requests with these numbers."""
        received: dict[int, Outcome] = {}
        self.run({number: requests[number] for number in numbers}, received.__setitem__)
        return {number: received[number] for number in numbers}

    def run(self, requests: Mapping[int, Request], receive: Callable[[int, Outcome], None]) -> None:
        """Pass each request's number and outcome to `receive`, at once and in the thread that made the call."""

        def answer(batch: list[int]) -> None:
            for number, outcome in zip(batch, self._of_batch([requests[each] for each in batch]), strict=True):
                receive(number, outcome)

        if self.threads == 1:
            for batch in self._batches(requests):
                answer(batch)
            return
        pool, context = ThreadPoolExecutor(self.threads), copy_context()
        try:
            list(pool.map(lambda batch: context.copy().run(answer, batch), self._batches(requests)))
        finally:
            pool.shutdown(cancel_futures=True)  # After an interruption, the calls that have begun are still received.

    @cached_property
    def _has_batch_method(self) -> bool:
        return has_batch_method(self.ask)

    def _batches(self, requests: Mapping[int, Request]) -> Iterator[list[int]]:
        """The numbers of the requests in each batch.

        A method `batch` can share work between the orders of one list. So these are split only if they are too many.
        """
        if self._has_batch_method:
            size = self.batch_size or self.ask.batch_size  # type: ignore[attr-defined]
            groups = [list(group) for _, group in groupby(sorted(requests), lambda each: id(requests[each].items))]
        else:
            size, groups = self.batch_size or 1, [list(requests)]
        batch: list[int] = []
        for part in (group[start : start + size] for group in groups for start in range(0, len(group), size)):
            if len(batch) + len(part) > size:
                yield batch
                batch = []
            batch += part
        if batch:
            yield batch

    def _of_batch(self, batch: Sequence[Request]) -> list[Outcome]:
        lists = [[request.items[item] for item in request.order] for request in batch]
        before = complete.set(True)
        try:
            with self.around():
                if self.batch_size is None and not self._has_batch_method:
                    given = [self.ask(lists[0], *batch[0].context)]
                else:
                    contexts = (list(column) for column in zip(*(request.context for request in batch), strict=True))
                    ask = self.ask.batch if self._has_batch_method else self.ask  # type: ignore[attr-defined]
                    given = list(ask(lists, *contexts))
        except Exception as error:
            return [Outcome(raised(error, self._secrets()), error)] * len(batch)
        finally:
            is_complete = complete.get()
            complete.reset(before)
        if len(given) != len(batch):
            detail = f"it returned {len(given)} replies for a batch of {len(batch)} lists"
            return [Outcome(Reply(None, MALFORMED, detail), None)] * len(batch)
        return [
            Outcome(read_reply(each, self.returns, len(request.order), self._secrets()), each, is_complete)
            for each, request in zip(given, batch, strict=True)
        ]

    def _secrets(self) -> Iterator[str]:
        """The keys that the function holds. As this is a generator, they are looked for only once a call fails."""
        yield from (value for _, value in self._found_secrets)

    def sure_secrets(self) -> list[str]:
        """Those that are hidden in replies too. A variable such as `ANSWER_KEY` may hold a harmless word."""
        return [value for name, value in self._found_secrets if is_secret(name, value)]

    @cached_property
    def _found_secrets(self) -> set[tuple[str, str]]:
        return survey(self.ask).secrets


def has_batch_method(ask: Any) -> bool:
    """Whether a callable object has a method `batch(lists, contexts)`, and a `batch_size` for it."""
    size = getattr(ask, "batch_size", None)
    return inspect.isroutine(getattr(ask, "batch", None)) and type(size) is int and size > 0


def is_deterministic(ask: Any) -> bool:
    """Whether a function, or the object whose method it is, has a true attribute `deterministic`."""
    return getattr(getattr(ask, "__self__", ask), "deterministic", False) is True


def kind_of_reply(ask: Any, returns: str | None, default: str = "choice") -> str:
    """What the function gives: the user's `returns`, or else the function's attribute of that name."""
    if returns is not None:
        return one_of("returns", returns, READERS)
    own = getattr(ask, "returns", None)
    return own if isinstance(own, str) and own in READERS else default


def name_of(ask: Any) -> str:
    """The attribute `name` of a function, or of the object whose method it is, as of an `OptionScorer`."""
    name = getattr(getattr(ask, "__self__", ask), "name", "")
    return name if isinstance(name, str) else ""


def python_name(ask: Any) -> str:
    return str(getattr(ask, "__name__", type(ask).__name__))


def as_list(what: str, things: Any, remedy: str) -> list[Any]:
    """A text, a dictionary and a table can be iterated too, but not over what a user would mean. A set has no order."""
    if isinstance(things, str | bytes | Mapping | Set) or hasattr(things, "columns") or not hasattr(things, "__iter__"):
        raise PermlabError(f"{what} is of type {type(things).__name__}; {remedy}")
    return list(things)


def as_items(what: str, items: Any) -> list[Any]:
    listed = as_list(what, items, "pass a list of items, such as ['red', 'green'] or the rows of a table")
    if not listed:
        raise PermlabError(f"{what} is empty; give it at least one item")
    return listed


@contextmanager
def counting(total: int, progress: Progress) -> Iterator[Callable[[], object]]:
    """Yields a function to call after each of `total` calls. A bar appears only in a terminal or a notebook."""
    if progress is True:
        from tqdm.auto import tqdm

        with tqdm(total=total, unit="call", delay=2, leave=False, disable=None) as bar:
            yield bar.update
    elif progress:
        counts = iter(range(1, total + 1))
        yield lambda: progress(next(counts) / total)
    else:
        yield lambda: None
