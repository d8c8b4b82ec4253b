"""Documents that are packed into one row, and the ids, positions or offsets that mark their borders."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from torch import Tensor

from permlab._core import as_tensor
from permlab.calling.clues import DOCUMENT_LENGTHS, OFFSETS, Named, is_integer, may_hold_offsets, offsets_in
from permlab.calling.declarations import BATCH, OTHER, Mask, Spec, element_axes, names_of
from permlab.calling.guessing import Unclear
from permlab.calling.packing import Marker, owners_of
from permlab.calling.structure import Options

_IDS = re.compile(r"(doc|document|seq|sequence|sample|segment|example)_?(ids?|idx|index)$|segmentation$")
_POSITIONS = re.compile(r"positions?(_ids)?$|pos_ids$")
_NO_MARKER = re.compile(r"input_ids|label|target|type|mask")
_LONGEST = re.compile(r"max_?seq_?len(_[qk])?$|max_length_[qk]$")


@dataclass(frozen=True)
class Documents:
    """One row of documents, without its padding."""

    axis: str
    owners: Tensor
    """The document of each token."""
    tensors: dict[str, Tensor]
    specs: dict[str, Spec]
    markers: dict[str, Marker]
    """The arguments that say where the documents are. They are made anew for each call."""
    rows: list[int]
    """All the rows that hold several documents."""
    numbers: Tensor
    """`(rows, width)`: the document of every token, counted from 1 in each row. The padding has 0."""
    totals: dict[str, Tensor | None]
    """The markers that describe all rows at once, with their given values if they are offsets or lengths."""


def find_documents(
    values: Mapping[str, Any], tensors: Named, specs: Mapping[str, Spec], options: Options, doubtful: dict[str, bool]
) -> Documents | None:
    """The documents of one row that holds several. Raises `Unclear` if they cannot be taken apart.

    If there are none, `doubtful` gets the arguments that may still mark some, with True for ids and False for counters.
    """
    ordered = options.ordered
    if not (first := next((key for key in specs if element_axes(specs[key])), "")):
        return None
    names, axis = names_of(specs[first]), element_axes(specs[first])[0]
    lead = tuple(name for name in names if name in (BATCH, axis))[:2]
    width, is_sequence = tensors[first].shape[names.index(axis)], ordered is True or axis in (ordered or ())
    along = {key: tensors[key] for key, spec in specs.items() if names_of(spec) == lead}
    along = {key: torch.atleast_2d(each.T if lead[1:] == (BATCH,) else each) for key, each in along.items()}
    rows = tensors[first].shape[names.index(BATCH)] if BATCH in names else 1
    along = {key: each for key, each in along.items() if each.shape == (rows, width) and each.numel()}
    masks = {key: spec for key in along if isinstance(spec := specs[key], Mask)}
    whole = {key: each for key, each in along.items() if is_integer(each) and (is_sequence or _is_grouped(each))}
    others = [key for key in whole if key != first and is_sequence and not _NO_MARKER.search(key)]
    ids = [key for key in whole if (_IDS.search(key) or key == "attention_mask") and not _may_be_types(key, whole[key])]
    positions = [key for key in whole if _POSITIONS.search(key) and is_sequence]
    counters = [key for key in others if key not in ids + positions and _restarts(whole[key])]
    positions += [key for key in counters if "pos" in key or options.assume == "documents"]  # Hours start again too.
    unsure = [key for key in others if key not in ids + positions + counters and _forms_blocks(whole[key])]
    ids += unsure if options.assume == "documents" else []
    counting = [key for key, each in values.items() if OFFSETS.search(key) and each is not None]
    given = {**tensors, **{key: as_tensor(values[key], key).cpu() for key in counting}}
    offsets = {key: each for key in given if (each := offsets_in(key, given)) is not None}
    lengths = [key for key in tensors if DOCUMENT_LENGTHS.search(key) and tensors[key].numel() > rows]
    if is_sequence and set(lengths) - set(offsets):
        raise Unclear("the lengths of the documents are given, and not their ids")

    real = torch.ones(rows, width, dtype=torch.bool)
    for key, mask in masks.items():
        real &= (along[key] != 0) == mask.real
    for key in ids:  # Where the first document is not number 0, that number marks the padding.
        real &= along[key] >= int(along[key][:, 0].min() > 0)
    numbers = torch.zeros(rows, width, dtype=torch.long)
    for row, kept in enumerate(real if ids or offsets or positions else ()):
        starts = torch.zeros(int(kept.sum()), dtype=torch.bool)
        for key in ids:
            starts[1:] |= along[key][row, kept].diff() != 0
        for each in offsets.values():
            starts[1:] |= torch.isin(row * width + kept.nonzero()[1:, 0], each)
        for key in positions:
            falls = along[key][row, kept].diff() <= 0
            # Positions also stand still in padding. There they rise only once.
            if len(real) == 1 or starts.any() or len(falls.cumsum(0)[~falls].unique()) > 1:
                starts[1:] |= falls
        numbers[row, kept] = 1 + starts.cumsum(0)
    if not (packed := (numbers > 1).any(1).nonzero()[:, 0].tolist()):
        doubtful |= {key: key in unsure for key in unsure + counters}
        return None

    row = packed[options.row or 0]
    kept, owners, shape = real[row], numbers[row, real[row]] - 1, (1, -1) if BATCH in lead else (-1,)
    markers: dict[str, Marker] = {key: torch.max for key, each in values.items() if _LONGEST.search(key) and each}
    markers |= {key: _marker_of(key, given[key], int(real.sum()), options.model) for key in offsets}
    totals = {key: given[key] if key in offsets else None for key in markers}
    for key in (*masks, *ids, *positions):
        own_row = along[key][row, kept]
        rule = "ids" if key in ids else "mask" if key in masks else _counting(key, own_row, owners.bincount())
        markers[key] = partial(_per_token, rule, own_row.min(), shape)
    parts, described = {}, dict[str, Spec]()
    for key in (key for key in specs if key not in markers):
        own, part = names_of(specs[key]), tensors[key]
        is_simple = not element_axes(specs[key]) or (own[: len(lead)] == lead and set(own[len(lead) :]) <= {OTHER})
        if not (is_simple and isinstance(specs[key], str) and lead[-1] == axis):
            raise Unclear(f"{key} does not simply have a row for each token")
        part = part.narrow(own.index(BATCH), row, 1) if BATCH in own else part
        parts[key] = part.index_select(own.index(axis), kept.nonzero()[:, 0]) if axis in own else part
        described[key] = " ".join(OTHER if name == BATCH else name for name in own)
    return Documents(axis, owners, parts, described, markers, packed, numbers, totals)


def _is_grouped(ids: Tensor) -> bool:
    """Whether ids rise in steps along each row. In a set, other ids name the elements, and mark no documents."""
    return bool((ids.diff() >= 0).all() and (ids.diff() == 0).any())


def _forms_blocks(ids: Tensor) -> bool:
    """Whether ids count up in steps of 1, or else each has one block of its row, of two tokens or more on average."""
    borders = int((ids.diff() != 0).sum())
    if _is_grouped(ids) and ids.diff().max() == 1:
        return True
    return 0 < borders <= ids.numel() / 2 - len(ids) and borders == sum(len(row.unique()) - 1 for row in ids)


def _may_be_types(key: str, ids: Tensor) -> bool:
    """Whether ids may be a mask, or the types of BERT's tokens, which start at 0 and are the same few in each row."""
    if key == "segment_ids" and len(ids) > 1 and not ids[:, 0].any() and (ids.amax(1) == 2).all():
        return True
    return bool(re.match("seg|att", key) and ids.max() <= 1)


def _restarts(values: Tensor) -> bool:
    """Whether values count from 0 in steps of 1, and start again at least once."""
    steps = values.diff()
    is_counting = (steps == 1) | (values[:, 1:] == 0)
    return bool(is_counting.all() and values.max() > 1 and ((steps < 0)[:, :-1] & (steps == 1)[:, 1:]).any())


def _marker_of(key: str, given: Tensor, tokens: int, model: Any) -> Marker:
    """How an argument is made from the lengths. The offsets of `nn.EmbeddingBag` leave out the end of the last set."""
    if DOCUMENT_LENGTHS.search(key):
        return partial(_lengths, given)
    has_end = getattr(model, "include_last_offset", bool((given == tokens).any()))
    return partial(_starts if may_hold_offsets(key, given) and not has_end else _offsets, given)


def _starts(given: Tensor, lengths: Tensor) -> Tensor:
    return _offsets(given, lengths)[:-1]


def _lengths(given: Tensor, lengths: Tensor) -> Tensor:
    return lengths.to(given.dtype)


def _offsets(given: Tensor, lengths: Tensor) -> Tensor:
    offsets = torch.cat([lengths.new_zeros(1), lengths.cumsum(0)]).to(given.dtype)
    return offsets.view(*given.shape[:-1], -1)


def _per_token(rule: str, first: Tensor, shape: tuple[int, ...], lengths: Tensor) -> Tensor:
    owners, running = owners_of(lengths), torch.arange(int(lengths.sum()))
    restarting = running - (lengths.cumsum(0) - lengths)[owners]
    steps = {"mask": 0 * owners, "ids": owners, "running": running, "restarting": restarting}[rule]
    return (first + steps).to(first.dtype).view(shape)


def _counting(key: str, given: Tensor, lengths: Tensor) -> str:
    """The rule that gives these positions. The first document may continue one from the row before."""
    for rule in ("running", "restarting"):
        if (given == _per_token(rule, given.min(), (-1,), lengths))[lengths[0] :].all():
            return rule
    raise Unclear(f"{key} neither counts through the row nor starts again with each document")
