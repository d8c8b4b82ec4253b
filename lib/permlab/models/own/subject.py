"""A copy of a user's module with a few training examples, on which experiments are made."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.autograd.graph import Node

from permlab._core import PermlabError, borrowed_generators
from permlab.models.layers import Shape
from permlab.models.own.convention import Convention, arguments_for, rows_from
from permlab.symmetry import Batch


@dataclass
class Subject:
    """The experiments may change this module."""

    module: nn.Module
    batch: Batch
    """The examples, in the form that the module reads."""
    dtype: torch.dtype
    shape: Shape

    @property
    def name(self) -> str:
        return type(self.module).__name__

    def rows(self, batch: Batch, convention: Convention, **changed: Tensor) -> Tensor:
        """The outputs for a batch. `changed` replaces some arguments. Every call draws the same random numbers."""
        arguments = arguments_for(self.module, batch, convention, self.dtype)
        arguments.arguments.update(changed)
        with borrowed_generators(0):
            return rows_from(self.module, arguments, len(batch), self.shape.outputs)

    @contextmanager
    def borrowed_weights(self) -> Iterator[list[nn.Parameter]]:
        """The weights that are not integers. The block may replace their `data`, and unfreeze them."""
        weights = [each for each in self.module.parameters() if each.is_floating_point() or each.is_complex()]
        before = [(each.data, each.requires_grad) for each in weights]
        try:
            yield weights
        finally:
            for weight, (data, requires_grad) in zip(weights, before, strict=True):
                weight.data, weight.requires_grad = data, requires_grad


class ForeignPartError(PermlabError):
    """The copy uses something that is no part of it."""

    def __init__(self, module: str, what: str) -> None:
        super().__init__(
            f"your {module} uses {what} that is not registered in it, or that it reaches through a global variable, "
            "so a copy cannot train it; reach it through self, keep lists of layers in an nn.ModuleList, "
            "or freeze it with requires_grad_(False) and eval()"
        )


def noise_like(values: Tensor) -> Tensor:
    """Standard normal numbers from the CPU's generator, which `find_convention` has seeded."""
    return torch.randn(values.shape).to(values)


def steps_behind(outputs: Tensor) -> Iterator[Node]:
    """Every operation through which a gradient would flow back from these outputs."""
    waiting, seen = [outputs.grad_fn], set()
    while waiting:
        node = waiting.pop()
        if node is not None and node not in seen:
            seen.add(node)
            waiting += [before for before, _ in node.next_functions]
            yield node


def leaves_behind(outputs: Tensor) -> list[Tensor]:
    """The tensors that would get a gradient from these outputs."""
    return [node.variable for node in steps_behind(outputs) if hasattr(node, "variable")]
