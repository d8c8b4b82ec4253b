"""Table 5.2 and Figures 5.5 and 5.6 of the thesis: the Birkhoff penalty where order does not matter."""

from permlab.experiments.tables.breg import PAPER_CUTS, Rows, penalty_arms
from permlab.experiments.tables.declaration import Across, Arm, Curves, Plot, PublishedTable

ORDERINGS = {"validation": "ascending", "test_reversed": "descending", "test_permuted": "shuffled"}
HEADINGS = ORDERINGS | {"encoding_variance": "encoding variance"}
_FIGURES: dict[str | tuple[str, float], list[tuple[float, float]]] = {
    "set-transformer": [(0.253, 0.033), (0.288, 0.013), (0.288, 0.013)],
    "transformer": [(0.251, 0.034), (31.530, 19.321), (24.585, 8.582), (0.014, 0.006)],
    ("segment", 16): [(0.252, 0.033), (0.289, 0.015), (0.291, 0.014), (0.000, 0.000)],
    ("center", 16): [(0.250, 0.033), (15.136, 5.513), (6.397, 1.233), (0.001, 0.000)],
}
PUBLISHED: dict[str | tuple[str, float], Rows] = {
    arm: dict(zip(HEADINGS, figures, strict=False)) for arm, figures in _FIGURES.items()
}
CHECKS: dict[str, dict[str, float]] = {
    "4,000 steps": {"steps": 4000},
    "4,000 steps at rate 0.0001": {"steps": 4000, "learning_rate": 0.0001},
}


def arms(budget: str) -> list[Arm]:
    return penalty_arms("max", budget, 700, 0.0001, tuple(ORDERINGS), PUBLISHED)


TABLE: PublishedTable = PublishedTable(
    "The Birkhoff penalty on the maximum (Murphy 2021, Table 5.2 and Figures 5.5 and 5.6)",
    arms,
    HEADINGS,
    {
        "quick": "700 steps of 64 sets, in place of at least 10,000 of 32,000. Three values of λ in place of eight. "
        "3 seeds, and 2 for the runs that are only plotted.",
        "paper": PAPER_CUTS,
    },
    "Mean absolute error on 2,000 sets, after training on ascending ones. The penalty acts on the positional encoding "
    "with ε = 0.01, and measures the output in standard deviations of the target.",
    [
        *(
            Across(Plot(f"Figure 5.5: {name} sets", "λ", "mean absolute error", log_x=True, log_y=True), figure)
            for figure, name in ORDERINGS.items()
        ),
        Across(Plot("Figure 5.6: the encoding", "λ", "variance", log_x=True, log_y=True), "encoding_variance"),
        Curves(Plot("Learning curves, shuffled", "step", "mean absolute error", log_y=True), "validation_permuted"),
    ],
    checks=[
        Arm(f"Check: Transformer, {label}", "max", "transformer", 1, options, dict.fromkeys(HEADINGS))
        for label, options in CHECKS.items()
    ],
    differences=[
        "The pattern is the thesis's: the Transformer fails once the order changes, the random segment brings it near "
        "the Set Transformer, and TangentProp's centre step does not. Here that step even does harm on descending "
        "sets, where in the thesis it halves the error.",
        "Our Transformer fails far less than the thesis's. The checks show that neither six times the steps nor the "
        "thesis's learning rate comes near its figure. The networks, the scaling of the inputs and the encoding's "
        "initial values differ too, and we have not found the cause. Nor do we know why the thesis's errors all stop "
        "at 0.25 on ascending sets, where ours are lower.",
        "λ and the encoding's variance depend on the scale of the target and of the network, so they compare only "
        "within one column.",
    ],
)
