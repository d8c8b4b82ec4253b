"""The smallest case found of a fault, in the form that the model reads."""

from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import torch
from torch import Tensor

from permlab._core import PermlabError, plural
from permlab.auditing.inputs.examples import Example, Examples, positions
from permlab.auditing.inputs.formats import Format, arguments
from permlab.auditing.probes.trials import Effect, Judge, relative_change, size_of
from permlab.auditing.runtime.outputs import Axes, as_real
from permlab.auditing.runtime.subject import NotRun, examined

_SHOWN_ROWS, _SHOWN_FEATURES, _RANDOM_CALLS = 8, 4, 20


@dataclass(frozen=True, eq=False, repr=False)
class Witness:
    """Two inputs that should give one example the same output, and do not."""

    effect: Effect
    form: Format
    equivariant: bool
    axes: Sequence[Axes] = ()
    native: bool = False
    """Whether it was measured in the model's own precision, because float64 gives another answer."""

    @cached_property
    def before(self) -> Any:
        """A tensor, `Sets`, `Graphs` or PyG batch, like the audit's inputs."""
        return self.form.join(self.effect.trial.before)

    @cached_property
    def after(self) -> Any:
        return self.form.join(self.effect.trial.after)

    @property
    def rows(self) -> tuple[int, int]:
        """Where the affected example stands in `before` and in `after`."""
        trial = self.effect.trial
        first, second = ([each.name for each in side].index(self.effect.name) for side in (trial.before, trial.after))
        return first, second

    @property
    def examples(self) -> tuple[Example, Example]:
        """The affected example, before and after."""
        return self.effect.trial.before[self.rows[0]], self.effect.trial.after[self.rows[1]]

    @property
    def n(self) -> int:
        """Its number of real elements."""
        return self.examples[0].size

    @property
    def order(self) -> Tensor | None:
        """Where elements or edges were reordered, `after` holds them as `before[order]`."""
        first, second = self.examples
        if self.effect.trial.change == "order":
            return positions(second.slots, first.slots)
        return positions(second.edge_names, first.edge_names) if self.effect.trial.change == "edge-order" else None

    @property
    def swap(self) -> tuple[int, int] | None:
        """The two positions that trade places, if that is all that `order` does."""
        order = self.order
        moved = [] if order is None else (order != torch.arange(len(order))).nonzero()[:, 0].tolist()
        return (moved[0], moved[1]) if len(moved) == 2 else None

    @property
    def outputs(self) -> tuple[Tensor, Tensor]:
        """The example's two outputs, flattened. Rows of an equivariant output are lined up by element."""
        first, second = self.effect.outputs
        return torch.cat(first), torch.cat(second)

    @property
    def size(self) -> float:
        """The largest change in the output, relative to its largest entry."""
        return self.effect.size

    def replay(self, model: Any, *, seed: int = 0) -> float:
        """Run both inputs through a model, perhaps a mended one, as the audit does. Returns the new `size`."""
        trial, name = self.effect.trial, self.effect.name
        with examined(model, self.form, trial.before, self.equivariant, seed) as subject:
            subject.axes = self.axes
            try:
                with subject.natively() if self.native else nullcontext():
                    calls = range(_RANDOM_CALLS if trial.change == "random" else 1)
                    pairs = [Judge(subject, 0).outputs(trial) for _ in calls]
            except NotRun as problem:
                raise PermlabError(f"on the witness, {problem}") from problem
        return max(size_of(first[name], second[name]) for first, second in pairs)

    @property
    def description(self) -> str:
        trial, (first, second) = self.effect.trial, self.examples
        whole, part = ("graph", "node") if first.is_graph else ("set", "element")
        case = f"a {whole} of {plural(first.size, part)}"
        if trial.change == "random":
            return f"call the model twice on {case}"
        if trial.change == "padding":
            old, new = (example.width - example.size for example in (first, second))
            if old == new:
                return f"change the values in {plural(new, 'row')} of padding after {case}"
            return f"go from {old} to {plural(new, 'row')} of padding after {case}"
        if trial.change == "batch":
            if len(trial.before) == 1:
                return f"run {case} alone, then beside {plural(len(trial.after) - 1, f'other {whole}')}"
            same = {each.name for each in trial.before} == {each.name for each in trial.after}
            return f"{'move' if same else 'change the company of'} {case} in a batch of {len(trial.after)}"
        if trial.change == "edge-order":
            part, case = "edge", f"{case} and {plural(len(first.edge_names), 'edge')}"
        if self.swap:
            return f"swap {part}s {self.swap[0]} and {self.swap[1]} of {case}"
        return f"reorder the {part}s of {case}"

    @property
    def change(self) -> str:
        """The entry of the output that changes most, to as many digits as show it."""
        first, second = self.outputs
        if first.shape != second.shape:
            return f"the output goes from {len(first)} to {len(second)} numbers"
        index = int(relative_change(*self.effect.outputs).abs().argmax())
        old, new = float(first[index]), float(second[index])
        digits = next((count for count in range(3, 16) if f"{old:.{count}g}" != f"{new:.{count}g}"), 16) + 1
        entry = f"entry {index} of the output" if len(first) > 1 else "the output"
        return f"{entry} goes from {old:.{digits}g} to {new:.{digits}g}"

    def listing(self) -> list[tuple[str, str]]:
        """The start of each input, as text."""
        trial = self.effect.trial
        sides = {"input": trial.before} if trial.change == "random" else {"before": trial.before, "after": trial.after}
        return [(name, _listed(examples)) for name, examples in sides.items()]

    def to_dict(self) -> dict[str, Any]:
        def fields(inputs: Any) -> dict[str, Any]:
            names = ["x", *["adj"] * (self.form.name == "Graphs"), "mask"]
            pairs = inputs if self.form.sparse else zip(names, arguments(inputs), strict=False)
            return {name: _plain(value) for name, value in pairs if isinstance(value, Tensor)}

        return {
            "description": self.description,
            "n": self.n,
            "before": fields(self.before),
            "after": fields(self.after),
            "rows": list(self.rows),
            "order": None if self.order is None else self.order.tolist(),
            "swap": self.swap and list(self.swap),
            "outputs": [_plain(output) for output in self.outputs],
        }

    def __repr__(self) -> str:
        return f"Witness({self.description}: {self.change})"


def _plain(values: Tensor) -> Any:
    """JSON has no infinity, so the largest finite number stands for it."""
    values = as_real(values)
    return (values.double().nan_to_num() if values.is_floating_point() else values).tolist()


def _listed(examples: Examples) -> str:
    def some(items: list[str], total: int) -> str:
        return ", ".join(items + ["…"] * (total > len(items)))

    def row(values: Tensor) -> str:
        numbers = values.flatten()[:_SHOWN_FEATURES].tolist()
        text = some([f"{each}" if isinstance(each, int) else f"{each:z.3g}" for each in numbers], values.numel())
        return f"[{text}]" if values.ndim else text

    def one(example: Example) -> str:
        values = next(iter(example.nodes.values()), example.slots)
        rows = [("pad " if i >= example.size else "") + row(each) for i, each in enumerate(values[:_SHOWN_ROWS])]
        text = f"[{some(rows, example.width)}]"
        if example.is_graph:
            links = [f"{a}→{b}" for a, b in example.links[:, :_SHOWN_ROWS].T.tolist()]
            text += f" with edges {some(links, example.links.shape[1])}" if links else " with no edges"
        return text

    return " beside ".join([*map(one, examples[:2]), *[f"{len(examples) - 2} more"] * (len(examples) > 2)])
