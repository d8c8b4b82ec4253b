"""The axes of a tuple or a mapping of tensors, inferred from their names, shapes and values."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import chain, count
from typing import Any

import torch
from torch import Tensor

from permlab.calling.clues import (
    LABELS,
    Named,
    counts_elements,
    has_labels_of_a_decoder,
    is_integer,
    looks_like_mask,
    may_name_examples,
    named_polarity,
    names_a_mask,
    names_a_sequence,
    offsets_in,
)
from permlab.calling.declarations import BATCH, OTHER, Index, Lengths, Mask, Spec, element_axes

_PAIRS = re.compile(r"adj|dist|bias|edge|pair|bond|mask|^a$")
_EDGES = re.compile(r"edge_?index|^edges$|^links$|^bonds$|^faces?$")
_LOSS_MASK = re.compile(r"(loss|action|completion|response)_?mask")
_NO_SET = re.compile(r"context|categor|field|meta|series|signal|image|audio|wave")
"""A tensor with such a name holds features or a sequence, and no second set."""
_OWNERS = re.compile(r"batch|^(index|segment_ids|graph_ids?)$")
_CLASS_SCORES = re.compile(r"logits?$|proba?s?$|^y_(pred|score|hat)$")
_ROLES = {"mask", "attention", "padding", "key", "length", "lengths", "len", "lens", "ids", "input", "num"}


class Unclear(Exception):
    """The inputs can be read in several ways. The message says what is in doubt."""


@dataclass(frozen=True)
class PaddedAxis:
    """An axis of elements that a mask or some lengths have revealed."""

    name: str
    key: str
    """The name of the tensor that holds the mask or the lengths."""
    padding: Tensor
    """`(examples, positions)`, True at the padding."""


def axis_letters(ordered: bool | tuple[str, ...]) -> Iterator[str]:
    """Names for the axes as they are found. Those that the user has called ordered come first."""
    first = ("t", "s") if ordered is True else ordered or ()
    return chain(first, (name for name in "nmk" if name not in first), (f"n{number}" for number in count(4)))


def marks_real(key: str, mask: Tensor) -> bool:
    """Whether a mask of shape `(examples, positions)` is nonzero at the real elements, and not at the padding."""
    if (mask.double() < 0).any():
        return False
    full, empty = bool((mask != 0).all(1).any()), bool((mask == 0).all(1).any())
    if full != empty:  # an example may well have no padding, but it has some real element
        return full
    if (named := named_polarity(key)) is not None:
        return named
    if len(mask[:, 0].unique()) == 1:
        return bool(mask[0, 0])
    raise Unclear(f"{key} may mark the real elements or the padding")


def guess_axes(tensors: Named, ordered: bool | tuple[str, ...] = ()) -> dict[str, Spec]:
    """A declaration for each tensor. Raises `Unclear` rather than choose among readings that are equally likely."""
    letters = axis_letters(ordered or (ordered == () and any(map(names_a_sequence, tensors))))
    offsets = {key: each for key in tensors if (each := offsets_in(key, tensors)) is not None}
    specs: dict[str, Spec] = {key: filled(tensors[key], {}) for key in offsets}
    ends = {int(each.max()) for each in offsets.values() if each.numel()}
    has_decoder = "decoder_input_ids" in tensors or has_labels_of_a_decoder(tensors)
    of_decoder = {key: key.startswith(("decoder_", "labels")) and has_decoder for key in tensors}
    for side in (False, True):  # An encoder and its decoder have their own axes, even of one length.
        if group := {key: each for key, each in tensors.items() if key not in specs and of_decoder[key] == side}:
            specs |= _of_group(group, ends, letters)
    return {key: specs[key] for key in tensors}


def _of_group(tensors: Named, ends: set[int], letters: Iterator[str]) -> dict[str, Spec]:
    """`ends` holds the number of tokens that the offsets of packed documents count, if there are such offsets."""
    first, lengths = next(iter(tensors.values())), {len(tensor) for tensor in tensors.values()}
    edge_lists = [key for key in tensors if _is_edge_list(key, tensors)]
    vectors = [key for key in tensors if _is_batch_vector(key, tensors)]
    if edge_lists or vectors:
        return _of_graph(tensors, edge_lists, vectors, next(letters))
    listed = (key for key in list(tensors)[1:] if _EDGES.search(key.lower()) and is_integer(tensors[key]))
    if first.ndim > 1 and (edges := [key for key in listed if tensors[key].ndim == 3 and 2 in tensors[key].shape[1:]]):
        return _with_edges_of_each(tensors, edges[0], letters)
    unnamed = list(tensors.values())[2:] if first.ndim == 1 else ()
    are_vectors = all(each.ndim == 1 for each in tensors.values()) and not any(map(may_name_examples, unnamed))
    are_vectors |= _has_scores(tensors) and sorted(each.ndim for each in tensors.values()) == [1, 2]
    if len(lengths) == 1 and (are_vectors or lengths == ends):  # one set, such as the arguments of a metric
        n = next(letters)
        masks = [key for key, each in tensors.items() if names_a_mask(key) and looks_like_mask(key, each)]
        specs: dict[str, Spec] = {key: filled(each, {0: n}) for key, each in tensors.items()}
        return specs | {key: Mask(n, named_polarity(key) is not False) for key in masks}
    return _of_padded(tensors, letters) or _of_unpadded(tensors, letters)


def _has_scores(tensors: Named) -> bool:
    """Whether the names are those of the scores of some classes, and of their labels."""
    return list(tensors) == ["input", "target"] or any(map(_CLASS_SCORES.search, tensors))


def _is_batch_vector(key: str, tensors: Named) -> bool:
    tensor, first = tensors[key], next(iter(tensors.values()))
    if not _OWNERS.search(key.lower()) or tensor.ndim != 1 or not is_integer(tensor) or counts_elements(key):
        return False
    if first.ndim > 2 or any(map(names_a_sequence, tensors)):  # There, `batch_labels` is a label of each example.
        return key == "batch" and may_name_examples(tensor)
    return may_name_examples(tensor) or "batch" in key.lower()


def filled(tensor: Tensor, names: Mapping[Any, str]) -> str:
    """A declaration with these names at these axes, and `_` at the others."""
    return " ".join(names.get(dim, OTHER) for dim in range(tensor.ndim))


def _is_edge_list(key: str, tensors: Named) -> bool:
    tensor, first = tensors[key], next(iter(tensors.values()))
    if not is_integer(tensor) or tensor.ndim != 2:
        return False
    if _EDGES.search(key.lower()):
        return first.ndim <= 2
    nodes_first = first.ndim == 2 and first.is_floating_point() and len(first) != 2
    return nodes_first and len(tensor) == 2 and bool(((tensor >= 0) & (tensor < len(first))).all())


def _of_graph(tensors: Named, edge_lists: list[str], vectors: list[str], nodes: str) -> dict[str, Spec]:
    """Nodes on the first axis, with a list of edges, a batch vector, or both."""
    rest = {key: tensor for key, tensor in tensors.items() if key not in (*edge_lists, *vectors)}
    if len(edge_lists) > 1 or len(vectors) > 1 or not rest:
        raise Unclear("it is not clear which nodes each index refers to")
    specs: dict[str, Spec] = {key: Index(nodes, into=BATCH) for key in vectors}
    lengths = {nodes: len(tensors[vectors[0]] if vectors else next(iter(rest.values())))}
    for key in edge_lists:
        ends_first = len(tensors[key]) == 2 or tensors[key].shape[1] > 4
        specs[key] = Index("_ e" if ends_first else "e _", into=nodes)
        lengths["e"] = tensors[key].shape[ends_first]
    if vectors:
        lengths[BATCH] = int(tensors[vectors[0]].max()) + 1
    for key, tensor in rest.items():
        fitting = [axis for axis, length in lengths.items() if length == len(tensor)]
        if not fitting or "ptr" in key or (is_integer(tensor) and re.search("ind|idx", key)):
            raise Unclear(f"{key} has neither a row of data for each node nor one for each edge")
        axis = "e" if "e" in fitting and re.search("edge|bond|weight", key) else fitting[0]
        specs[key] = filled(tensor, {0: axis, 1: axis} if "adj" in key else {0: axis})
    return specs


def _with_edges_of_each(tensors: Named, edges: str, letters: Iterator[str]) -> dict[str, Spec]:
    """A batch with a list of edges for each example, of shape `(examples, 2, edges)` or `(examples, edges, 2)`."""
    first, dim = next(iter(tensors)), 1 if tensors[edges].shape[2] == 2 else 2
    shape, specs = (len(tensors[edges]), tensors[edges].shape[dim]), dict[str, Spec]()
    for key, tensor in list(tensors.items())[1:]:
        if tensor.shape[:2] == shape and (shape != tensors[first].shape[:2] or re.search("edge|bond", key)):
            text, is_mask = filled(tensor, {0: BATCH, 1: "e"}), tensor.ndim == 2 and looks_like_mask(key, tensor)
            specs[key] = Mask(text, marks_real(key, tensor)) if is_mask else text
        elif tensor.ndim == 1 and counts_elements(key) and re.search("edge|bond", key):
            specs[key] = Lengths(BATCH, of="e")
    specs |= _of_group({key: each for key, each in tensors.items() if key not in (edges, *specs)}, set(), letters)
    if not (nodes := element_axes(specs[first])):
        raise Unclear(f"it is not clear which nodes {edges} refers to")
    return specs | {edges: Index(filled(tensors[edges], {0: BATCH, dim: "e"}), into=nodes[0])}


def _of_padded(tensors: Named, letters: Iterator[str]) -> dict[str, Spec] | None:
    """A batch whose masks, lengths or names of sequences reveal its axes. None if it has none of them."""
    specs: dict[str, Spec] = {}
    axes, unpadded = list[PaddedAxis](), dict[int, str]()
    masks = [key for key, tensor in tensors.items() if looks_like_mask(key, tensor)]
    for key in masks:
        mask = tensors[key]
        long_dims = [dim for dim in range(1, mask.ndim) if mask.shape[dim] > 1] or [mask.ndim - 1]
        if mask.ndim == 1 or len(long_dims) > 1 or _is_causal(key, mask):
            continue
        rows, dims = mask.reshape(len(mask), -1), (0, long_dims[0])
        if mask.ndim == 2 and _switches(rows) > 1 >= _switches(rows.T) and len(rows) > rows.shape[1]:  # time is first
            rows, dims = rows.T, (1, 0)
        real = marks_real(key, rows)
        name = _name_for(PaddedAxis("", key, (rows != 0) != real), axes, letters)
        specs[key] = Mask(filled(mask, {dims[0]: BATCH, dims[1]: name}), real)
    data = {key: tensor for key, tensor in tensors.items() if key not in masks and tensor.ndim > 1}
    for key, tensor in tensors.items():
        if tensor.ndim == 1 and is_integer(tensor) and (padding := _counted(key, tensor, data)) is not None:
            specs[key] = Lengths(BATCH, of=_name_for(PaddedAxis("", key, padding), axes, letters))
    if not axes and all(_is_causal(key, tensors[key]) for key in masks):
        # A mask for the loss hides a prompt too, which a language model has to read. So beside tokens it is data.
        if key := next(filter(names_a_sequence, data), ""):
            shape = _time_axis(data[key]).shape[:2]
            axes.append(PaddedAxis(next(letters), key, torch.zeros(shape, dtype=torch.bool)))
        elif key := next((key for key in data if _is_loss_mask(key, data[key])), ""):
            specs[key] = Mask(f"{BATCH} {_name_for(PaddedAxis('', key, data[key] == 0), axes, letters)}")
    if not axes:
        return None
    for key, tensor in tensors.items():
        if key not in specs:
            specs[key] = _placed(key, tensor, axes, is_first=key == next(iter(data), None))
    if not any(map(names_a_sequence, tensors)):  # Beside text, such a tensor is more likely a picture or a sound.
        for key in (key for key, each in data.items() if not element_axes(specs[key]) and _is_another_set(key, each)):
            length = data[key].shape[1]
            name = unpadded[length] = unpadded.get(length) or next(letters)
            specs[key] = filled(data[key], {0: BATCH, 1: name})
    return specs


def _is_another_set(key: str, tensor: Tensor) -> bool:
    """Whether a tensor that fits no mask has rows of features or ids, as the candidates of a recommender do."""
    has_rows = tensor.ndim == 2 if is_integer(tensor) else tensor.ndim == 3
    return has_rows and tensor.shape[1] > 1 and not (LABELS.search(key.lower()) or _NO_SET.search(key.lower()))


def _is_loss_mask(key: str, tensor: Tensor) -> bool:
    return bool(_LOSS_MASK.search(key.lower())) and tensor.ndim == 2 and len(tensor[tensor != 0].unique()) == 1


def _time_axis(values: Tensor) -> Tensor:
    """A batch with its time on the second axis. In a spectrogram, that is the axis with padding, or else the longer."""
    layouts = [values.movedim(dim, 1) for dim in range(1, values.ndim)]
    return max(layouts, key=lambda each: (any(len(last.unique()) == 1 for last in each[:, -1]), each.shape[1]))


def _name_for(found: PaddedAxis, axes: list[PaddedAxis], letters: Iterator[str]) -> str:
    """Add an axis to `axes`. A mask and lengths that say the same describe one axis."""
    same = (axis.name for axis in axes if axis.padding.equal(found.padding) and _words(axis.key) == _words(found.key))
    if name := next(same, None):
        return name
    axes.append(PaddedAxis(next(letters), found.key, found.padding))
    return axes[-1].name


def _switches(rows: Tensor) -> int:
    """How often, at most, a row changes between zero and nonzero."""
    return int((rows != 0).diff(dim=1).sum(1).max())


def _is_causal(key: str, mask: Tensor) -> bool:
    if mask.ndim != 2 or len(mask) != mask.shape[1] or len(mask) < 3 or re.search("pad|attention", key.lower()):
        return False
    future = torch.ones_like(mask, dtype=torch.bool).triu(1)
    return (mask != 0).equal(future) or (mask == 0).equal(future)


def _fits(tensor: Tensor, examples: int) -> Iterator[tuple[int, int]]:
    """The pairs of axes that may hold the examples and their elements, the most usual first."""
    pairs = [*((0, dim) for dim in range(1, tensor.ndim)), (1, 0)] if tensor.ndim > 1 else []
    return (pair for pair in pairs if tensor.shape[pair[0]] == examples)


def _is_blank(tensor: Tensor, dims: tuple[int, int], padding: Tensor) -> bool:
    """Whether there is padding, and the tensor holds one value throughout it."""
    return len(tensor.movedim(dims, (0, 1))[padding].real.double().nan_to_num().unique()) == 1


def _counted(key: str, lengths: Tensor, data: Named) -> Tensor | None:
    """The padding that a vector of integers describes. None if it is no vector of lengths."""
    if not len(lengths) or lengths.min() < 0 or (LABELS.search(key.lower()) and not counts_elements(key)):
        return None
    scores: dict[int, tuple[bool, float, bool]] = {}
    for other, tensor in data.items():
        for dims in _fits(tensor, len(lengths)):
            width = tensor.shape[dims[1]]
            if width >= lengths.max():
                blank = _is_blank(tensor, dims, torch.arange(width) >= lengths[:, None])
                score = blank, _affinity(key, other), width == int(lengths.max())
                scores[width] = max(score, scores.get(width, score))
    best = [width for width, score in scores.items() if score == max(scores.values())]
    if not counts_elements(key) and (not best or not scores[best[0]][0]):
        if best and scores[best[0]][2] and lengths.min() > 0:
            raise Unclear(f"{key} may hold lengths or labels")
        return None
    if len(best) != 1:
        raise Unclear(f"it is not clear which axis {key} counts")
    return torch.arange(best[0]) >= lengths[:, None]


def _words(key: str) -> set[str]:
    return set(re.findall(r"[a-z]+|\d+", key.lower())) - _ROLES


def _affinity(marker: str, key: str) -> float:
    """How well the name of a mask matches that of a tensor, as `decoder_attention_mask` does `decoder_input_ids`."""
    shared = [any(a.startswith(b) or b.startswith(a) for b in _words(key)) for a in _words(marker)]
    return sum(1 if each else -0.1 for each in shared)


def _placed(key: str, tensor: Tensor, axes: list[PaddedAxis], is_first: bool) -> Spec:
    """The declaration of one tensor of a padded batch."""
    examples = len(axes[0].padding)
    if _is_causal(key, tensor) and looks_like_mask(key, tensor):
        name = next((axis.name for axis in axes[::-1] if axis.padding.shape[1] == len(tensor)), OTHER)
        return f"{name} {name}"
    options = [
        ((_affinity(axis.key, key), _is_blank(tensor, dims, axis.padding)), axis, dims)
        for axis in axes
        for dims in _fits(tensor, examples)
        if tensor.shape[dims[1]] == axis.padding.shape[1]
    ]
    # Candidates may be as many as the positions of a history by chance. Then they go on in its padding.
    options = [each for each in options if is_first or "candidate" not in key.lower() or max(each[0]) > 0]
    if not options:
        if len(tensor) != examples:
            raise Unclear(f"{key} has no axis of {examples} examples")
        return filled(tensor, {0: BATCH})
    if len({tensor.shape[dims[1]] for _, _, dims in options}) > 1 and _PAIRS.search(key.lower()):
        return filled(tensor, {0: BATCH} | {dims[1]: axis.name for _, axis, dims in options if dims[0] == 0})
    score, axis, dims = max(options, key=lambda option: option[0])
    if any(other is not axis and (rival, place) == (score, dims) for rival, other, place in options):
        raise Unclear(f"{key} fits more than one mask")
    alike = [dim for dim in range(1, tensor.ndim) if tensor.shape[dim] == tensor.shape[dims[1]]]
    if len(alike) > 1 and dims[0] == 0 and _holds_pairs(key, tensor, alike[:2], is_first):
        return filled(tensor, {0: BATCH, alike[0]: axis.name, alike[1]: axis.name})
    return filled(tensor, {dims[0]: BATCH, dims[1]: axis.name})


def _holds_pairs(key: str, tensor: Tensor, dims: list[int], is_first: bool) -> bool:
    """Whether two axes of one length both run over the elements. The features may have that length by chance."""
    return bool(_PAIRS.search(key.lower())) or (not is_first and tensor.equal(tensor.transpose(*dims)))


def _of_unpadded(tensors: Named, letters: Iterator[str]) -> dict[str, Spec]:
    """Without a mask: one dense graph, or tensors that all start with the batch."""
    first = next(iter(tensors.values()))
    if len({len(tensor) for tensor in tensors.values()}) > 1:
        raise Unclear("their first axes differ in length")
    if any(looks_like_mask(key, tensor) and tensor.ndim > 1 for key, tensor in tensors.items()):
        raise Unclear("a mask has several axes of elements")
    square = [key for key, each in tensors.items() if each.shape[1:] == (len(first),) and _PAIRS.search(key.lower())]
    if square and first.ndim == 2:
        n = next(letters)
        return {key: filled(each, {0: n, 1: n} if key in square else {0: n}) for key, each in tensors.items()}
    *_, labels = tensors.values()
    fits_last = (len(tensors), first.ndim) == (2, 3) and labels.shape[1:] == first.shape[2:] and is_integer(labels)
    if fits_last and _has_scores(tensors) and (first.shape[1] != first.shape[2] or "input" in tensors):
        n = next(letters)  # torch's losses have the classes before the elements.
        return {key: filled(each, {0: BATCH, each.ndim - 1: n}) for key, each in tensors.items()}
    sets = [each for each in tensors.values() if each.ndim > 2 or (each.ndim == 2 and is_integer(each))]
    if not sets and len(tensors) > 1:
        raise Unclear("the first axis may hold examples or elements")
    sizes = list(dict.fromkeys(each.shape[1] for each in sets or [first]))
    if len(sizes) > 1 and any(each.ndim > 2 and each.shape[-1] > max(sizes) for each in sets):
        raise Unclear("the elements may lie on the second axis or on the last")
    names = dict(zip(sizes, letters, strict=False))
    specs: dict[str, Spec] = {}
    for key, tensor in tensors.items():
        dims = {0: BATCH, 1: names.get(tensor.shape[1], OTHER)} if tensor.ndim > 1 else {0: BATCH}
        is_square = tensor.ndim > 2 and tensor.shape[1] == tensor.shape[2]
        if is_square and _holds_pairs(key, tensor, [1, 2], tensor is first):
            dims[2] = dims[1]
        specs[key] = filled(tensor, dims)
    return specs
