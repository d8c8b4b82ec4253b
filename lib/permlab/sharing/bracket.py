"""The bracket around a key's lower Lipschitz constant, with the pairs that the search went through."""

from collections.abc import Mapping, Sequence

import torch
from markupsafe import Markup
from torch import Tensor

from permlab._core import Device, format_matrix
from permlab.figures.board import columns_figure
from permlab.figures.lipschitz import closing_figure, distances_figure, interval_figure, pair_figure
from permlab.figures.theme import literal
from permlab.reports import elements
from permlab.sharing.page import Page
from permlab.sorting.lipschitz import Lipschitz, lipschitz
from permlab.sorting.ratios import SampledRatios, pair_distances
from permlab.sorting.search.worst_pair import SearchStep

POINTS = 3
"""The bracket of a run's key is for sets of so many points."""
_SEARCH, _HEIGHT, _MOST_PAIRS, _WRITTEN_ENTRIES = "search", 360, 12, 512
_QUICK_STARTS, _QUICK_STEPS, _LAST_NODES = 32, 40, 500


def bracket_page(key: Tensor, result: Lipschitz, steps: Sequence[SearchStep], sampled: SampledRatios | None) -> Page:
    """`steps` are what `lipschitz` passed to its `progress` function, and `sampled` are random pairs for that key."""
    x, y = result.witness
    constants = {"Upper constant σ₁, proven": f"{result.upper:.4g}"}
    if sampled:
        constants[f"Least of {len(sampled.ratios):,} pairs, sampled"] = f"{sampled.least:.4g}"
    constants["Worst pair found, witnessed"] = _ratio(result.lower_witnessed, result)
    constants["Lower bound, proven"] = f"{result.lower_proven:.4g}"

    pairs = [*_records(steps, result), torch.stack([x, y])]
    distances = (pair_distances(pair[0], pair[1], key) for pair in pairs)
    ratios = [_ratio(float(after / before), result) for before, after in distances]
    titles = [*["A pair on the way"] * (len(pairs) - 1), "The worst pair found"]
    points = [pair_figure(pair[0], pair[1], key, title, _HEIGHT) for pair, title in zip(pairs, titles, strict=True)]
    columns = [columns_figure(pair, key, _HEIGHT) for pair in pairs]
    figures = [elements.charts(_SEARCH, points), elements.charts(_SEARCH, columns)]
    figures += [elements.chart(distances_figure(sampled, result, _HEIGHT))] if sampled else []
    texts = [f"ratio {ratio}" for ratio in ratios]
    parts = [
        elements.readings(constants),
        elements.notice(result.summary),
        elements.slider(_SEARCH, "The search for the worst pair", texts) if len(pairs) > 1 else "",
        elements.row(*figures, widths=(3, 3, 4)[: len(figures)]),
        elements.row(elements.chart(closing_figure(steps, _HEIGHT)), _evidence(key, result)),
    ]
    title = f"A key of {len(key)} rows and {key.shape[1]} columns, on sets of {len(x):,} points"
    holds = "the key, its constants, and pairs of sets that permlab made up. It holds no example and no other weights"
    return Page(title, elements.joined(parts), holds)


def brackets_by_step(control: str, keys: Mapping[int, Tensor], title: str, device: Device) -> Markup:
    """The three constants of a key at each step. Only the last key gets the full search, and a proof."""
    figures = []
    for step, key in keys.items():
        if step == max(keys):
            result, effort = lipschitz(key, POINTS, proof_nodes=_LAST_NODES, device=device), ""
        else:
            result = lipschitz(key, POINTS, starts=_QUICK_STARTS, steps=_QUICK_STEPS, proof_nodes=0, device=device)
            effort = ", from a short search"
        figures.append(interval_figure(result, f"{literal(title)}<br><sup>step {step:,}{effort}</sup>", 200))
    return elements.charts(control, figures)


def _records(steps: Sequence[SearchStep], result: Lipschitz) -> list[Tensor]:
    """The pairs that were clearly worse than all before them, except for the final one."""
    records: list[SearchStep] = []
    for step in steps:
        is_record = not records or step.ratio < 0.99 * records[-1].ratio
        if is_record and step.ratio > 1.01 * result.lower_witnessed + 1e-9 * result.upper:
            records.append(step)
    return [step.pair for step in records[:: 1 + len(records) // _MOST_PAIRS]]


def _ratio(value: float, result: Lipschitz) -> str:
    return "0, to rounding" if value <= 1e-12 * result.upper else f"{value:.4g}"


def _evidence(key: Tensor, result: Lipschitz) -> Markup:
    lines = [
        "A ratio is the distance between two sets' sorted columns, over the distance between the sets. "
        "Random pairs can only overestimate the lower constant.",
        f"The proven end: {result.proof}.",
    ]
    matrices = {"The key": key, "The worst pair's X": result.witness[0], "Its Y": result.witness[1]}
    lines += [
        f"{name}, row by row: " + "; ".join(format_matrix(matrix.tolist()).splitlines())
        for name, matrix in matrices.items()
        if matrix.numel() <= _WRITTEN_ENTRIES
    ]
    return elements.joined(map(elements.small, lines))
