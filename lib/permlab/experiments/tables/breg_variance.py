"""Figures 5.1 and 5.9 to 5.11 of Murphy (2021): can the penalty, with noise on the latent layer, steady π-SGD?"""

from permlab.birkhoff import Birkhoff
from permlab.experiments.cycles import VARIANTS
from permlab.experiments.latent_noise import latent_noise_toy
from permlab.experiments.tables.declaration import Across, Arm, Curves, Line, Plot, Published, PublishedTable

MEASURES = {"latent": "latent layer", "prediction": "prediction"}
STRENGTHS = {
    "tiny": (1 / 64,),
    "quick": (1 / 64, 1 / 4),
    "standard": (1 / 64, 1 / 4),
    "paper": (1 / 256, 1 / 64, 1 / 16, 1 / 4, 1, 4),
}
ROWS: dict[str, Published] = {"validation": None, "max_prediction_variance": None}


def arms(budget: str) -> list[Arm]:
    seeds, steps = {"paper": (5, 20_000), "standard": (3, 1000)}.get(budget, (2, 200))
    found = []
    for variant, extras in VARIANTS.items():
        options = {"steps": steps} | (extras or {})
        if extras is None:
            found.append(Arm(variant, "cycles", "rp-gin", seeds, options, ROWS))
            continue
        for measure in MEASURES:
            for strength in STRENGTHS[budget]:
                label = f"{variant}, {measure}, λ = {strength:.3g}"
                penalty = Birkhoff(strength, style="finite-differences", measure=measure)
                found.append(Arm(label, "cycles", "rp-gin", seeds, options, ROWS, penalty, (), variant, strength))
    for task, model, longer in (("csl", "rp-gin", 1), ("variance", "mlp", 5)):
        for label, pi_sgd in (("π-SGD", True), ("ordinary training", False)):
            options = {"steps": longer * steps, "pi_sgd": pi_sgd}
            found.append(Arm(label, task, model, seeds, options, {}, also=("test",)))
    return found


def _check(name: str, model: str, family: str, steps: int) -> Arm:
    label = f"Check: {name} on {family}, {steps:,} steps"
    return Arm(label, "cycles", model, 1, {"family": family, "steps": steps}, {"validation": None})


def _toy(budget: str) -> Plot:
    steps = 10 if budget == "tiny" else 3000
    kept = range(0, steps, max(1, steps // 50))
    norms = {name: values[kept].tolist() for name, values in latent_noise_toy(steps=steps).items()}
    lines = [Line(name, [step + 1 for step in kept], y, y, y) for name, y in norms.items()]
    return Plot("Figure 5.9: noise on a hidden layer", "step", "norm of the layer", lines)


def _loss(task: str, title: str) -> Curves:
    plot = Plot(f"Figure 5.1: {title}", "step", "training loss", log_y=True)
    return Curves(plot, "loss", lambda arm: arm.task == task)


def _across(number: str, figure: str, y_title: str, measure: str) -> Across:
    title = f"Figure {number}: penalty on the {MEASURES[measure]}"
    plot = Plot(title, "λ", y_title, log_x=True, log_y=number == "5.10")
    return Across(plot, figure, lambda arm: arm.penalty is None or arm.penalty.measure == measure)


TABLE: PublishedTable = PublishedTable(
    "The penalty and the variance of π-SGD (Murphy 2021, Figures 5.1 and 5.9 to 5.11)",
    arms,
    {"validation": "validation", "max_prediction_variance": "prediction variance"},
    {
        "quick": "2 seeds in place of five folds, 200 steps of 32 graphs, and two values of λ. Figure 5.1 is drawn on "
        "CSL graphs of 41 nodes, where Murphy (2021) has larger ones.",
        "standard": "3 seeds in place of five folds, 1,000 steps of 32 graphs, and two values of λ. Figure 5.1 is "
        "drawn on CSL graphs of 41 nodes, where Murphy (2021) has larger ones.",
        "paper": "Murphy's text gives no epochs and no values of λ, so these are permlab's: 20,000 steps, and six "
        "values. Figure 5.1 is drawn on CSL graphs of 41 nodes, where Murphy (2021) has larger ones.",
    },
    "RP-GIN's accuracy in detecting a cycle of length 8, on 1,000 graphs, and the largest variance of its prediction "
    "over 200 of them, both from 20 sampled orders. The noise is 0.1 and γ is 0.001. Murphy (2021) plots its figures, "
    "and says only that accuracy stays under about 0.6.",
    [
        _loss("csl", "RP-GIN on CSL graphs"),
        _loss("variance", "a perceptron on the variance"),
        _toy,
        *(_across("5.10", "max_prediction_variance", "largest variance", measure) for measure in MEASURES),
        *(_across("5.11", "validation", "accuracy", measure) for measure in MEASURES),
    ],
    checks=[
        _check("GIN", "gin", "one-cycle", 1000),
        _check("GIN", "gin", "many-cycles", 4000),
        _check("RP-GIN", "rp-gin", "many-cycles", 4000),
    ],
    differences=[
        "The graphs are generated here, and are easier than Murphy's: each has one cycle, of length 8 or of length 3 "
        "to 5. So RP-GIN reaches 0.81, where Murphy's stays under about 0.6. The checks use graphs with many "
        "cycles. On those, neither GIN nor RP-GIN passes 0.6 in four times the steps.",
        "At λ = 0.25 the penalty lowers the largest variance about tenfold or more, and the accuracy falls to between "
        "0.53 and 0.64. At λ = 1/64 both change less. Murphy's small gain from noise and a norm penalty does not show.",
    ],
    shipped="standard",
)
