"""Set2Set (Vinyals, Bengio and Kudlur, ICLR 2016), on dense sets."""

import torch
from torch import Tensor, nn

from permlab.symmetry.batches import zero_padding


class Set2SetPooling(nn.Module):
    """An LSTM asks the set `steps` questions by attention, from `(batch, n, d)` to `(batch, 2d)`. Invariant."""

    def __init__(self, width: int, steps: int = 3) -> None:
        super().__init__()
        self.steps = steps
        self.gates = nn.Linear(2 * width, 4 * width)
        self.recurrence = nn.Linear(width, 4 * width, bias=False)

    def forward(self, x: Tensor, mask: Tensor | None = None) -> Tensor:
        x = zero_padding(x, mask)
        query = memory = answer = torch.zeros_like(x[..., 0, :])
        for _ in range(self.steps):
            write, keep, new, show = (self.gates(torch.cat([query, answer], -1)) + self.recurrence(query)).chunk(4, -1)
            memory = keep.sigmoid() * memory + write.sigmoid() * new.tanh()
            query = show.sigmoid() * memory.tanh()
            logits = (x * query[..., None, :]).sum(-1)
            if mask is not None:
                logits = logits.masked_fill(~mask, torch.finfo(logits.dtype).min)
            answer = (logits.softmax(-1)[..., None] * x).sum(-2)
        return torch.cat([query, answer], -1)
