"""How a user's module is called, and what its outputs mean. A run stores this, so that it is decided only once."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import torch
from torch import Tensor, nn

from permlab._core import PermlabError, one_of, whole_number
from permlab.calling import Subject, leaves_of, named_leaves
from permlab.calling.dense import EDGE_VALUES, VALUE_TYPES, as_pyg
from permlab.calling.padding import PADDING_FORMS, Padding, parameters_of
from permlab.models.layers import Shape
from permlab.symmetry import Batch
from permlab.symmetry.batches import real_first

_FLOOR = 1e-12
"""Is added to a probability before its logarithm is taken, since rounding can make a probability exactly 0."""
_WIDEST = 2**24


class OutputKind(NamedTuple):
    """What the numbers that a module returns are."""

    meaning: str
    to_logits: Callable[[Tensor], Tensor]


OUTPUT_KINDS = {
    "plain": OutputKind("logits", lambda scores: scores),
    "softmax": OutputKind("probabilities that sum to 1", lambda p: (p + _FLOOR).log()),
    "sigmoid": OutputKind("probabilities", lambda p: (p + _FLOOR).log() - (1 - p + _FLOOR).log()),
    "log-sigmoid": OutputKind("logarithms of probabilities", lambda log_p: log_p - (_FLOOR - log_p.expm1()).log()),
}
FLOAT_TYPES = {str(each): each for each in (torch.float32, torch.float64, torch.float16, torch.bfloat16)}


@dataclass(frozen=True)
class Convention:
    """What a module expects and returns. The defaults hold for a stored run that has no such entry."""

    padding: Mapping[str, str] | None = field(default=None, hash=False)
    """A key of `PADDING_FORMS` for each parameter of `forward` that is told about the padding. With None, the
    parameter after the inputs gets True at the real elements."""
    input_type: str | None = None
    """A key of `FLOAT_TYPES`. With None, the module is converted to float32."""
    outputs: str = "plain"
    """A key of `OUTPUT_KINDS`."""
    training_outputs: str = "plain"
    """The same in training mode. Some modules apply their softmax only in evaluation mode."""
    ignores_zeros: bool = False
    """Whether the module needs no mask, because zeros after an example do not change its outputs."""
    offsets: tuple[float, ...] = ()
    """The task's offset of each feature that the module subtracts itself, and else 0. The module gets it back."""
    target_offset: float = 0.0
    """The task's offset of the targets, if the module adds it itself. It is subtracted from the module's outputs."""
    pyg: Mapping[str, str] | None = field(default=None, hash=False)
    """For a module that takes a PyG batch, the attribute that holds the values of the edges, if any, with its type."""
    pads_left: bool = False
    """Whether the padding stands before the elements."""
    padding_value: float = 0.0
    """The number that the elements hold at the padding, such as the id of a padding token."""
    width: int = 0
    """A narrower batch is padded to this many positions."""

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> "Convention":
        padding, input_type, pyg = stored.get("padding"), stored.get("input_type"), stored.get("pyg")
        return cls(
            padding and {name: one_of("form of padding", form, PADDING_FORMS) for name, form in padding.items()},
            input_type and one_of("type of input", input_type, FLOAT_TYPES),
            one_of("kind of output", stored.get("outputs", "plain"), OUTPUT_KINDS),
            one_of("kind of output", stored.get("training_outputs", "plain"), OUTPUT_KINDS),
            bool(stored.get("ignores_zeros")),
            tuple(map(float, stored.get("offsets", ()))),
            float(stored.get("target_offset", 0)),
            pyg and {one_of("attribute", key, EDGE_VALUES): one_of("type", pyg[key], VALUE_TYPES) for key in pyg},
            bool(stored.get("pads_left")),
            float(stored.get("padding_value", 0)),
            whole_number("a stored width", stored.get("width", 0), 0, _WIDEST),
        )

    @property
    def dtype(self) -> torch.dtype:
        return FLOAT_TYPES[self.input_type] if self.input_type else torch.float32

    @property
    def note(self) -> str:
        """What differs from permlab's own convention, in sentences for the user."""
        unusual = {name: form for name, form in (self.padding or {}).items() if form != "real"}
        sentences = [f"Your module's {name} gets {PADDING_FORMS[form].meaning}." for name, form in unusual.items()]
        if self.pads_left or self.width:
            side, width = (
                "left" if self.pads_left else "right",
                f", to at least {self.width} positions" * bool(self.width),
            )
            sentences.append(f"Your module's inputs are padded on the {side}{width}. Do the same when you call it.")
        if self.offsets:
            sentences.append("Your module needs an offset in its inputs, so it gets that back.")
        if self.target_offset:
            sentences.append("Your module's outputs start nearer to the target's offset than to 0, so they keep it.")
        if self.outputs != "plain":
            sentences.append(f"Your module's outputs are read as {OUTPUT_KINDS[self.outputs].meaning}.")
        return " ".join(sentences)

    def padded(self, batch: Batch) -> Batch:
        """The examples with padding of the length, on the side and with the value that the module's owner gave."""
        if batch.n < self.width:
            batch = type(batch)(*[*batch.values, batch.real]).padded(self.width)
        if self.pads_left and batch.mask is not None:
            batch = batch.permute(real_first(~batch.mask))
        if self.padding_value and batch.mask is not None:
            real = batch.mask.view(*batch.mask.shape, *[1] * (batch.x.ndim - 2))
            batch = batch.with_values(batch.x.masked_fill(~real, self.padding_value), *batch.values[1:])
        return batch


def in_module_form(batch: Batch, shape: Shape, dtype: torch.dtype, offsets: Sequence[float]) -> Batch:
    """The examples at the width, with the axes, in the type and with the offsets that the module reads."""
    if offsets:
        x = batch.x.to(torch.promote_types(dtype, torch.float32))
        batch = batch.with_values(x + x.new_tensor(offsets) * batch.real[..., None], *batch.values[1:])
    if shape.padded_to and batch.mask is not None:
        batch = batch.padded(shape.padded_to)
    if shape.plain_numbers:
        batch = batch.with_values(batch.x[..., 0], *batch.values[1:])
    return batch if all(each.dtype == dtype for each in batch.values) else batch.to(batch.x.device, dtype)


def padding_for(module: nn.Module, convention: Convention, count: int, dtype: torch.dtype) -> Padding:
    """How the module takes `count` inputs and their padding."""
    name, bare = type(module).__name__, Padding(parameters_of(module, count), {})
    forms = dict.fromkeys(bare.inputs[count : count + 1], "real") if convention.padding is None else convention.padding
    if missing := [key for key in forms if all(key != each.name for each in bare.parameters)]:
        raise PermlabError(f"the forward of your {name} has no parameter {missing[0]}; build it as in training")
    padding = Padding(bare.parameters, forms, dtype)
    if len(padding.inputs) < count:
        wanted = "x, adj" if count == 2 else "x"
        raise PermlabError(f"the forward of your {name} has too few parameters; define it as forward(self, {wanted})")
    return padding


@cache
def _paddings() -> WeakKeyDictionary[nn.Module, dict[Hashable, Padding]]:
    """Reading the parameters of `forward` takes longer than calling a small module, so it is done only once."""
    return WeakKeyDictionary()


def subject_for(
    module: nn.Module, batch: Batch, convention: Convention, dtype: torch.dtype, untold: str | None = None
) -> Subject:
    """The module with a batch in the form that it takes."""
    if convention.pyg is not None:
        return Subject(module, as_pyg(batch, convention.pyg))
    known, key = _paddings().setdefault(module, {}), (convention, len(batch.values), dtype, untold)
    if (padding := known.get(key)) is None:
        padding = known[key] = replace(padding_for(module, convention, len(batch.values), dtype), untold=untold)
    if not (padding.forms or convention.ignores_zeros or batch.mask is None or batch.mask.all()):
        raise PermlabError(
            f"the examples have different sizes, and your {type(module).__name__} takes no mask; "
            "add a parameter called mask to its forward, which gets True at the real elements"
        )
    if batch.mask is not None and (convention.ignores_zeros or "lengths" in padding.forms.values()):
        batch = batch.permute(real_first(batch.mask))
    subject = Subject(module, convention.padded(batch.zeroed() if convention.ignores_zeros else batch))
    subject.padding = padding
    return subject


def answer_in(outputs: Any) -> Any:
    """Of several tensors, only one that is called logits is plainly the answer. Without it, all are returned."""
    leaves = dict(named_leaves(outputs))
    return leaves.popitem()[1] if len(leaves) == 1 else leaves.get(("logits",), outputs)


def rows_from(
    module: nn.Module, batch: Batch, convention: Convention, dtype: torch.dtype, wanted: int, untold: str | None = None
) -> Tensor:
    """Call the module. The result is `(batch, wanted)`, or `(batch, 1)` for two classes."""
    name, count, subject = type(module).__name__, len(batch), subject_for(module, batch, convention, dtype, untold)
    try:
        outputs = answer_in(subject.call(subject.inputs))
    except PermlabError:
        raise
    except (RuntimeError, TypeError, ValueError, IndexError, AttributeError, AssertionError) as error:
        shapes = ", ".join(str(tuple(each.shape)) for each in leaves_of(subject.arguments(subject.inputs)))
        raise PermlabError(
            f"your {name} raised {type(error).__name__} on inputs of shape {shapes} ({error}); "
            "check that it reads this shape"
        ) from error
    if isinstance(outputs, Tensor) and outputs.is_complex():
        raise PermlabError(f"your {name} returned complex numbers; have it return their real part or their size")
    if isinstance(outputs, Tensor):
        has_rows = outputs.numel() == count * wanted and (count == 1 or len(outputs) == count)
        if has_rows or (wanted == 2 and outputs.numel() == count):
            return outputs.reshape(count, -1).to(torch.promote_types(outputs.dtype, torch.float32))
    found = f"shape {tuple(outputs.shape)}" if isinstance(outputs, Tensor) else f"a {type(outputs).__name__}"
    needed = f"a logit for each of {wanted} classes" if wanted > 1 else "one number"
    other = "quantities, pass targets.float()" if wanted > 1 else "classes, pass pandas.Categorical(targets)"
    raise PermlabError(
        f"your {name} returned {found} for {count} examples; "
        f"have it return one tensor with {needed} for each example; if the targets are {other}"
    )


def prepared(module: nn.Module, convention: Convention) -> nn.Module:
    """The same module, in the types in which it runs."""
    return module if convention.input_type else module.to(torch.float32)
