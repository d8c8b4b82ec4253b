"""The five models of Murphy's Section 5.5.2: can the penalty steady π-SGD in detecting cycles?"""

from dataclasses import dataclass
from typing import Any

from permlab._core import Device, one_of
from permlab.birkhoff import Birkhoff
from permlab.training import Run, Settings, Trainer
from permlab.training.evaluation import variances

NOISE, NORM = {"latent_noise": 0.1}, {"latent_norm": 0.001}
VARIANTS: dict[str, dict[str, float] | None] = {
    "no penalty": None,
    "penalty": {},
    "penalty and noise": NOISE,
    "penalty, noise and norm": NOISE | NORM,
    "penalty and norm": NORM,
}


@dataclass(frozen=True, eq=False)
class CycleResult:
    run: Run
    max_prediction_variance: float
    """Over every validation graph, each sampled in 20 orders."""


def cycle_detection(
    variant: str,
    *,
    measure: str = "prediction",
    strength: float = 1 / 64,
    seed: int = 0,
    device: Device = "auto",
    **options: Any,
) -> CycleResult:
    """Train RP-GIN by π-SGD as one of `VARIANTS`, with the penalty measured in the `prediction` or the `latent`."""
    extras = VARIANTS[one_of("variant", variant, VARIANTS)]
    penalty = None if extras is None else Birkhoff(strength, style="finite-differences", measure=measure)
    trainer = Trainer(Settings.checked("cycles", "rp-gin", seed, penalty, (extras or {}) | options), device)
    run = trainer.complete()
    return CycleResult(run, variances(run, trainer.data, trainer.data.validation, 20)["max_prediction_variance"])
