"""The result of `order_effect`. It shows, saves and replays what was measured."""

import json
from collections.abc import Sequence
from dataclasses import asdict
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import IO, Any

from permlab._core import PermlabError, display, explained
from permlab._core.files import expanded, write_atomically
from permlab.diagnosis.lists import storage, summary
from permlab.diagnosis.lists.cache import is_cache
from permlab.diagnosis.lists.content import label, public_label
from permlab.diagnosis.lists.designs import Order
from permlab.diagnosis.lists.measured import Measured

FIGURES = (
    *("flip_rate", "interval", "noise_rate", "p_value", "by_position", "expected_by_position"),
    *("accuracy", "accuracy_as_given", "accuracy_worst", "accuracy_best", "accuracy_by_position"),
    *("spread", "score_by_position", "agreement", "failures", "cached"),
)
RANKING_FIGURES = ("ndcg", "ndcg_spread", "reciprocal_rank", "reciprocal_rank_spread")


class OrderEffect(Measured):
    """The result of `order_effect`. Print it, show it in Jupyter, or `save` it.

    A measure that cannot be computed from the replies is None, such as the accuracy if no answers were given.
    """

    @cached_property
    def _replies(self) -> dict[tuple[str | None, tuple[str, ...]], list[Any]]:
        """The replies by the text of what was asked. There are several if different items have the same text."""
        replies: dict[tuple[str | None, tuple[str, ...]], list[Any]] = {}
        for record in self.records:
            by_text: dict[tuple[str, ...], dict[Order, Any]] = {}
            for order, reply in record.calls:
                ranks = tuple(record.layout.ranks[item] for item in order)
                by_text.setdefault(record.in_order(order), {})[ranks] = reply.value
            replies |= {(record.context, texts): list(set(found.values())) for texts, found in by_text.items()}
        return replies

    def replay(self, items: Sequence[Any], context: Any = None) -> Any:
        """The recorded reply to these items in this order, found by their text. It is None if that call failed.

        Pass this method in place of the function, to try `order_free` or a smaller design with no new call.
        """
        for text_of in (label, public_label):
            key = None if context is None else text_of(context), tuple(map(text_of, items))
            if len(found := self._replies.get(key, [])) > 1:
                raise PermlabError("different items of this list have the same text; give each a text of its own")
            if found:
                return found[0]
        raise PermlabError("this order of these items was not asked; record every order, with orders='all'")

    def figures(self) -> dict[str, Any]:
        """The settings and the figures, without the records."""
        settings = {name: getattr(self, name) for name in storage.SETTINGS}
        ties = {"ties": self.ties} if self.records[0].shares_ties else {}
        tables: dict[str, Any] = {
            "cures": [asdict(row) for row in self.cures],
            "flips": [asdict(flip) for flip in self.flips],
        }
        optional = {name: getattr(self, name) for name in RANKING_FIGURES} | {
            "ranking_flip_rate": self.ranking_flip_rate if self.returns == "ranking" else None,
            "curve": self.curve and [asdict(point) for point in self.curve],
            "left_out": self.left_out or None,
            "deterministic": self.deterministic or None,
        }
        tables |= {name: value for name, value in optional.items() if value is not None}
        return settings | {name: getattr(self, name) for name in FIGURES} | ties | tables

    def to_json(self) -> str:
        """The figures and the records. `load_order_effect` reads it back."""
        return storage.as_json(self.figures(), self.records)

    def to_html(self) -> str:
        """One page that needs no other file and runs no script."""
        return display.reports().effect_page.page(self)

    def save(self, path: str | PathLike[str]) -> Path:
        """Write the result as JSON or HTML, as the file's suffix says, and return the file's path."""
        file = check_destination(path)
        text = self.to_json() if file.suffix.lower() == ".json" else self.to_html()
        with explained(f"cannot write {file}", "choose a folder that you can write to"):
            write_atomically(file, text.encode(errors="backslashreplace"))
        return file

    def _repr_html_(self) -> str:
        return display.reports().effect_page.fragment(self)

    def __repr__(self) -> str:
        return summary.as_text(self)


def check_destination(path: str | PathLike[str], cache: Path | None = None) -> Path:
    """The file that `save` would write. A command checks it before a long run, whose `cache` may not exist yet."""
    file = Path(path).expanduser()
    if file.suffix.lower() not in (".json", ".html"):
        raise PermlabError(f"cannot tell a format from the name {file.name!r}; end it in .html or .json")
    if not file.parent.is_dir():
        raise PermlabError(f"there is no folder {file.parent}; make it, or choose another")
    if is_cache(file) or (cache is not None and expanded(cache).resolve() == file.resolve()):
        raise PermlabError(f"{file.name} is a cache, whose replies would be lost; save the result under another name")
    return file


def load_order_effect(file: str | PathLike[str] | IO[bytes]) -> OrderEffect:
    """Read a result that `order_effect(...).save("name.json")` wrote.

    Args:
        file: A path, or a file that is open for reading bytes.

    Returns:
        The `OrderEffect`. Its figures are computed again from the stored replies.

    >>> from permlab import bundled
    >>> len(load_order_effect(bundled("data") / "prompts" / "flan-t5-small.json").records)
    40
    """
    if isinstance(file, str | PathLike):
        with explained(f"cannot read {file}", "check the path"):
            content = Path(file).expanduser().read_bytes()
    else:
        content = file.read()
    try:
        settings, records = storage.from_json(json.loads(content))
    except (ValueError, KeyError, TypeError, AttributeError, OverflowError, RecursionError) as error:
        cause = f"it lacks the field {error}" if isinstance(error, KeyError) else str(error).partition(";")[0]
        raise PermlabError(
            f"the file is not a saved result of order_effect ({cause}); save one with effect.save('result.json')"
        ) from error
    return OrderEffect(**settings, records=records)
