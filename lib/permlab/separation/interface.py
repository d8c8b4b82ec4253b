"""`expressivity`: how many pairs of graphs a model tells apart."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import accumulate, pairwise
from typing import Any

import networkx as nx
import numpy as np
from tqdm.auto import tqdm

from permlab._core import MAX_SEED, PermlabError, whole_number
from permlab.auditing.own_model import OwnModel
from permlab.calling import Declared
from permlab.calling.declarations import Axes
from permlab.datasets.suites import parts_of
from permlab.separation.decisions import FIRST_COPIES, SURVEYED_COPIES, Survey, means_differ, threshold
from permlab.separation.encoding import Arrays, running, unread_attributes
from permlab.separation.result import Counts, Expressivity
from permlab.separation.sampling import Sampler
from permlab.symmetry.refinement import pooled_classes

MAX_TESTED_PAIRS, MAX_ORDERS, MAX_NODES = 100_000, 100_000, 5000
Progress = bool | Callable[[str, float], object]


def expressivity(
    model: Any,
    pairs: str | Sequence[Sequence[nx.Graph]],
    *,
    like: Any = None,
    axes: Axes = None,
    returns: Axes = None,
    orders: int = 128,
    ids: int = 2,
    seed: int = 0,
    progress: Progress = True,
) -> Expressivity:
    """Count the pairs of graphs that a model tells apart, beside colour refinement with 0, 1 and 2 ids.

    The model runs as it does in an audit: in evaluation mode, and in float64 if it can. It is not trained, and is left
    as it was. Each graph is relabelled at random several times, so neither rounding nor dependence on the order counts
    as a difference. If the output depends on the order or on chance, its means are compared by a statistical test.

    Args:
        model: A module or any function. It may take a PyG batch, `x, edge_index, batch`, a dense `x, adj`, or `adj`
            alone. It returns a row for each graph, or for each node. The rows of nodes are pooled.
        pairs: `"csl"`, `"sr25"`, `"graph8c"`, `"brec"` or `"molecules"`, or a part such as `"brec/cfi"` or
            `"graph8c/hard"`. Or a list of pairs of undirected networkx graphs. In place of a pair, a longer list has
            each of its graphs compared with every other. Nodes may have features, in an attribute `x`. No other
            attribute is read, and edges with different weights are refused.
        like: A batch that the model takes, in any form that `audit` reads. It shows only the form and the number of
            features. By default these are found by trying the model.
        axes: The axes of `like`, as in `audit`.
        returns: The axes of the outputs, as in `audit`.
        orders: The number of relabellings of each graph, for a model that depends on the order or on chance.
        ids: The most ids with which refinement is run, from 0 to 2. It uses fewer if the graphs are too large.
        seed: Fixes the relabellings, and what the model draws.
        progress: Whether to show a progress bar. A function gets the name of each stage, and the share that is done.

    Returns:
        An `Expressivity`. `distinguished` counts the pairs, and `smallest_confused` holds two graphs that look alike.

    >>> import networkx as nx
    >>> pair = nx.cycle_graph(6), nx.disjoint_union(nx.cycle_graph(3), nx.cycle_graph(3))
    >>> result = expressivity(lambda adj: (adj @ adj * adj).sum((1, 2)), [pair])  # It counts triangles.
    >>> result.distinguished, result.refinement
    (1, (0, 1, 1))
    """
    if not callable(model):
        raise PermlabError(f"the model is a {type(model).__name__}; pass a module or a function, and then the pairs")
    orders, ids = whole_number("orders", orders, 2, MAX_ORDERS), whole_number("ids", ids, 0, 2)
    seed, parts = whole_number("seed", seed, 0, MAX_SEED - 1), parts_of(pairs)
    graphs = [graph for part in parts for group in part.groups for graph in group]
    groups = [range(*ends) for ends in pairwise([0, *accumulate(len(g) for part in parts for g in part.groups)])]
    arrays, unread = _as_arrays(graphs), "" if isinstance(pairs, str) else unread_attributes(graphs)
    with _progress_bar(progress) as report:
        with running(model, like, Declared(axes=axes, returns=returns), arrays[0].x, seed) as (subject, encoding):
            stage = _Stage(report, arrays)
            sampler = Sampler(subject, encoding, stage.advance)
            stage.begin("Relabelling", SURVEYED_COPIES)
            survey = Survey.of(sampler, arrays, seed)
            if survey.varies:
                stage.begin("Sampling orders", orders)
                verdicts = _tested(sampler, survey, arrays, groups, orders, seed)
            else:
                verdicts = [[survey.differs(last, slice(group[0], last)) for last in group[1:]] for group in groups]
            reading = f"In its inputs, {encoding.reading}." + " Its rows of nodes were pooled." * sampler.pools_rows
            reading += f" These attributes of the graphs were not read: {unread}." * bool(unread)
        stage.begin("Refining colours", 1)
        classes = []
        for group in groups:
            classes.append(_classes([graphs[index] for index in group], [arrays[index] for index in group], ids))
            stage.advance(sum(len(graphs[index]) for index in group))

    counts = []
    for part, ends in zip(parts, pairwise([0, *accumulate(len(part.groups) for part in parts)]), strict=True):
        by_model = sum(int(row.sum()) for rows in verdicts[slice(*ends)] for row in rows)
        alike = ([_pairs_alike(numbers) for numbers in each] for each in classes[slice(*ends)])
        by_ids = tuple(part.pairs - sum(column) for column in zip(*alike, strict=False))
        counts.append(Counts(part.name, part.pairs, by_model, by_ids))
    # The graphs of a named suite all differ. A user's graphs are known to differ only if refinement shows it.
    known = [np.array(group if isinstance(pairs, str) else own[-1]) for group, own in zip(groups, classes, strict=True)]
    separated = np.concatenate([row for rows in verdicts for row in rows])
    smallest, compared = _smallest_confused(graphs, groups, verdicts, known), orders if survey.varies else FIRST_COPIES
    doubtful = 0 if survey.varies else _doubtful(survey, groups, verdicts)
    return Expressivity(tuple(counts), separated, smallest, survey.varies, compared, reading, survey.coarse, doubtful)


def expressivity_of(own: OwnModel, pairs: Any, **options: Any) -> Expressivity:
    """The expressivity of a model that was loaded from `FILE.py:FUNCTION`."""
    declared: dict[str, Any] = {name: own.options.get(name) for name in ("axes", "returns")}
    return expressivity(own.model, pairs, like=own.inputs, **declared, **options)


def _as_arrays(graphs: Sequence[nx.Graph]) -> list[Arrays]:
    if (largest := max(map(len, graphs))) > MAX_NODES:
        raise PermlabError(f"a graph has {largest:,} nodes; pass graphs of at most {MAX_NODES:,}")
    arrays = list(map(Arrays.of, graphs))
    if len({None if each.x is None else each.x.shape[1:] for each in arrays}) > 1:
        raise PermlabError("the graphs' attributes x differ in shape, or some have none; give all nodes the same shape")
    return arrays


def _tested(
    sampler: Sampler, survey: Survey, arrays: Sequence[Arrays], groups: Sequence[range], orders: int, seed: int
) -> list[list[np.ndarray]]:
    """For each group, and each of its graphs but the first: which earlier graphs have another mean output."""
    pairs = sum(math.comb(len(group), 2) for group in groups)
    if pairs > MAX_TESTED_PAIRS:
        raise PermlabError(
            f"the model depends on the order or on chance, so each of the {pairs:,} pairs needs a test of its own, and "
            f"the limit is {MAX_TESTED_PAIRS:,}; pass fewer pairs, such as the suite 'graph8c/hard'"
        )
    if orders < (needed := 2 * math.floor(threshold(pairs) ** 2 + 1)):
        raise PermlabError(f"{orders} orders could separate none of {pairs:,} pairs; pass at least {needed}")
    verdicts = []
    for group in groups:
        outputs = dict(zip(group, sampler.draw([arrays[i] for i in group], orders, (seed, 2, group[0])), strict=True))
        rows = (
            [means_differ(outputs[last], outputs[i], float(survey.tolerance(last, i)), pairs) for i in group[:place]]
            for place, last in enumerate(group[1:], 1)
        )
        verdicts.append(list(map(np.array, rows)))
    return verdicts


def _doubtful(survey: Survey, groups: Sequence[range], verdicts: list[list[np.ndarray]]) -> int:
    """The number of pairs that were not counted, though their outputs differ steadily."""
    rows = (each for group, own in zip(groups, verdicts, strict=True) for each in zip(group[1:], own, strict=True))
    return sum(int(survey.faintly_differs(last, last - len(row) + np.flatnonzero(~row)).sum()) for last, row in rows)


def _classes(graphs: Sequence[nx.Graph], arrays: Sequence[Arrays], ids: int) -> list[list[int]]:
    """The classes of pooled refinement, with as many of the ids as its limit allows."""
    colours = [each.colours for each in arrays]
    for most in range(ids, 0, -1):
        with suppress(PermlabError):
            return pooled_classes(graphs, most, colours)
    return pooled_classes(graphs, 0, colours)


def _pairs_alike(numbers: Sequence[int]) -> int:
    return sum(math.comb(size, 2) for size in np.bincount(numbers).tolist())


def _smallest_confused(
    graphs: Sequence[nx.Graph], groups: Sequence[range], verdicts: list[list[np.ndarray]], known: Sequence[np.ndarray]
) -> tuple[nx.Graph, nx.Graph] | None:
    """The confused pair with the fewest nodes, and then the fewest edges, among those whose `known` numbers differ."""
    sizes = np.array([len(graph) * MAX_NODES**2 + graph.number_of_edges() for graph in graphs])
    found = []
    for group, rows, numbers in zip(groups, verdicts, known, strict=True):
        for last, row in zip(group[1:], rows, strict=True):
            if len(confused := group[0] + np.flatnonzero(~row & (numbers[: len(row)] != numbers[len(row)]))):
                other = confused[sizes[confused].argmin()]
                found.append((sizes[other] + sizes[last], other, last))
    return (graphs[min(found)[1]], graphs[min(found)[2]]) if found else None


class _Stage:
    """Reports the share of a stage's work that is done, counted in nodes."""

    def __init__(self, report: Callable[[str, float], object], arrays: Sequence[Arrays]) -> None:
        self._report, self._nodes = report, sum(len(each.adjacency) for each in arrays)

    def begin(self, name: str, copies: int) -> None:
        self._name, self._done, self._total = name, 0, copies * self._nodes
        self.advance(0)

    def advance(self, nodes: int) -> None:
        self._done += nodes
        self._report(self._name, self._done / self._total)


@contextmanager
def _progress_bar(progress: Progress) -> Iterator[Callable[[str, float], object]]:
    if callable(progress) or not progress:
        yield progress or (lambda name, share: None)
        return
    layout = "{desc}: {percentage:3.0f}%|{bar}| {elapsed}"
    with tqdm(total=1, bar_format=layout, delay=2, miniters=0, leave=False, disable=None) as bar:

        def report(name: str, share: float) -> None:
            if not bar.disable:
                bar.set_description_str(name, refresh=False)
                bar.n = share
                bar.update(0)

        yield report
