"""Comparing two outputs, and turning the sizes of the changes into a verdict."""

import copy
import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Protocol

import torch
from torch import Tensor

THRESHOLD = 1e-5
"""A larger relative change is a fault. Many models compute a norm or a softmax in float32, whatever their weights."""
MASKED_SCORE = 1e8
"""Scores of this magnitude stand for "never", and do not count in the scale of an output."""


class Examples(Protocol):
    def inputs(self) -> Any: ...

    def measure(self, model: Any, dtype: torch.dtype) -> dict[str, float]: ...


@dataclass(frozen=True)
class Verdict:
    """The largest relative change for each kind of fault that was tried, and the precision of the model's weights."""

    sizes: dict[str, float]
    precision: str

    @property
    def kinds(self) -> list[str]:
        """The kinds of fault. Randomness hides all others.

        Ties count only if the order is otherwise harmless, and reflections only if rotations are.
        """
        found = {kind for kind, size in self.sizes.items() if size > THRESHOLD}
        if "random" in found:
            return ["random"]
        if found & {"order", "edge-order"}:
            found.discard("ties")
        if "rotation" in found:
            found.discard("reflection")
        return sorted(found)


def probe(model: Any, examples: Examples) -> Verdict:
    """Judge a copy of the model in evaluation mode: in float64, or in float32 if it fails in float64."""
    try:
        return Verdict(_measure(model, examples, torch.float64), "float64")
    except (RuntimeError, FloatingPointError):
        return Verdict(_measure(model, examples, torch.float32), "float32")


def _measure(model: Any, examples: Examples, dtype: torch.dtype) -> dict[str, float]:
    if isinstance(model, torch.nn.Module):
        model = copy.deepcopy(model).to(dtype).eval()
    with torch.no_grad():
        return examples.measure(model, dtype)


def change(before: Iterable[Tensor], after: Iterable[Tensor]) -> float:
    """The largest difference within any pair of outputs, relative to the largest entry of that pair."""
    return max(_change(a.double(), b.double()) for a, b in zip(before, after, strict=True))


def _change(a: Tensor, b: Tensor) -> float:
    if a.isnan().any() or b.isnan().any():
        raise FloatingPointError("the output holds NaN")
    if a.shape != b.shape:
        return 1.0
    if torch.equal(a, b):
        return 0.0
    entries = torch.stack([a, b]).abs()
    scale = entries.where(entries < MASKED_SCORE, 0).max()
    size = float((a - b)[a != b].abs().max() / scale)
    return size if math.isfinite(size) else 1.0
