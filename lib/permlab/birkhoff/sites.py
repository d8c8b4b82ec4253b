"""Where a soft permutation acts: on the input, on a parameter, or on the output of a layer.

Wherever it acts, it moves a value v along the line v + t (T_D(v) − v). The model's output at t = 1 gives a finite
difference, and its derivative at t = 0 gives TangentProp.
"""

from collections.abc import Callable
from contextlib import ExitStack
from functools import cached_property
from itertools import chain
from typing import Any

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from permlab._core import PermlabError, borrowed_generators, private_apis
from permlab._core.checkpoints import changed_output
from permlab._core.kernels import plain_kernels
from permlab._core.layers import layer_name
from permlab._core.nested import tensors_in
from permlab.birkhoff.outputs import Reader, by_example
from permlab.birkhoff.passes import Passes
from permlab.birkhoff.precision import HALF_TYPES, is_autocast
from permlab.calling import BATCH, Declared, names_of
from permlab.calling.isolation import is_built_in
from permlab.calling.reordering import WholeBatch
from permlab.symmetry.batches import Batch, Sets, real_first, zero_padding

Axes = tuple[int, ...]


class Site:
    """A model and a batch, ready to be run with the soft permutations at one place."""

    def __init__(self, model: Any, batch: Batch, on: str, measure: str, output: Any, returns: Any = None) -> None:
        self.avoids_dropout = self.has_dropout = False
        """Whether the extra passes switch dropout off, and whether they have found any."""
        self.searches: bool | None = None
        """Whether a small step looks for a jump in this call. With None, the earlier calls on the model decide."""
        self.given = batch.zeroed()
        """The batch in the model's own precision."""
        self.passes = Passes(model, self.given, Declared(returns=returns, find_padding=False), measure, widen=True)
        self.model, self.tensors, self.mask = model, self.passes.tensors, batch.real
        is_widened = batch.x.dtype in HALF_TYPES and (self.passes.widened or is_autocast(batch.x.device))
        self.batch = self.given.to(batch.x.device, torch.float32) if is_widened else self.given
        self._seen: list[tuple[torch.Size, Axes]] = []
        """The shape of each output of one example in the last pass, and its element axes."""
        self.on = declared_encoding(model) if on == "auto" else on
        if self.on == "input":
            batch.require_mixable()
            if any(value.dtype != self.batch.x.dtype for value in self.batch.values):
                self.batch = self.batch.with_values(*(value.to(self.batch.x.dtype) for value in self.batch.values))
        elif self.on not in self.tensors:
            self.on = layer_name(model, self.on, ("input", *self.tensors))
        self.moves_weights = self.on in self.tensors
        """Whether the step acts on a parameter. The model is then not searched for jumps."""
        self.at_once = self.on not in self.tensors or getattr(model, "encoding_per_example", False)
        """Whether one pass can give every example its own matrix. Otherwise each example is run alone."""
        if self.on in self.tensors and self.at_once and batch.mask is not None:
            self.mask = self.mask.gather(1, real_first(self.mask))  # such a model gives padding no position
        self.reader = Reader(self.passes, WholeBatch(self.batch), output)
        if self.on != "input" and (output != "invariant" or returns is not None):
            self._settle_outputs()

    def _settle_outputs(self) -> None:
        """Decide the axes of the outputs now, since passes that move a layer or a weight cannot stop for trials."""
        reader, key = self.reader, repr((self.reader.output, self.passes.declared.returns, self.batch.x.shape[1:]))
        if key not in self.passes.findings:
            with torch.no_grad(), borrowed_generators():
                reader.read(self.passes.run(self.batch, {})[1])
            if reader.is_settled and len(self.batch) > 1:
                self.passes.findings[key] = reader.specs
        reader.specs = dict(self.passes.findings.get(key, reader.specs))

    @property
    def has_equivariant_output(self) -> bool:
        return any(axes for _, axes in self._seen)

    def expected(self, start: Tensor, steps: Tensor) -> Tensor:
        """What the measured values should become. Equivariant outputs move as the elements do.

        Moving a parameter, such as a positional encoding, leaves the elements in place, and so those outputs too.
        """
        if self.on in self.tensors or not self.has_equivariant_output:
            return start
        parts = start.split([shape.numel() for shape, _ in self._seen], 1)
        moved = (
            _along(axes, lambda rows: Sets(rows).mix(steps).x, part.reshape(-1, *shape)).reshape(part.shape)
            for part, (shape, axes) in zip(parts, self._seen, strict=True)
        )
        return torch.cat(list(moved), 1)

    def moved(self, steps: Tensor, t: Tensor | None = None) -> Tensor:
        """The measured values, `(batch, count)`, with each example moved by its own `steps` and `t`, or by t = 1."""

        def share(way: Tensor) -> Tensor:
            return way if t is None else t.view(-1, *[1] * (way.ndim - 1)).to(way.dtype) * way

        def move(batch: Batch) -> Batch:
            ends = zip(batch.values, batch.mix(steps).values, strict=True)
            return batch.with_values(*(v + share(end - v) for v, end in ends))

        if self.on == "input":
            return self.observe(move(self.batch), {})[1]
        if self.on in self.tensors:
            return self._with_parameter(lambda rows: move(Sets(rows.expand(len(steps), *rows.shape))).x)

        def move_output(output: Tensor) -> Tensor:
            if output.shape[:2] != self.mask.shape:
                raise PermlabError(
                    f"the layer {self.on!r} gives shape {tuple(output.shape)}; name one that gives a row for each "
                    f"element, in a shape that begins {tuple(self.mask.shape)}"
                )
            return move(Sets(output)).x

        with changed_output(self.model, self.on, move_output, "use Birkhoff.shuffling(), or name a layer outside it"):
            return self.observe(self.batch, {})[1]

    def observe(self, batch: Batch, replaced: dict[str, Tensor] | None) -> tuple[Any, Tensor]:
        """Run the model. Unless `replaced` is None, its tensors replace the model's own, and it is left unchanged."""
        if self.avoids_dropout and replaced == {}:
            measured, self.has_dropout = self.passes.without_dropout(batch)
            outputs = None
        else:
            outputs, measured = self.passes.run(batch, replaced)
        self._seen, rows = [], []
        for values, spec in self.reader.read(measured, batch.mask):
            names = [name for name in names_of(spec) if name != BATCH]
            axes = tuple(dim + 1 for dim, name in enumerate(names) if name == "n")
            is_squeezed = len(batch) == 1 and values.shape[:1] != (1,) and not axes
            values = values[None] if is_squeezed else by_example(values, spec)
            if len(values) != len(batch) or any(values.shape[axis] != batch.n for axis in axes):
                raise PermlabError(
                    f"a small step needs outputs with a row for each example, and with all {batch.n} positions if "
                    "they have any; use Birkhoff.shuffling()"
                )
            self._seen.append((values.shape[1:], axes))
            rows.append(_along(axes, lambda each: zero_padding(each, batch.mask), values).reshape(len(batch), -1))
        return outputs, rows[0] if len(rows) == 1 else torch.cat(rows, 1)

    @cached_property
    def _position_axis(self) -> int:
        """The first axis that is long enough. If a later one has just n entries, the model's own use decides:
        rows past the last position are never read."""
        parameter, n = self.passes.value(self.on), self.batch.n
        axes = [axis for axis, size in enumerate(parameter.shape) if size > 1 or n == 1]
        exact = [axis for axis in axes if parameter.shape[axis] == n]
        if exact and (exact[0] == axes[0] or parameter.shape[axes[0]] < n):
            return exact[0]
        if not axes or parameter.shape[axes[0]] < n:
            raise PermlabError(
                f"{self.on!r} has shape {tuple(parameter.shape)} but the input has {n} positions; "
                "name a parameter with a row for each position, or pass on='input'"
            )
        if exact and not self.at_once:
            altered, outputs = parameter.detach().clone(), []
            altered.movedim(axes[0], 0)[n:] += 1
            for value in (parameter, altered):
                with borrowed_generators(), torch.no_grad():
                    outputs.append(self.observe(self.batch, {self.on: value})[1])
            return axes[0] if torch.allclose(outputs[0], outputs[1]) else exact[0]
        return axes[0]

    def _with_parameter(self, move: Callable[[Tensor], Tensor]) -> Tensor:
        parameter, n, axis = self.passes.value(self.on), self.batch.n, self._position_axis
        rows = parameter.movedim(axis, 0)
        if len(rows) == n:
            moved = move(rows)
        else:
            moved = torch.cat([move(rows[:n]), rows[n:].expand(len(self.batch), *rows[n:].shape)], 1)
        values = moved.movedim(1, axis + 1)
        key = "has no checkpoint", self.on, self.model.training, torch.is_grad_enabled()
        if is_built_in(self.model) or key in self.passes.findings:
            return self._with_values(values)
        with _NoCheckpoint(self.on, values if self.at_once else None):
            measured = self._with_values(values)
        self.passes.findings[key] = True
        return measured

    def _with_values(self, values: Tensor) -> Tensor:
        """The measured values, if each example has its own entry of `values` in place of the parameter."""
        if self.at_once:
            return self.observe(self.batch, {self.on: values})[1]

        fields = [*self.batch.values, *([] if self.batch.mask is None else [self.batch.mask])]

        def alone(value: Tensor, *example: Tensor) -> Tensor:
            return self.observe(type(self.batch)(*(field[None] for field in example)), {self.on: value})[1][0]

        with ExitStack() as stack, plain_kernels(self.batch.x.device):
            for layer in self.training_norms():  # One example has no batch statistics, so the running ones are used.
                stack.callback(layer.train)
                layer.eval()
            try:
                return torch.func.vmap(alone, randomness="different")(values, *fields)
            except (RuntimeError, PermlabError):
                # vmap cannot follow recurrent kernels, or branches on data. A fault of the model is raised again here.
                return torch.stack([alone(*example) for example in zip(values, *fields, strict=True)])

    def training_norms(self) -> list[nn.Module]:
        """The batch norms that let the examples of a batch depend on each other."""
        layers = self.model.modules() if isinstance(self.model, nn.Module) else ()
        return [layer for layer in layers if layer.training and private_apis.is_batch_norm(layer)]


def _along(axes: Axes, act: Callable[[Tensor], Tensor], values: Tensor) -> Tensor:
    """Apply `act`, which works on axis 1, along each of the axes."""
    for axis in axes:
        values = act(values) if axis == 1 else act(values.movedim(axis, 1)).movedim(1, axis)
    return values


class _NoCheckpoint(TorchFunctionMode):
    """Refuses a checkpoint that reads `moved`, or any checkpoint if that is None.

    The backward pass would repeat it with the model's own parameter, and outside the separate runs of the examples.
    """

    def __init__(self, name: str, moved: Tensor | None) -> None:
        super().__init__()
        self.name, self.moved, self.outside = name, moved, private_apis.repeating_checkpoints(None)

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        is_inside = not torch.compiler.is_compiling() and private_apis.repeating_checkpoints(None) > self.outside
        if is_inside and (self.moved is None or any(each is self.moved for each in tensors_in([args, kwargs]))):
            raise PermlabError(
                "the model uses torch.utils.checkpoint, which would run its layers again in the backward pass "
                f"without the step on {self.name!r}; use Birkhoff.shuffling(), or switch the checkpoint off"
            )
        return func(*args, **(kwargs or {}))


def declared_encoding(model: Any) -> str:
    """`positional_encoding` may be a name, a parameter or buffer, or a module that holds exactly one."""
    declared = getattr(model, "positional_encoding", None)
    if declared is None or isinstance(declared, str) or not isinstance(model, nn.Module):
        return declared if isinstance(declared, str) else "input"
    named = chain(model.named_parameters(), model.named_buffers())
    held = [name for name, _ in named if name.partition(".")[0] == "positional_encoding"]
    return held[0] if len(held) == 1 else "input"
