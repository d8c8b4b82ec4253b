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
STANDARD_STEPS = {"duvenaud": (4000, 3000, 1300), "dfs": (700, 1000, 700)}
"""For each of `SCREENS`. The standard recipe was chosen on the validation data of seed 100."""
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
    seeds = {"paper": 5, "standard": 3}.get(budget, 2)
    return [
        Arm(name, task, model, seeds, _options(budget, task, model), {"test": figures[column]})
        for column, task in enumerate(SCREENS)
        for model, (name, *figures) in PUBLISHED.items()
    ]


TABLE: PublishedTable = PublishedTable(
    "Molecules (Murphy 2021, Table 4.6)",
    arms,
    {"test": "test"},
    {
        "quick": "2 splits in place of 5. 4,000 molecules of HIV's 41,127 and of MUV's 93,087, with every active one "
        "among them. 300 steps of 48 molecules, which is 2 to 5 epochs, in place of 50 or 100. RNN-DFS reads 32 atoms.",
        "standard": "3 splits in place of 5, of all the molecules. 700 to 4,000 steps of 96 molecules, in place of 50 "
        "or 100 epochs. An epoch of MUV holds each active molecule 40 times. RNN-DFS reads 32 atoms.",
        "paper": "No search over the learning rate. Features and the optimiser are permlab's, and not DeepChem's.",
    },
    "Mean ROC-AUC over the targets, on a random tenth of the molecules. Every model but Duvenaud averages 20 sampled "
    "orders.",
    [curves_by_task(task, "mean AUC") for task in SCREENS],
    checks=[
        Arm(f"Check: {PUBLISHED[model][0]}, 1,000 steps", "tox21", model, 1, {"steps": 1000}, {"test": None})
        for model in ("duvenaud", "rnn-dfs")
    ],
    differences=[
        "Both Duvenaud models fall short of Murphy's figures. On Tox21 the cause is the short training: the check of "
        "15 epochs passes the published figure, on one split. HIV and MUV are also cut to 4,000 molecules, and MUV's "
        "test part holds about three actives a target, so its figures are rough.",
        "Two splits cannot resolve Murphy's gain of 0.02 from ids on HIV.",
        "RNN-DFS falls short on Tox21 for the same reason: its check reaches the published figure.",
        "Our CNN-DFS scores well above Murphy's on Tox21. The features, the network and the training all differ, and "
        "we have not found which of them matters.",
    ],
)
