"""Table 5.3 and Figures 5.7 and 5.8 of the thesis: the Birkhoff penalty where order matters."""

from permlab.birkhoff.penalty import Birkhoff
from permlab.experiments.tables.breg import PAPER_CUTS, Rows, penalty_arms
from permlab.experiments.tables.declaration import Across, Arm, Curves, Plot, PublishedTable

PUBLISHED: dict[str | tuple[str, float], Rows] = {
    "set-transformer": {"validation": (0.624, 0.002), "test": (0.622, 0.000)},
    "transformer": {"validation": (1.000, 0.000), "test": (0.999, 0.000), "encoding_variance": (0.010, 0.004)},
    ("segment", 0.25): {"validation": (0.964, 0.006), "test": (0.964, 0.006), "encoding_variance": (0.004, 0.000)},
}


def arms(budget: str) -> list[Arm]:
    return penalty_arms("first-large", budget, 400, 0.001, ("validation", "test"), PUBLISHED)


TABLE: PublishedTable = PublishedTable(
    "The Birkhoff penalty on a task that needs order (Murphy 2021, Table 5.3 and Figures 5.7 and 5.8)",
    arms,
    {"validation": "validation", "test": "test", "encoding_variance": "encoding variance"},
    {
        "quick": "400 steps of 64 sets, in place of thousands of 32,000. Three values of λ in place of eight. "
        "3 seeds, and 2 for the runs that are only plotted.",
        "paper": PAPER_CUTS,
    },
    "Accuracy on 2,000 sets. The penalty acts on the positional encoding with ε = 0.01, and measures the logits.",
    [
        Across(Plot("Figure 5.7: validation", "λ", "accuracy", log_x=True), "validation"),
        Across(Plot("Figure 5.7: test", "λ", "accuracy", log_x=True), "test"),
        Across(Plot("Figure 5.8: the encoding", "λ", "variance", log_x=True, log_y=True), "encoding_variance"),
        Curves(Plot("Learning curves", "step", "validation accuracy"), "validation"),
    ],
    checks=[
        Arm(
            f"Check: TangentProp, random segment, λ = {strength}",
            "first-large",
            "transformer",
            1,
            {"steps": 400},
            {"test": None, "encoding_variance": None},
            Birkhoff(strength, style="tangent-prop"),
        )
        for strength in (64, 1024)
    ],
    differences=[
        "Both baselines match the thesis's accuracies.",
        "TangentProp at λ = 0.25 costs our model nothing, where the thesis's falls to 0.964. The same fall comes "
        "later here: the checks at λ = 64 and 1,024 end near the Set Transformer, and finite differences get there by "
        "λ = 16. A value of λ does not carry over between networks and lengths of training; we have not separated the "
        "two.",
        "Our encoding's variance is far larger. It depends on the network's scale, so it compares only within one "
        "column.",
    ],
)
