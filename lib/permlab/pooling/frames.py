"""A pooling that is invariant to both the order and the pose of a cloud."""

import math

import torch
from torch import Tensor, nn

from permlab._core import PermlabError
from permlab.pooling.masks import checked_mask
from permlab.pooling.ordering import OrderingPooling
from permlab.pooling.quantiles import QuantilePooling
from permlab.pooling.terms import ELEMENTS_AT_ONCE, Terms, weighted_sum
from permlab.symmetry.batches import ArrayLike, zero_padding
from permlab.symmetry.frames import continuous_group, principal_frames


class FramePooling(nn.Module):
    r"""The sorting embedding of a cloud in the frames of its principal axes. It is invariant to order and to `group`.

    $$\alpha(X) = \sum_{g \in F(X)} w_g \downarrow ((g X) A)$$

    The frame F(X) holds the motions that bring the cloud into a standard pose, one for each choice of the signs of its
    axes. A cloud without unique axes, such as a cube, has more poses, and the result is still invariant.

    Args:
        key: The `(d, D)` matrix A. The first 3 of the d features of a point are its coordinates, or the first 2 for a
            group of the plane. The others do not turn.
        group: `"E3"`, `"SE3"`, `"O3"` or `"SO3"`, or the same with 2. Without reflections, the pooling can tell a
            cloud from its mirror image.
        quantiles: Read each sorted column at this many quantiles, as `QuantilePooling` does, so that clouds of every
            size give one width.
        learn: Whether the key is trained.

    >>> pooling, cloud = FramePooling([[1.0], [2.0]], "E2"), torch.tensor([[0.0, 0.0], [4.0, 0.0], [0.0, 1.0]])
    >>> turned_and_reordered = torch.tensor([[0.0, 4.0], [-1.0, 0.0], [0.0, 0.0]])
    >>> torch.allclose(pooling(cloud), pooling(turned_and_reordered), atol=1e-6)
    True
    """

    def __init__(self, key: ArrayLike, group: str = "E3", quantiles: int | None = None, learn: bool = False) -> None:
        super().__init__()
        self.group = continuous_group(group)
        self.sorting = OrderingPooling(key, learn) if quantiles is None else QuantilePooling(key, quantiles, learn)
        if len(self.sorting.key) < self.group.dimension:
            raise PermlabError(
                f"the key has {len(self.sorting.key)} rows but a point has {self.group.dimension} coordinates in "
                f"{self.group}; pass a key with a row for each coordinate, and then one for each other feature"
            )

    def forward(self, x: Tensor, mask: Tensor | None = None) -> Tensor:
        """Pool clouds `(..., n, d)`, with an optional mask `(..., n)`, to `(..., n·D)`, or to `(..., quantiles·D)`."""
        mask, (n, features), d = checked_mask(x, mask), x.shape[-2:], self.group.dimension
        if features != len(self.sorting.key):
            raise PermlabError(f"x has shape {tuple(x.shape)}; this key needs (..., n, {len(self.sorting.key)})")
        count = math.prod(x.shape[:-2])
        clouds = zero_padding(x, mask).reshape(count, n, features)
        real = None if mask is None else mask.reshape(count, n)
        frames = principal_frames(clouds[..., :d], real, self.group)

        def evaluate(terms: Terms) -> Tensor:
            chosen = clouds[terms.rows]
            posed = frames.motions[terms.picks[:, 0]].move(chosen[..., :d].cpu().double())
            posed = torch.cat([posed.to(self.sorting.key), chosen[..., d:].to(self.sorting.key)], -1)
            return self.sorting(posed, None if real is None else real[terms.rows])

        parts = torch.arange(len(frames.rows)).split(max(1, ELEMENTS_AT_ONCE // max(1, n)))
        chunks = (Terms(frames.rows[part], part[:, None], frames.weights[part]) for part in parts)
        pooled = weighted_sum(evaluate, chunks, count)
        return pooled.reshape(*x.shape[:-2], pooled.shape[-1])

    def extra_repr(self) -> str:
        return f"group={self.group}"
