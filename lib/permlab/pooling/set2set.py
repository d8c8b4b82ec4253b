"""Set2Set (Vinyals, Bengio and Kudlur, ICLR 2016), on dense sets."""

import torch
from torch import Tensor, nn

from permlab.pooling.masks import checked_mask
from permlab.symmetry.batches import zero_padding


class Set2SetPooling(nn.Module):
    r"""An LSTM attends to the set `steps` times, from `(batch, n, d)` to `(batch, 2d)`. Invariant.

    $$q_t = \mathrm{LSTM}([q_{t-1}, r_{t-1}]), \quad a_t = \mathrm{softmax}(X q_t), \quad r_t = X^\top a_t$$

    The result is the last $[q_t, r_t]$. PyG's `Set2Set` gives the same, and a test checks that. It is written here to
    take padded sets with a mask, and because cuDNN's LSTM has no second derivative, which the penalty needs.
    """

    def __init__(self, width: int, steps: int = 3) -> None:
        super().__init__()
        self.steps = steps
        self.gates = nn.Linear(2 * width, 4 * width)
        self.recurrence = nn.Linear(width, 4 * width, bias=False)

    def forward(self, x: Tensor, mask: Tensor | None = None) -> Tensor:
        mask = checked_mask(x, mask)
        x = zero_padding(x, mask)
        query = cell = read = torch.zeros_like(x[..., 0, :])
        for _ in range(self.steps):
            gates = self.gates(torch.cat([query, read], -1)) + self.recurrence(query)
            input_gate, forget_gate, candidate, output_gate = gates.chunk(4, -1)
            cell = forget_gate.sigmoid() * cell + input_gate.sigmoid() * candidate.tanh()
            query = output_gate.sigmoid() * cell.tanh()
            logits = (x * query[..., None, :]).sum(-1)
            if mask is not None:
                logits = logits.masked_fill(~mask, torch.finfo(logits.dtype).min)
            read = (logits.softmax(-1)[..., None] * x).sum(-2)
        return torch.cat([query, read], -1)
