"""A result as JSON. What is read back is checked, since the file may come from anywhere."""

from collections.abc import Sequence
from typing import Any

from permlab._core import PermlabError, one_of, whole_number
from permlab.diagnosis.lists.content import label
from permlab.diagnosis.lists.designs import MAX_CALLS, MAX_SEED, Layout, checked_design
from permlab.diagnosis.lists.records import Call, ListRecord
from permlab.diagnosis.lists.replies import READERS, json_line, right_answer, stored_reply

FORMAT = 1
KIND = "order_effect"
SETTINGS = ("name", "note", "returns", "orders", "repeats", "seed", "calls", "deterministic")


def as_json(figures: dict[str, Any], records: Sequence[ListRecord]) -> str:
    """Each figure and each list has a line of its own."""
    opening = {"permlab": KIND, "format": FORMAT} | figures
    fields = [f'"{name}": {json_line(value)}' for name, value in opening.items()]
    lists = ",\n  ".join(json_line(_stored(record)) for record in records)
    return "{\n " + ",\n ".join([*fields, f'"lists": [\n  {lists}\n ]']) + "\n}\n"


def _stored(record: ListRecord) -> dict[str, Any]:
    return {
        "context": record.context,
        "items": record.items,
        "right": record.right,
        "ranks": record.layout.ranks,
        "movable": record.layout.movable,
        "calls": [{"order": call.order, **call.reply.to_dict()} for call in record.calls],
    }


def from_json(stored: dict[str, Any]) -> tuple[dict[str, Any], tuple[ListRecord, ...]]:
    """The settings and the records. A file without the figure `ties` is of permlab 0.1, and keeps its figures."""
    if not isinstance(stored, dict) or stored.get("permlab") != KIND:
        raise PermlabError("it holds something else")
    if stored["format"] != FORMAT:
        raise PermlabError(f"it has format {stored['format']}, which needs a newer permlab")
    returns = one_of("returns", stored["returns"], READERS)
    records = tuple(_record(each, returns, "ties" in stored) for each in stored["lists"])
    if not any(record.calls for record in records):
        raise PermlabError("it holds no call")
    settings = {
        "name": label(stored["name"]),
        "note": label(stored["note"]),
        "returns": returns,
        "orders": checked_design(stored["orders"]),
        "repeats": whole_number("repeats", stored["repeats"], 1, MAX_CALLS),
        "seed": whole_number("seed", stored["seed"], 0, MAX_SEED),
        "calls": whole_number("calls", stored["calls"], 0, sum(len(record.calls) for record in records)),
        "deterministic": stored.get("deterministic") is True,
    }
    return settings, records


def _record(stored: dict[str, Any], returns: str, shares_ties: bool) -> ListRecord:
    items = tuple(map(label, stored["items"]))
    n = len(items)

    def positions(what: str, values: Any) -> tuple[int, ...]:
        return tuple(whole_number(what, value, 0, n - 1) for value in values)

    movable = sorted(set(positions("a position", stored["movable"])))
    layout = Layout(positions("a rank", stored["ranks"]), tuple(movable))
    if not items or len(layout.ranks) != n or len(set(layout.ranks)) != max(layout.ranks) + 1:
        raise PermlabError("the ranks of a list do not fit its items")
    calls = []
    for call in stored["calls"]:
        order = tuple(map(int, call["order"]))
        if tuple(sorted(order)) != layout.given or layout.placed([order[each] for each in layout.movable]) != order:
            raise PermlabError(f"{list(order)[:20]} is no order of its list")
        calls.append(Call(order, stored_reply(call, returns, n)))
    right = right_answer(stored["right"], returns)
    if right is not None and returns != "value":
        whole_number("a right answer", right, 0, n - 1)
    context = None if stored["context"] is None else label(stored["context"])
    return ListRecord(items, context, layout, right, returns, tuple(calls), shares_ties)
