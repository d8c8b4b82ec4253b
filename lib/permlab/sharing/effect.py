"""A result of `order_effect`: each list's answer in each of its orders, and the report on all lists."""

from dataclasses import replace
from pathlib import PureWindowsPath

from markupsafe import Markup

from permlab._core import plural
from permlab.diagnosis.lists import ListRecord, OrderEffect, summary
from permlab.diagnosis.lists.designs import Order
from permlab.diagnosis.lists.merging import merged_points
from permlab.figures import prompts
from permlab.reports import effect_page as report, elements
from permlab.sharing.page import Page

_LIST, _ORDER = "list", "order"
_MOST_CHARACTERS, _MOST_ORDERS, _MOST_ITEMS, _WIDTH = 3_000_000, 120, 50, 300
"""Lists are added until they take `_MOST_CHARACTERS` of the file."""


def effect_page(effect: OrderEffect, opening: ListRecord | None = None, order: Order | None = None) -> Page:
    """The page opens on the list `opening` in that `order`. If not all others fit, those that flip come first."""
    effect = replace(effect, name=_without_folders(effect.name))
    asked = [index for index, record in enumerate(effect.records) if record.calls]
    views: dict[int, Markup] = {}
    size = 0
    for index in sorted(asked, key=lambda index: (effect.records[index] is not opening, not effect.flip_rates[index])):
        if size < _MOST_CHARACTERS:
            record = effect.records[index]
            views[index] = _one_list(record, order if record is opening else None)
            size += len(views[index])
    shown = sorted(views)
    titles = [_title(effect, index) for index in shown]
    parts = [
        report.verdict(effect),
        elements.menu(_LIST, "List (⇄: its answer changes)", titles, shown.index(next(iter(views)))),
        elements.switch(_LIST, (views[index] for index in shown)),
    ]
    if len(shown) < len(asked):
        parts.append(elements.small(f"The menu has {len(shown):,} of {len(asked):,} lists. The report covers all."))
    parts += [elements.heading("The report on all lists"), report.whole(effect, from_1=True)]
    holds = (
        f"the name and the settings of the model or function, and the text of {plural(len(asked), 'list')}"
        f"{' at most' if len(shown) < len(asked) else ''}: questions, items, right answers, replies, and the messages "
        "of calls that failed"
    )
    return Page(f"Order effect of {summary.shortened(effect.name)}", elements.joined(parts), holds)


def _without_folders(name: str) -> str:
    """A model that was loaded from a folder is named by its path, which could name its owner."""
    model, word, settings = name.partition(" with ")
    path = PureWindowsPath(model)  # This class reads both kinds of slash.
    return path.name + word + settings if path.anchor or model.startswith("~") else name


def _title(effect: OrderEffect, index: int) -> str:
    record, mark = effect.records[index], "⇄ " if effect.flip_rates[index] else ""
    return f"{mark}{index + 1}: {summary.shortened(record.context or ', '.join(record.items), 120)}"  # as in the report


def _one_list(record: ListRecord, opening: Order | None) -> Markup:
    orders = [order for place, order in enumerate(record.answers) if place < _MOST_ORDERS or order == opening]
    label = "Order" if len(orders) == len(record.answers) else f"Order ({len(orders)} of {len(record.answers):,})"
    start = 0 if opening is None else orders.index(opening)
    replies = elements.menu(_ORDER, label, [prompts.order_name(order) for order in orders], start)
    replies += elements.switch(_ORDER, (_reply(record, order) for order in orders))
    if not prompts.has_polytope(record):
        return replies
    legend = elements.swatches(prompts.answer_legend(record))
    settings = [orders.index(order) if order in orders else None for order in prompts.vertex_orders(record)]
    solid = elements.explorer_as_control(_ORDER, prompts.answers_data(record), settings, 400)
    hint = elements.small("Each vertex is one order, in the colour of its answer. Drag the solid, or click a vertex.")
    return elements.row(legend + solid, replies + hint)


def _reply(record: ListRecord, order: Order) -> Markup:
    """The items as they were presented, and what came back."""
    columns = {
        "position": [str(position + 1) for position in range(len(order))],
        "item": [summary.shortened(record.items[item], _WIDTH) for item in order],
    }
    calls = [call for call in record.usable if call.order == order]
    if calls and record.returns != "value":
        points = merged_points(calls, record.returns, record.layout.given)
        columns[prompts.POINTS[record.returns]] = [f"{points[item]:.3g}" for item in order]
    if record.gold:
        columns["relevant"] = ["yes" if item in record.gold else "" for item in order]
    rows = [list(columns), *map(list, zip(*columns.values(), strict=True))][: 1 + _MOST_ITEMS]
    remark = f"The first {_MOST_ITEMS} of {len(order):,} items are listed." if len(order) > _MOST_ITEMS else ""
    table = summary.Table(summary.shortened(record.context or "", _WIDTH), rows, remark=remark)
    return elements.notice(_answer(record, order)) + report.table(table)


def _answer(record: ListRecord, order: Order) -> str:
    call = next(call for call in record.calls if call.order == order)
    if call.reply.problem:
        return f"This call failed: {summary.shortened(call.reply.detail or call.reply.problem, _WIDTH)}."
    reply = call.reply.value if record.returns == "value" else record.answers[order][0]
    found = {"Answer in this order": reply} | ({} if record.right is None else {"Right answer": record.right})
    texts = {name: summary.shortened(record.text_of(each), _WIDTH).removesuffix(".") for name, each in found.items()}
    return " ".join(f"{name}: {text}." for name, text in texts.items())
