"""Table 4.6 of Murphy (2021): relational pooling on three screens of MoleculeNet."""

from typing import Any

from permlab.datasets import TASKS
from permlab.experiments.tables.declaration import Arm, PublishedTable, curves_by_task

SCREENS = ("hiv", "muv", "tox21")
PUBLISHED = {
    "rp-duvenaud": ("RP-Duvenaud", (0.832, 0.013), (0.794, 0.025), (0.799, 0.006)),
    "duvenaud": ("Duvenaud", (0.812, 0.014), (0.798, 0.025), (0.794, 0.010)),
    "cnn-dfs": ("CNN-DFS", (0.542, 0.004), (0.601, 0.042), (0.597, 0.006)),
    "rnn-dfs": ("RNN-DFS", (0.627, 0.007), (0.648, 0.014), (0.748, 0.055)),
}
"""A name, and then a mean and a standard deviation for each of `SCREENS`."""
STANDARD_STEPS = {"duvenaud": (8000, 12_000, 3000), "dfs": (3000, 3000, 3000)}
"""For each of `SCREENS`. The standard recipe was chosen on the validation data of seeds 100 and 101."""
STANDARD_MUV = {"oversampling": 40, "learning_rate": 0.002}


def _options(budget: str, task: str, model: str) -> dict[str, Any]:
    if budget == "tiny":
        return {"molecules": 100}
    if budget == "quick":
        return {"steps": 300, "batch_size": 48} | ({} if task == "tox21" else {"molecules": 4000})
    if budget == "standard":
        steps = STANDARD_STEPS["duvenaud" if model.endswith("duvenaud") else "dfs"][SCREENS.index(task)]
        return {"steps": steps, "weight_decay": 0.1} | (STANDARD_MUV if task == "muv" else {})
    epoch = int(0.8 * TASKS[task].options["molecules"]) // 96
    options = {"steps": epoch * (100 if model.endswith("duvenaud") else 50), "batch_size": 96}
    return options | ({"k": TASKS[task].largest, "width": 100} if model == "rnn-dfs" else {})


def arms(budget: str) -> list[Arm]:
    seeds = 5 if budget in ("standard", "paper") else 2
    return [
        Arm(name, task, model, seeds, _options(budget, task, model), {"test": figures[column]})
        for column, task in enumerate(SCREENS)
        for model, (name, *figures) in PUBLISHED.items()
    ]


def _check(label: str, seeds: int, changes: dict[str, Any]) -> Arm:
    """RP-Duvenaud on HIV, with one of Murphy's settings in place of ours."""
    options = _options("standard", "hiv", "rp-duvenaud") | changes
    return Arm(f"Check: RP-Duvenaud, {label}", "hiv", "rp-duvenaud", seeds, options, {"test": None})


TABLE: PublishedTable = PublishedTable(
    "Molecules (Murphy 2021, Table 4.6)",
    arms,
    {"test": "test"},
    {
        "quick": "2 splits in place of 5. 4,000 molecules of HIV's 41,127 and of MUV's 93,087, with every active one "
        "among them. 300 steps of 48 molecules, which is 2 to 5 epochs, in place of 50 or 100. RNN-DFS reads 32 atoms.",
        "standard": "5 splits of all the molecules. 3,000 to 12,000 steps of 96 molecules, in place of 50 or 100 "
        "epochs. An epoch of MUV holds each active molecule 40 times. RNN-DFS reads 32 atoms.",
        "paper": "No search over the learning rate. Features and the optimiser are permlab's, and not DeepChem's.",
    },
    "Mean ROC-AUC over the targets, on a random tenth of the molecules. Every model but Duvenaud averages 20 sampled "
    "orders.",
    [curves_by_task(task, "mean AUC") for task in SCREENS],
    checks=[
        _check("balanced classes", 5, {"oversampling": 6}),
        _check("100 epochs", 3, {"steps": _options("paper", "hiv", "rp-duvenaud")["steps"]}),
    ],
    differences=[
        "The one miss is RP-Duvenaud on HIV. Ours has 23 epochs in place of 100, and gives active molecules less "
        "weight than DeepChem does. Each check removes one of these differences. Each raises the mean by about "
        "0.01, which is just enough for a match. But single splits move by more than that, and in both directions.",
        "Ids raise the mean AUC by at most 0.003 here, which is far less than the intervals. So these five splits do "
        "not confirm Murphy's gain of 0.02 on HIV.",
        "Our CNN-DFS and RNN-DFS score above Murphy's on all three data sets. The features, the networks and the "
        "training all differ, and it is unknown which of them matters.",
    ],
    shipped="standard",
)
