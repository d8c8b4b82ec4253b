"""TangentProp: a penalty on the slope of a model's output along the generators of a group."""

from contextlib import suppress
from typing import Any

import torch
from torch import Tensor

from permlab._core import PermlabError
from permlab._core.kernels import plain_kernels
from permlab._core.nested import Path
from permlab.birkhoff.passes import Passes
from permlab.birkhoff.shuffles import for_model, form_of
from permlab.birkhoff.slopes import slopes_along
from permlab.calling import Declared, Geometric, Spec, as_real, named_leaves
from permlab.calling.declarations import Axes
from permlab.calling.outputs import label
from permlab.calling.reordering import Misfit, WholeBatch
from permlab.symmetry import Batch, Model, on_model_device
from permlab.symmetry.frames import continuous_group


def tangent_prop(model: Model, inputs: object, group: str, *, axes: Axes = None, returns: Axes = None) -> Tensor:
    r"""TangentProp: a penalty on the slope of the output under small rotations and translations.

    $$\sum_i \Big\lVert \frac{d}{dt} \, g_i(t)^{-1} f\big(g_i(t) \, x\big) \Big|_{t = 0} \Big\rVert^2$$

    Here $g_i(t)$ goes t radians, or t units of length, along generator i of the group. The factor $g_i(t)^{-1}$ turns
    back outputs such as forces, so the penalty is zero for an invariant or equivariant model. It cannot see a
    reflection. The model's state, such as the statistics of a batch norm, is not changed.

    Args:
        model: A module, or a function of tensors. It must have second derivatives.
        inputs: One batch, in any form that `audit` takes, except for a list of clouds.
        group: `"SO3"` or `"SE3"`, or the same with 2. `"O3"` and `"E3"` give the same penalties as those.
        axes: What the inputs hold, as for `audit`. Without it, that is inferred from the first batch.
        returns: The same for the outputs.

    Returns:
        The mean penalty of the examples, as a scalar. Add λ times it to your loss.

    >>> cloud = torch.tensor([[[3.0, 4.0]]])
    >>> float(tangent_prop(lambda pos: pos[:, 0, 1], cloud, "SO2").detach())  # a turn raises y at the rate x = 3
    9.0
    """
    motions = continuous_group(group)
    inputs = on_model_device(model, inputs).zeroed() if isinstance(inputs, Batch) else for_model(model, inputs)
    passes = Passes(model, inputs, Declared(axes, (), returns, find_padding=False, group=motions), "prediction")
    batch, specs = _read(passes, inputs)
    amounts = torch.zeros(len(motions.generators), dtype=torch.float64, requires_grad=True)
    with torch.enable_grad(), plain_kernels(next(iter(batch.tensors.values())).device):
        motion = motions.along(amounts)
        leaves, parts = dict(named_leaves(passes.run(batch.after(motion), {})[1], numbers=True)), []
        for path, spec in specs.items():
            if isinstance(spec, Geometric):
                _require_gradient(leaves[path], amounts, label(path))
            parts.append(as_real(batch.cleared(batch.transformed(leaves[path], spec, motion.inverse()), spec)))
        return squared_slopes(torch.cat([part.flatten() for part in parts]), amounts) / batch.count


def _read(passes: Passes, inputs: Any) -> tuple[WholeBatch, dict[Path, Spec]]:
    """The inputs, and the declarations of the outputs. The reading is kept for as long as later batches fit it."""
    known, key = passes.findings_about_code, repr(("tangent prop", type(inputs), form_of(inputs), passes.declared))
    with suppress(KeyError, Misfit):
        return WholeBatch(inputs, known[key][0]), known[key][1]
    outputs = passes.outputs
    try:
        batch, known[key] = WholeBatch(inputs, outputs.structure), (outputs.structure, outputs.specs)
    except Misfit:
        raise PermlabError("TangentProp turns a whole batch at once; pass padded tensors, or a PyG batch") from None
    return batch, outputs.specs


def _require_gradient(leaf: Tensor, amounts: Tensor, name: str) -> None:
    """Without one, only the turning back would be seen, and an equivariant model would be charged for it."""
    if not leaf.requires_grad or (
        torch.autograd.grad(leaf, amounts, torch.ones_like(leaf), retain_graph=True, allow_unused=True)[0] is None
    ):
        raise PermlabError(
            f"no gradient leads from the inputs to {name}; do not detach the points, and compute forces with "
            "create_graph=True"
        )


def squared_slopes(outputs: Tensor, amounts: Tensor, separate: bool = False) -> Tensor:
    """The sum of the squares of `slopes_along`. A model that autograd cannot follow twice is refused."""
    try:
        slopes = slopes_along(outputs, amounts, separate)
    except NotImplementedError as error:
        raise PermlabError(
            f"TangentProp needs second derivatives, but {str(error).rstrip('.')}; write that step with plainer "
            "operations, such as the norm of a difference for torch.cdist, or train with random rotations"
        ) from error
    if slopes is None:
        raise PermlabError(
            "no gradient leads from the points to the output, so TangentProp would always be zero; "
            "do not detach the points, or train with random rotations"
        )
    total = slopes.square().sum().to(outputs)
    if not total.isfinite() and outputs.isfinite().all():
        raise PermlabError(
            "the model's derivative is NaN or infinite, as that of a square root is at a distance of 0; "
            "add a small number under the root, or train with random rotations"
        )
    return total
