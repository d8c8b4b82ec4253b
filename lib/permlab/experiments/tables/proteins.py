"""The table on PROTEINS of Balan's talk."""

from typing import Any

from permlab.experiments.tables.declaration import Arm, PublishedTable
from permlab.experiments.tables.poolings import HEADINGS, paper_options, pooling_arms, pooling_plots

PUBLISHED = {
    "train": (0.831, 0.788, 0.91, 0.96, 0.792, 0.837, 0.767),
    "test": (0.715, 0.765, 0.725, 0.71, 0.77, 0.71, 0.76),
    "test_permuted": (0.715, 0.765, 0.695, 0.72, 0.77, 0.71, 0.76),
}
TRAINING_GRAPHS = 813


def arms(budget: str) -> list[Arm]:
    def options(model: str) -> dict[str, Any]:
        return paper_options(model, TRAINING_GRAPHS) if budget == "paper" else {"steps": 100}

    return pooling_arms("proteins", budget, 50, 5 if budget == "paper" else 3, options, PUBLISHED)


TABLE: PublishedTable = PublishedTable(
    "Seven poolings on PROTEINS (Balan 2022)",
    arms,
    HEADINGS,
    {
        "quick": "4 epochs in batches of 32, in place of 300 in batches of 128. 512 kernels in place of 5nd, which is "
        "155,000 at d = 50. 3 splits at d = 50, and one at the other widths.",
        "paper": "Five splits, where the talk reports one.",
    },
    "Accuracy at the width d = 50, on 813 training graphs and a holdout of 200. Each seed has its own split.",
    pooling_plots("accuracy", log_y=False),
    checks=[Arm("Check: identity, 40 epochs", "proteins", "identity", 3, {"steps": 1000}, dict.fromkeys(HEADINGS))],
    differences=[
        "Every published holdout figure lies within our interval. The split matters more than the pooling: all seven "
        "move together from one seed to the next, by more than they differ. So the talk's ranking, from one split, is "
        "neither confirmed nor refuted.",
        "The talk's identity and augmented models reach 0.91 and 0.96 on their training data, and ours do not. Four "
        "epochs are too few to overfit: in the check, identity fits all its training data, and its holdout falls.",
        "Identity loses nothing here on permuted graphs, even in the check. The talk's loss of 0.03 is six graphs of "
        "one split, and our single splits move by up to 0.045.",
    ],
)
