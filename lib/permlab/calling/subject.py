"""A user's model with one batch of its inputs. Whatever calls a user's model does so through this class."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import torch
from torch import Tensor, nn

from permlab._core import PermlabError, borrowed_generators, temporarily
from permlab.calling.arrays import Arguments, Conversion, conversions_for
from permlab.calling.declarations import Axes
from permlab.calling.example import Examples
from permlab.calling.kinds import arguments_of, read_inputs
from permlab.calling.offers import Undecided
from permlab.calling.outputs import Leaves, Outputs, cpu_leaves
from permlab.calling.padding import Padding, named_padding
from permlab.calling.padding_trials import tried_forms, unusual_calls
from permlab.calling.returns import find_outputs
from permlab.calling.sandbox import Sandbox, lent
from permlab.calling.structure import Structure
from permlab.symmetry import Group
from permlab.symmetry.batches import Batch

_TRIED_EXAMPLES = (8, 256)
"""The trials of a mask take the first number of examples, or the second if those fail or are very short."""
_LONG_ENOUGH = 4
_FOR_TENSORS = conversions_for(((), {}))


@dataclass(frozen=True)
class Declared:
    """What the user has said about the inputs and the outputs. The fields are arguments of `audit`."""

    axes: Axes = None
    ordered: Any = ()
    returns: Axes = None
    output: str | None = None
    losses: bool = False
    """Whether an undeclared number for the whole batch is read."""
    find_padding: bool = True
    """Whether a run of one value may be taken for padding that has no mask."""
    group: str | Group | None = None
    """The rotations, reflections and translations that act on the inputs, such as `"E3"`."""
    assume: str | None = None


class Subject:
    """A model and a batch, read once.

    The inputs are taken apart, and the axes of the outputs are found, only when something asks for them. So a dense
    batch can be rearranged as a whole and passed to `call`, at no further cost.

    Args:
        model: A module or any function.
        inputs: One batch, in any form that `audit` takes.
        declared: What the user has said about the inputs and the outputs.

    >>> import numpy as np
    >>> subject = Subject(lambda x: np.sort(x, axis=1), np.array([[3.0, 1.0, 2.0]]))
    >>> subject.leaves(subject.given)[()].tolist()
    [[1.0, 2.0, 3.0]]
    """

    doubts_mask = False
    """Whether a trial also checks a parameter with a neutral name, such as `mask`. If not, that gets True at the real
    elements, as is documented, and so an audit reports a model that reads it in the opposite way."""

    needs_autograd: bool | None = None
    """Whether the model differentiates inside its forward pass, as it does for forces. A call finds that out."""

    keeps_sandbox = False
    """Whether a sandbox is kept for the next use, as suits a model that is measured again and again."""
    _kept_sandbox: Sandbox | None = None

    def __init__(self, model: Any, inputs: Any, declared: Declared = Declared()) -> None:
        self.model, self.inputs, self.declared = model, inputs, declared
        if isinstance(model, nn.Module):
            conversions = _FOR_TENSORS[:1]
        else:
            conversions = _FOR_TENSORS if isinstance(inputs, Batch | Tensor) else conversions_for(arguments_of(inputs))
        self.conversions = list(conversions)
        """The array libraries that the model may be written for. The first call keeps the first one that works."""
        self.padding: Padding | None = None
        """How the model takes the padding of `Sets` or `Graphs`. The first call with a mask finds that out."""

    @cached_property
    def structure(self) -> Structure:
        """The inputs, taken apart into examples."""
        said = self.declared
        try:
            return read_inputs(
                self.inputs, said.axes, said.ordered, self.model, said.find_padding, said.group, said.assume
            )
        except Undecided as doubt:
            refusal = doubt.tried(lambda axes: Subject(self.model, self.inputs, replace(self.declared, axes=axes)))
            raise refusal from None

    @property
    def given(self) -> Examples:
        return self.structure.examples

    @cached_property
    def outputs(self) -> Outputs:
        """How to read what the model returns. Finding that takes a few calls, and may change `structure`."""
        with torch.no_grad():
            return self.find_outputs(self.leaves(self.given), self.declared)

    def find_outputs(self, answer: Leaves, declared: Declared) -> Outputs:
        """How to read `answer`, which the model has returned for the given inputs.

        If it turns out that other inputs have to turn with the group too, `structure` then says so.
        """
        known = (
            self.outputs.specs
            if "outputs" in vars(self) and self.outputs.structure.schema == self.structure.schema
            else {}
        )
        options = {"output": declared.output, "returns": declared.returns, "losses": declared.losses}
        found = find_outputs(self.structure, self.given, answer, self.leaves, model=self.model, known=known, **options)  # type: ignore[arg-type]
        if self.structure.other_geometries:
            self.structure = found.structure
        return found

    def arguments(self, inputs: Any) -> Arguments:
        """The positional and the keyword arguments with which the model is called on inputs of the same form."""
        if not isinstance(inputs, Batch):
            return arguments_of(inputs, self.model)
        if inputs.mask is None and self.padding is None:
            return inputs.values, {}
        return (self.padding or self.settle_padding(inputs)).arguments(inputs)

    def settle_padding(self, batch: Batch) -> Padding:
        """Set `padding` as the trials show, or else as the names say. If the model fails in all, it stays unset."""
        named, has_run = named_padding(self.model, len(batch.values)), False

        def run(padding: Padding, changed: Batch) -> list[Tensor]:
            nonlocal has_run
            with temporarily(self, padding=padding), borrowed_generators():
                leaves = self.leaves_in_trial(changed)
            has_run = True
            return list(leaves.values())

        if not self.doubts_mask and "padding" not in named.forms.values():
            self.padding = named
            return named
        found = named
        for count in dict.fromkeys(min(len(batch), each) for each in _TRIED_EXAMPLES):
            with unusual_calls(), suppress(Exception):  # If no trial can tell, the names hold. A call shows any error.
                forms = tried_forms(named, batch[:count], run, "model", only_named=not self.doubts_mask)
                found = replace(named, forms=forms or named.forms)
                if has_run and batch.real[:count].sum(1).max() >= _LONG_ENOUGH:
                    break
        self.padding = found if has_run else None
        return found

    def leaves_in_trial(self, batch: Batch) -> Leaves:
        return self.leaves(read_inputs(batch, find_padding=False).examples)

    def call(self, inputs: Any) -> Any:
        """What the model returns for other inputs of the same form, which hold tensors."""
        arguments = self.arguments(inputs)

        def called(conversion: Conversion) -> Any:
            args, kwargs = conversion(arguments)
            with torch.enable_grad() if self.needs_autograd else nullcontext():
                result = self.model(*args, **kwargs)
            self.conversions = [conversion]
            return result

        try:
            return called(self.conversions[0])
        except Exception as error:  # A function that is written for another library may fail in any way.
            if self.needs_autograd is None and not torch.is_grad_enabled() and "require grad" in str(error):
                self.needs_autograd = True
                return self.call(inputs)
            for other in self.conversions[1:]:
                with suppress(Exception):
                    return called(other)
            raise

    def leaves(self, examples: Examples) -> Leaves:
        """The tensors that the model returns for some examples, on the CPU."""
        result = self.call(self.structure.join(examples))
        if not (leaves := cpu_leaves(result)):
            raise PermlabError(f"the model returned a {type(result).__name__}; have it return a tensor")
        return leaves

    @contextmanager
    def sandboxed(self, seed: int = 0, copies: bool = False) -> Iterator[Sandbox]:
        """Put the model in evaluation mode and seed the random generators. Afterward all is as it was.

        With `copies`, the model works on copies of its weights, which the sandbox can widen to float64.
        """
        with lent(self.model, seed, copies, self._kept_sandbox) as sandbox:
            self._kept_sandbox = None
            yield sandbox
        self._kept_sandbox = sandbox if self.keeps_sandbox else None
