"""`torch.utils.checkpoint` runs a function again in the backward pass. The gradient is wrong if that run differs."""

import inspect
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor
from torch.utils.checkpoint import CheckpointFunction, checkpoint
from torch.utils.module_tracker import ModuleTracker

from permlab._core.errors import PermlabError
from permlab._core.layers import layer_name, tapped

_CHECKPOINT = inspect.unwrap(checkpoint).__code__
_REENTRANT = CheckpointFunction.forward.__code__


def is_backward_pass() -> bool:
    """Whether a backward pass is running. A model that runs during one is being recomputed."""
    return bool(ModuleTracker().is_bw)


def will_run_again() -> bool:
    """Whether the caller runs inside a checkpoint that a backward pass repeats."""
    return _repeating_checkpoints(None) > 0


@contextmanager
def changed_output(model: Any, name: str, change: Callable[[Tensor], Tensor], remedy: str) -> Iterator[None]:
    """As `tapped`, but it raises an error if a checkpoint would run the layer after the block, without the change."""
    layer = model.get_submodule(layer_name(model, name))  # A checkpoint around it alone ends before the change.
    outside = _repeating_checkpoints(layer)  # These repeat the whole block.
    awaits_backward = False

    def note_backward(_: Tensor) -> None:
        nonlocal awaits_backward
        awaits_backward = False

    def act(output: Tensor) -> Tensor:
        nonlocal awaits_backward
        changed = change(output)
        if is_backward_pass():
            awaits_backward = False
        elif _repeating_checkpoints(layer) > outside:
            awaits_backward = True
            if changed.requires_grad:
                changed.register_hook(note_backward)
        return changed

    with tapped(model, name, act):
        yield
    if awaits_backward:
        raise PermlabError(
            f"the layer {name!r} runs inside torch.utils.checkpoint, which would run it again in the backward pass "
            f"without the change to its output, and so give a wrong gradient; {remedy}"
        )


def _repeating_checkpoints(ignored: Any) -> int:
    """How many checkpoints are running, if gradients are needed. A reentrant one runs its function without them."""
    count, needs_gradients, frame = 0, torch.is_grad_enabled(), inspect.currentframe()
    while frame is not None:
        if frame.f_code is _REENTRANT:
            needs_gradients |= bool(frame.f_locals["ctx"].next_functions)
        elif frame.f_code is _CHECKPOINT:
            count += frame.f_locals["function"] is not ignored
        frame = frame.f_back
    return count if needs_gradients else 0
