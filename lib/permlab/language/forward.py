"""One pass of a Hugging Face network, over plain rows of tokens or over a tree."""

import inspect
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from typing import Any

import torch
from torch import Tensor, nn

from permlab.language.block_attention import BlockAttention
from permlab.language.trees import Tokens, Tree

_ROWS_AT_ONCE = 8192
"""So many rows of the last layer are converted to float32 at a time. A copy of all could take gigabytes."""


def plain_logits(
    network: Any, texts: Sequence[Tokens], places: Sequence[int], sources: Sequence[Tokens] = ()
) -> Tensor:
    """The logits `(texts, places, vocabulary)` of texts of equal length. An encoder reads the `sources`."""
    tokens = torch.tensor(texts, device=network.device)
    if network.config.is_encoder_decoder:
        source = torch.tensor(sources, device=network.device)
        inputs = {"input_ids": source, "attention_mask": torch.ones_like(source), "decoder_input_ids": tokens}
        with _last_layer_in_float32(network):
            return network(**inputs, use_cache=False).logits[:, list(places)]
    return logits_at(network, places, input_ids=tokens, attention_mask=torch.ones_like(tokens), use_cache=False)


def tree_logits(network: Any, tree: Tree, indices: Sequence[int], cache: Any = None) -> Tensor:
    """The logits `(indices, vocabulary)` of some tokens of a tree. A `cache` is filled with the keys and values."""
    hidden = torch.finfo(network.dtype).min
    mask = torch.full((len(tree.tokens),) * 2, hidden, dtype=network.dtype, device=network.device)
    mask = mask.masked_fill_(tree.visible(network.device), 0)[None, None]
    # On a GPU, many small calls could take longer than one large call.
    with BlockAttention(mask) if network.device.type == "cpu" else nullcontext():
        return logits_at(
            network,
            indices,
            input_ids=torch.tensor([tree.tokens], device=network.device),
            position_ids=torch.tensor([tree.positions], device=network.device),
            attention_mask=mask,
            **cache_arguments(network, cache),
        )[0]


def cache_arguments(network: Any, cache: Any) -> dict[str, Any]:
    """The argument for a cache of keys and values has two names, which depend on the version of transformers."""
    name = "cache" if "cache" in inspect.signature(network.forward).parameters else "past_key_values"
    return {"use_cache": False} if cache is None else {"use_cache": True, name: cache}


def logits_at(network: Any, places: Sequence[int], **inputs: Any) -> Tensor:
    """A decoder's logits `(rows, places, vocabulary)`. Those of all tokens could take gigabytes."""
    kept = torch.tensor(places, device=network.device)
    if "logits_to_keep" in inspect.signature(network.forward).parameters:
        inputs["logits_to_keep"] = kept
    with _last_layer_in_float32(network):
        logits = network(**inputs).logits
    was_cut = "logits_to_keep" in inputs and logits.shape[1] == len(places)
    return logits if was_cut else logits[:, kept]


@contextmanager
def _last_layer_in_float32(network: Any) -> Iterator[None]:
    """In bfloat16, logits near 20 are multiples of 1/8, so the two best options would often be tied."""

    def again(layer: nn.Linear, inputs: tuple[Tensor, ...], rounded: Tensor) -> Tensor:
        parts = [inputs[0].float() @ rows.float().T for rows in layer.weight.split(_ROWS_AT_ONCE)]
        return torch.cat(parts, -1) + (0 if layer.bias is None else layer.bias.float())

    layer = network.get_output_embeddings()
    if isinstance(layer, nn.Linear) and layer.weight.dtype in (torch.bfloat16, torch.float16):
        with layer.register_forward_hook(again):
            yield
    else:
        yield
