"""The part of a model's gradient that points toward other orders (Murphy 2021, Section 5.4)."""

import torch
from torch import Tensor

from permlab._core import PermlabError, as_rows, plain_kernels
from permlab.symmetry.batches import ArrayLike, Batch, Graphs, Model, on_model_device, zero_padding

MAX_OUTPUTS = 256


def projected_gradient(model: Model, inputs: Batch | ArrayLike) -> Tensor:
    r"""The gradient of each output, projected onto the hyperplane that holds the permutohedron.

    $$\Pi \nabla f(x) = \nabla f(x) - \tfrac{1}{n} \mathbf{1}\mathbf{1}^\top \nabla f(x)$$

    Its norm is the quantity in Equation 5.3 of Murphy (2021). For f = w·x that is sd(w)·√(n − 1), by Proposition 5. The
    projection is zero everywhere exactly when f = g(Σx) for some function g. Theorem 5 of Murphy (2021) claims that g
    must be affine, but f = (Σx)² shows that it need not be.

    Args:
        model: A module or a function on sets, with at most 256 outputs for each example.
        inputs: `Sets`, or an array of shape `(batch, n, ...)`.

    Returns:
        A tensor of shape `(batch, outputs, n, ...)`. It is differentiable in the model's parameters.

    >>> projected_gradient(lambda x: x.sum(1) ** 2, [[1.0, 2.0, 4.0]]).tolist()
    [[[0.0, 0.0, 0.0]]]
    """
    batch = on_model_device(model, inputs).zeroed()
    if isinstance(batch, Graphs):
        raise PermlabError(
            "the projected gradient is defined for sets; on graphs use finite-differences or tangent-prop"
        )
    batch.require_mixable()
    with torch.enable_grad(), plain_kernels(batch.x.device):
        x = batch.x if batch.x.requires_grad else batch.x.detach().requires_grad_()
        outputs = as_rows(batch.with_values(x).feed(model), len(batch))
        if outputs.shape[1] > MAX_OUTPUTS:
            raise PermlabError(f"{outputs.shape[1]:,} outputs exceed the limit of {MAX_OUTPUTS}; use tangent-prop")
        gradients = [torch.autograd.grad(total, x, create_graph=True)[0] for total in outputs.sum(0)]
    sizes = batch.real.sum(1).clamp_min(1).view(-1, *[1] * (x.ndim - 1))
    centred = (each - zero_padding(each, batch.mask).sum(1, keepdim=True) / sizes for each in gradients)
    return torch.stack([zero_padding(each, batch.mask) for each in centred], 1)
