"""Derivatives of a model's outputs along a few directions, from backward passes alone."""

import torch
from torch import Tensor


def slopes_along(outputs: Tensor, amounts: Tensor, separate: bool = False) -> Tensor | None:
    """The derivative of `outputs` along each direction, as `(directions, *outputs.shape)`. It has a gradient too.

    Args:
        outputs: What the model gave after its inputs were moved by `amounts`.
        amounts: `(directions,)`, or `(batch, directions)` if each example has its own. They change together.
        separate: Whether each example has amounts of its own, and its outputs depend on no other example.

    Returns:
        The derivatives, or None if autograd finds no path from `amounts` to `outputs`.
    """
    # u ↦ Jᵀu is linear, and its derivative in u is J. One number for each example needs no second pass.
    simple = separate and outputs.shape[1:] == (1,)
    u = torch.ones_like(outputs, requires_grad=not simple)
    pulled = None
    if outputs.requires_grad:
        pulled = torch.autograd.grad(outputs, amounts, u, create_graph=True, allow_unused=True)[0]
    if pulled is None:
        return None
    if simple:
        return pulled.T[..., None]
    totals = pulled.reshape(-1, amounts.shape[-1]).sum(0)
    return torch.stack([torch.autograd.grad(total, u, create_graph=True)[0] for total in totals])
