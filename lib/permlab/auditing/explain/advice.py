"""Suggest a repair from the evidence about a finding.

The first word of a suggestion says how certain it is: "Confirmed", "Likely" or "Possible".
"""

import re
from dataclasses import dataclass

from permlab.calling import Axis, written

_RECURRENCE = "lstm|gru|rnn"
_ATTENTION = "attention"
_NORM = "_norm"
_SELECTION = "sort|topk|arg(max|min)|kthvalue"
_INDEXING = "getitem|narrow|select|gather"
_LAYOUT = "^(view|reshape|flatten|unflatten)"

# For each kind of finding, a list of (pattern, advice). The first pattern that matches the name of the faulty torch
# function gives the advice.
_BY_OPERATION = {
    "order": [
        (_RECURRENCE + "|cumsum", "this reads the elements in sequence. For a set, pool with a sum or with attention."),
        ("^conv", "this convolution mixes neighbouring positions, or takes the positions for its channels."),
        (_NORM, "this norm takes the positions for its channels. Transpose, so that it normalises the features."),
        (_LAYOUT, "this reshape mixes the axes. To exchange two axes, use transpose or permute."),
        (_SELECTION, "this picks elements by their positions, or its indices are not mapped back to them."),
        (_INDEXING, "this picks elements by their positions. Pick them by their values."),
        ("^linear", "this layer has weights of its own for each position. Apply one layer to every element."),
    ],
    "edge-order": [(_RECURRENCE, "this reads a node's messages in sequence. Use a sum, a mean or attention.")],
    "padding": [
        ("softmax|logsumexp", "this softmax includes the padding. Fill the padded scores with -inf before it."),
        (_ATTENTION, "this attention reads the padding. Pass it a mask, and check its polarity and its type."),
        (_NORM + "|^(var|std)", "these statistics include the padding. Compute them over the real elements only."),
        (
            "^mean|avg_pool|_loss|cross_entropy",
            "this mean counts the padding. Sum the real elements, and divide by their number.",
        ),
        (
            "^conv|max_pool|unfold",
            "this window reaches into the padding. Set the padding to zero before each such layer.",
        ),
        (_RECURRENCE, "this recurrence runs over the padding. Give it the lengths, with pack_padded_sequence."),
        (
            "^a?(max|min)|topk|sort",
            "the padding can win here. Fill it with -inf before a maximum, and inf before a minimum.",
        ),
        (_INDEXING, "this position can be padding. Take it from the mask or the lengths."),
        ("^sum", "this sum includes the padding. Set the padding to zero just before it."),
    ],
    "batch": [
        (_ATTENTION, "this attends across the examples. For (batch, n, d), build the layer with batch_first=True."),
        ("batch_norm", "this uses the batch's own statistics. Keep running statistics, or use LayerNorm."),
        (_RECURRENCE, "check batch_first, and read the state at each example's own last element."),
        (
            "^(mean|var|std|sum|a?max|a?min|softmax|cumsum)",
            "this runs over the whole batch. Give it the axes of one example.",
        ),
        (_LAYOUT, "this reshape mixes the examples. To exchange two axes, use transpose or permute."),
    ],
    "random": [("dropout", "this dropout ignores eval(). Write F.dropout(x, p, training=self.training).")],
    "ties": [
        (
            _SELECTION,
            "this chooses among equal scores by position. Break ties by other features, or keep all tied elements.",
        )
    ],
}
# The advice for each kind of finding when no pattern matches.
_IN_GENERAL = {
    "order": "something here ties an element to its position. For a set, treat all positions alike, or use "
    "permlab.repair, which averages over orders or fixes a canonical one.",
    "edge-order": "something here depends on where an edge is listed. Aggregate with a sum, a mean or attention, and "
    "look up types by their names.",
    "ties": "break ties by the remaining features, as a lexicographic sort does, or keep all tied elements.",
    "padding": "apply the mask here, before anything combines the elements.",
    "batch": "check which axis this code takes for the batch, and that no statistic, length or index spans "
    "several examples.",
    "random": "switch sampling off in evaluation, give solvers a fixed start, and keep no state from call to call.",
}


@dataclass(frozen=True)
class Evidence:
    """What is known about a finding, beyond its witness."""

    kind: str
    axis: Axis
    operation: str = ""
    """The name of the torch function at fault."""
    only_changed: tuple[str, ...] = ()
    """The names of the outputs that change. It is empty if all the outputs change."""
    in_gradients: bool = False
    """Whether the outputs agree, and only the gradients differ."""
    not_finite: bool = False
    """Whether a changed output or gradient holds NaN or infinity."""
    stale: bool = False
    """Whether the fault disappears when the model's cache is cleared."""
    rows_follow: bool = False
    """Whether an output that was expected to be invariant is equivariant instead."""
    passing_axes: object = None
    """Another value of `axes`, under which the model passes."""
    values_matter: bool | None = None
    """Whether the output changes with the values in the padding, and not only with its length."""
    padded_in_front: bool = False


def suggest(evidence: Evidence) -> str:
    sentences = [_confirmed(evidence) or _unconfirmed(evidence)]
    if evidence.kind == "random":
        sentences.append("If the randomness is intended, leave 'random' out of checks.")
    if evidence.only_changed and not evidence.in_gradients:
        sentences.append(f"Of what the model returns, only {' and '.join(evidence.only_changed[:3])} changes.")
    return " ".join(sentences)


def _confirmed(evidence: Evidence) -> str | None:
    """The advice for a cause that a further experiment has confirmed, or None if there is no such cause."""
    if evidence.stale:
        return (
            "Confirmed: it keeps a cache from an earlier input. Switch that off (cached=False), or clear it when the "
            "input changes."
        )
    if evidence.passing_axes is not None:
        return (
            f"Confirmed: the model passes the orders tried with axes={written(evidence.passing_axes)}. If the "
            "elements lie on that axis, audit it so."
        )
    if evidence.rows_follow:
        return "Confirmed: the output has a row for each element, so perhaps you mean output='equivariant'."
    return None


def _unconfirmed(evidence: Evidence) -> str:
    kind, rules = evidence.kind, _BY_OPERATION[evidence.kind]
    particular = next((text for pattern, text in rules if re.search(pattern, evidence.operation)), None)
    if kind == "padding" and evidence.in_gradients:
        particular = "the mask acts on the values but not on their gradients. Look for a detach."
        if evidence.not_finite:
            particular = (
                "the padding makes a gradient NaN or infinite, and a mask applied later does not remove that. Give the "
                "padding safe values before a root, a logarithm or a division, and leave no softmax with only -inf."
            )
    elif kind == "padding" and evidence.values_matter is False:
        if evidence.padded_in_front and (particular is None or re.search(_INDEXING, evidence.operation)):
            particular = (
                "the padding in front shifts the positions of the real elements. Count the positions from the mask, "
                "as in position_ids = (mask.cumsum(-1) - 1).clamp(min=0)."
            )
        particular = particular or "the length of the padding matters, and its values do not. Count with the mask."
    advice = f"Likely: {particular}" if particular else f"Possible: {_IN_GENERAL[kind]}"
    if kind == "order" and evidence.axis.resizable and evidence.axis.noun == "element":
        advice += f" If this is a sequence, change nothing, and pass ordered={written(evidence.axis.name)}."
    return advice
