"""`torch.utils.checkpoint` runs a function again in the backward pass. The gradient is wrong if that run differs."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from typing import Any

from torch import Tensor
from torch.autograd.graph import Node
from torch.utils.module_tracker import ModuleTracker

from permlab._core.errors import PermlabError
from permlab._core.layers import layer_name, tapped
from permlab._core.private_apis import repeating_checkpoints


def is_backward_pass() -> bool:
    """Whether a backward pass is running. A model that runs during one is being recomputed."""
    return bool(ModuleTracker().is_bw)


def will_run_again() -> bool:
    """Whether the caller runs inside a checkpoint that a backward pass repeats."""
    return repeating_checkpoints(None) > 0


def steps_behind(*outputs: Tensor) -> Iterator[Node]:
    """Every operation through which a gradient would flow back from these outputs."""
    waiting, seen = [each.grad_fn for each in outputs], set()
    while waiting:
        node = waiting.pop()
        if node is not None and node not in seen:
            seen.add(node)
            waiting += [before for before, _ in node.next_functions]
            yield node


def leaves_behind(outputs: Tensor) -> list[Tensor]:
    """The tensors that would get a gradient from these outputs."""
    return [node.variable for node in steps_behind(outputs) if hasattr(node, "variable")]


def has_reentrant_checkpoint(outputs: list[Tensor]) -> bool:
    """Whether one lies behind these outputs. Unlike the other kind, it does not notice that its second run differs."""
    return any(step.name() == "CheckpointFunctionBackward" for step in steps_behind(*outputs))


def repeat_within(outputs: list[Tensor], context: Callable[[], AbstractContextManager[Any]]) -> None:
    """Let each checkpoint behind these outputs run again inside a context, as it has run the first time."""
    for step in steps_behind(*outputs):
        if not hasattr(step, "variable"):
            stack = ExitStack()
            step.register_prehook(lambda _, stack=stack: stack.enter_context(context()))
            step.register_hook(lambda *_, stack=stack: stack.close())


@contextmanager
def changed_output(model: Any, name: str, change: Callable[[Tensor], Tensor], remedy: str) -> Iterator[None]:
    """As `tapped`, but it raises an error if a checkpoint would run the layer after the block, without the change."""
    layer = model.get_submodule(layer_name(model, name))  # A checkpoint around it alone ends before the change.
    outside = repeating_checkpoints(layer)  # These repeat the whole block.
    awaits_backward = False

    def note_backward(_: Tensor) -> None:
        nonlocal awaits_backward
        awaits_backward = False

    def act(output: Tensor) -> Tensor:
        nonlocal awaits_backward
        changed = change(output)
        if is_backward_pass():
            awaits_backward = False
        elif repeating_checkpoints(layer) > outside:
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
