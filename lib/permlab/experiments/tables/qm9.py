"""The table on QM9 of Balan's talk."""

from typing import Any

from permlab.datasets.qm9 import MOLECULES
from permlab.experiments.tables.declaration import Arm, PublishedTable
from permlab.experiments.tables.poolings import HEADINGS, paper_options, pooling_arms, pooling_plots

PUBLISHED = {
    "train": (0.155, 0.269, 0.139, 0.164, 0.178, 0.199, 0.173),
    "test": (0.187, 0.267, 0.227, 0.206, 0.201, 0.239, 0.201),
    "test_permuted": (0.187, 0.267, 1.086, 0.213, 0.201, 0.239, 0.201),
}
HELD_OUT = 4000


def arms(budget: str) -> list[Arm]:
    def options(model: str) -> dict[str, Any]:
        if budget == "paper":
            return paper_options(model, MOLECULES - HELD_OUT) | {"molecules": MOLECULES}
        return {"steps": 450, "molecules": 100 if budget == "tiny" else 12_000}

    return pooling_arms("qm9", budget, 100, 3 if budget == "paper" else 2, options, PUBLISHED)


TABLE: PublishedTable = PublishedTable(
    "Seven poolings on QM9 (Balan 2022)",
    arms,
    HEADINGS,
    {
        "quick": "3 epochs on 9,600 molecules in batches of 64, in place of 300 on all in batches of 128. 512 kernels "
        "in place of 5nd, which is 14,500 at d = 100. 2 splits at d = 100, and one at the other widths.",
        "paper": "Three splits, where the talk reports one. The loss is L1, where the talk's is squared error.",
    },
    "Mean absolute error of the gap in eV, at the width d = 100. Each seed has its own split.",
    pooling_plots("mean absolute error, eV", log_y=True),
    differences=[
        "Our errors are about three times the talk's. The models are undertrained, having seen under a thousandth as "
        "many examples: training errors are nearly as high as holdout errors, and both are lower after the 1,200 "
        "steps of docs/measured.md. Whether 300 epochs close the whole gap is unmeasured.",
        "The talk's main contrast holds. Identity gets much worse on permuted molecules, augmentation removes most of "
        "that loss, and the invariant poolings do not move.",
    ],
)
