"""Pooling a function that is written for NumPy, JAX or pandas. The sums themselves are always taken in torch."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from permlab._core import PermlabError, as_tensor
from permlab._core.nested import mapped, tensors_in, values_in
from permlab.calling import Subject, leaves_of
from permlab.calling.padding import requires_padding
from permlab.symmetry import Batch


class OnTensors:
    """A function of dense arrays, as a function from tensors to tensors. It gets arrays of the library of `x`.

    If the function requires a mask or lengths, as it would for `batch`, those say that nothing is padding.
    """

    def __init__(self, f: Any, x: Any, batch: Batch | None = None) -> None:
        self.f = f
        self.kind: Any = None
        """`Sets` or `Graphs`, if the function must be told about the padding."""
        self.subject = None if torch.compiler.is_compiling() else Subject(f, x)
        self.result: Any = None
        """What the function has last returned, if that was not a tensor."""
        if self.subject and batch is not None and requires_padding(f, batch):
            self.kind = type(batch)
            with self.subject.sandboxed():
                self.subject.padding = self.subject.settle_padding(batch)

    def __call__(self, *values: Tensor) -> Any:
        if self.subject is None:
            return self.f(*values)
        if any(each.requires_grad for each in values):  # Another library would lose the gradient.
            self.subject.conversions = self.subject.conversions[:1]
        others = self.subject.conversions[1:]
        if isinstance(result := self.subject.call(self.kind(*values) if self.kind else values), Tensor):
            return result
        tensors = mapped(lambda _, each: as_tensor(each, "f's result") if _library(each) else each, result)
        if others and any(each.shape[:1] != values[0].shape[:1] for each in tensors_in(tensors)):
            self.subject.conversions = others  # Code for torch, such as x.max(1)[0], can mean something else in NumPy.
            return self(*values)
        self.result = result
        return tensors


def given_back(means: Any, result: Any) -> Any:
    """Some tensors, as arrays of the library in which a function has given its `result`."""
    if result is None or leaves_of(result):
        return means
    library = next(filter(None, map(_library, values_in(result).values())), np)
    return mapped(lambda _, each: library.asarray(each.numpy())[()] if isinstance(each, Tensor) else each, means)


def in_table(columns: Any, like: Any) -> Any:
    """A Series or a DataFrame with the labels of `like`, around an array or a dictionary of arrays."""
    if any(dtype.kind not in "biuf" for dtype in ([like.dtype] if like.ndim == 1 else like.dtypes)):
        raise PermlabError("the function returns a column that holds no numbers, and so has no mean; leave it out")
    table = type(like)(columns, index=like.index)
    return table.rename(like.name) if like.ndim == 1 else table.set_axis(like.columns, axis=1)


def _library(value: Any) -> Any:
    return value.__array_namespace__() if hasattr(value, "__array_namespace__") else None
