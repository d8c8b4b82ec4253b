"""A user's program with a `QuantilePooling`. Run with the code of a9bc82d, it wrote tests/released/quantiles."""

import json
import sys
from pathlib import Path

import torch
from torch import nn

import permlab
from sampling_program import SETS, X


class Quantiles(nn.Module):
    def __init__(self):
        super().__init__()
        self.pool, self.readout = permlab.QuantilePooling(permlab.fan(3), 2, learn=True), nn.Linear(6, 1)

    def forward(self, x, mask):
        return self.readout(self.pool(x, mask))


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    torch.manual_seed(0)
    permlab.train((SETS, X[:, 0, 0]), Quantiles(), steps=1).save(folder)
    predictions = permlab.load_run(folder, module=Quantiles()).predict(SETS)
    (folder / "expected.json").write_text(json.dumps(predictions.tolist()) + "\n")
