"""Whether a network computes on a tree what it computes on each text alone.

Recurrent and convolutional layers ignore the mask, ALiBi ignores the positions, and a mask of ours takes the place of a
sliding window. So there are three checks. The configuration gives the lengths at which the network changes its
behaviour. A made-up tree tests the mask and the positions. And `Passes` tests each real tree that is larger than all
that were tested before it.
"""

import random
import re
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor

from permlab.language.forward import plain_logits, tree_logits
from permlab.language.trees import Tokens, Tree

TOLERANCE, TOLERANCE_IN_16_BITS = 3e-4, 0.08
"""The largest difference that counts as rounding, as a share of the standard deviation of the logits."""
PROBE_DEPTH = 16
_WINDOWS = r"sliding_window(_size)?|(attention_|keep_)?window_size|attention_chunk_size|index_topk|indexer_budget"


def reach(config: Any) -> float:
    """The number of positions up to which each token sees all earlier ones, and is encoded in one fixed way."""
    return min(_lengths(config.get_text_config().to_dict()), default=float("inf"))


def _lengths(settings: dict[str, Any]) -> Iterator[int]:
    if settings.get("rope_type") == "longrope":  # Beyond this length, it gives every position another angle.
        yield settings.get("original_max_position_embeddings", 0)
    for name, value in settings.items():
        if isinstance(value, dict):
            yield from _lengths(value)
        elif type(value) is int and value > 0 and re.fullmatch(_WINDOWS, str(name)):
            yield value


def agree(network: Any, first: Tensor, second: Tensor) -> bool:
    """Whether two sets of logits `(..., vocabulary)` differ only by the rounding of this network."""
    first, second = first.float(), second.float()
    possible = (first > -1e30) | (second > -1e30)  # Some networks forbid tokens by a huge negative logit.
    first, second = first.where(possible, 0), second.where(possible, 0)
    tolerance = TOLERANCE_IN_16_BITS if network.dtype.itemsize < 4 else TOLERANCE
    return bool(((first - second).std(-1) <= tolerance * second.std(-1)).all())


def obstacle(network: Any) -> str:
    """Why the network cannot take a tree. It is empty if a made-up tree gives the logits of plain passes."""
    if network.config.is_encoder_decoder:
        return "it has an encoder, which takes no positions"
    if reach(network.config) < PROBE_DEPTH:
        return f"it attends to only {reach(network.config)} tokens"
    texts = _probe(network.config.get_text_config().vocab_size)
    tree = Tree.of(texts)
    indices = sorted({index for path in tree.paths for index in path[1:]})
    plain = plain_logits(network, texts, range(1, PROBE_DEPTH))
    try:
        logits = tree_logits(network, tree, indices)
        stretched = tree_logits(network, replace(tree, positions=[2 * each for each in tree.positions]), indices)
    except Exception as error:  # Each architecture refuses in its own way.
        return f"it takes no mask for each pair of tokens, and raises {type(error).__name__}"
    if network.dtype.itemsize < 4 and torch.equal(logits, stretched):  # Rounding could hide a bias such as ALiBi.
        return "it ignores the positions that it is given"
    rows = [[indices.index(index) for index in path[1:]] for path in tree.paths]
    if not agree(network, logits[torch.tensor(rows)], plain):
        return "some of its layers ignore the mask or the positions that they are given"
    return ""


def _probe(vocabulary: int) -> list[Tokens]:
    """Four texts that part at two depths. So some tokens stand far from their parents, with strangers in between."""
    generator = random.Random(0)

    def words(count: int) -> Tokens:
        return tuple(generator.randrange(vocabulary // 4, vocabulary * 3 // 4) for _ in range(count))

    trunk = words(4)
    branches = [trunk + words(6) for _ in range(2)]
    return [branch + words(PROBE_DEPTH - len(branch)) for branch in branches for _ in range(2)]
