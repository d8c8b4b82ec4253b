"""Inputs with several sets. A diagnosis reorders one, and its zero must not hide that another set's order matters."""

from permlab._core import PermlabError
from permlab.diagnosis.manner import Manner
from permlab.diagnosis.orbits import Orbits
from permlab.diagnosis.rounding import rounding_level
from permlab.symmetry.orders import random_orders

_ORDERS, _EXAMPLES = 8, 4


def require_chosen_axis(orbits: Orbits) -> None:
    """Ask for `axis` if the user has named none, and the order of a further set matters but not that of the first."""
    matter = [name for name in orbits.further_sets if _order_matters(orbits, name)]
    if matter and not _order_matters(orbits, orbits.axis):
        raise PermlabError(
            f"the output depends on the order along {matter[0]}, but not in a few orders along {orbits.axis}, which is "
            f'measured by default; pass axis="{matter[0]}" or axis="{orbits.axis}"'
        )


def _order_matters(given: Orbits, axis: str) -> bool:
    """Whether some random orders along an axis change the output of one of the first examples."""
    with Orbits(given.model, given.inputs, Manner(given.declared, axis)).running() as orbits:
        rows = [row for row, size in enumerate(orbits.sizes) if size > 1][:_EXAMPLES]
        outputs = (orbits.in_orders(row, random_orders(orbits.sizes[row], _ORDERS)).double() for row in rows)
        return any((each - each[0]).abs().max() > rounding_level(each.float()) for each in outputs)
