"""Copying a module together with the functions that refer to it.

`copy.deepcopy` does not copy functions. After `self.phi = lambda x: self.a(x)`, the `phi` of a deep copy therefore
still runs the layer of the original. The same holds for a compiled `forward` and for a hook.
"""

import copy
from collections.abc import Callable
from functools import partial
from types import CellType, FunctionType, MethodType
from typing import Any, TypeVar

from torch import Tensor, nn

from permlab._core.bytecode import held_by

Copied = TypeVar("Copied", bound=nn.Module)


def independent_copy(module: Copied, memo: dict[int, Any] | None = None) -> Copied:
    """A deep copy whose closures, bound methods and default arguments refer to the copy. `memo` is `deepcopy`'s."""
    memo = {} if memo is None else memo
    for layer in module.modules():
        for value in vars(layer).values():
            if isinstance(value, Tensor) and not value.is_leaf:  # `deepcopy` refuses the result of an earlier call.
                memo[id(value)] = value.detach().clone()
    weights = [weight for weight in module.parameters() if weight.requires_grad and id(weight) not in memo]
    twin = copy.deepcopy(module, memo)
    redirect = _Redirect(memo)
    for key, copied in list(memo.items()):
        if key != id(memo):  # Under that key, `deepcopy` keeps the originals.
            redirect.within(copied)
    for weight in weights:  # `deepcopy` drops the hooks of a tensor, such as one that masks its gradient.
        if id(weight) in memo and weight.is_leaf and not nn.parameter.is_lazy(weight):
            for register in (Tensor.register_hook, Tensor.register_post_accumulate_grad_hook):
                for hook in _hooks(weight, register):
                    register(memo[id(weight)], redirect(hook))
    return twin


def _hooks(weight: Tensor, register: Callable[..., Any]) -> list[Any]:
    """The hooks that were added to a tensor with this method. Only the handle of a further hook leads to them."""
    with register(weight, lambda _: None) as handle:
        hooks = handle.hooks_dict_ref()
    return list(hooks.values())


class _Redirect:
    """Replaces references to originals by references to their copies."""

    def __init__(self, copies: dict[int, Any]) -> None:
        self._copies = copies
        self._done: dict[int, tuple[Any, Any]] = {}
        """Each value that was seen, with its replacement. Holding the value keeps its id from being used again."""

    def within(self, copied: Any) -> None:
        """Redirect the functions that a copied list, dictionary or object holds, in place."""
        held = copied if isinstance(copied, list | dict) else getattr(copied, "__dict__", None)
        if isinstance(held, list | dict):
            for key, value in list(held.items() if isinstance(held, dict) else enumerate(held)):
                if isinstance(value, FunctionType | MethodType | partial | tuple):
                    held[key] = self(value)

    def __call__(self, value: Any) -> Any:
        """The value itself if it refers to no original, and otherwise one that refers to the copies."""
        if id(value) in self._copies and not isinstance(value, MethodType | partial | tuple):
            return self._copies[id(value)]
        if id(value) not in self._done:
            self._done[id(value)] = value, value  # A function may refer to itself.
            self._done[id(value)] = value, self._rebuilt(value)
        return self._done[id(value)][1]

    def _rebuilt(self, value: Any) -> Any:
        if isinstance(value, FunctionType):
            return self._function(value)
        if isinstance(value, CellType):
            changed = self._changed([held_by(value)])
            return CellType(*changed) if changed else value
        if isinstance(value, MethodType):
            changed = self._changed([value.__func__, value.__self__])
            return MethodType(*changed) if changed else value
        if isinstance(value, partial):
            changed = self._changed([value.func, value.args, value.keywords])
            return partial(changed[0], *changed[1], **changed[2]) if changed else value
        if type(value) in (list, tuple):
            changed = self._changed(list(value))
            return type(value)(changed) if changed else value
        if type(value) is dict:
            changed = self._changed(list(value.values()))
            return dict(zip(value, changed, strict=True)) if changed else value
        return value

    def _function(self, function: FunctionType) -> FunctionType:
        changed = self._changed([function.__closure__, function.__defaults__, function.__kwdefaults__])
        if not changed:
            return function
        closure, defaults, keyword_defaults = changed
        twin = FunctionType(function.__code__, function.__globals__, function.__name__, defaults, closure)
        twin.__kwdefaults__ = keyword_defaults
        vars(twin).update(self(vars(function)))
        return twin

    def _changed(self, parts: list[Any]) -> list[Any] | None:
        """The parts after redirecting each, or None if all stay the same."""
        redirected = [self(part) for part in parts]
        return redirected if any(new is not old for new, old in zip(redirected, parts, strict=True)) else None
