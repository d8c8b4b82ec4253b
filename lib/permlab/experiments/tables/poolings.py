"""The two tables of Balan (2022), on PROTEINS and on QM9: seven poolings of one GCN, at four widths."""

from dataclasses import replace
from typing import Any

from permlab.datasets.qm9 import MOLECULES
from permlab.experiments.tables.declaration import Across, Arm, Curves, Plot, PublishedTable, Rows

POOLINGS = ("ordering", "kernels", "identity", "augmented", "sum-pooling", "sort-pooling", "set2set")
WIDTHS = (1, 10, 50, 100)
HEADINGS = {"train": "training", "test": "holdout", "test_permuted": "holdout, permuted"}

Figures = dict[str, tuple[float, ...]]
"""Each figure of `HEADINGS`, for each of `POOLINGS`."""
PROTEINS_PUBLISHED: Figures = {
    "train": (0.831, 0.788, 0.91, 0.96, 0.792, 0.837, 0.767),
    "test": (0.715, 0.765, 0.725, 0.71, 0.77, 0.71, 0.76),
    "test_permuted": (0.715, 0.765, 0.695, 0.72, 0.77, 0.71, 0.76),
}
QM9_PUBLISHED: Figures = {
    "train": (0.155, 0.269, 0.139, 0.164, 0.178, 0.199, 0.173),
    "test": (0.187, 0.267, 0.227, 0.206, 0.201, 0.239, 0.201),
    "test_permuted": (0.187, 0.267, 1.086, 0.213, 0.201, 0.239, 0.201),
}
PROTEINS_TRAINING_GRAPHS = 813
QM9_HELD_OUT = 4000
QM9_STANDARD = {"steps": 20_000, "batch_size": 64, "learning_rate": 0.005, "beta2": 0.99}
"""Its learning rate was chosen on the validation data of seed 100."""
QM9_STEPS_BY_WIDTH = 4000
QM9_MORE_STEPS = {"sum-pooling": 40_000, "augmented": 45_000}
"""After 20,000 steps, these two are still more than 10% above the published error on validation data."""


def _proteins_arms(budget: str) -> list[Arm]:
    seeds, options = (5, {}) if budget in ("standard", "paper") else (3, {"steps": 100})
    return _arms("proteins", budget, 50, seeds, options, PROTEINS_TRAINING_GRAPHS, PROTEINS_PUBLISHED)


def _qm9_arms(budget: str) -> list[Arm]:
    options: dict[str, Any]
    if budget == "paper":
        seeds, options = 3, {"molecules": MOLECULES}
    elif budget == "standard":
        seeds, options = 3, {"molecules": MOLECULES, **QM9_STANDARD}
    else:
        seeds, options = 2, {"steps": 450, "molecules": 100 if budget == "tiny" else 12_000}
    arms = _arms("qm9", budget, 100, seeds, options, MOLECULES - QM9_HELD_OUT, QM9_PUBLISHED)
    if budget != "standard":
        return arms
    # The widths are compared in shorter runs, all of one length. The table's own runs belong to no such line.
    short = {"steps": QM9_STEPS_BY_WIDTH}
    by_width = [replace(arm, seeds=1, options={**arm.options, **short}, rows={}) for arm in arms]
    return [*(_as_in_the_table(arm) for arm in arms if arm.rows), *by_width]


def _as_in_the_table(arm: Arm) -> Arm:
    steps = QM9_MORE_STEPS.get(arm.model, QM9_STANDARD["steps"])
    return replace(arm, family="", options={**arm.options, "steps": steps})


def _arms(
    task: str, budget: str, tabled: int, seeds: int, options: dict[str, Any], examples: int, published: Figures
) -> list[Arm]:
    """Balan's table is at the width `tabled`, after training on so many `examples`."""
    arms = []
    for column, model in enumerate(POOLINGS):
        chosen = (_paper_options(model, examples) if budget == "paper" else {}) | options
        in_table: Rows = {figure: (values[column], None) for figure, values in published.items()}
        for width in (1, tabled) if budget == "tiny" else WIDTHS:
            label, count = f"{model}, d = {width}", seeds if width == tabled or budget == "paper" else 1
            rows = in_table if width == tabled else {}
            arm = Arm(label, task, model, count, chosen | {"width": width}, rows, also=tuple(HEADINGS))
            arms.append(replace(arm, family=model, x=width))
    return arms


def _paper_options(model: str, examples: int) -> dict[str, int]:
    """300 epochs in batches of 128. The augmented data is five times as large."""
    steps = 300 * ((5 if model == "augmented" else 1) * examples // 128)
    return {"steps": steps, "batch_size": 128} | ({"centres": 0} if model == "kernels" else {})


def _plots(metric: str, tabled: int, log_y: bool) -> list[Across | Curves]:
    """Balan's learning curves at each width, and its final figures against the width."""

    def curves(width: int, column: str, title: str, y_title: str) -> Curves:
        plot = Plot(f"{title}, d = {width}", "step", y_title, log_y=log_y)
        return Curves(plot, column, lambda arm: arm.x == width and (bool(arm.rows) or width != tabled))

    def across(figure: str, name: str) -> Across:
        plot = Plot(f"{name.capitalize()}, by width", "d", metric, log_x=True, log_y=log_y)
        return Across(plot, figure, lambda arm: bool(arm.family))

    columns = [
        ("loss", "Training", "loss"),
        ("validation", "Validation", metric),
        ("validation_permuted", "Validation, permuted", metric),
    ]
    by_width = [across(figure, name) for figure, name in HEADINGS.items()]
    return [*by_width, *(curves(width, *column) for width in reversed(WIDTHS) for column in columns)]


PROTEINS: PublishedTable = PublishedTable(
    "Seven poolings on PROTEINS (Balan 2022)",
    _proteins_arms,
    HEADINGS,
    {
        "quick": "4 epochs in batches of 32, in place of 300 in batches of 128. 512 kernels in place of 5nd, which is "
        "155,000 at d = 50. 3 splits at d = 50, and one at the other widths.",
        "standard": "6 epochs in batches of 32, in place of 300 in batches of 128. 512 kernels in place of 5nd, which "
        "is 155,000 at d = 50. 5 splits at d = 50, and one at the other widths.",
        "paper": "Five splits, where Balan (2022) reports one.",
    },
    "Accuracy at the width d = 50, on 813 training graphs and a holdout of 200. Each seed has its own split.",
    _plots("accuracy", 50, log_y=False),
    checks=[
        Arm("Check: identity, 40 epochs", "proteins", "identity", 3, {"steps": 1000}, dict.fromkeys(HEADINGS)),
        Arm("Check: sum-pooling, 30 splits", "proteins", "sum-pooling", 30, {}, {"test": None}),
        Arm("Check: sum-pooling, 80 epochs", "proteins", "sum-pooling", 5, {"steps": 2000}, {"test": None}),
    ],
    differences=[
        "The seven poolings score within 0.01 of one another, and each interval is several times as wide, since every "
        "seed has its own split. So Balan's ranking, from one split, is neither confirmed nor refuted.",
        "The two misses are those of sum-pooling, and their cause is the choice of split. Over 30 splits its mean is "
        "matched, and 9 of those splits reach Balan's figure. Longer training does not help: after 80 epochs the "
        "holdout is lower.",
        "Balan's identity and augmented models reach 0.91 and 0.96 on their training data, and ours do not. Six "
        "epochs are too few to overfit: in its check, identity fits all its training data, and its holdout falls.",
        "Identity loses nothing here on permuted graphs, even in its check. Balan's loss of 0.03 is six graphs of one "
        "split, and our single splits move by up to 0.045.",
    ],
    shipped="standard",
)


QM9: PublishedTable = PublishedTable(
    "Seven poolings on QM9 (Balan 2022)",
    _qm9_arms,
    HEADINGS,
    {
        "quick": "3 epochs on 9,600 molecules in batches of 64, in place of 300 on all in batches of 128. 512 kernels "
        "in place of 5nd, which is 14,500 at d = 100. 2 splits at d = 100, and one at the other widths.",
        "standard": "All the molecules, in batches of 64 in place of 128. 10 epochs in place of 300, but 20 for "
        "sum-pooling and 23 for augmented. 512 kernels in place of 5nd, which is 14,500 at d = 100. The table has 3 "
        "splits. The plots by width, and the curves below d = 100, have one split and 2 epochs.",
        "paper": "Three splits, where Balan (2022) reports one. The loss is L1, where Balan's is squared error.",
    },
    "Mean absolute error of the gap in eV, at the width d = 100. Each seed has its own split.",
    _plots("mean absolute error, eV", 100, log_y=True),
    differences=[
        "Sum-pooling and augmented have more steps than the other five, since they learn more slowly. So this table "
        "does not rank the poolings after equal training. The plots by width do, in short runs.",
        "Balan's main contrast holds. Identity gets much worse on permuted molecules, augmentation removes most of "
        "that loss, and the invariant poolings do not move. As in Balan (2022), ordering has the lowest error.",
    ],
    shipped="standard",
)
