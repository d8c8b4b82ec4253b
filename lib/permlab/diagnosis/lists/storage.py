"""A result as JSON. What is read back is checked, since the file may come from anywhere."""

from collections.abc import Sequence
from typing import Any

from permlab._core import PermlabError, one_of, whole_number
from permlab.diagnosis.lists.content import label
from permlab.diagnosis.lists.designs import MAX_CALLS, MAX_SEED, Layout, checked_design
from permlab.diagnosis.lists.given import read_gains
from permlab.diagnosis.lists.records import Call, Grade, ListRecord
from permlab.diagnosis.lists.replies import READERS, json_line, plain_value, right_answer, stored_reply

FORMAT = 1
KIND = "order_effect"
SETTINGS = ("name", "note", "returns", "orders", "repeats", "seed", "calls")


def as_json(figures: dict[str, Any], records: Sequence[ListRecord]) -> str:
    """Each figure and each list has a line of its own."""
    opening = {"permlab": KIND, "format": FORMAT} | figures
    fields = [f'"{name}": {json_line(value)}' for name, value in opening.items()]
    lists = ",\n  ".join(json_line(_stored(record)) for record in records)
    return "{\n " + ",\n ".join([*fields, f'"lists": [\n  {lists}\n ]']) + "\n}\n"


def _stored(record: ListRecord) -> dict[str, Any]:
    optional = {
        "gains": record.gains,
        "grades": [(reply, *grade) for reply, grade in (record.grades or {}).items()],
        "repeated": _stored_calls(record.repeated),
        "left_out": record.is_left_out,
    }
    return {
        "context": record.context,
        "items": record.items,
        "right": record.right,
        "ranks": record.layout.ranks,
        "movable": record.layout.movable,
        **{name: value for name, value in optional.items() if value},
        "calls": _stored_calls(record.calls),
    }


def _stored_calls(calls: Sequence[Call]) -> list[dict[str, Any]]:
    return [{"order": call.order, **call.reply.to_dict()} for call in calls]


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
        "calls": whole_number("calls", stored["calls"], 0, sum(len(each.calls + each.repeated) for each in records)),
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
    calls, repeated = (_calls(each, layout, returns) for each in (stored["calls"], stored.get("repeated", ())))
    if not {call.order for call in repeated} <= {call.order for call in calls}:
        raise PermlabError("it repeats a call that was not made")
    right = right_answer(stored["right"], returns)
    if right is not None and returns != "value":
        whole_number("a right answer", right, 0, n - 1)
    context = None if stored["context"] is None else label(stored["context"])
    gains = read_gains("gold", dict(enumerate(stored.get("gains", ()))), n)
    grades = _grades(stored["grades"], calls + repeated) if returns == "value" and "grades" in stored else None
    is_left_out = stored.get("left_out") is True and not calls
    return ListRecord(items, context, layout, right, returns, calls, shares_ties, gains, grades, repeated, is_left_out)


def _calls(stored: Sequence[dict[str, Any]], layout: Layout, returns: str) -> tuple[Call, ...]:
    calls = []
    for call in stored:
        order = tuple(map(int, call["order"]))
        if tuple(sorted(order)) != layout.given or layout.placed([order[each] for each in layout.movable]) != order:
            raise PermlabError(f"{list(order)[:20]} is no order of its list")
        calls.append(Call(order, stored_reply(call, returns, len(order))))
    return tuple(calls)


def _grades(stored: Sequence[Sequence[Any]], calls: Sequence[Call]) -> dict[Any, Grade]:
    grades = {plain_value(reply): Grade(plain_value(same_as), score) for reply, same_as, score in stored}
    replies = {call.reply.value for call in calls if not call.reply.problem}
    if not replies | {grade.same_as for grade in grades.values()} <= grades.keys():
        raise PermlabError("a reply lacks the metric's grade")
    if not all(grade.score is None or 0 <= grade.score <= 1 for grade in grades.values()):
        raise PermlabError("a grade is not between 0 and 1")
    return grades
