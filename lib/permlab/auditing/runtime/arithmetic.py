"""Running a model's torch operations in float64, whatever types its code asks for, and counting their cost."""

import inspect
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from typing import Any
from weakref import WeakValueDictionary

import torch
from torch import Tensor
from torch.func import debug_unwrap
from torch.overrides import TorchFunctionMode

from permlab._core import private_apis, temporarily

_WIDER = dict.fromkeys([torch.float16, torch.bfloat16, torch.float32], torch.float64)
_WIDER[torch.complex64] = torch.complex128
_QUERIES = {"__get__", "__set__", "size", "dim", "numel", "__len__", "is_floating_point"}
_CASTS = {"float", "half", "bfloat16"}
_SELECTIONS = {"sort", "argsort", "topk", "argmax", "argmin", "max", "min", "kthvalue", "median"}
_FLOAT64_BITS, _KEPT_BITS = 53, 40
"""Before a sort or a selection, scores are rounded from the first number of significant bits to the second."""
_TIE_BREAK, _LEAST_SCALE = 1e-9, 1e-3
"""To break ties, scores change by up to the first number, relative to a scale that is at least the second."""
EXPORTS = {"numpy", "tolist", "__array__"}
"""The operations that take data out of torch."""
_DROPOUTS = {"dropout", "dropout_", "dropout1d", "dropout2d", "dropout3d", "alpha_dropout", "feature_alpha_dropout"}
_WITH_DROPOUT = {"scaled_dot_product_attention", "multi_head_attention_forward", "lstm", "gru", "rnn_tanh", "rnn_relu"}
_PRODUCTS = {"linear": 0, "matmul": 0, "__matmul__": 0, "mm": 0, "bmm": 0, "addmm": 1, "baddbmm": 1}
"""Matrix products, each with the place of its left factor among the arguments."""
_MULTIPLICATIONS_PER_ENTRY = 32
"""A matrix product does about so many multiplications in the time that another operation needs for one entry."""


class Arithmetic(TorchFunctionMode):
    """While this mode is on, it sees each torch call of its thread. It also keeps attention off its fused path."""

    def __init__(self, wide: bool, pretend: torch.dtype | None = None) -> None:
        super().__init__()
        self.wide = wide
        self.pretend = pretend
        """The type that float64 tensors report, for code that checks the type of its tensors."""
        self.start(dropout=True)
        self.coarsest = 0.0
        """The largest rounding unit of any tensor that reached an operation without being widened."""
        self.nudge = 0.0
        """Integers grow by this share when they turn into floating-point numbers."""
        self.observer: Callable[[str, Any, Any], None] | None = None
        self.signatures: set[tuple[str, int]] = set()
        """Each function that the model has called, with its number of arguments."""
        self.paused = False
        self._tie_break = 0
        self._made: WeakValueDictionary[int, Tensor] = WeakValueDictionary()
        """The results that are in float64 only because of this mode."""
        self._meant: WeakValueDictionary[int, Tensor] = WeakValueDictionary()
        """The results that the model itself wants in float64."""

    def start(self, dropout: bool) -> None:
        """Begin to count one call of the model. Without `dropout`, every dropout passes its input on unchanged."""
        self.operations, self.entries, self.exported, self._dropout = 0, 0, False, dropout

    def narrow_survivors(self, dtype: torch.dtype) -> None:
        """Cast back to `dtype` the float64 tensors that the model has kept outside its modules, as in a cache."""
        for tensor in list(self._made.values()) if self.wide else ():
            if tensor.layout == torch.strided and not tensor.is_inference() and debug_unwrap(tensor) is tensor:
                tensor.data = tensor.data.to(dtype)

    def breaking_ties(self, direction: int) -> AbstractContextManager[None]:
        """With 1 or −1, equal scores in a sort or a selection are ranked by position, in that direction."""
        return temporarily(self, _tie_break=direction)

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name, kwargs = getattr(func, "__name__", ""), kwargs or {}
        if self.paused:
            return func(*args, **kwargs)
        if name in _QUERIES:
            result = func(*args, **kwargs)
            if self.observer and isinstance(result, Tensor):
                self.observer(name, args, result)
            return self.pretend if self.pretend and result is torch.float64 else result

        if not self._dropout and name in _DROPOUTS:
            return args[0] if args else kwargs["input"]
        if not self._dropout and name in _WITH_DROPOUT:  # Their only positional float is the rate of dropout.
            args = [0.0 if isinstance(each, float) else each for each in args]
            kwargs = {key: 0.0 if key == "dropout_p" else value for key, value in kwargs.items()}

        result = self._widened(func, name, args, kwargs) if self.wide else func(*args, **kwargs)
        self.operations += 1
        self.signatures.add((name, len(args) + len(kwargs)))
        self.exported |= name in EXPORTS
        self.entries += _multiplications(name, args, result) // _MULTIPLICATIONS_PER_ENTRY
        for tensor in tensors_in(result):
            self.entries += tensor.numel() if private_apis.base_of(tensor) is None else 0
            if tensor.dtype == torch.float64 and not writes_in_place(name) and not any(tensor is a for a in args):
                (self._meant if self._wants_float64(name, args, kwargs) else self._made)[id(tensor)] = tensor
        if self.nudge and isinstance(result, Tensor) and result.is_floating_point():
            sources = list(tensors_in(args))
            if sources and not any(source.is_floating_point() for source in sources):
                result = result * (1 + self.nudge)
        if self.observer:
            self.observer(name, (*args, *kwargs.values()), result)
        return result

    def _wants_float64(self, name: str, args: Any, kwargs: dict[str, Any]) -> bool:
        """Whether an operation would give float64 outside the audit too."""
        types = [each for each in (*args, *kwargs.values()) if isinstance(each, torch.dtype)]
        if name == "double" or torch.float64 in types:
            # Code that reads a tensor's `dtype`, and never names float64, may have taken it from a widened tensor.
            names = inspect.currentframe().f_back.f_back.f_code.co_names  # type: ignore[union-attr]
            return "dtype" not in names or "float64" in names or "double" in names
        is_cast = bool(types) or name in (*_CASTS, "type_as", "to")
        return bool(self._meant) and not is_cast and any(id(each) in self._meant for each in tensors_in(args))

    def _widened(self, func: Any, name: str, args: Any, kwargs: dict[str, Any]) -> Any:
        kept = int(writes_in_place(name))
        args = [*args[:kept], *map(self._widen, args[kept:])]
        kwargs = {key: value if key == "out" else self._widen(value) for key, value in kwargs.items()}
        if name in _CASTS:
            return args[0].double()
        if name in _SELECTIONS and args and isinstance(args[0], Tensor) and args[0].dtype == torch.float64:
            args[0] = self._snapped(args[0], name)
        result = func(*args, **kwargs)
        if not kept and isinstance(result, Tensor) and result.dtype in _WIDER:
            return result.to(_WIDER[result.dtype])
        return result

    def _widen(self, value: Any) -> Any:
        if isinstance(value, Tensor):
            if value.dtype not in _WIDER:
                return value
            self.coarsest = max(self.coarsest, torch.finfo(value.dtype).eps)
            return value.to(_WIDER[value.dtype])
        if isinstance(value, torch.dtype):
            return _WIDER.get(value, value)
        return type(value)(map(self._widen, value)) if type(value) in (list, tuple) else value

    def _snapped(self, scores: Tensor, name: str) -> Tensor:
        """Drop the last bits of the scores, so that a tie is an exact one, and rounding does not decide it."""
        split = scores * (2.0 ** (_FLOAT64_BITS - _KEPT_BITS) + 1)  # Veltkamp's splitting
        snapped = split - (split - scores)
        if self._tie_break and _ranks_scores(name, scores):
            ramp = torch.linspace(
                0, self._tie_break * _TIE_BREAK, scores.numel(), dtype=scores.dtype, device=scores.device
            )
            scale = scores.abs() + scores.abs().nan_to_num(0, 0).median() + _LEAST_SCALE
            snapped = snapped + ramp.view(scores.shape) * scale
        return snapped.where(snapped.isfinite(), scores)


def _multiplications(name: str, args: Any, result: Any) -> int:
    """The number of multiplications in a matrix product or a convolution. It is 0 for any other operation."""
    if len(args) < 2 or not all(isinstance(each, Tensor) and each.ndim for each in (*args[:2], result)):
        return 0
    if name.startswith("conv"):
        return int(result.numel() * args[1].shape[1:].numel())
    return int(result.numel() * args[_PRODUCTS[name]].shape[-1]) if name in _PRODUCTS else 0


def meets_ties(name: str, scores: Any) -> bool:
    """Whether a call sorts or selects among real numbers of which some are equal."""
    return _selects(name, scores) and len(scores.unique()) < scores.numel()


def _ranks_scores(name: str, scores: Any) -> bool:
    """Whether a call ranks real scores. Picking the first few of some flagged elements does not."""
    return _selects(name, scores) and len(scores[(scores != 0) & scores.isfinite()].unique()) > 1


def _selects(name: str, scores: Any) -> bool:
    return name in _SELECTIONS and isinstance(scores, Tensor) and scores.is_floating_point()


def writes_in_place(name: str) -> bool:
    return (name.endswith("_") and not name.endswith("__")) or name in ("__setitem__", "__iadd__", "__imul__")


def tensors_in(value: Any) -> Iterator[Tensor]:
    if isinstance(value, Tensor):
        yield value
    elif isinstance(value, list | tuple):
        for item in value:
            yield from tensors_in(item)
