"""A result in words and small tables, which the terminal, the HTML page and the dashboard all show."""

import math
import textwrap
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from permlab._core import plural
from permlab.diagnosis.lists import repeating
from permlab.diagnosis.lists.designs import count_orders, design_size
from permlab.diagnosis.lists.measured import Measured
from permlab.diagnosis.lists.significance import LEVEL

_WIDTH = 100
_POSITIONS_SHOWN, _POINTS_SHOWN = 12, 20


class Table(NamedTuple):
    title: str
    rows: list[list[str]]
    has_header: bool = True
    remark: str = ""
    bar_column: int | None = None
    """A column of shares, which a page also draws as bars."""


def share(value: float | None) -> str:
    return "–" if value is None else f"{value:z.3f}"


def shortened(text: str, most: int = 70) -> str:
    """One line with no control character, so that a user's text cannot send commands to a terminal."""
    line = " ".join("".join(each if each.isprintable() else " " for each in text[: 10 * most]).split())
    return line if len(line) <= most else f"{line[: most - 1]}…"


def verdict(effect: Measured) -> str:
    """The headline. It says first what could not be measured."""
    finding = _finding(effect)
    if effect.ties:
        tied = f"{effect.ties:,} of {plural(_planned_calls(effect), 'call')}"
        finding = f"In {tied}, several items were tied for the highest score. {finding}"
    if any(record.hides_ties for record in effect.records):
        finding += " These are the figures of permlab 0.1, which gave tied scores to the item that sorts first."
    if any(record.rounding for record in effect.records):
        finding += " Values that differ only by rounding errors count as the same."
    if not effect.failures:
        return finding
    failed = f"{sum(effect.failures.values()):,} of {plural(_planned_calls(effect), 'call')} failed"
    rates = zip(effect.records, effect.flip_rates, strict=True)
    if lost := sum(rate is None and len(record.usable) < len(record.calls) for record, rate in rates):
        consequence = f"{lost:,} of {plural(len(effect.records), 'list')} could not be measured"
    else:
        consequence = "not every answer could be compared"
    return f"{failed}, so {consequence}. {finding}"


def _planned_calls(effect: Measured) -> int:
    return sum(len(record.calls) for record in effect.records)


def _finding(effect: Measured) -> str:
    if effect.flip_rate is None:
        return "Nothing can be said, since no list got a usable answer in two different orders."
    lists = plural(sum(rate is not None for rate in effect.flip_rates), "list")
    if not effect.judged and effect.failures:
        return f"The usable answers agree in {lists}, but that cannot tell whether order matters."
    if not effect.judged:
        exhaustive = all(len(each.answers) == count_orders(each.layout) or each.is_left_out for each in effect.records)
        orders = "any order" if exhaustive else "the orders that were sampled"
        return f"No {'ranking' if effect.returns == 'ranking' else 'answer'} changed in {orders} of {lists}."

    changed = _what_changed(effect, lists)
    same, different = repeating.count_outcomes(effect.judged[0].records)
    if effect.p_value == 0:
        return f"Order matters. {changed}, and the function is deterministic."
    if effect.p_value < LEVEL:
        reason = f": {same} repeated calls gave the same answers again" if same == repeating.CALLS else ""
        return f"Order matters. {changed}, and noise does not explain it{reason} (p = {effect.p_value:.3f})."
    if different:
        noise = f"{different} of {same + different} repeated calls gave another answer"
        advice = f"The function is noisy: {noise}. Asking each order twice could show an effect of order too."
    elif effect.repeats == 1:
        advice = "If the function is deterministic, order is the cause. If not, ask each order twice to tell."
    else:
        advice = "More lists or more repeats could show a small effect."
    return f"{changed}, but noise could explain that (p = {effect.p_value:.3f}). {advice}"


def _what_changed(effect: Measured, lists: str) -> str:
    changes = f"changes in {len(effect.judged[-1].flips):,} of {lists}"
    if not effect.flips:
        return f"The best item stays the same, but the ranking below it {changes}"
    if effect.returns == "ranking":
        return f"The ranking {changes} (its first item in {len(effect.flips):,})"
    return f"The answer {changes}"


def setting(effect: Measured) -> str:
    """What was asked, and what it cost."""
    asked = [record for record in effect.records if record.calls]
    counts = sorted({len(record.answers) for record in asked})
    orders = plural(counts[0], "order") if len(counts) == 1 else f"{counts[0]:,} to {counts[-1]:,} orders"
    repeats = f", {effect.repeats:,} times" if effect.repeats > 1 else ""
    if repeated := sum(len(record.repeated) for record in asked):
        repeats += f", and {repeated} of those again"
    cached = f" and {effect.cached:,} from the cache" if effect.cached else ""
    text = f"{plural(len(asked), 'list')} in {orders} each{repeats}: {plural(effect.calls, 'call')}{cached}."
    if pinned := sum(len(record.layout.movable) < len(record.items) for record in asked):
        text += f" Some items stayed in place in {plural(pinned, 'list')}."
    if effect.left_out:
        text += f" Left out: {plural(len(effect.left_out), 'list')} in which an option names others by their letters."
    if unasked := len(effect.records) - len(asked) - len(effect.left_out):
        text += f" The budget left out {plural(unasked, 'list')}."
    elif any(len(record.answers) < design_size(record.layout, effect.orders) for record in asked):
        text += " The budget allowed only a sample of the orders."
    return f"{text} Seed {effect.seed}. {shortened(effect.note, 1000)}".strip()


def tables(effect: Measured, flips: int, width: int) -> list[Table]:
    """All tables that have rows. `flips` is how many lists to show, and `width` how much of each user's text."""
    found = [
        failure_table(effect),
        figure_table(effect),
        curve_table(effect),
        position_table(effect),
        cure_table(effect),
    ]
    found.append(flip_table(effect, flips, width))
    return [table for table in found if len(table.rows) > table.has_header]


def failure_table(effect: Measured) -> Table:
    rows, total = {}, _planned_calls(effect)
    for index, record in enumerate(effect.records if effect.failures else ()):
        for call in record.calls:
            if (problem := call.reply.problem) and problem not in rows:
                first = f"list {index}: {shortened(call.reply.detail, 300)}"
                rows[problem] = [problem, f"{effect.failures[problem]:,} of {total:,}", first]
    remark = "These count as wrong in every accuracy, and are left out of the other figures."
    return Table("Calls that failed", [["problem", "calls", "the first"], *rows.values()], remark=remark)


def figure_table(effect: Measured) -> Table:
    return Table("Figures", [list(row) for row in _figures(effect)], has_header=False)


def _figures(effect: Measured) -> Iterator[tuple[str, str]]:
    if effect.interval:
        low, high = effect.interval
        several = sum(rate is not None for rate in effect.flip_rates) > 1
        sureness = f"95% interval {low:.3f} to {high:.3f}" if several else "one list gives no interval"
        yield "flip rate", f"{share(effect.flip_rate)} of pairs of orders; {sureness}"
    if effect.returns == "ranking" and effect.ranking_flip_rate is not None:
        yield "whole ranking", f"{share(effect.ranking_flip_rate)} of pairs of orders give different rankings"
    if effect.noise_rate is not None:
        yield "noise rate", f"{share(effect.noise_rate)} of pairs of calls in one order"
    if effect.accuracy is not None:
        given = "" if effect.accuracy_as_given is None else f", {share(effect.accuracy_as_given)} as given"
        extremes = f"{share(effect.accuracy_worst)} in the worst order, {share(effect.accuracy_best)} in the best"
        yield "accuracy", f"{share(effect.accuracy)} over the orders{given}, {extremes}"
    for name, value, spread in (
        ("nDCG", effect.ndcg, effect.ndcg_spread),
        ("reciprocal rank", effect.reciprocal_rank, effect.reciprocal_rank_spread),
    ):
        if value is not None:
            yield name, f"{share(value)}, with a standard deviation of {share(spread)} over the orders"
    if effect.spread is not None:
        what = "an item's score" if effect.returns == "scores" else "the value"
        yield "spread", f"{effect.spread:.3g}, the standard deviation of {what} over the orders"
    if effect.agreement is not None:
        yield "agreement", f"{effect.agreement:.3f}, Spearman's correlation between two rankings of a list"


def curve_table(effect: Measured) -> Table:
    """For a long list, it shows positions at equal distances, since the middle matters most."""
    points = list(effect.curve or ())
    step = math.ceil(len(points) / _POINTS_SHOWN) or 1
    rows = [
        [str(point.position), share(point.accuracy), " to ".join(map(share, point.interval)), f"{point.lists:,}"]
        for point in (*points[:-1:step], *points[-1:])
    ]
    header = ["position", "accuracy", "95% interval", "lists"]
    return Table("By the position of the relevant item, counted from 0", [header, *rows], bar_column=1)


def position_table(effect: Measured) -> Table:
    """The table of results by position. For a long list, it shows only the positions at both ends."""
    columns: dict[str, Sequence[float | None] | None] = {
        "share of answers": effect.by_position,
        "with no preference": effect.expected_by_position,
        "accuracy": None if effect.curve else effect.accuracy_by_position,
        "score above its mean": effect.score_by_position,
    }
    shown = {name: values for name, values in columns.items() if values}
    rows = [
        [str(position), *(share(values[position]) for values in shown.values())]
        for position in range(len(effect.by_position or ()))
    ]
    if len(rows) > _POSITIONS_SHOWN:
        rows[_POSITIONS_SHOWN // 2 : -_POSITIONS_SHOWN // 2] = [["…"] * (1 + len(shown))]
    remark = "The accuracy is over the orders in which the right item stands there." if "accuracy" in shown else ""
    return Table("By position, counted from 0", [["position", *shown], *rows], remark=remark, bar_column=1)


def cure_table(effect: Measured, with_arguments: bool = True) -> Table:
    cures = effect.cures if effect.flip_rate is not None else ()
    columns = {
        "method": [cure.method for cure in cures],
        "calls": [f"{cure.calls:,.1f}".removesuffix(".0") for cure in cures],
        "accuracy": [share(cure.accuracy) for cure in cures],
        "flip rate": [share(cure.flip_rate) for cure in cures],
        "order_free": ["" if cure.orders is None else f"orders={cure.orders!r}" for cure in cures],
    }
    if not with_arguments:
        del columns["order_free"]
    if effect.accuracy is None:
        del columns["accuracy"]
    remark = "After sorting, and over all orders, a deterministic function cannot flip."
    if effect.returns == "ranking":
        remark += " These figures are about the first item."
    rows = [list(row) for row in zip(*columns.values(), strict=True)]
    return Table("The cost of removing the effect", [list(columns), *rows], remark=remark)


def flip_table(effect: Measured, most: int, width: int) -> Table:
    """If only the lower places of the rankings change, it shows the rankings."""
    shows_rankings = bool(effect.judged) and not effect.flips
    effect = effect.judged[0] if shows_rankings else effect
    rows = [["list", "flip rate", "order", "ranking, by the positions as given" if shows_rankings else "answer"]]
    for flip in effect.flips[:most]:
        record = effect.records[flip.index]
        about = f"{flip.index}: {shortened(record.context or ', '.join(record.items), width)}"
        first_cells = [about, share(flip.rate)]
        for order, answer in zip(flip.orders, flip.answers, strict=True):
            items = " | ".join(record.in_order(order))
            listed = items if len(items) <= width else str(list(order))
            rows.append([*first_cells, shortened(listed, width), shortened(record.text_of(answer), width)])
            first_cells = ["", ""]
    more = len(effect.flips) - most
    remark = f"There are {more:,} more." if shows_rankings else f"{more:,} more are in the field flips of the result."
    return Table("Lists that flip", rows, remark=remark if more > 0 else "")


def as_text(effect: Measured) -> str:
    opening = [f"Order effect of {shortened(effect.name, 200)}", verdict(effect), setting(effect)]
    blocks = ["\n".join(textwrap.fill(line, _WIDTH) for line in opening)]
    for table in tables(effect, flips=3, width=28):
        widths = [max(map(len, column)) for column in zip(*table.rows, strict=True)]
        lines = ["  ".join(map(str.ljust, row, widths)).rstrip() for row in table.rows]
        blocks.append("\n  ".join(filter(None, [table.title, *lines, table.remark])))
    return "\n\n".join(blocks)
