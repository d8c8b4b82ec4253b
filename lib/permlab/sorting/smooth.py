r"""The smooth embeddings of Balan (2022): means of features, $\frac{1}{n} \sum_k f_j(x_k)$.

Each maps `(..., n, d)` to `(..., m)`, and is invariant. None is bi-Lipschitz, since a map that is differentiable at a
repeated point cannot be (Cahill, Iverson and Mixon, arXiv 2305.17241).
"""

import math
from collections.abc import Callable
from itertools import combinations_with_replacement

import torch
from torch import Tensor

from permlab._core import PermlabError, Seed, as_generator, number, whole_number

Embedding = Callable[[Tensor], Tensor]
MAX_FEATURES = 10_000


def polynomial_embedding(d: int, degree: int) -> Embedding:
    """Every monomial of degree 1 to `degree`. With degree n, these determine a set of n points.

    >>> polynomial_embedding(1, 2)(torch.tensor([[1.0], [3.0]])).tolist()
    [5.0, 2.0]
    """
    d, degree = whole_number("d", d, 1, 512), whole_number("the degree", degree, 1, 64)
    if math.comb(d + degree, d) > MAX_FEATURES:
        raise PermlabError(f"{d} variables have over {MAX_FEATURES:,} monomials of degree {degree}; lower the degree")
    factors = torch.tensor(list(combinations_with_replacement(range(d + 1), degree))[:-1])  # index d stands for 1

    def embed(x: Tensor) -> Tensor:
        padded = torch.nn.functional.pad(x, (0, 1), value=1.0)
        return math.prod((padded[..., column] for column in factors.T[1:]), start=padded[..., factors[:, 0]]).mean(-2)

    return embed


def gaussian_embedding(d: int, count: int, *, width: float = 1.0, seed: Seed = 0) -> Embedding:
    r"""$f_j(x) = \exp(-\lVert x - a_j \rVert^2 / \sigma^2)$, with random centres near the unit ball."""
    centres, width = _directions(d, count, seed), number("the width σ", width, positive=True)
    return lambda x: (-(x[..., None, :] - centres.to(x)).square().sum(-1) / width**2).exp().mean(-2)


def fourier_embedding(d: int, count: int, *, frequency: float = 0.5, seed: Seed = 0) -> Embedding:
    r"""$f_j(x) = \exp(2 \pi i \langle x, \omega_j \rangle)$ for random ω, as real parts and then imaginary parts."""
    omegas = 2 * math.pi * number("the frequency", frequency, positive=True) * _directions(d, count, seed).T

    def embed(x: Tensor) -> Tensor:
        phases = x @ omegas.to(x)
        return torch.cat([phases.cos(), phases.sin()], -1).mean(-2)

    return embed


def smooth_embeddings(n: int, d: int, *, seed: int = 0) -> dict[str, Embedding]:
    """All three, each with enough features for sets of `n` points."""
    return {
        "polynomial": polynomial_embedding(d, n),
        "Gaussian": gaussian_embedding(d, 2 * n * d + 1, seed=seed),
        "Fourier": fourier_embedding(d, 2 * n * d + 1, seed=seed),
    }


def _directions(d: int, count: int, seed: Seed) -> Tensor:
    shape = whole_number("the number of features", count, 1, MAX_FEATURES), whole_number("d", d, 1, 512)
    return torch.randn(shape, generator=as_generator(seed), dtype=torch.float64) / math.sqrt(d)
