"""Janossy pooling for `torch.compile` and `torch.export`, in which no shape may depend on the data.

All terms go through `f` in one call, so memory is not bounded as it is otherwise. With a mask, `f` runs once for each
size that a set could have, and each set takes the result for its own size.
"""

import torch
from torch import Tensor, nn

from permlab._core import PermlabError, Seed, private_apis
from permlab._core.nested import tensors_in, with_tensors
from permlab.pooling.terms import listed_picks
from permlab.symmetry import Batch, Graphs, Model, random_orders
from permlab.symmetry.batches import real_first


def traceable_janossy(
    f: Model, batch: Batch, k: int | None, samples: int | None, order: str, seed: Seed | None, shared: bool
) -> Tensor:
    """`janossy` for invariant outputs. A generator cannot be traced, so torch's global one is used."""
    if order in ("dfs", "bfs") or (order != "all" and isinstance(batch, Graphs)):
        raise PermlabError(f"the number of terms with order={order!r} depends on the data; compile with order='all'")
    fixed_seed = seed if isinstance(seed, int) else None
    if batch.mask is None:
        return _of_one_size(f, batch, batch.n, k, samples, order, fixed_seed, shared)
    layers = f.modules() if isinstance(f, nn.Module) else []
    if any(private_apis.is_batch_norm(layer) and layer.training for layer in layers):
        raise PermlabError(
            "with a mask, the compiled f runs on all sets at every size, so padding would reach the statistics of its "
            "batch norm; use nn.LayerNorm, move the batch norm out of f, or freeze it with eval()"
        )
    packed, sizes = batch.zeroed().permute(real_first(batch.mask)), batch.mask.sum(1)
    result = _of_one_size(f, packed, batch.n, k, samples, order, fixed_seed, shared)
    for size in range(1, batch.n):
        smaller = _of_one_size(f, packed, size, k, samples, order, fixed_seed, shared)
        pairs = zip(tensors_in(smaller), tensors_in(result), strict=True)
        chosen = [new.where((sizes == size).view(-1, *[1] * (new.ndim - 1)), old) for new, old in pairs]
        result = with_tensors(result, chosen)
    return result


def _of_one_size(
    f: Model, batch: Batch, n: int, k: int | None, samples: int | None, order: str, seed: int | None, shared: bool
) -> Tensor:
    """The mean over the orders of the first n elements of each example."""
    count, length, device = len(batch), min(k or n, n), batch.x.device
    if samples is None or order == "sorted":
        picks = torch.tensor(_every_pick(order, n, length), device=device).repeat(count, 1)
    elif seed is None:
        picks = torch.rand(count * samples, n, device=device).argsort(1)[:, :length]
    elif shared:
        picks = torch.tensor(_seeded_orders(n, samples, seed), device=device)[:, :length].repeat(count, 1)
    else:
        picks = torch.tensor(_seeded_orders(n, count * samples, seed), device=device)[:, :length]
    rows = torch.arange(count, device=device).repeat_interleave(len(picks) // count)
    if order != "all":
        picks = ascending_orders(batch.x[:, :n])[rows[:, None], picks.sort(1).values]
    terms = type(batch)(*batch.select(rows, picks).values).padded(k or n)
    outputs = f(*terms.values)
    return with_tensors(outputs, [each.unflatten(0, (count, -1)).mean(1) for each in tensors_in(outputs)])


def ascending_orders(x: Tensor) -> Tensor:
    """The order that sorts each set by its first feature, and then by the next."""
    order = torch.arange(x.shape[1], device=x.device).expand(x.shape[:2])
    for feature in reversed(range(x.shape[2])):
        order = order.gather(1, x[..., feature].gather(1, order).argsort(dim=1, stable=True))
    return order


def _every_pick(order: str, n: int, length: int) -> list[list[int]]:
    with private_apis.untraced():
        return listed_picks(order, n, length).tolist()


def _seeded_orders(n: int, count: int, seed: int) -> list[list[int]]:
    with private_apis.untraced():
        return random_orders(n, count, seed=seed).tolist()


private_apis.mark_as_constant(_every_pick)
private_apis.mark_as_constant(_seeded_orders)
