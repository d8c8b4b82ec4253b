"""Table A.1 and Figure 4.5 of Murphy (2021): GraphSAGE, read as k-ary Janossy pooling with π-SGD."""

from typing import Any

from permlab.experiments.tables.declaration import Along, Arm, Plot, PublishedTable, curves_by_task
from permlab.runs.sweeps.scoring import SAMPLED_ORDERS

ALL = 1000
"""More neighbours than any node of PPI has."""
PUBLISHED: dict[str, dict[tuple[int, int] | None, tuple[float, float]]] = {
    "cora": {(3, 3): (0.860, 0.009), None: (0.860, 0.008)},
    "pubmed": {(3, 3): (0.889, 0.01), None: (0.881, 0.011)},
    "ppi": {
        (3, 3): (0.538, 0.005),
        (5, 5): (0.579, 0.015),
        (10, 25): (0.650, 0.013),
        (25, 10): (0.689, 0.062),
        (25, 25): (0.702, 0.044),
        (ALL, ALL): (0.757, 0.040),
        None: (0.767, 0.013),
    },
}
"""By the neighbours that the LSTM reads in each layer. None is the mean of all."""
PAPER: dict[str, dict[str, Any]] = {
    "cora": {"steps": 100, "batch_size": 256, "width": 128},
    "pubmed": {"steps": 100, "batch_size": 256, "width": 128},
    "ppi": {"steps": 880, "batch_size": 512, "width": 128},
}
ORDERS = {f"test_{count}": count for count in SAMPLED_ORDERS}


def arms(budget: str) -> list[Arm]:
    found = []
    for task, published in PUBLISHED.items():
        if budget == "paper":
            seeds, options = 4 if task == "ppi" else 30, PAPER[task]
        elif budget == "standard":
            seeds, options = (3, PAPER[task]) if task == "ppi" else (5, {})
        else:
            seeds, options = (2, {"steps": 88}) if task == "ppi" else (3, {"steps": 100})
        for ks, figure in published.items():
            if ks is None:
                mean = options | {"aggregator": "mean", "pi_sgd": False}
                found.append(Arm("mean", task, "graphsage", seeds, mean, {"test": figure}))
            else:
                label = "LSTM, all neighbours" if ks[0] == ALL else f"LSTM, k = {ks[0]} and {ks[1]}"
                lstm = options | {"k": ks[0], "k2": ks[1]}
                found.append(Arm(label, task, "graphsage", seeds, lstm, {"test": figure}, also=tuple(ORDERS)))
    return found


TABLE: PublishedTable = PublishedTable(
    "GraphSAGE (Murphy 2021, Table A.1 and Figure 4.5)",
    arms,
    {"test": "test"},
    {
        "quick": "3 seeds in place of 30, and half the width. On PPI, 2 seeds in place of 4, and one epoch in place of "
        "ten.",
        "standard": "5 seeds in place of 30, half the width, and 200 steps in place of 100. On PPI, 3 seeds in place "
        "of 4.",
        "paper": "The learning rate, dropout and weight decay are permlab's defaults.",
    },
    "Micro-F1 on the test nodes. The LSTM's scores are the mean of 20 samples of the neighbours. Murphy (2021) draws "
    "Figure 4.5 for PPI alone.",
    [
        Along(Plot("Figure 4.5: more samples at inference", "samples", "micro-F1", log_x=True), ORDERS | {"test": 20}),
        *(curves_by_task(task, "micro-F1") for task in PUBLISHED),
    ],
    differences=[
        "On Cora and Pubmed, each mean is within one published standard deviation of Murphy's. More samples at "
        "inference help a little on both, as Figure 4.5 shows for PPI.",
        "The gain from a larger k, which Murphy (2021) finds on PPI alone, is unchecked.",
    ],
    shipped="standard",
)
