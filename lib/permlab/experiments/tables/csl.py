"""Table 4.5 and Figure 4.6 of Murphy (2021): GIN and RP-GIN on circulant skip link graphs."""

from permlab.experiments.tables.declaration import Arm, Curves, Plot, PublishedTable


def arms(budget: str) -> list[Arm]:
    seeds = 5 if budget in ("standard", "paper") else 3
    options = {"steps": 4000} if budget == "paper" else {}
    return [
        Arm("GIN", "csl", "gin", seeds, options, {"test": (0.1, 0.0)}),
        Arm("RP-GIN", "csl", "rp-gin", seeds, options, {"test": (1.0, 0.0)}),
        Arm("RP-GIN without π-SGD", "csl", "rp-gin", seeds, options | {"pi_sgd": False}, {"test": None}),
    ]


def _has_ids(arm: Arm) -> bool:
    return arm.model == "rp-gin"


TABLE: PublishedTable = PublishedTable(
    "Circulant skip link graphs (Murphy 2021, Table 4.5 and Figure 4.6)",
    arms,
    {"test": "test"},
    {
        "quick": "3 seeds in place of five folds. 200 epochs for RP-GIN and 40 for GIN, in place of 800.",
        "standard": "5 seeds in place of five folds. 200 epochs for RP-GIN and 40 for GIN, in place of 800.",
        "paper": "Each of five seeds draws its own graphs, in place of five folds of one draw.",
    },
    "Accuracy on 200 uniformly relabelled graphs, after training on 150. RP-GIN averages 20 sampled orders; without "
    "π-SGD it reads each graph as given. A variance is the largest over 24 validation graphs, each in 6 sampled "
    "orders, of a vector scaled to unit norm.",
    [
        Curves(Plot("Figure 4.6: the latent layer", "step", "variance", log_y=True), "unit_latent_variance", _has_ids),
        Curves(Plot("Figure 4.6: the prediction", "step", "variance", log_y=True), "unit_output_variance", _has_ids),
        Curves(Plot("Learning curves, in one order", "step", "accuracy"), "validation"),
    ],
    differences=[
        "Both published figures are met in every seed. As in Figure 4.6, π-SGD ends with a far lower variance than "
        "ordinary training, in the latent layer and in the prediction.",
        "Murphy (2021) gives no accuracy without π-SGD. Here that model fails on graphs that are relabelled afresh.",
    ],
    shipped="standard",
)
