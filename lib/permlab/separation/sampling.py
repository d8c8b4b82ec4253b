"""A model's outputs on relabelled copies of graphs."""

import math
import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
import torch
from torch import Tensor

from permlab._core import PermlabError, temporarily
from permlab.auditing.runtime.arithmetic import tensors_in
from permlab.auditing.runtime.subject import AuditedSubject, NotRun
from permlab.calling import BATCH, OTHER, Examples, Unreadable, as_real, names_of
from permlab.separation.encoding import Arrays, Encoding

_MOST_GRAPHS, _MOST_NODES, _MOST_PAIRS = 256, 2048, 100_000
"""The limits of one batch. The last counts the pairs of nodes, for each of which a dense model may keep a state."""
_DECOMPOSITIONS, _NOISE_UNITS = re.compile("eig|svd|solve|(_|^)p?inv(erse|_ex)?$|det$|lstsq|matrix_exp"), 4
_SUMS = re.compile("sum|mean|softmax|matmul|mm$|^linear$|(scatter|index)_add")
_COLUMNS, _HALF = 4, 2**31


@dataclass(frozen=True, eq=False)
class Sampler:
    subject: AuditedSubject
    encoding: Encoding
    advance: Callable[[int], object]
    """Is told how many nodes each call has held."""

    @property
    def pools_rows(self) -> bool:
        """Whether an output has a row for each node or edge."""
        return any(self.subject.outputs.follows(axis) for axis in self.subject.structure.schema.axes)

    def draw(self, graphs: Sequence[Arrays], copies: int, seed: Sequence[int]) -> np.ndarray:
        """`(graphs, copies, entries)`: the outputs, with each copy relabelled uniformly at random.

        Graphs of one size share their batches in a random order, and need no padding. So neither the place in a batch
        nor its other graphs can make two isomorphic graphs differ, except by chance.
        """
        generator, by_size = np.random.default_rng(seed), defaultdict[int, list[int]](list)
        self.subject.sandbox.seed(int(generator.integers(2**32)))
        for index, graph in enumerate(graphs):
            by_size[len(graph.adjacency)] += range(index * copies, (index + 1) * copies)
        outputs = np.zeros((len(graphs) * copies, 0))
        for n, places in by_size.items():
            generator.shuffle(places)
            size = self._batch_size(n)
            for batch in (places[start : start + size] for start in range(0, len(places), size)):
                examples = tuple(
                    self.encoding.example(graphs[place // copies], generator.permutation(n), name)
                    for name, place in enumerate(batch)
                )
                rows = self._outputs(examples, n).numpy()
                if rows.shape[1] > outputs.shape[1]:  # A larger graph may have more outputs. The others get zeros.
                    outputs = np.pad(outputs, ((0, 0), (0, rows.shape[1] - outputs.shape[1])))
                outputs[batch, : rows.shape[1]] = rows
                self.advance(n * len(batch))
        return outputs.reshape(len(graphs), copies, -1)

    @contextmanager
    def rounding_otherwise(self, direction: int) -> Iterator[None]:
        """Change only the rounding errors, by scaling the weights and the features by a few rounding units.

        Eigenvalues and the like have errors of their own, as large as the rounding of the largest one. They get noise.
        A short sum often has the same error after the scaling, so each sum is scaled too, by a factor of its own.

        Args:
            direction: 1 or −1, the sign of the noise and of the change of the sums. A step may show in only one.
        """
        generator = torch.Generator().manual_seed(0)

        def disturb(name: str, operands: Any, result: Any) -> None:
            if _SUMS.search(name):
                draw = 2 * torch.rand((), generator=generator).item() - 1
                if _is_rounded_sum(name, operands, result):
                    units = direction * _NOISE_UNITS * (draw + math.copysign(1, draw))
                    result.data *= 1 + units * torch.finfo(result.dtype).eps
            for values in tensors_in(result) if _DECOMPOSITIONS.search(name) else ():
                if (values.is_floating_point() or values.is_complex()) and values.numel():
                    noise = direction * torch.randn(values.shape, generator=generator).to(values.device)
                    values.data += _NOISE_UNITS * torch.finfo(values.dtype).eps * values.data.abs().max() * noise

        with self.subject.nudged(0, least_unit=0.0), temporarily(self.subject.arithmetic, observer=disturb):
            yield

    def _batch_size(self, n: int) -> int:
        if not self.subject.structure.batched or self.subject.outputs.totals:
            return 1
        return max(1, min(_MOST_GRAPHS, _MOST_NODES // n, _MOST_PAIRS // n**2))

    def _outputs(self, examples: Examples, n: int) -> Tensor:
        """`(examples, entries)`, in float64."""
        outputs, columns = self.subject.outputs, []
        try:
            leaves = self.subject.leaves(examples)
            for path, spec in outputs.specs.items():
                names = [name for name in names_of(spec) if name != BATCH]
                dims = [dim for dim, name in enumerate(names) if name != OTHER]
                columns.append(torch.stack([_pooled(part, dims) for part in outputs.parts(path, leaves, examples)]))
        except (NotRun, Unreadable) as problem:
            raise PermlabError(f"on graphs of {n} nodes, {problem}; pass graphs that the model takes") from problem
        rows = torch.cat(columns, 1)
        if not rows.isfinite().all():
            raise PermlabError(f"on graphs of {n} nodes, the model returned NaN or infinity; look for a division by 0")
        return rows


def _is_rounded_sum(name: str, operands: Any, result: Any) -> bool:
    """Whether rounding may have changed a sum. Sums of whole numbers are exact, and code may test them for equality."""
    if not (isinstance(result, Tensor) and result.is_floating_point() and result.layout == torch.strided):
        return False
    terms = [each for each in tensors_in(operands) if each.is_floating_point() and each.layout == torch.strided]
    memory = result.untyped_storage().data_ptr()
    if not name.endswith("_") and any(each.untyped_storage().data_ptr() == memory for each in terms):
        return False  # An einsum that adds nothing returns a view of its operand.
    return "softmax" in name or any(each.frac().any() for each in terms)


def _pooled(part: Tensor, dims: list[int]) -> Tensor:
    """One graph's output as a vector. Rows of nodes or edges lie along `dims`.

    Those rows are summed. A sum hides rows that differ and have one total, as after a softmax over the nodes. So they
    also get a sorting embedding with a random key, which tells almost any two multisets apart at any scale.
    """
    values = _as_floats(part)
    if not dims:
        return values.flatten()
    rows = values[..., None].movedim(dims, list(range(len(dims)))).flatten(0, len(dims) - 1).flatten(1)
    key, weights = _random_columns(rows.shape[1]), _random_columns(len(rows))
    return torch.cat([rows.sum(0), ((rows @ key).sort(0).values * weights).sum(0)])


def _as_floats(values: Tensor) -> Tensor:
    """Whole numbers are split into two halves, since float64 would lose the last digits of a hash."""
    if values.dtype == torch.int64:
        values = torch.stack([values.div(_HALF, rounding_mode="trunc"), values.fmod(_HALF)], -1)
    return as_real(values).double()


@lru_cache(8)
def _random_columns(length: int) -> Tensor:
    """Always the same `(length, _COLUMNS)` numbers, in columns of about the length 1."""
    return torch.randn(length, _COLUMNS, generator=torch.Generator().manual_seed(0)).double() / max(length, 1) ** 0.5
