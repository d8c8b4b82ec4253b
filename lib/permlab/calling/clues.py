"""What the name and the values of a tensor say about it: whether it is a mask, lengths, offsets or a sequence."""

import re
from collections.abc import Mapping

import torch
from torch import Tensor

from permlab.calling.declarations import IGNORED

Named = Mapping[str, Tensor]
_MASK = re.compile(r"mask|pad|valid|alive|present")
_PADDING = re.compile(r"pad|ignore|hid")
_OTHER_MASK = re.compile(r"loss|label|special|causal|global|action|completion|response|train|test")
_LENGTHS = re.compile(r"len(gth)?s?(_|$)|sizes?$|counts?$|(^|_)(n|num)_")
LABELS = re.compile(r"label|target|^y($|_)|adj")
_SEQUENCES = re.compile(r"(^|[_.])input_(ids|values|features)$")
DOCUMENT_LENGTHS = re.compile(r"^(?!cu_?seq).*(doc|document|seq|sample)_?len(gth)?s$")
OFFSETS = re.compile(r"cu_?seq_?lens")
_STARTS = re.compile(r"(^|[_.])(offsets?|ptr|indptr|rowptr|row_splits)$")
_HIDDEN_SCORE = -9_900
"""An additive mask has a value of about -10,000 or less at the padding."""


def counts_elements(key: str) -> bool:
    return bool(_LENGTHS.search(key.lower()))


def names_a_sequence(key: str) -> bool:
    """Whether a name is one that tokenizers and speech processors give to their output."""
    return bool(_SEQUENCES.search(key))


def has_labels_of_a_decoder(tensors: Named) -> bool:
    """Whether `labels` is a padded sequence of its own, beside a sequence of another length."""
    labels, inputs = tensors.get("labels"), [each for key, each in tensors.items() if names_a_sequence(key)]
    if labels is None or labels.ndim != 2 or not inputs or not (labels[:, -1] == IGNORED).any():
        return False
    return all(labels.shape[1] not in each.shape[1:2] for each in inputs)


def may_name_examples(tensor: Tensor) -> bool:
    """Whether a tensor may be a batch vector: 0 for some elements, then 1, and so on."""
    if tensor.ndim != 1 or not is_integer(tensor) or len(tensor) < 2:
        return False
    return not tensor[0] and set(tensor.diff().tolist()) in ({0}, {0, 1})


def names_a_mask(key: str) -> bool:
    """Whether a name is that of a mask of the padding, and not of another mask, such as a causal one."""
    return bool(_MASK.search(key.lower())) and not _OTHER_MASK.search(key.lower())


def named_polarity(key: str) -> bool | None:
    """True if a mask's name says that it marks the real elements, False if the padding, and None if it says neither."""
    if _PADDING.search(key.lower()):
        return False
    return True if "attention" in key.lower() else None


def is_integer(tensor: Tensor) -> bool:
    return not (tensor.is_floating_point() or tensor.is_complex() or tensor.dtype == torch.bool)


def looks_like_mask(key: str, tensor: Tensor) -> bool:
    key = key.lower()
    if _OTHER_MASK.search(key) or tensor.is_complex():
        return False
    if tensor.dtype == torch.bool:
        return bool(_MASK.search(key) or not LABELS.search(key))
    is_additive = "att" in key and tensor.numel() > 0 and tensor.max() == 0 and tensor.min() <= _HIDDEN_SCORE
    return bool(is_additive or names_a_mask(key)) and len(tensor[tensor != 0].unique()) <= 1


def may_hold_offsets(key: str, tensor: Tensor) -> bool:
    """Whether a tensor says where sets start that follow each other, as it does for `nn.EmbeddingBag`."""
    is_named = bool(_STARTS.search(key)) and tensor.ndim == 1 and is_integer(tensor)
    return is_named and tensor[:1].tolist() == [0] and bool((tensor.diff() >= 0).all())


def offsets_in(key: str, tensors: Named) -> Tensor | None:
    """Where the documents of a packed row start, if this tensor holds their offsets or their lengths."""
    given, first = tensors[key], next(iter(tensors.values()))
    if OFFSETS.search(key):
        return given
    if may_hold_offsets(key, given) and all(len(each) == len(first) for each in tensors.values() if each is not given):
        return given.new_tensor([*given, len(first)]) if len(given) != len(first) >= given[-1] else None
    is_lengths = DOCUMENT_LENGTHS.search(key) and given.ndim == 1 and len(given) not in (1, *first.shape[:2])
    return given.cumsum(0) if is_lengths and given.sum() == first.squeeze(0).shape[:1].numel() else None
