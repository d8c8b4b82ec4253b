"""Tables 4.4 and 4.7 of Murphy (2021): k-ary and π-SGD Janossy pooling on sets of integers."""

from typing import Any

from permlab.experiments.tables.declaration import Arm, Published, PublishedTable, curves_by_task

TASKS = ("variance", "sum", "range", "unique-sum", "unique-count")
K_ARY = {
    (1, "affine"): ((119.05, 1.29), (1.00, 0.00), (0.04, 0.00), (0.07, 0.00), (0.36, 0.01)),
    (2, "affine"): ((4.37, 0.50), (0.99, 0.00), (0.09, 0.00), (0.17, 0.00), (0.74, 0.03)),
    (3, "affine"): ((8.99, 0.99), (0.99, 0.00), (0.21, 0.00), (0.44, 0.02), (0.89, 0.04)),
    (1, "mlp"): ((1.95, 0.24), (1.00, 0.00), (0.97, 0.01), (1.00, 0.00), (1.00, 0.00)),
    (2, "mlp"): ((3.49, 0.48), (1.00, 0.00), (0.97, 0.01), (1.00, 0.00), (1.00, 0.00)),
    (3, "mlp"): ((6.90, 0.47), (0.93, 0.02), (0.93, 0.02), (1.00, 0.00), (1.00, 0.00)),
}
"""By k and readout, a mean and a standard deviation for each of `TASKS`."""
GRU = {
    ("affine", 1): ((1.43, 0.23), (0.99, 0.01), (0.98, 0.00), (1.00, 0.00), (1.00, 0.00)),
    ("affine", 20): ((1.20, 0.23), (0.99, 0.00), (0.99, 0.00), (1.00, 0.00), (1.00, 0.00)),
    ("mlp", 1): ((0.42, 0.62), (0.99, 0.00), (1.00, 0.00), (1.00, 0.00), (1.00, 0.00)),
    ("mlp", 20): ((0.40, 0.37), (0.99, 0.00), (1.00, 0.00), (1.00, 0.00), (1.00, 0.00)),
}
"""By readout and number of orders at inference."""
READOUTS = {"affine": "affine readout", "mlp": "MLP readout"}
PAPER_STEPS = {"affine": 781_000, "mlp": 1_562_000}
THOUSANDS_OF_STEPS = {
    (1, "affine"): (3, 10, 3, 3, 3),
    (2, "affine"): (8, 10, 5, 5, 20),
    (3, "affine"): (5, 10, 10, 10, 6),
    (1, "mlp"): (60, 20, 100, 20, 16),
    (2, "mlp"): (8, 20, 40, 12, 6),
    (3, "mlp"): (5, 10, 10, 14, 5),
}
"""For the standard budget, in the form of `K_ARY`. Its recipe was chosen on validation data."""
GRU_STEPS = {"variance": 12_000, "sum": 6000, "range": 24_000, "unique-sum": 5000, "unique-count": 5000}
QUICK_STEPS = {1: 2000, 2: 1000, 3: 600, "gru": 1200}
CHECK_STEPS = PAPER_STEPS["affine"]
AUTHORS_SETTINGS = {"embedding": "table", "learning_rate": 0.001, "beta2": 0.999}
"""The rate is one of the four that Murphy (2021) searched."""


def _options(budget: str, task: str, k: int | None, readout: str) -> dict[str, Any]:
    """For the k-ary model or, with no k, for the GRU."""
    options: dict[str, Any] = {"readout": readout} | ({"k": k} if k else {})
    if budget == "paper":
        return options | {"steps": PAPER_STEPS[readout]}
    if budget == "standard":
        return options | (_standard_k_ary(task, k, readout) if k else _standard_gru(task, readout))
    return options | {"steps": QUICK_STEPS[k or "gru"]}


def _standard_gru(task: str, readout: str) -> dict[str, Any]:
    """On unique-count with the usual rate, one seed in three stays near an accuracy of 0.78."""
    return {"steps": GRU_STEPS[task]} | ({"learning_rate": 0.004} if (task, readout) == ("unique-count", "mlp") else {})


def _standard_k_ary(task: str, k: int, readout: str) -> dict[str, Any]:
    """A learned embedding suits smooth targets. The authors' random table suits the others, and DeepSets."""
    steps = 1000 * THOUSANDS_OF_STEPS[k, readout][TASKS.index(task)]
    needs_table = task.startswith("unique") or ((k, readout) == (1, "mlp") and task != "sum")
    return {"steps": steps, "learning_rate": 0.01, "beta2": 0.99, "embedding": "table" if needs_table else "learned"}


def arms(budget: str) -> list[Arm]:
    seeds, found = {"paper": 15, "standard": 3}.get(budget, 2), []
    for column, task in enumerate(TASKS):
        for (k, readout), published in K_ARY.items():
            options = _options(budget, task, k, readout)
            label = f"{k}-ary, {READOUTS[readout]}"
            found.append(Arm(label, task, "k-ary", seeds, options, {"test": published[column]}))
        for readout, name in READOUTS.items():
            options = _options(budget, task, None, readout)
            twenty = "test" if task == "variance" else "test_voted"
            rows: dict[str, Published] = {"test_1": GRU[readout, 1][column], twenty: GRU[readout, 20][column]}
            found.append(Arm(f"GRU, {name}", task, "gru", seeds, options, rows))
    return found


def _checks(task: str, k: int, readout: str) -> list[Arm]:
    """Seed 0 of a row of the standard table with far more steps, by our recipe and by the authors' settings."""
    ours = _options("standard", task, k, readout) | {"steps": CHECK_STEPS}
    recipes = {"our recipe": ours, "the authors' settings": ours | AUTHORS_SETTINGS}
    if k == 1:
        recipes["our recipe with a raw target"] = ours | {"standardize_target": False}
    return [
        Arm(f"Check: {k}-ary, {READOUTS[readout]}, {name}", task, "k-ary", 1, options, {"test": None})
        for name, options in recipes.items()
    ]


TABLE: PublishedTable = PublishedTable(
    "Arithmetic on sets of integers (Murphy 2021, Tables 4.4 and 4.7)",
    arms,
    {"test": "test", "test_1": "test, one order", "test_voted": "test, vote of 20 orders"},
    {
        "quick": "2 seeds in place of 15, and 2,000 test sets in place of 10,000. For k = 1, 2 and 3 there are 2,000, "
        "1,000 and 600 steps, and for the GRU 1,200, in place of 781,000, or of twice that with an MLP readout.",
        "standard": "3 seeds in place of 15, and 2,000 test sets in place of 10,000. The k-ary models have 3,000 to "
        "100,000 steps, and the GRU 5,000 to 24,000. Murphy (2021) has 781,000, or twice that with an MLP readout. "
        "The authors' frozen random embedding is used for the two tasks on unique digits, and for DeepSets on "
        "variance and range. The other models learn their embedding.",
        "paper": "2,000 test sets in place of 10,000, and no search over the learning rate.",
    },
    "RMSE for variance, and otherwise the share of rounded outputs that are exact. The 1-ary model with an MLP readout "
    "is DeepSets. Over 20 orders, the GRU's RMSE is that of the mean output, and its accuracy is that of the most "
    "frequent rounded output, as in the authors' code.",
    [curves_by_task("variance", "RMSE", log_y=True), *(curves_by_task(task, "accuracy") for task in TASKS[1:])],
    checks=[*_checks("range", 1, "mlp"), *_checks("range", 2, "mlp"), *_checks("unique-sum", 3, "affine")],
    differences=[
        "Four figures are missed. Each check repeats seed 0 of one of them with 781,000 steps, which is Murphy's "
        "number for an affine readout. The authors' settings are the frozen embedding, a rate of 0.001 and Adam's "
        "usual β₂. For the 2-ary model on range and the 3-ary model on unique-sum, the cause is the short training: "
        "with these steps, our recipe passes both published figures.",
        "For DeepSets on range, more steps close half of the gap at most. The other cause is that permlab "
        "standardises the target. With `standardize_target=False`, the check is matched.",
        "On unique-count, the cause is rounding. If P is the number of pairs of equal digits, then 8.5 − P/2 has the "
        "least L1 loss that a 2-ary model with an affine readout can have. For even P, that lies halfway between two "
        "answers. The exact accuracy is 0.53 if all such outputs round to one side, and 0.76 if they round to the "
        "other. Ours is the mean of the two, and Murphy's lies between them.",
        "On variance, our models with k = 2 and 3 have lower errors than Murphy's. They learn their embedding, where "
        "Murphy's read a fixed random table.",
    ],
    shipped="standard",
)
