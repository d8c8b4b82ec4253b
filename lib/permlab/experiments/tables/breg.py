"""Tables 5.2 and 5.3 and Figures 5.5 to 5.8 of Murphy (2021): the Birkhoff penalty where order does not matter, and
where it does. Each has two baselines, and four variants of the penalty over a range of λ."""

from itertools import product
from typing import Any

from permlab.birkhoff import Birkhoff
from permlab.experiments.tables.declaration import Across, Arm, Curves, Plot, PublishedTable, Rows

STYLES = {"tangent-prop": "TangentProp", "finite-differences": "finite differences"}
SCHEMES = {"segment": "random segment", "center": "centre step"}
STRENGTHS = {
    "tiny": (0.25, 16.0),
    "quick": (0.25, 2.0, 16.0),
    "standard": (0.25, 2.0, 16.0),
    "paper": tuple(2.0**power for power in range(-3, 5)),
}
PAPER_CUTS = (
    "Five seeds in place of three folds and five test sets. Each batch of 32,000 is drawn from 100,000 sets, and "
    "training stops at Murphy's least number of epochs."
)

ByArm = dict[str | tuple[str, float], Rows]
"""The published rows of each baseline, and of TangentProp by scheme and λ."""
ORDERINGS = {"validation": "ascending", "test_reversed": "descending", "test_permuted": "shuffled"}
MAX_HEADINGS = ORDERINGS | {"encoding_variance": "encoding variance"}
_MAX_FIGURES: dict[str | tuple[str, float], list[tuple[float, float]]] = {
    "set-transformer": [(0.253, 0.033), (0.288, 0.013), (0.288, 0.013)],
    "transformer": [(0.251, 0.034), (31.530, 19.321), (24.585, 8.582), (0.014, 0.006)],
    ("segment", 16): [(0.252, 0.033), (0.289, 0.015), (0.291, 0.014), (0.000, 0.000)],
    ("center", 16): [(0.250, 0.033), (15.136, 5.513), (6.397, 1.233), (0.001, 0.000)],
}
MAX_PUBLISHED: ByArm = {arm: dict(zip(MAX_HEADINGS, figures, strict=False)) for arm, figures in _MAX_FIGURES.items()}
MAX_CHECKS: dict[str, dict[str, float]] = {
    "4,000 steps": {"steps": 4000},
    "4,000 steps at rate 0.0001": {"steps": 4000, "learning_rate": 0.0001},
}
FIRST_LARGE_PUBLISHED: ByArm = {
    "set-transformer": {"validation": (0.624, 0.002), "test": (0.622, 0.000)},
    "transformer": {"validation": (1.000, 0.000), "test": (0.999, 0.000), "encoding_variance": (0.010, 0.004)},
    ("segment", 0.25): {"validation": (0.964, 0.006), "test": (0.964, 0.006), "encoding_variance": (0.004, 0.000)},
}


def _arms(
    task: str, budget: str, quick_steps: int, paper_rate: float, figures: tuple[str, ...], published: ByArm
) -> list[Arm]:
    def effort(rows: Rows, penalised: bool) -> tuple[int, dict[str, Any]]:
        if budget == "paper":
            return 5, {"steps": 20_000 if penalised else 10_000, "batch_size": 32_000, "learning_rate": paper_rate}
        if budget == "standard":
            return 5 if rows else 3, {}
        return 3 if rows else 2, {"steps": quick_steps}

    with_encoding = (*figures, "encoding_variance")
    arms = [
        Arm(label, task, model, *effort(published[model], False), published[model], also=also)
        for label, model, also in (
            ("Set Transformer", "set-transformer", figures),
            ("Transformer", "transformer", with_encoding),
        )
    ]
    for (style, style_name), (scheme, scheme_name) in product(STYLES.items(), SCHEMES.items()):
        family = f"{style_name}, {scheme_name}"
        for strength in STRENGTHS[budget]:
            rows = published.get((scheme, strength), {}) if style == "tangent-prop" else {}
            penalty, label = Birkhoff(strength, style=style, scheme=scheme), f"{family}, λ = {strength:g}"
            seeds, options = effort(rows, True)
            arms.append(Arm(label, task, "transformer", seeds, options, rows, penalty, with_encoding, family, strength))
    return arms


MAX: PublishedTable = PublishedTable(
    "The Birkhoff penalty on the maximum (Murphy 2021, Table 5.2 and Figures 5.5 and 5.6)",
    lambda budget: _arms("max", budget, 700, 0.0001, tuple(ORDERINGS), MAX_PUBLISHED),
    MAX_HEADINGS,
    {
        "standard": "1,500 steps of 64 sets, in place of at least 10,000 of 32,000. Three values of λ in place of "
        "eight. 5 seeds, and 3 for the runs that are only plotted.",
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
        Arm(f"Check: Transformer, {label}", "max", "transformer", 1, options, dict.fromkeys(MAX_HEADINGS))
        for label, options in MAX_CHECKS.items()
    ],
    differences=[
        "The pattern is Murphy's: the Transformer fails once the order changes, the random segment brings it near the "
        "Set Transformer, and TangentProp's centre step does not. Here that step even does harm on descending sets, "
        "where in Murphy (2021) it halves the error.",
        "Our Transformer fails far less than Murphy's, also in the checks with 4,000 steps and with Murphy's learning "
        "rate. The cause is unknown: the networks, the scaling of the inputs and the encoding's initial values all "
        "differ. It is also unknown why Murphy's errors all stop at 0.25 on ascending sets, where ours are lower.",
        "λ and the encoding's variance depend on the scale of the target and of the network, so they compare only "
        "within one column.",
    ],
    shipped="standard",
)

FIRST_LARGE: PublishedTable = PublishedTable(
    "The Birkhoff penalty on a task that needs order (Murphy 2021, Table 5.3 and Figures 5.7 and 5.8)",
    lambda budget: _arms("first-large", budget, 400, 0.001, ("validation", "test"), FIRST_LARGE_PUBLISHED),
    {"validation": "validation", "test": "test", "encoding_variance": "encoding variance"},
    {
        "standard": "600 steps of 64 sets, in place of thousands of 32,000. Three values of λ in place of "
        "eight. 5 seeds, and 3 for the runs that are only plotted.",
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
            {},
            {"test": None, "encoding_variance": None},
            Birkhoff(strength, style="tangent-prop"),
        )
        for strength in (64, 1024)
    ],
    differences=[
        "Both baselines match Murphy's accuracies.",
        "TangentProp at λ = 0.25 costs our model nothing, where Murphy's falls to 0.964. Ours falls at a larger λ: "
        "the checks at λ = 64 and 1,024 are near the Set Transformer, and so are finite differences at λ = 16. Both "
        "the network and the length of training differ from Murphy's, and no check tells their effects apart.",
        "Our encoding's variance is far larger. It depends on the network's scale, so it compares only within one "
        "column.",
    ],
    shipped="standard",
)
