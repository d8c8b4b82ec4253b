"""Calling a student's function, and putting its failures into words."""

import inspect
from collections.abc import Callable, Iterator, Sequence
from copy import deepcopy
from numbers import Real
from typing import Any

import numpy as np
import torch
from torch import Tensor

Answer = Callable[..., Any]
_REPEATS = 3


class Blank(Exception):
    """The function returns nothing."""


class Wrong(Exception):
    """The message says what is wrong, with a counterexample."""


class NotFinite(Wrong):
    """The function gives NaN or infinity."""


def text(value: Any) -> str:
    """A value as a student would type it. A function is described by its docstring."""
    if hasattr(value, "tolist"):
        return text(value.tolist())
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(text, value))}]"
    if callable(value):
        return f"({value.__doc__})"
    return f"{value + 0.0:.5g}" if isinstance(value, float) else str(value)


def called(answer: Answer, *arguments: Any) -> str:
    """Such as `f(x=[1, 2], k=2)`."""
    names = [f"{name}=" for name in inspect.signature(answer).parameters] if inspect.isfunction(answer) else []
    listed = (name + text(value) for name, value in zip(names + [""] * len(arguments), arguments, strict=False))
    return f"{getattr(answer, '__name__', 'f')}({', '.join(listed)})"


def result(answer: Answer, *arguments: Any, shape: tuple[int, ...] | None = None) -> Tensor:
    """What the function returns for copies of the arguments, as finite numbers of the given shape."""
    try:
        value = answer(*deepcopy(arguments))
        value = list(value) if isinstance(value, Iterator) else value
    except Exception as error:
        raise Wrong(f"{called(answer, *arguments)} raised {type(error).__name__}: {error}") from error
    if value is None or value is ...:
        raise Blank
    if hasattr(value, "indices") and isinstance(value, tuple):
        raise Wrong(f"{called(answer, *arguments)} gives values together with their indices. Add .values to it.")
    try:
        numbers = _as_tensor(value).float()
    except (TypeError, ValueError, RuntimeError) as error:
        raise Wrong(f"{called(answer, *arguments)} gives {text(value)}, which is no array of numbers.") from error
    if shape == () and numbers.numel() == 1:
        numbers = numbers.reshape(())
    if shape is not None and numbers.shape != shape:
        wanted = f"the shape {shape}" if shape else "one number"
        raise Wrong(f"{called(answer, *arguments)} has the shape {tuple(numbers.shape)}, but should have {wanted}.")
    if not numbers.isfinite().all():
        raise NotFinite(f"{called(answer, *arguments)} gives {text(numbers)}, which is not finite.")
    return numbers


def repeatable(answer: Answer, *arguments: Any, shape: tuple[int, ...] | None = None) -> Tensor:
    """The same, for a check that compares orders. Chance would look like a dependence on order, so it is named."""
    first = result(answer, *arguments, shape=shape)
    for _ in range(_REPEATS):
        if not close(again := result(answer, *arguments, shape=shape), first):
            raise Wrong(
                f"It is random: {called(answer, *arguments)} gives {text(first)}, and then {text(again)}. Draw any "
                "random numbers, or create any layer, once and outside the function."
            )
    return first


def close(one: Any, other: Any) -> bool:
    return torch.allclose(torch.as_tensor(one).float(), torch.as_tensor(other).float(), rtol=1e-3, atol=1e-3)


def expect(answer: Answer, *arguments: Any, wanted: Any, because: str) -> None:
    got = result(answer, *arguments, shape=tuple(torch.as_tensor(wanted).shape))
    if not close(got, wanted):
        raise Wrong(f"{called(answer, *arguments)} gives {text(got)}, but {because} {text(wanted)}.")


def small_sets(*row: int, sizes: tuple[int, ...] = (2, 3, 4, 5)) -> Iterator[Tensor]:
    """Sets of one-digit numbers, smallest first, so that the first counterexample is easy to read."""
    for n in sizes:
        for _ in range(6):
            yield torch.randint(-4, 6, (n, *row)).float()


def same_rows(x: Tensor, y: Tensor) -> bool:
    """Whether two arrays list the same set."""
    return x.shape == y.shape and close(sorted(x.tolist()), sorted(y.tolist()))


def _as_tensor(value: Any) -> Tensor:
    if isinstance(value, np.ndarray):
        return torch.as_tensor(value.copy())  # torch refuses a reversed view, such as np.sort(x)[::-1].
    if isinstance(value, Sequence | Iterator) and not isinstance(value, str):
        return torch.stack([_as_tensor(part) for part in value])
    return torch.as_tensor(float(value) if isinstance(value, Real) else value)
