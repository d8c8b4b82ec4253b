"""The measurements of the proven lower Lipschitz constant, and of `lipschitz` at large sizes, for docs/measured.md."""

import time
from collections.abc import Iterator
from itertools import islice
from statistics import median

import torch
from tables import Rows
from torch import Tensor

from permlab import fan, lipschitz, prove_lower_bound, random_key, universality
from permlab.sorting.bounds import proven_lower_bound

NODES = 20_000
KEYS = 6


def fresh_keys(n: int, d: int, columns: int) -> Iterator[Tensor]:
    """Gaussian keys that are proven universal for `n` points."""
    generator = torch.Generator().manual_seed(2027)
    while True:
        key = torch.randn(d, columns, generator=generator, dtype=torch.float64)
        if universality(key, n).universal:
            yield key


def proof_spread() -> Rows:
    """The proof on fresh keys

    Each row has six Gaussian keys from seed 2027, all universal. The proof has 20,000 nodes, and the witness is that
    of the default search. "Certified / solver's" is the bound that passed the exact check over the solver's own, at
    its least. Seconds are of CPU time, for the proof and its check.
    """
    sizes = [(3, 2, 4), (3, 2, 6), (3, 2, 8), (3, 3, 6), (3, 3, 7), (3, 3, 8), (4, 2, 4), (4, 2, 5), (4, 2, 6)]
    for n, d, columns in sizes:
        shares, proofs, seconds = [], [], []
        for key in islice(fresh_keys(n, d, columns), KEYS):
            witnessed, started = lipschitz(key, n, proof_nodes=0).lower_witnessed, time.process_time()
            proofs.append(prove_lower_bound(key, n, nodes=NODES, known_bracket=(0, witnessed)))
            seconds.append(time.process_time() - started)
            shares.append(proofs[-1].bound / witnessed)
        yield {
            "n": n,
            "d": d,
            "D": columns,
            "proven / witnessed: least": f"{min(shares):.3f}",
            "median": f"{median(shares):.3f}",
            "largest": f"{max(shares):.3f}",
            "finished": f"{sum(proof.finished for proof in proofs)} of {KEYS}",
            "certified / solver's": f"{min(proof.bound / proof.solver_bound for proof in proofs):.5f}",
            "most nodes": f"{max(proof.nodes for proof in proofs):,}",
            "most seconds": f"{max(seconds):.1f}",
        }


def proof_reach() -> Rows:
    """The proof for four and five points

    `prove_lower_bound` with 20,000 nodes, beside the best formula and the default search. The random keys are
    `random_key(2, D)`. Seconds are of CPU time, for the proof and its check.
    """
    cases = [("Fan 6", fan(6), 4), ("Fan 8", fan(8), 4), ("Fan 6", fan(6), 5), ("Fan 12", fan(12), 5)]
    cases += [(f"Random 2x{columns}", random_key(2, columns), 5) for columns in (5, 6)]
    for name, key, n in cases:
        witnessed, started = lipschitz(key, n, proof_nodes=0).lower_witnessed, time.process_time()
        proof = prove_lower_bound(key, n, nodes=NODES, known_bracket=(0, witnessed))
        yield {
            "key": name,
            "n": n,
            "seconds": f"{time.process_time() - started:.1f}",
            "nodes": f"{proof.nodes:,}",
            "finished": "yes" if proof.finished else "no",
            "witnessed": f"{witnessed:.4g}",
            "proven": f"{proof.bound:.4g}",
            "by a formula": f"{proven_lower_bound(key, n)[0]:.4g}",
        }


def large_sizes() -> Rows:
    """Lipschitz constants at large sizes

    `lipschitz(random_key(d, D), n)` with its default budgets. Seconds are of CPU time. A witnessed ratio below 1e-12
    is a collision.
    """
    for n, d, columns in ((1000, 64, 256), (10_000, 256, 2048), (100, 64, 1024), (100, 3, 64), (10_000, 3, 2048)):
        started, result = time.process_time(), lipschitz(random_key(d, columns), n)
        x, y = result.witness
        yield {
            "n": f"{n:,}",
            "d": d,
            "D": f"{columns:,}",
            "seconds": f"{time.process_time() - started:.1f}",
            "σ₁": f"{result.upper:.4g}",
            "witnessed": f"{result.lower_witnessed:.4g}",
            "points in which its sets differ": f"{int((x != y).any(1).sum()):,}",
            "proven": f"{result.lower_proven:.4g}",
        }


TABLES = [proof_spread, proof_reach, large_sizes]
