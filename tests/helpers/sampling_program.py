"""A user's program with sampled poolings. Run with the code of a9bc82d, it wrote tests/released/sampled."""

import json
import sys
from pathlib import Path

import torch
from torch import nn

import permlab

X = ((torch.arange(400) * 37 % 101) / 25 - 2).reshape(40, 5, 2)
SETS = permlab.Sets(X, torch.arange(5) < torch.arange(40)[:, None] % 3 + 3)


class Sampled(nn.Module):
    """It samples orders both in a layer and in a function."""

    def __init__(self):
        super().__init__()
        self.pool = permlab.JanossyPooling(nn.Sequential(nn.Flatten(), nn.Linear(4, 1)), k=2, samples=2, seed=3)

    def forward(self, x, mask):
        return self.pool(x, mask) + permlab.janossy(lambda x: x[:, 0, :1], x, mask, samples=2)


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    torch.manual_seed(0)
    permlab.train((SETS, X[:, 0, 0]), Sampled(), steps=1).save(folder)
    predictions = permlab.load_run(folder, module=Sampled()).predict(SETS)
    (folder / "expected.json").write_text(json.dumps(predictions.tolist()) + "\n")
