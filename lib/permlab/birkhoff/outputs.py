"""Which of a model's outputs the penalty compares, and along which axes each should move with the elements.

`Subject.outputs` reads them as the audit does. But a model that is being trained may be wrong under every reading, and
the penalty must then know which one is meant. The axes that change with the number of elements are taken to move with
them. If the model takes one size only, `(batch, n, d)` is equivariant and `(batch, n)` is invariant by convention.
"""

from contextlib import suppress
from functools import cached_property
from typing import Any

import torch
from torch import Tensor

from permlab._core import PermlabError, one_of
from permlab._core.nested import Path, label_each
from permlab.birkhoff.passes import Passes
from permlab.calling import BATCH, OTHER, Index, Leaves, Spec, Unreadable, named_leaves, names_of
from permlab.calling.clues import is_integer
from permlab.calling.reordering import WholeBatch
from permlab.calling.returns import candidates
from permlab.symmetry.batches import zero_padding

OUTPUTS = ("auto", "invariant", "equivariant", "ignored")
_EXACT, _CLEAR = 1e-3, 0.5
"""A reading fits exactly, or clearly best, if its error is below this share of the error of another."""
_ROUNDING = 1e-6
_MASKED = 1e4
"""An unchanged entry of at least this size is a masked score. It does not count toward the size of its output."""


def _leaves(measured: Any) -> Leaves:
    return dict(named_leaves(measured)) or dict(named_leaves(measured, numbers=True))


def _unsqueezed(values: Tensor, spec: Spec) -> Tensor:
    """A model may squeeze away the axis of a single example."""
    names = names_of(spec)
    return values.unsqueeze(names.index(BATCH)) if BATCH in names and values.ndim == len(names) - 1 else values


class Reader:
    """Reads the outputs of passes on one batch. `output` holds the user's words from `OUTPUTS`."""

    def __init__(self, passes: Passes, batch: WholeBatch, output: Any) -> None:
        self.passes, self.batch, self.output = passes, batch, output
        self.specs: dict[Path, Spec | None] = {}
        """The axes of each output. The first outputs that are read decide them."""
        self.is_settled = True
        """Whether the same axes hold in later steps. A constant output fits every reading, and so settles none."""

    def read(self, measured: Any, mask: Tensor | None = None) -> list[tuple[Tensor, Spec]]:
        """The tensors to compare. Of several, `auto` leaves out integers and scalars, such as a loss.

        Where an output that is called invariant has a row for each entry of `mask`, the rows for padding are cleared.
        """
        leaves, found = _leaves(measured), []
        if isinstance(self.output, str):
            words = [one_of("output", self.output, OUTPUTS)] * len(leaves)
        else:
            words = label_each(self.output, measured, OUTPUTS)
        for (path, values), word in zip(leaves.items(), words, strict=True):
            is_aside = len(leaves) > 1 and word == "auto" and (values.ndim == 0 or not values.is_floating_point())
            if word == "ignored" or is_aside or (spec := self._spec(path, values.shape, word)) is None:
                continue
            if word == "auto" and is_integer(values) and isinstance(self._audits.get(path), Index):
                raise PermlabError("the model returns positions of elements, which have no gradient; return the scores")
            if word == "invariant" and mask is not None and values.ndim > 2 and values.shape[:2] == mask.shape:
                values = zero_padding(values, mask)
            found.append((_unsqueezed(values, spec), spec))
        if not found:
            raise PermlabError(
                f"the model returned a {type(measured).__name__} with no tensor to compare; return a tensor, or a "
                "tuple or a dictionary with one that is not ignored"
            )
        return found

    def _spec(self, path: Path, shape: torch.Size, word: str) -> Spec | None:
        """The axes of one output, or None if `returns` leaves it out. Trials are made once, and only if needed."""
        if path not in self.specs:
            declared, findings = self.passes.declared, self.passes.findings
            sizes = shape, word, declared.returns, declared.axes, self.batch.widths
            last_sizes, self.specs[path] = findings.get(("last output", path), (None, None))
            if sizes != last_sizes:
                self.specs[path] = self._found(path, shape, word)
            if self.is_settled:
                findings["last output", path] = sizes, self.specs[path]
        return self.specs[path]

    def _found(self, path: Path, shape: torch.Size, word: str) -> Spec | None:
        returns, count = self.passes.declared.returns, self.batch.count
        lengths = {} if word == "invariant" else self._lengths
        fitting = [[axis for axis in lengths if length in lengths[axis]] for length in shape]
        has_batch = shape[:1] == (count,)
        if has_batch and count > 1 and all(each.real.ndim == 2 for each in self.batch.elements.values()):
            fitting[0] = []  # If the examples lay on another axis, that one would fit too.
        spec: Spec | None = BATCH if has_batch else OTHER
        may_move = any(fitting) or (word == "equivariant" and any(lengths.values()))
        if returns is not None or may_move or (count > 1 and not has_batch):
            key = path, word, repr((fitting, has_batch, returns, self.passes.declared.axes))
            if key not in self.passes.findings:
                spec = self._tried(path, shape, word, fitting) if returns is None else self._audits.get(path)
                if self.is_settled:
                    self.passes.findings[key] = spec
            spec = self.passes.findings.get(key, spec)
        return spec

    @cached_property
    def _lengths(self) -> dict[str, set[int]]:
        """The lengths that each axis of the inputs may have in an output, with its padding or without it."""
        found = {name: {len(each.order)} for name, each in self.batch.selections.items()}
        for axis, each in self.batch.elements.items():
            if each.real.ndim == 1:
                widest = int(each.owners.bincount(minlength=1).max())
                found[axis] = {len(each.real), widest}
            else:
                widest = each.real.shape[1]
                found[axis] = {widest, each.real.numel()}
                if not each.real.all():
                    found[axis] |= {int(each.real.sum()), int(each.real.any(0).cumsum(0).argmax()) + 1}
            if widest < 2:
                found[axis] = set()
        return found

    @cached_property
    def _audits(self) -> dict[Path, Spec]:
        """The axes that the audit finds. Without `returns` it may find none, and the shapes that it has seen serve."""
        with suppress(*([Unreadable] if self.passes.declared.returns is None else [])):
            return self.passes.outputs.specs
        return {}

    @cached_property
    def _trials(self) -> tuple[WholeBatch, Leaves, Leaves]:
        """A shuffled batch, and the outputs for the given batch and for that one."""
        shuffled = self.batch.shuffled(torch.Generator().manual_seed(0))
        return shuffled, _leaves(self.passes.call(self.batch.inputs)), _leaves(self.passes.call(shuffled.inputs))

    def _error(self, path: Path, spec: Spec) -> float:
        """How far an output for a shuffled batch is from what a reading expects, or 0 if that is rounding."""
        shuffled, *trials = self._trials
        before, after = (_unsqueezed(each[path], spec) for each in trials)
        new, old = (shuffled.cleared(each.float(), spec) for each in (after, shuffled.reordered(before, spec)))
        unmasked = new.where((new.abs() < _MASKED) | (new != old), 0)
        error, size = (float(each.detach().nan_to_num(0, 0, 0).norm()) for each in (new - old, unmasked))
        return error if error > _ROUNDING * size else 0.0

    def _tried(self, path: Path, shape: torch.Size, word: str, fitting: list[list[str]]) -> Spec:
        audits, batch = self._audits.get(path), self.batch
        seen = [(examples, shapes[path]) for examples, shapes in self.passes.shapes if path in shapes]
        is_tried = bool(seen) and len(seen[0][1]) == len(shape)  # Without dropout, a model may return other tensors.
        if is_tried:
            options = candidates(self.passes.structure, seen, [] if word == "invariant" else list(batch.elements))
        else:
            options = [[BATCH] if dim == 0 and shape[0] == batch.count else each for dim, each in enumerate(fitting)]
        still = [BATCH if each == [BATCH] else OTHER for each in options]
        fixed, following = " ".join(still), " ".join((*each, OTHER)[0] for each in options)
        selected = [" ".join([name, *[OTHER] * (len(shape) - 1)]) for name in batch.selections if name in fitting[0]]
        may_be_fixed = word != "equivariant" and (BATCH in still or batch.count == 1)
        if following == fixed and not selected:
            if may_be_fixed:
                return fixed
            raise _unreadable(shape, word, batch.count)

        first = still.index(OTHER)
        has_rows = bool(options[first]) and (len(shape) > 2 or BATCH not in still or not may_be_fixed)
        rows = " ".join(options[dim][0] if dim == first and has_rows else name for dim, name in enumerate(still))
        usual = rows if has_rows or may_be_fixed else (*selected, following)[0]
        if not is_tried:
            return usual
        readings = [*selected, *([audits] if audits and word != "invariant" else []), usual, following, fixed]
        errors = {spec: self._error(path, spec) for spec in dict.fromkeys(readings)}
        if any(spec.startswith("list") for spec in selected):  # Listed pairs stay in their order.
            del errors[fixed]
        best = min((spec for spec in errors if may_be_fixed or spec != fixed), key=errors.__getitem__)
        is_clear = all(errors[best] < _CLEAR * error for spec, error in errors.items() if spec != best)
        if not any(errors.values()) and len(errors) > 1:
            self.is_settled = False
            return usual
        if errors[best] <= _EXACT * max(errors.values()) or (selected and is_clear):
            return best
        if selected:
            raise PermlabError(
                f"the model returned shape {tuple(shape)}, and it is not clear what the rows belong to; return a row "
                "for each graph, each node or each edge, and select rows afterward, or pass output='invariant' if "
                "they should not move with the nodes"
            )
        given = seen[0][0]
        if any(len(each) == len(given) and other != seen[0][1] for each, other in seen):  # It has taken another size.
            return following
        # Being near to invariant is no evidence: a large position embedding has that effect on any output.
        if best != fixed and errors[best] < _CLEAR * errors[fixed]:
            return best
        if usual == fixed and len(shape) > 2 and not is_clear:
            raise PermlabError(
                f"an output of shape {tuple(shape)} may have an entry for each element, or that many entries by "
                "chance, and the model takes no other size to show which; if they belong to the elements, return "
                "them on axis 1 or declare them in returns=, and otherwise pass output='invariant'"
            )
        return usual


def _unreadable(shape: torch.Size, word: str, count: int) -> Unreadable:
    if word == "equivariant":
        return Unreadable(
            f"an equivariant output needs a row for each element, and this one has shape {tuple(shape)}; "
            "return (batch, n, ...), or call it 'invariant' in output="
        )
    return Unreadable(
        f"the model returned shape {tuple(shape)} for {count} examples; put the examples on the first axis or, if it "
        "returns several tensors, call this one 'ignored' in output="
    )


def by_example(values: Tensor, spec: Spec) -> Tensor:
    """A tensor with the examples on its first axis. One that belongs to the whole batch counts as one example."""
    names = names_of(spec)
    if BATCH not in names or values.ndim < len(names):
        return values[None]
    return values if names[0] == BATCH else values.movedim(names.index(BATCH), 0)
