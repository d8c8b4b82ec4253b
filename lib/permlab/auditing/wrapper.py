"""The module that a repair returns: a user's model, averaged over orders."""

from typing import Any

from torch import Tensor, nn

from permlab._core import as_tensor
from permlab.calling import Declared, Outputs, Subject, names_of
from permlab.pooling.janossy import janossy
from permlab.pooling.structured import structured_janossy
from permlab.symmetry import Graphs, Sets


class OverOrders(nn.Module):
    """The mean of a model over orders of each example's real elements. It shares the model's weights.

    It takes inputs of the form that `subject` has, and gives back the model's types.
    The mask of `Sets` and `Graphs` comes last, and is
    True at the real elements.

    Args:
        subject: The model, with the axes of its inputs and outputs.
        plain: Whether the inputs are one array, `Sets` or `Graphs`, without declarations.
        order: Which orders to use, as for `janossy`.
        samples: The number of random orders to use in place of all, as for `janossy`.
    """

    def __init__(self, subject: Subject, plain: bool, order: str, samples: int | None, seed: int) -> None:
        super().__init__()
        self.model, self.structure, self.padding = subject.model, subject.structure, subject.padding
        self.specs, self.output = subject.outputs.specs, subject.outputs.kind
        self.lists, self.conversions = subject.outputs.lists, subject.conversions
        self.options: dict[str, Any] = {"order": order, "samples": samples, "seed": seed, "shared": True}
        start = ("b", "n") if self.output == "equivariant" else ("b",)
        names = map(names_of, self.specs.values())
        is_dense = plain and all(each == start + ("_",) * (len(each) - len(start)) for each in names)
        self.dense: Any = (Graphs if isinstance(subject.inputs, Graphs) else Sets) if is_dense else None
        """The kind of batch whose orders `janossy` builds all at once, if the inputs are one."""

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        if self.dense:
            return self._on_dense(*args, **kwargs)
        ordered = [axis.name for axis in self.structure.schema.axes.values() if axis.ordered and axis.resizable]
        declared = Declared(self.structure.declared, ordered or False, find_padding=False)
        subject = Subject(self.model, self.structure.inputs_of(args, kwargs), declared)
        subject.conversions = self.conversions
        subject.outputs = Outputs(subject.structure, self.specs, subject.leaves, self.lists)
        return structured_janossy(subject, **self.options)

    def _on_dense(self, x: Any, *more: Any, **named: Any) -> Any:
        subject, x = Subject(self.model, x), as_tensor(x, "x")
        subject.conversions, subject.padding = self.conversions, self.padding
        batch = self.dense(x.reshape(*x.shape[:2], -1), *more, **named)

        def once(rows: Tensor, *adj: Tensor) -> Any:
            mask = None if batch.mask is None else batch.mask.new_ones(rows.shape[:2])
            return subject.call(self.dense(rows.reshape(*rows.shape[:2], *x.shape[2:]), *adj, mask))

        return janossy(once, batch, output=self.output, **self.options)
