"""A proof of a lower Lipschitz constant, as data that can be saved and checked."""

import json
import math
from dataclasses import dataclass, field
from fractions import Fraction
from pathlib import Path

from permlab._core.errors import PermlabError
from permlab._core.files import expanded, explained, write_atomically

FORMAT = 1
MAX_POINTS, MAX_DIMENSION = 5, 8
MAX_BYTES = 200_000_000

Matching = tuple[int, ...]
"""A permutation: x_i is compared with y_j, where j is entry i."""
Branch = tuple[Matching, ...]
"""A matching for each of the first few columns of a block."""
Weights = tuple[tuple[int, ...], ...]
"""An `(n, n)` matrix of whole numbers whose rows and columns all have one sum."""


@dataclass(frozen=True)
class Block:
    """The claim that some columns of the key alone give a squared ratio of at least `square`."""

    columns: tuple[int, ...]
    """Positions in the key, in the order in which the branches choose their matchings."""
    square: float
    """The bound on the squared ratio."""
    leaves: dict[Branch, Weights] = field(repr=False)
    """For each branch, the weights that prove the claim for all matchings that begin with it."""


@dataclass(frozen=True)
class Certificate:
    """A claim about the lower Lipschitz constant, and its evidence. `check_certificate` says whether it holds."""

    key: tuple[tuple[float, ...], ...]
    """The rows of the key. Each float is read as an exact fraction."""
    n: int
    """The number of points in a set."""
    blocks: tuple[Block, ...]
    """The claims about separate groups of columns. Their squared bounds add up."""

    @property
    def bound(self) -> float:
        """The bound that is claimed: the root of the sum of the blocks' squares, rounded down."""
        square = sum(Fraction(block.square) for block in self.blocks)
        root = math.sqrt(square)
        while Fraction(root) ** 2 > square:
            root = math.nextafter(root, 0)
        return root

    @property
    def branches(self) -> int:
        """The number of matrix inequalities in the proof."""
        return sum(len(block.leaves) for block in self.blocks)

    def to_json(self) -> str:
        """The text that `save` writes."""
        blocks = [
            {
                "columns": block.columns,
                "square": block.square,
                "leaves": [{"matchings": branch, "weights": weights} for branch, weights in block.leaves.items()],
            }
            for block in self.blocks
        ]
        return json.dumps({"format": FORMAT, "key": self.key, "n": self.n, "blocks": blocks}, separators=(",", ":"))

    def save(self, path: str | Path) -> None:
        """Write the certificate as JSON, which `load_certificate` reads."""
        with explained(f"cannot write {path}", "name a file in a folder that exists and that you may write to"):
            write_atomically(path, self.to_json().encode())


def load_certificate(path: str | Path) -> Certificate:
    """Read a certificate. Reading does not check it: pass the result to `check_certificate`.

    Args:
        path: A file that `Certificate.save` or `permlab lipschitz --save-certificate` wrote.

    Returns:
        The `Certificate`.

    >>> import tempfile
    >>> from permlab import check_certificate, fan, prove_lower_bound
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     prove_lower_bound(fan(4), 3).certificate.save(f"{folder}/fan4.json")
    ...     certificate = load_certificate(f"{folder}/fan4.json")
    >>> round(check_certificate(certificate), 3)
    0.518
    """
    path = expanded(path)
    with explained(f"cannot read {path}", "name a file that permlab lipschitz --save-certificate wrote"):
        if path.stat().st_size > MAX_BYTES:
            raise PermlabError(f"{path} is larger than {MAX_BYTES // 10**6} MB; prove the bound with fewer nodes")
        content = path.read_bytes()
    try:
        stored = json.loads(content)
        if stored["format"] == FORMAT:
            blocks = tuple(
                Block(
                    tuple(block["columns"]),
                    float(block["square"]),
                    {_rows(leaf["matchings"]): _rows(leaf["weights"]) for leaf in block["leaves"]},
                )
                for block in stored["blocks"]
            )
            return Certificate(tuple(tuple(map(float, row)) for row in stored["key"]), stored["n"], blocks)
    except (ValueError, TypeError, KeyError, OverflowError, RecursionError):
        raise PermlabError(
            f"{path} is not a certificate, or is damaged; write it again with permlab lipschitz --save-certificate"
        ) from None
    raise PermlabError(f"{path} is a certificate of format {stored['format']!r}; upgrade permlab to read it")


def _rows(matrix: list[list[int]]) -> tuple[tuple[int, ...], ...]:
    return tuple(map(tuple, matrix))
