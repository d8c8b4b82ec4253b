"""The Lipschitz constants of a sorting embedding."""

import math
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from permlab._core import Device, Seed, as_generator, choose_device, whole_number
from permlab.sorting.bounds import EXACT, proven_lower_bound
from permlab.sorting.keys import checked_key
from permlab.sorting.proof import certificate as certificates
from permlab.sorting.proof.prover import MAX_NODES, PROOF_NODES, prove_lower_bound
from permlab.sorting.ratios import pair_distances
from permlab.sorting.search.padding import padded
from permlab.sorting.search.worst_pair import COLLISION, Progress, SearchStep, worst_pair
from permlab.symmetry.batches import ArrayLike

MAX_POINTS = 10_000
KNOWN_WITHIN = 1e-3
"""The lower constant counts as known if its two bounds differ by at most this share."""


@dataclass(frozen=True, eq=False)
class Lipschitz:
    """The result of `lipschitz`: the upper constant b, and bounds `lower_proven ≤ a ≤ lower_witnessed` on the lower."""

    upper: float
    """The upper constant b, exactly: the key's largest singular value σ₁."""
    lower_proven: float
    """No pair has a smaller ratio. Zero means that nothing better could be proven."""
    lower_witnessed: float
    """The ratio of `witness`, in float64. A longer search might find a smaller one."""
    witness: tuple[Tensor, Tensor]
    """Two `(n, d)` sets at orbit distance 1, with matching rows side by side."""
    proof: str
    """How `lower_proven` was proven, in words."""
    certificate: certificates.Certificate | None = None
    """The proof of `lower_proven`, which has passed `check_certificate`. None if that bound comes from a formula."""

    @property
    def distortion(self) -> float:
        """The upper constant over the witnessed lower one. The true ratio b/a is at least this."""
        return math.inf if self.collides else self.upper / self.lower_witnessed

    @property
    def distortion_proven(self) -> float:
        """The upper constant over the proven lower one. The true ratio b/a is at most this."""
        return self.upper / self.lower_proven if self.lower_proven else math.inf

    @property
    def known(self) -> bool:
        """Whether the two bounds on the lower constant agree to within 0.1%, or both are 0 up to rounding."""
        return self.lower_proven >= (1 - KNOWN_WITHIN) * self.lower_witnessed if self.lower_proven else self.collides

    @property
    def summary(self) -> str:
        """What the two bounds say about the lower constant, in a sentence."""
        if self.known and not self.lower_proven:
            return (
                "Two different sets have the same embedding, so the lower constant is known: it is 0, up to rounding."
            )
        if self.known:
            return (
                f"The proof and the witness meet, so the lower constant is known: {self.lower_witnessed:.4g}, to 0.1%."
            )
        return (
            f"The lower constant is at least {self.lower_proven:.4g}, proven, "
            f"and at most {self.lower_witnessed:.4g}, witnessed."
        )

    @property
    def collides(self) -> bool:
        """Whether the witness's two sets have the same embedding, up to rounding."""
        return self.lower_witnessed <= 1e-9 * self.upper


def lipschitz(
    key: ArrayLike,
    n: int,
    *,
    seed: Seed = 0,
    starts: int = 256,
    steps: int = 120,
    proof_nodes: int = PROOF_NODES,
    device: Device = "auto",
    progress: Progress = None,
) -> Lipschitz:
    r"""Bound the Lipschitz constants a and b of the sorting embedding $\beta_A$ on sets of `n` points (Balan, 2022).

    $$a \, d(X, Y) \le \lVert \beta_A(X) - \beta_A(Y) \rVert \le b \, d(X, Y)$$

    Here d is `orbit_distance`. The upper constant b is known exactly. The lower constant a is bounded from below by a
    proof, and from above by a witness, which is a pair of sets that a search finds.

    Args:
        key: The `(d, D)` matrix A.
        n: The number of points in a set, up to 10,000.
        seed: A number or a `torch.Generator`, which fixes the search.
        starts: How many pairs the search starts from, for sets of three points. Its other parts grow in proportion.
        steps: How many gradient steps each of those pairs takes.
        proof_nodes: How many semidefinite programs the proof may solve. When they run out, the best bound so far is
            given. The proof is for up to 5 points in up to 8 dimensions. With 0, only formulas bound a from below.
        device: Where the search runs, such as `cpu` or `cuda`. `auto` chooses for you.
        progress: A function that is called with a `SearchStep` as the search and the proof go on.

    Returns:
        A `Lipschitz`, with b, both bounds on a, the witness and the proof.

    >>> result = lipschitz([[1, 0, 1], [0, 1, 1]], n=2)
    >>> round(result.lower_proven, 6), round(result.lower_witnessed, 6), round(result.upper, 6)
    (0.618034, 0.618034, 1.732051)
    """
    matrix, n = checked_key(key), whole_number("n", n, 1, MAX_POINTS)
    starts, steps = whole_number("starts", starts, 1, 100_000), whole_number("steps", steps, 1, 100_000)
    proof_nodes = whole_number("proof_nodes", proof_nodes, 0, MAX_NODES)
    generator, target = as_generator(seed), choose_device(device)
    upper = float(torch.linalg.matrix_norm(matrix, 2))
    proven, argument = proven_lower_bound(matrix, n)
    within_limits = n <= certificates.MAX_POINTS and len(matrix) <= certificates.MAX_DIMENSION
    provable = proof_nodes > 0 and within_limits and not argument.startswith(EXACT)
    search_share = 0.5 if provable else 1.0

    def searching(step: SearchStep) -> None:
        if progress:
            progress(replace(step, done=search_share * step.done, proven=proven))

    pair = worst_pair(matrix, n, starts, steps, generator, target, searching if progress else None)
    before, after = pair_distances(pair[0], pair[1], matrix)
    witnessed = min(float(after / before), upper)  # where the two are equal, rounding could put them out of order

    def proving(done: float, bound: float) -> None:
        if progress:  # the last tenth of the work is the exact check
            progress(SearchStep(search_share + 0.4 * done, witnessed, pair, proven, bound))

    certificate = None
    if provable and witnessed > COLLISION * upper:
        proof = prove_lower_bound(matrix, n, nodes=proof_nodes, known_bracket=(proven, witnessed), progress=proving)
        if certificate := proof.certificate:
            proven, argument = certificate.bound, _describe(certificate, proof.finished)
        elif not (proven or proof.finished):
            argument = f"no formula applies, and {proof_nodes:,} proof nodes are too few"
    if witnessed < proven < witnessed + 1e-12 * upper:
        proven = witnessed
    if progress:
        progress(SearchStep(1.0, witnessed, pair, proven))
    x, y = padded(pair, n, matrix)
    return Lipschitz(upper, proven, witnessed, (x, y), argument, certificate)


def _describe(certificate: certificates.Certificate, finished: bool) -> str:
    blocks = f" in {len(certificate.blocks)} blocks of columns" if len(certificate.blocks) > 1 else ""
    ending = "" if finished else "; more proof nodes may raise it"
    return f"branch and bound, with {certificate.branches:,} branches{blocks} checked in exact arithmetic{ending}"
