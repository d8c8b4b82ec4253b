"""What Tables 5.2 and 5.3 of the thesis share: two baselines, and four variants of the penalty over a range of λ."""

from collections.abc import Mapping
from typing import Any

from permlab.birkhoff.penalty import Birkhoff
from permlab.experiments.tables.declaration import Arm, Published

STYLES = {"tangent-prop": "TangentProp", "finite-differences": "finite differences"}
SCHEMES = {"segment": "random segment", "center": "centre step"}
STRENGTHS = {"tiny": (0.25, 16.0), "quick": (0.25, 2.0, 16.0), "paper": tuple(2.0**power for power in range(-3, 5))}
PAPER_CUTS = (
    "Five seeds in place of three folds and five test sets. Each batch of 32,000 is drawn from 100,000 sets, and "
    "training stops at the thesis's least number of epochs."
)

Rows = Mapping[str, Published]


def penalty_arms(
    task: str,
    budget: str,
    quick_steps: int,
    paper_rate: float,
    figures: tuple[str, ...],
    published: Mapping[str | tuple[str, float], Rows],
) -> list[Arm]:
    """`published` has the rows of each baseline, and of TangentProp by scheme and λ."""

    def effort(rows: Rows, penalised: bool) -> tuple[int, dict[str, Any]]:
        if budget == "paper":
            return 5, {"steps": 20_000 if penalised else 10_000, "batch_size": 32_000, "learning_rate": paper_rate}
        return 3 if rows else 2, {"steps": quick_steps}

    with_encoding = (*figures, "encoding_variance")
    arms = [
        Arm(label, task, model, *effort(published[model], False), published[model], also=also)
        for label, model, also in (
            ("Set Transformer", "set-transformer", figures),
            ("Transformer", "transformer", with_encoding),
        )
    ]
    for style, style_name in STYLES.items():
        for scheme, scheme_name in SCHEMES.items():
            family = f"{style_name}, {scheme_name}"
            for strength in STRENGTHS[budget]:
                rows = published.get((scheme, strength), {}) if style == "tangent-prop" else {}
                penalty, label = Birkhoff(strength, style=style, scheme=scheme), f"{family}, λ = {strength:g}"
                arms.append(
                    Arm(label, task, "transformer", *effort(rows, True), rows, penalty, with_encoding, family, strength)
                )
    return arms
