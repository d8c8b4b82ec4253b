"""A user's model, loaded from `FILE.py:FUNCTION`, and its form for the tools that look at one number of one input."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import torch
from torch import Tensor

from permlab._core import PermlabError, load_function, one_of, users_code
from permlab.auditing.inputs.examples import Example, Examples
from permlab.auditing.inputs.formats import Format, split
from permlab.auditing.interface import OUTPUT_KINDS
from permlab.auditing.runtime.subject import NotRun, Subject, examined
from permlab.symmetry import Batch, Graphs, Model, Sets


@dataclass(frozen=True, eq=False)
class OwnModel:
    name: str
    model: Any
    inputs: Any
    output: str = "invariant"

    @cached_property
    def _parts(self) -> tuple[Format, Examples]:
        return split(self.inputs)

    @property
    def examples(self) -> Examples:
        return self._parts[1]

    @property
    def mixable(self) -> bool:
        """Whether there is anything between two orders of an input: not for token ids, nor for a list of edges."""
        return not self._parts[0].sparse and self.examples[0].nodes["x"].is_floating_point()

    def example(self, index: int) -> Batch:
        """One example as a batch, without padding. A PyG graph is stood for by the numbers of its nodes."""
        example = self.examples[index].trimmed()
        if self._parts[0].sparse:
            return Sets(torch.arange(example.size)[None])
        x = example.nodes["x"][None]
        return (Sets(x) if example.adj is None else Graphs(x, example.adj[None])).to("cpu", torch.float64)

    @contextmanager
    def function(self, index: int = 0) -> Iterator[Model]:
        """The model as a map from batches like `example(index)` to flat float64 outputs, which carry gradients.

        It runs as in an audit, and is left as it was. The rows of an equivariant output are summed.
        """
        (form, given), like = self._parts, self.examples[index].trimmed()
        with examined(self.model, form, given, self.output == "equivariant", 0) as subject:

            def function(x: Tensor, adj: Tensor | None = None) -> Tensor:
                if form.sparse:
                    examples = [like.take(order) for order in x]
                else:
                    size, matrices = x.shape[1], [None] * len(x) if adj is None else adj
                    pairs = zip(x, matrices, strict=True)
                    examples = [Example(0, size, torch.arange(size), {"x": rows}, links) for rows, links in pairs]
                return _outputs(subject, [replace(each, name=name) for name, each in enumerate(examples)])

            yield function


def _outputs(subject: Subject, examples: list[Example]) -> Tensor:
    """A `Data` is one graph, and a stale cache must meet each order in turn, so those take one example a call."""
    lots = [(each,) for each in examples] if subject.form.name == "Data" or subject.stateful else [tuple(examples)]
    try:
        outputs = [parts for lot in lots for parts in subject.run(lot, fresh=False, tracked=True).values()]
    except NotRun as problem:
        raise PermlabError(f"on this page's inputs, {problem}") from problem
    if subject.equivariant:
        outputs = [[part.view(examples[0].size, -1).sum(0) for part in parts] for parts in outputs]
    return torch.stack([torch.cat(parts) for parts in outputs])


def load_model(target: str) -> OwnModel:
    """Run a file, and call its function. That returns `model, inputs`, or `model, inputs, "equivariant"`."""
    build = load_function(target, "returns a model and its inputs")
    with users_code(build.file):
        result = build.call()
    if not isinstance(result, tuple | list) or len(result) not in (2, 3) or not callable(result[0]):
        raise PermlabError(f"{build.name}() returned a {type(result).__name__}; end it with: return model, inputs")
    output = one_of("output", result[2] if len(result) == 3 else "invariant", OUTPUT_KINDS)
    return OwnModel(build.title, result[0], result[1], output)
