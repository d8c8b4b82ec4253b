"""Padding that forms no long run of one row: it is short, or an encoding of the position was added to it.

Such padding still makes the rows at one end more alike than the others are. Data may do that too, as sentences that end
in a full stop do. So what is found here is only a possible reading.

There are two signs:

- The rows at an end are equal in more examples than the other places make likely, by a chance below 1 in 200. Rows that
  all examples end in, such as an end token, are skipped. This finds one token or a few zeros in several examples, and
  any padding plus an encoding in two or more.
- They differ, but have one norm that no other row has. This finds zeros plus a sinusoidal encoding, even in one
  example.
"""

import math

import torch
from torch import Tensor
from torch.distributions import Binomial

from permlab.calling.runs import choices, ends_of, is_sorted

_UNLIKELY = math.log(0.005)
_MOST_FEATURES = 3
"""Rows with more features than this agree by chance so seldom that their number no longer matters."""
_SAME_NORM, _OTHER_NORM = 1e-6, 1e-2
"""The relative differences below which two norms are equal in float32, and above which they clearly differ."""


def alike_ends(rows: Tensor, assumed: bool = False) -> Tensor:
    """The places among `(examples, n, d)` rows that may be such padding.

    With `assumed`, the user has said that there is padding. Then zeros at the end count, however likely they are.
    So does a row that ends several examples but not all, and occurs nowhere else.
    """
    for at_start in () if is_sorted(rows) else (False, True):
        turned = rows.flip(1) if at_start else rows
        if (hidden := _shared_rows(turned, at_start) | _equal_norms(turned)).any():
            return hidden.flip(1) if at_start else hidden
    zeros = _last_run(~rows.any(2)) & assumed
    for at_start in (False, True) if assumed and not zeros.any() else ():
        turned = rows.flip(1) if at_start else rows
        ends, counts = turned[:, -1].unique(dim=0, return_counts=True)
        hidden = _last_run(hits := (turned == ends[counts.argmax()]).all(2))
        if 1 < counts.max() < len(rows) and hidden.equal(hits):
            return hidden.flip(1) if at_start else hidden
    return zeros


def _last_run(flags: Tensor) -> Tensor:
    """The flags after the last False of each example. An example that has no False has no padding."""
    return ends_of(flags)[1] & ~flags.all(1, keepdim=True)


def _shared_rows(rows: Tensor, at_start: bool) -> Tensor:
    """The last rows on which examples agree, if more of them agree there than the other places make likely."""
    weights = torch.rand(rows.shape[2], generator=torch.Generator().manual_seed(0), dtype=torch.float64)
    codes = (rows * weights).sum(2)  # Equal rows get equal numbers, and others almost never do.
    usual = codes.mode(0).values
    shared = (codes == usual) & ((codes == usual).sum(0) > 1)
    shared &= not rows.equal(rows.round())  # Only real numbers can hold an encoding, and so change from place to place.
    hidden = _last_run(flags := shared | (codes == usual[-1]))
    nothing, is_telling = torch.zeros_like(hidden), ~flags.all(1)  # A constant or repeated example tells nothing.
    if not hidden.any():
        return nothing
    lengths = hidden.sum(1)
    # What all examples end in, such as an end token, is no evidence. The place before it is tested.
    common = int(lengths[is_telling].min())
    place, count = rows.shape[1] - 1 - common, int((lengths > common).sum())
    if count < 2 or not place:
        return nothing
    mark = codes[lengths > common, place][0]
    is_expected = not mark or (rows.shape[2] == 1 and mark > codes[~hidden].max())  # Any other mark is one of many.
    if at_start and (common or not is_expected) and (shared & hidden).any(0).sum() < common + 2:
        return nothing  # Texts often share a first word.

    repeats = codes[~hidden].unique(return_counts=True)[1].double()
    if equal_pairs := float((repeats * (repeats - 1)).sum()):
        kinds = float(repeats.sum() * (repeats.sum() - 1)) / equal_pairs
    else:
        kinds = choices(rows[~hidden], rows[hidden]) ** min(rows.shape[2], _MOST_FEATURES)
    hits = ((codes == mark) | (shared & ~hidden))[:, :place].double()
    # A value may grow more common toward the end, as 0 does in a ranking. So any such trend is continued.
    overall, near = float(hits.mean()), float(hits[:, place // 2 :].mean())
    rate = min(max(overall, 2 * near - overall, 1 / kinds), 1)
    counts = torch.arange(count, len(rows) + 1, dtype=torch.float64)
    chance = float(Binomial(len(rows), counts.new_tensor(rate)).log_prob(counts).logsumexp(0))
    return hidden if chance - (0 if is_expected else math.log(rate)) < _UNLIKELY else nothing


def _equal_norms(rows: Tensor) -> Tensor:
    """The last rows, if they differ and have a norm that no other row has. A sinusoidal encoding of zeros is such."""
    norms = rows.norm(dim=2)
    gaps = (norms[:, -2] / norms[:, -1] - 1).abs()
    if not (found := (gaps < _SAME_NORM) & (rows[:, -2] != rows[:, -1]).any(1)).any():
        return torch.zeros_like(norms, dtype=torch.bool)
    gaps = (norms / norms[found][0, -1] - 1).abs()
    hidden = _last_run(hits := gaps < _SAME_NORM)
    # Norms also agree where rows are normalised, and where values lie on a grid.
    is_rare = hidden.equal(hits) and gaps[~hidden].median() > _OTHER_NORM
    return hidden & bool(is_rare and len(rows[~hidden].unique()) > 0.9 * rows[~hidden].numel())
