"""`pride`: a cure that takes one call for each list."""

from collections.abc import Callable, Mapping, Sequence
from numbers import Real
from typing import Any

from permlab._core import PermlabError
from permlab.diagnosis.lists import designs
from permlab.diagnosis.lists.calling import as_items, has_batch_method, is_deterministic, name_of, python_name
from permlab.diagnosis.lists.designs import Pinned
from permlab.diagnosis.lists.priors import SHARE, Prior, Shape, are_probabilities, debiased, estimate_priors, shape_of
from permlab.diagnosis.lists.replies import read_reply
from permlab.diagnosis.lists.result import OrderEffect


class Debiased:
    """What `pride` returns. Call it as you would call the function inside."""

    returns = "scores"

    def __init__(self, ask: Any, priors: Mapping[Shape, Prior], pinned: Pinned) -> None:
        self._ask, self._priors, self._pinned = ask, priors, pinned
        self.name = f"pride({name_of(ask) or python_name(ask)})"
        """The name in reports and caches."""
        self.deterministic = is_deterministic(ask)
        self.batch_size = ask.batch_size if has_batch_method(ask) else None

    def __call__(self, items: Sequence[Any], *context: Any, **keywords: Any) -> list[float] | None:
        """The probability of each item, without the prior for its position."""
        items = as_items("the list", items)
        prior = self._prior_for(items)
        return self._without(prior, self._ask(items, *context, **keywords))

    def batch(self, lists: Sequence[Sequence[Any]], *contexts: Sequence[Any]) -> list[Any]:
        """The same for several lists, if the function inside has this method. An error takes the place of its reply."""
        replies: list[Any] = []
        for items, given in zip(lists, self._ask.batch(lists, *contexts), strict=True):
            try:
                replies.append(given if isinstance(given, Exception) else self._without(self._prior_for(items), given))
            except PermlabError as error:
                replies.append(error)
        return replies

    def _prior_for(self, items: Sequence[Any]) -> Prior:
        n, movable = shape = shape_of(designs.layout_of(items, self._pinned))
        if len(movable) < 2:
            return Prior((1.0,) * n, 0)
        if shape not in self._priors:
            raise PermlabError(
                f"pride has no prior for a list of {n} items of which {len(movable)} can move; measure such lists "
                "with order_effect too, and pass the same pinned to both"
            )
        return self._priors[shape]

    def _without(self, prior: Prior, given: Any) -> list[float] | None:
        if given is None:
            return None
        reply = read_reply(given, "scores", len(prior.factors))
        if reply.problem or not are_probabilities(reply.value):
            raise PermlabError("pride got a reply that is not a probability for each item; let the scores sum to 1")
        return list(debiased(reply.value, prior))

    def fingerprint_parts(self, with_weights: bool = True) -> tuple[Any, ...]:
        """What decides the replies. A cache tells two wrappers apart by it."""
        return self._ask, tuple((shape, prior.factors) for shape, prior in self._priors.items()), self._pinned

    def __repr__(self) -> str:
        return self.name


def pride(ask: Callable[..., Any], effect: OrderEffect, *, share: float = SHARE, pinned: Pinned = None) -> Debiased:
    """Wrap a function that gives probabilities, so that its preference for some positions is divided out.

    This is PriDe (Zheng et al., 2024). It takes one call for each list. It is exact if each position multiplies a
    probability by a fixed factor. Otherwise the result still depends on the order, unlike that of `order_free`.

    Args:
        ask: Called as `ask(items, ...)`. It returns a probability for each item, as an `OptionScorer` does.
        effect: What `order_effect` measured for `ask`, with all the rotations of each list among its orders. It
            needs no right answers. The prior is estimated for each length of list in it.
        share: The share of those lists from which the prior is estimated, and at least one of each length. The
            default is that of the row PriDe in `effect.cures`. Pass 1 to use them all.
        pinned: The same as for `order_effect`. A pinned position is not corrected.

    Returns:
        A function that is called as `ask` is, and returns a probability for each item.

    >>> from permlab import order_effect
    >>> def ask(items):  # It believes in long words, and triples the weight of the first position.
    ...     weights = [len(item) * (3 if place == 0 else 1) for place, item in enumerate(items)]
    ...     return [weight / sum(weights) for weight in weights]
    >>> fair = pride(ask, order_effect(ask, [["fig", "banana"]], returns="scores", orders="cyclic"))
    >>> [round(each, 3) for each in ask(["ox", "mammoths"])], [round(each, 3) for each in fair(["ox", "mammoths"])]
    ([0.429, 0.571], [0.2, 0.8])
    """
    if not callable(ask) or not isinstance(effect, OrderEffect):
        raise PermlabError("pride takes a function and what order_effect measured for it; call pride(ask, effect)")
    if not isinstance(share, Real) or not 0 < share <= 1:
        raise PermlabError(f"share is {share!r}; pass a number above 0 and up to 1")
    if not (priors := estimate_priors([record for record in effect.records if record.calls], share)):
        raise PermlabError(
            "pride needs a probability for each item, in every rotation of a list; let the scores sum to 1, and "
            "measure with returns='scores' and orders='cyclic'"
        )
    return Debiased(ask, priors, designs.checked_pins(pinned))
