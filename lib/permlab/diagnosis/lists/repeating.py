"""A few repeated calls that tell noise from order, for a run whose own replies cannot.

Take two orders that gave different answers, x and y, and ask both again. If the answers do not depend on the order,
then x and y come back in the same places with the probability P(x) P(y), which is at most 1/4. So if that happens
for all of five pairs, the p-value is at most 1/1024.
"""

from collections.abc import Sequence
from itertools import cycle, islice

from permlab.diagnosis.lists.designs import Order
from permlab.diagnosis.lists.measures import Flip
from permlab.diagnosis.lists.records import ListRecord

PAIRS = 5
CALLS = 2 * PAIRS
P_VALUE = 4.0**-PAIRS


def orders_to_repeat(flips: Sequence[Flip]) -> list[tuple[int, Order]]:
    """The list and the order of each call. They are the witnesses of the first flips, several times if need be."""
    return [(flip.index, order) for flip in islice(cycle(flips), PAIRS) for order in flip.orders]


def count_outcomes(records: Sequence[ListRecord]) -> tuple[int, int]:
    """How many repeated calls gave the same answer as before, and how many gave another. A failure is neither."""
    same = [
        record.answer_of(call) in record.answers[call.order]
        for record in records
        for call in record.repeated
        if not call.reply.problem
    ]
    return same.count(True), same.count(False)
