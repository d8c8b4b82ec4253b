"""Recurrent networks, which read a set as a sequence."""

import torch
from torch import Tensor, nn

from permlab.models.declaration import Architecture
from permlab.models.layers import (
    Embedding,
    Readout,
    Shape,
    Sharpness,
    Width,
    element_embedding,
    readout_layers,
)
from permlab.symmetry.batches import pack


class GRU(nn.Module):
    """A GRU's state after the last real element, and a readout. It depends on order."""

    latent_layer = "readout.1"
    cell: type[nn.GRU | nn.LSTM] = nn.GRU

    def __init__(
        self,
        shape: Shape,
        width: Width,
        readout: Readout = "mlp",
        sharpness: Sharpness = 1.0,
        embedding: Embedding = "learned",
    ) -> None:
        super().__init__()
        self.lift = element_embedding(embedding, shape, width // 2 + 1, sharpness)
        self.recurrent = self.cell(width // 2 + 1, width, batch_first=True)
        self.readout = readout_layers(readout, width, shape.outputs)

    def forward(self, x: Tensor, mask: Tensor | None = None) -> Tensor:
        return self.readout(last_state(self.recurrent, self.lift(pack(x, mask)), mask))


class LSTM(GRU):
    """The same with an LSTM."""

    cell = nn.LSTM


def last_state(recurrent: nn.Module, sequences: Tensor, mask: Tensor | None) -> Tensor:
    """The output after each sequence's last real element. Padding must come last in `sequences`."""
    states, _ = recurrent(sequences)
    if mask is None:
        return states[:, -1]
    return states[torch.arange(len(states), device=states.device), mask.sum(1) - 1]


_OPTIONS = {"pi_sgd": True, "readout": "mlp", "sharpness": 1.0, "embedding": "learned"}
MODELS = {
    "gru": Architecture(
        "A recurrent network, trained on shuffled inputs (π-SGD).", GRU, {"width": 80, **_OPTIONS}, invariant=False
    ),
    "lstm": Architecture("The same with an LSTM.", LSTM, {"width": 64, **_OPTIONS}, invariant=False),
}
