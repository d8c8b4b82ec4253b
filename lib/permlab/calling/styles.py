"""The search for a way to call a model: its array library, its precision, and whether it needs autograd."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import product
from typing import Any, TypeVar

import torch
from torch import Tensor

from permlab.calling.arrays import Conversion
from permlab.calling.sandbox import Sandbox
from permlab.calling.subject import Subject

Result = TypeVar("Result")


@dataclass(frozen=True)
class CallStyle:
    """One way of calling a model."""

    conversion: Conversion
    dtype: torch.dtype | None = None
    """What floating-point inputs are cast to. None leaves them as they are."""
    gradients: bool = False
    """Whether autograd is on, for a model that differentiates inside its forward pass."""
    wide: bool = False
    """Whether the weights and all operations are in float64."""
    pretend: torch.dtype | None = None
    """The type that float64 tensors report, for code that checks the type of its tensors."""

    def cast(self, values: Tensor) -> Tensor:
        return values.to(self.dtype) if self.dtype and values.is_floating_point() else values


def call_styles(
    conversions: Iterable[Conversion], dtypes: Sequence[torch.dtype | None], widened: torch.dtype | None = None
) -> Iterator[CallStyle]:
    """The ways to call a model with inputs of one of the `dtypes`, in the order in which they are tried.

    If `widened` gives the model's own precision, the ways that run it in float64 come first.
    """
    for conversion in conversions:
        if widened:
            yield (wide := CallStyle(conversion, torch.float64, wide=True))
            if not conversion.leaves_torch:
                yield from (replace(wide, pretend=widened), replace(wide, gradients=True))
        yield from (CallStyle(conversion, dtype, gradients) for gradients, dtype in product((False, True), dtypes))


class StyledSubject(Subject):
    """A subject that runs in an open sandbox, in the first style that suits its model."""

    sandbox: Sandbox
    style: CallStyle
    problems: dict[CallStyle, Exception]
    """What went wrong in each style that the last search has tried."""

    def use(self, style: CallStyle) -> None:
        self.style, self.conversions = style, [style.conversion]

    def undo(self) -> None:
        """Undo what the last call has left in the model."""
        self.sandbox.reset()

    def search(self, styles: Iterable[CallStyle], attempt: Callable[[], Result], failures: Any) -> Result | None:
        """Keep the first style in which `attempt` raises none of the `failures`, and return its result.

        The result is None if no style works.
        """
        self.problems = {}
        for style in styles:
            self.use(style)
            try:
                self.sandbox.load(style.wide)
                return attempt()
            except failures as problem:
                self.problems[style] = problem
                self.undo()
        return None

    def call(self, inputs: Any) -> Any:
        if not self.style.gradients:
            return super().call(inputs)
        with torch.enable_grad():
            return super().call(inputs)
