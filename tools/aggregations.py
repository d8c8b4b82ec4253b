"""Rewrite the table in docs/audit.md of the audit's verdict on each of PyG's aggregations."""

import inspect
import re
from pathlib import Path
from typing import Any

import torch
import torch_geometric
from torch import Tensor, nn
from torch_geometric.data import Batch, Data
from torch_geometric.nn import aggr

from permlab import PermlabError, audit
from permlab._core import borrowed_generators

PAGE = Path(__file__).parents[1] / "docs" / "audit.md"
SIZES, D = (5, 9, 7), 4
NOTES = {"multiplicities": "multiplicities", "proportions": "a set's size"}


class Readout(nn.Module):
    def __init__(self, pooling: nn.Module) -> None:
        super().__init__()
        self.aggr = pooling

    def forward(self, batch: Batch) -> Tensor:
        return self.aggr(batch.x, batch.batch)


def arguments() -> dict[str, dict[str, Any]]:
    """For those that cannot be built without any."""
    channels = {"in_channels": D, "out_channels": D}
    return {
        "AttentionalAggregation": {"gate_nn": nn.Linear(D, 1)},
        "DeepSetsAggregation": {"local_nn": nn.Linear(D, D), "global_nn": nn.Linear(D, D)},
        "DegreeScalerAggregation": {"aggr": "mean", "scaler": "amplification", "deg": torch.ones(10)},
        "EquilibriumAggregation": channels | {"num_layers": [D]},
        "GRUAggregation": channels,
        "GraphMultisetTransformer": {"channels": D, "k": 2},
        "LCMAggregation": channels,
        "LSTMAggregation": channels,
        "MLPAggregation": channels | {"max_num_elements": max(SIZES), "hidden_channels": D, "num_layers": 2},
        "MultiAggregation": {"aggrs": ["sum", "max"]},
        "PatchTransformerAggregation": channels | {"patch_size": 2, "hidden_channels": D},
        "QuantileAggregation": {"q": 0.25},
        "Set2Set": {"in_channels": D, "processing_steps": 2},
        "SetTransformerAggregation": {"channels": D},
        "SortAggregation": {"k": 3},
    }


def row(name: str) -> tuple[str, str, str]:
    with borrowed_generators(0):
        batch = Batch.from_data_list([Data(x=torch.randn(n, D)) for n in SIZES])
        model = Readout(getattr(aggr, name)(**arguments().get(name, {})))
    try:
        report = audit(model, batch)
    except PermlabError as error:
        return f"`{name}`", f"not run: {error}", ""
    found = ", ".join(f"**{each.kind}** in `{each.layer}`" for each in report.findings)
    blind = [short for word, short in NOTES.items() if any(word in note for note in report.notes)]
    return f"`{name}`", found or "passes", ", ".join(blind)


def names() -> list[str]:
    classes = inspect.getmembers(aggr, inspect.isclass)
    return [name for name, each in classes if issubclass(each, aggr.Aggregation) and each is not aggr.Aggregation]


if __name__ == "__main__":
    rows = [("Aggregation", "Verdict", "Blind to"), ("---",) * 3, *map(row, names())]
    table = "".join(f"| {' | '.join(cells)} |\n" for cells in rows)
    text = f"\n{table}\nMeasured with PyG {torch_geometric.__version__} and torch {torch.__version__}, on a CPU.\n\n"
    page = PAGE.read_text(encoding="utf-8")
    PAGE.write_text(re.sub(r"(?s)(?<=<!-- aggregations -->\n).*?(?=<!-- end -->)", lambda _: text, page), "utf-8")
