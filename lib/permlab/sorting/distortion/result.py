"""The result of `distortion`, and its summary."""

import math
import textwrap
from dataclasses import dataclass

from torch import Tensor

from permlab.sorting.any_embedding import WitnessedRatio
from permlab.sorting.distortion.ruler import Distance
from permlab.sorting.distortion.search import SETTLED_WITHIN
from permlab.sorting.ratios import SampledRatios


@dataclass(frozen=True, eq=False, repr=False)
class Distortion:
    """The ratios of output distance to distance, on some sets and near them. None of them is a proven bound."""

    sampled: SampledRatios
    """The distance and the output distance of each of `pairs`."""
    pairs: Tensor
    """`(count, 2)`: the positions of the two sets of each pair."""
    least: WitnessedRatio
    """The least ratio that a search reached, from the pairs with the smallest ratios and from random pairs."""
    largest: WitnessedRatio
    """The largest ratio that it reached. It is infinite if two sets at distance 0 have different outputs."""
    distance: Distance
    """The distance between sets that was used: `orbit` or `wasserstein`."""
    sizes: tuple[int, ...]
    """The number of points in each set."""
    collides: bool | None
    """Whether the two sets of `least.witness` are a collision: they differ, and have the same output. False means that
    none was found. None means that their outputs agree, but that rounding may be the reason."""
    colliding_pair: tuple[int, int] | None
    """The positions of those two sets, if they are among the given ones."""
    converged: bool | None
    """Whether a longer search gave the same figure, and two starts agreed on it. It is None without a search, and True
    if the figure is infinite, since that cannot grow."""
    sees_size: bool | None
    """Whether the output changed when every point of a set was repeated. It is None if that was not tried."""
    depends_on_order: bool
    """Whether the output changed when a set was reordered."""

    @property
    def distortion_sampled(self) -> float:
        """The largest ratio over the least, among the pairs of the sets themselves."""
        return math.inf if self.colliding_pair else _quotient(float(self.sampled.ratios.max()), self.sampled.least)

    @property
    def distortion_witnessed(self) -> float:
        """The largest ratio over the least, after the search. The encoder's true distortion is at least this.

        It is infinite after a collision. If `collides` is None, rounding has decided it, and it is no such bound.
        """
        return math.inf if self.collides else _quotient(self.largest.ratio, self.least.ratio)

    @property
    def summary(self) -> str:
        """What was compared and what was found, in a few lines."""
        rows: list[tuple[str, ...]] = [("", "least ratio", "largest ratio", "distortion")]
        ratios = self.sampled.ratios
        figures = {"Your sets (sampled)": (float(ratios.min()), float(ratios.max()), self.distortion_sampled)}
        if self.converged is not None:
            figures["Worst found (witnessed)"] = self.least.ratio, self.largest.ratio, self.distortion_witnessed
        rows += [(name, *map(_written, row)) for name, row in figures.items()]
        table = "\n".join(f"{name:<24}{least:>13}{largest:>15}{both:>12}" for name, least, largest, both in rows)
        opening, *findings = (textwrap.fill(text, 100) for text in (self._compared(), *self._findings()))
        return "\n\n".join([opening, table, *findings])

    def __repr__(self) -> str:
        return self.summary

    def _compared(self) -> str:
        count, fewest, most = len(self.sizes), min(self.sizes), max(self.sizes)
        points = f"{most:,}" if fewest == most else f"{fewest:,} to {most:,}"
        text = f"Compared {len(self.pairs):,} of the {math.comb(count, 2):,} pairs of {count:,} sets of size {points}, "
        if self.distance == "wasserstein":
            return text + "in the Wasserstein distance."
        return text + "in the orbit distance" + ("." if fewest == most else ", which pairs only sets of equal size.")

    def _findings(self) -> list[str]:
        findings = []
        if self.colliding_pair:
            first, second = self.colliding_pair
            findings.append(f"Collision: your sets {first} and {second} differ, but have the same output.")
        elif self.collides:
            findings.append("Collision: the two sets in least.witness differ, but have the same output.")
        elif self.collides is None:
            findings.append(
                "The two sets in least.witness have the same output in float64, but rounding may be the reason. "
                "So this cannot tell whether the encoder keeps them apart."
            )
        if self.depends_on_order:
            findings.append(
                "The encoder depends on order, or is random: the two orders of one set in largest.witness have "
                "different outputs. So its ratios have no upper limit."
            )
        elif self.sees_size:
            findings.append(
                "The encoder sees the size of a set, and this distance does not: {a} and {a, a} are at distance 0. So "
                'its ratios have no upper limit. To leave size out, pass distance="orbit".'
            )
        elif self.sees_size is False:
            findings.append("The encoder, like this distance, ignores size: repeating every point changed nothing.")
        if self.converged is None:
            findings.append("There was no search, so far worse pairs may exist.")
        elif not self.converged and self.collides is False:
            findings.append(
                f"The search has not converged: the distortion is at least {_written(self.distortion_witnessed)}, and "
                "may be far larger. Raise steps and starts to search for longer."
            )
        elif math.isfinite(self.distortion_witnessed) and self.collides is False:
            findings.append(
                f"The search has converged: a longer search and a second start agree to within {SETTLED_WITHIN:.0%}. "
                "That is no proof, since other starts may lead to worse pairs."
            )
        return findings


def _quotient(largest: float, least: float) -> float:
    return largest / least if least else math.inf


def _written(value: float) -> str:
    return "infinite" if math.isinf(value) else f"{value:.4g}"
